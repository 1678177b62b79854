import { AgentError, unavailable, type A2AError } from '../../protocol/errors.js';
import { textOf } from '../../protocol/parts.js';
import { isFinal, TaskState } from '../../protocol/task-state.js';
import type { Message, Metadata } from '../../protocol/types.js';
import { Suspension } from '../api/suspension.js';
import type { EngineParts } from '../engine-parts.js';
import { renewalMs, tickMs } from '../engine-settings.js';
import { compactAsItGrows } from '../log/compaction.js';
import type { ArtifactEntry, Entry } from '../log/entries.js';
import type { Follower, Restart } from '../log/log-mirror.js';
import { Output } from '../log/pending-writes.js';
import type { Run, TaskFold } from '../log/task-fold.js';
import { StoreRefusal, type TaskLog } from '../log/task-log.js';
import { weigh } from '../log/weigh.js';
import { describe, type JournaledAttempt } from '../runs/journal.js';
import { withCallsOwed } from '../runs/open-calls.js';
import { RunDriver } from '../runs/run-driver.js';
import { causeOf } from '../runs/step-error.js';
import { Attempt } from './attempt.js';
import { restEntries, returnEntries, withContext } from './endings.js';
import type { Execution, Skill } from './skill.js';
import { TaskOutput } from './task-output.js';
import { abandonEntries, statusEntry } from './transitions.js';
import type { RunningAttempt, TurnContext } from './turn-context.js';

/** Why a cancel hook is called, when the status gives no other reason. */
export const CANCELED = 'The task was canceled';
const WENT_BACK = 'The task store lost the latest of the task, as in a failover';

/** How an attempt ends its turn. */
interface Ending {
  entries(): Entry[];
  /** Whether the skill chose this end. Then its `context.state` is kept. */
  readonly bySkill: boolean;
}

/** One attempt at one turn of a stored task. It stops as soon as the log names another runner. */
export class TaskAttempt extends Attempt implements Follower, RunningAttempt, JournaledAttempt {
  readonly runner: string;
  /** How often the turn has been started, this time included. */
  readonly number: number;
  readonly runNumber: number;
  private readonly output: TaskOutput;
  private ending: Ending | undefined;
  private done!: () => void;
  private started: RunDriver | undefined;
  private compacting = false;
  /** The tick at which a renewal of the lease was last asked for. */
  private renewingAt = -Infinity;

  constructor(
    parts: EngineParts,
    skill: Skill,
    context: TurnContext,
    readonly log: TaskLog,
    /** The runner of the next turn, if a queued message becomes one here. */
    readonly successor: string,
  ) {
    super(parts, skill, context);
    this.runner = log.fold.runner!;
    this.number = log.fold.attempts;
    this.runNumber = log.fold.run!.number;
    this.output = new TaskOutput(log, this, parts.shortages);
    context.log = log;
    context.running = this;
    // A run that has been suspended repeats its output, which only its driver can tell.
    if (log.fold.run!.waits) void this.driver;
  }

  get driver(): RunDriver {
    return (this.started ??= new RunDriver(
      this,
      (artifactId) => this.output.replayed(artifactId),
      () => this.context.abort(new Suspension()),
    ));
  }

  get run(): Run | undefined {
    const { run } = this.log.fold;
    return run?.number === this.runNumber ? run : undefined;
  }

  get retries(): boolean {
    return this.skill.retries > 0;
  }

  get signal(): AbortSignal {
    return this.context.signal;
  }

  override get isClosed(): boolean {
    const { started } = this;
    return this.finished || (started?.suspendedAt !== undefined && !started.output.isRelaying);
  }

  get isRepeat(): boolean {
    return this.started?.output.isRepeat === true;
  }

  /** Resolves when the turn's end is stored, or this attempt has lost the turn. */
  begin(execution: Execution): Promise<void> {
    return new Promise((resolve) => {
      const { log } = this;
      this.done = resolve;
      log.follow(this);
      if (log.fold.state === TaskState.Submitted) {
        void this.write(statusEntry(log, TaskState.Working));
      }
      if (!this.finished && this.output.fits(0)) this.execute(execution);
    });
  }

  status(state: TaskState, message?: Message, metadata?: Metadata): Promise<void> | void {
    if (state !== TaskState.Working) {
      if (!this.hasWoken() || !this.output.fits(weigh(message) + weigh(metadata))) return;
      const entries = () => restEntries(this.log, this.nextRunner, state, message, metadata);
      this.end({ entries, bySkill: true });
    } else if ((message || metadata) && !this.isRepeat) {
      return this.write(statusEntry(this.log, state, message, metadata));
    } else this.active = true;
  }

  artifact(entry: ArtifactEntry): Promise<void> | void {
    this.output.touched(entry.artifact.artifactId);
    if (this.isRepeat) return;
    this.started?.output.note(entry);
    return this.writeArtifact(entry);
  }

  writeArtifact(entry: ArtifactEntry): Promise<void> | void {
    if (!this.output.hasSentArtifact) this.probe?.firstChunk();
    return this.write(this.output.shortened(entry));
  }

  artifactId(append: boolean): string {
    const { output, started } = this;
    return (append && output.latestId) || output.newId(started?.output.nextIdInStep());
  }

  metadata(values: Metadata): Promise<void> | void {
    if (!this.isRepeat) return this.write({ t: 'metadata', values });
  }

  keepAlive(): void {
    this.active = true;
  }

  watchReplays(artifactId: string): () => boolean {
    return this.output.watchReplays(artifactId);
  }

  relay<Args extends unknown[], Result>(
    send: (...args: Args) => Result,
    artifactId?: string,
  ): (...args: Args) => Result {
    return this.driver.output.relay(send, artifactId);
  }

  write(entry: Entry): Promise<void> | void {
    this.active = true;
    const slowed = this.output.write(entry);
    return slowed && this.pause(slowed);
  }

  pause(until: Promise<void>): Promise<void> {
    return this.started ? this.started.journal.during(until) : until;
  }

  /** Renews the lease. If that gets no answer, the skill is stopped before another may take over. */
  override tick(now: number): void {
    super.tick(now);
    const { log } = this;
    const { settings } = this.parts;
    if (this.started && !this.isClosed) {
      for (const entry of this.started.steps.newlySlow()) void this.output.write(entry);
    }
    const age = now - log.leasedAt;
    if (age < renewalMs(settings)) return;
    const tick = tickMs(settings);
    // The lease is given up only if a renewal was asked for lately. After a stall of this process
    // none has been, and the store may still grant one.
    const wasAsked = now - this.renewingAt < 2 * tick;
    if (wasAsked && !this.finished && age > settings.leaseMs - 1.5 * tick) {
      return log.lose(unavailable('The task store is unavailable, so the turn has lost its lease'));
    }
    this.renewingAt = now;
    void log.output(new Output(this.runner));
  }

  shutDown(): void {
    const reason = 'The agent shut down before the task had finished';
    if (this.finished || this.skill.retries === 0) return this.interrupt(reason);
    this.end({ entries: () => abandonEntries(this.log, false), bySkill: false });
    this.abort(reason);
  }

  changed(): void {
    // Once the turn has finished, the outcome of its last write tells whether it was displaced.
    if (this.finished) return;
    if (this.log.fold.runner !== this.runner) return this.displaced();
    // An answer or a signal may have come.
    this.started?.waits.review();
    const compaction = !this.compacting && compactAsItGrows(this.log);
    if (!compaction) return;
    this.compacting = true;
    void compaction.then(() => (this.compacting = false));
  }

  /** Output that the skill has moved past is gone, so this attempt cannot give a right result. */
  restarted({ before, differs }: Restart): void {
    const { log } = this;
    if (!differs || log.fold.runner !== this.runner) return;
    const gap: Entry = { t: 'gap', seq: before.seq };
    const mayRetry = log.fold.losses < this.skill.retries;
    const entries = () =>
      mayRetry ? abandonEntries(log, true) : [statusEntry(log, TaskState.Failed, WENT_BACK)];
    this.warn(mayRetry ? `runs again. ${WENT_BACK}` : `failed: ${WENT_BACK}`);
    this.end({ entries: () => [gap, ...entries()], bySkill: false });
    this.abort(WENT_BACK);
  }

  refused({ message }: A2AError): void {
    this.warn(`failed: ${message}`);
    this.failed(message);
    this.abort(message);
  }

  lost(error: A2AError): void {
    this.leave(undefined);
    this.abort(error.message);
  }

  /** The engine says this itself, so the text is not held against the task's size. */
  protected failed(text: string, error?: unknown): void {
    const cause = causeOf(error);
    const entries = () => [{ ...statusEntry(this.log, TaskState.Failed, text), cause }];
    this.end({ entries, bySkill: false });
  }

  protected returned(): void {
    const { started, log } = this;
    if (started?.suspendedAt) {
      return this.end({ entries: () => started.suspension(log, this.successor), bySkill: true });
    }
    if (started) {
      const [call = started.waits.unfinished] = started.steps.running;
      if (call)
        this.warn(
          `goes on without ${describe(call)}, which was under way when its skill returned. Is an await missing?`,
        );
    }
    if (this.hasWoken())
      this.end({ entries: () => returnEntries(log, this.nextRunner), bySkill: true });
  }

  /** Where turns wait in line, that of a queued message goes to the end like any other. */
  private get nextRunner(): string | undefined {
    return this.skill.concurrency ? undefined : this.successor;
  }

  /** Another writer ended the turn: a cancel, or a recovery that took this process for dead. */
  private displaced(): void {
    const { state, statusMessage } = this.log.fold;
    const said = isFinal(state) && textOf(statusMessage?.parts ?? []);
    this.leave(isFinal(state) ? state : undefined);
    this.abort(state === TaskState.Canceled ? CANCELED : said || 'The turn was taken over');
  }

  /** Writes the end of the turn. Until that is stored, a later call replaces the ending. */
  private end(ending: Ending): void {
    const { log } = this;
    this.finished = true;
    this.ending = ending;
    const decide = (fold: TaskFold) => {
      if (fold.runner !== this.runner || this.ending !== ending) return undefined;
      const entries = ending.entries();
      const kept = ending.bySkill ? withContext(log, this.context, entries) : entries;
      return withCallsOwed(fold, this.runner, kept);
    };
    // What an attempt leaves to be undone is read from the fold, so its output must be in it first.
    const alone = !ending.bySkill;
    log.decide(decide, { exact: true, persistent: true, alone, essential: alone }).then(
      (stored) => {
        if (!stored) return this.ending === ending && this.displaced();
        if (!log.fold.inTurn) void compactAsItGrows(log);
        this.leave(log.fold.state);
        // The result of a step that is still running can no longer be kept.
        if (this.started?.journal.isIdle === false) this.abort('The turn has ended');
      },
      (error: A2AError) => {
        if (error instanceof StoreRefusal && ending.bySkill) this.refused(error);
        else this.leave(undefined);
      },
    );
  }

  /** Fails the task if the skill ends before the wait at which it was suspended: its result would be dropped. */
  private hasWoken(): boolean {
    if (!this.started?.journal.isReplaying) return true;
    const wait = describe(this.run!.waits![0]!);
    const why = `The skill ended without reaching ${wait}, at which its run was suspended. Its code has changed since, or takes another path on a replay`;
    this.crash(new AgentError(why));
    return false;
  }

  private leave(state: TaskState | undefined): void {
    if (!this.log.followers.has(this)) return;
    this.ended(state);
    // A wait that the skill never awaited must not keep its timer.
    this.started?.waits.review();
    this.log.unfollow(this);
    this.done();
  }
}
