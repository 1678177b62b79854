import type { A2AError } from '../../protocol/errors.js';
import { textOf } from '../../protocol/parts.js';
import { isFinal, TaskState } from '../../protocol/task-state.js';
import type { Message, Metadata } from '../../protocol/types.js';
import { renewalMs } from '../engine-settings.js';
import { encodeEntry, type ArtifactEntry, type Entry } from '../log/entries.js';
import type { Follower, TaskLog } from '../log/task-log.js';
import type { TaskRecord, TurnRecord } from '../log/task-record.js';
import { concealed } from './failures.js';
import { Run, type RunHost } from './run.js';
import type { Execution, Skill } from './skill.js';
import { Steps, type StepScope } from './steps.js';
import { afterPause, releaseEntries, statusEntry } from './transitions.js';
import type { Stepper, TurnContext } from './turn-context.js';

/** Why a cancel hook is called, when the status gives no other reason. */
export const CANCELED = 'The task was canceled';

/** One attempt at one turn of a stored task. It stops as soon as the log names another runner. */
export class TaskTurn extends Run implements Follower, Stepper {
  /** The runner token of the next turn, if a queued message becomes one here. */
  readonly successor: string;
  /** The cancel hooks, once they have been called. */
  cleaning: Promise<void> | undefined;
  private readonly turn: TurnRecord;
  private readonly runner: string;
  private done!: () => void;
  private artifactCount = 0;
  private lastArtifactId: string | undefined;
  private steps: Steps | undefined;

  constructor(
    host: RunHost,
    skill: Skill,
    context: TurnContext,
    private readonly log: TaskLog,
    successor: string,
  ) {
    super(host, skill, context);
    this.successor = successor;
    this.turn = log.record.turn!;
    this.runner = this.turn.runner!;
    context.log = log;
    context.stepper = this;
  }

  /** Resolves when the turn's end is stored, or this attempt has lost the turn. */
  run(execution: Execution): Promise<void> {
    return new Promise((resolve) => {
      this.done = resolve;
      this.log.follow(this);
      const { record } = this.log;
      if (record.state === TaskState.Submitted) {
        void this.write(statusEntry(record, TaskState.Working));
      }
      if (this.fits(0)) this.execute(execution);
    });
  }

  status(state: TaskState, message?: Message, metadata?: Metadata): Promise<void> | void {
    if (state !== TaskState.Working) {
      const bytes = message || metadata ? JSON.stringify([message, metadata]).length : 0;
      if (this.fits(bytes)) this.end((record) => this.rest(record, state, message, metadata));
    } else if (message || metadata) {
      return this.write(statusEntry(this.log.record, state, message, metadata));
    } else this.active = true;
  }

  artifact(entry: ArtifactEntry): Promise<void> | void {
    const { artifactId, parts } = entry.artifact;
    if (this.lastArtifactId === undefined) this.probe?.firstChunk();
    const continues = artifactId === this.lastArtifactId && isPlainChunk(entry);
    this.lastArtifactId = artifactId;
    return this.write(continues ? parts[0]!.text! : entry);
  }

  /** The same for each attempt, so a retry replaces its artifacts. */
  artifactId(append: boolean): string {
    if (append && this.lastArtifactId !== undefined) return this.lastArtifactId;
    return `${this.log.key.id.slice(-12)}-${this.turn.number}-${++this.artifactCount}`;
  }

  step<T>(name: string, work: () => T | Promise<T>, scope: StepScope): Promise<T> {
    this.steps ??= new Steps({
      retries: this.skill.retries > 0,
      kept: (kind) => (kind === 'task' ? this.log.record : this.turn).steps,
      keep: (entry) => {
        void this.write(entry);
        return this.log.flushed();
      },
      assertRunning: (step) => this.assertRunning(step),
    });
    return this.steps.run(name, work, scope);
  }

  override tick(now: number): void {
    super.tick(now);
    const { log, runner } = this;
    if (now - log.leasedAt >= renewalMs(this.host.settings)) void log.output({ runner, json: '' });
  }

  shutDown(): void {
    const reason = 'The agent shut down before the task had finished';
    if (this.finished || this.skill.retries === 0) return this.interrupt(reason);
    // What is to be undone is read from the record, so the output must be in it first.
    this.log.flushed().catch(() => undefined);
    this.end((record) => releaseEntries(record, false), false);
    this.abort(reason);
  }

  changed(): void {
    // Once the turn has finished, the outcome of its last write tells whether it was displaced.
    if (!this.finished && this.log.record.turn?.runner !== this.runner) this.displaced();
  }

  lost(error: A2AError): void {
    this.leave(undefined);
    this.abort(error.message);
  }

  /** Another writer ended the turn: a cancel, or a recovery that took this process for dead. */
  private displaced(): void {
    const { record } = this.log;
    const canceled = record.state === TaskState.Canceled;
    const said = textOf(record.status.message?.parts ?? []);
    const reason = canceled ? CANCELED : said || 'The turn was taken over';
    this.leave(isFinal(record.state) ? record.state : undefined);
    this.abort(reason);
    if (canceled) this.cleaning = this.cleanUp();
  }

  /** After a cancel from another process, the log says who calls the hooks: this one, or a sweep. */
  private async cleanUp(): Promise<void> {
    const { log } = this;
    if (log.record.owesCleanUp !== undefined) {
      const claim = log.decide(({ owesCleanUp }) => (owesCleanUp ? [{ t: 'cleanup' }] : undefined));
      if (!(await claim.catch(() => undefined))) return;
    }
    await this.host.skills.canceled(this.context, this.response, CANCELED);
  }

  /** The engine says this itself, so the text is not held against the task's size. */
  protected failed(text: string): void {
    this.end((record) => [statusEntry(record, TaskState.Failed, text)], false);
  }

  protected returned(): void {
    this.end((record) =>
      record.waiting.length > 0
        ? [{ t: 'turn', runner: this.successor }]
        : [statusEntry(record, TaskState.Completed)],
    );
  }

  private rest(
    record: TaskRecord,
    state: TaskState,
    message: Message | undefined,
    metadata: Metadata | undefined,
  ): Entry[] {
    const status = statusEntry(record, state, message, metadata);
    if (isFinal(state) || record.waiting.length === 0) return [status];
    return [status, ...afterPause(record, this.successor)];
  }

  private end(entriesOf: (record: TaskRecord) => Entry[], keepState = true): void {
    this.finished = true;
    const decide = (record: TaskRecord) => {
      if (record.turn?.runner !== this.runner) return undefined;
      const entries = entriesOf(record);
      const last = entries.at(-1);
      const goesOn = typeof last === 'object' && !(last.t === 'status' && isFinal(last.state));
      return keepState && goesOn ? this.withState(record, entries) : entries;
    };
    this.log.decide(decide, { exact: true, persistent: true }).then(
      (stored) => (stored ? this.leave(this.log.record.state) : this.displaced()),
      () => undefined, // The log is lost, and `lost` has been called.
    );
  }

  private withState(record: TaskRecord, entries: Entry[]): Entry[] {
    if (this.context.touchedState === undefined) return entries;
    let fault: string;
    try {
      const json = JSON.stringify(this.context.touchedState);
      if (json === JSON.stringify(record.memory ?? {})) return entries;
      if (this.log.size + json.length <= this.host.settings.limits.maxTaskBytes) {
        return [{ t: 'state', value: JSON.parse(json) as Metadata }, ...entries];
      }
      fault = this.tooLarge;
    } catch (error) {
      fault = concealed(`The context.state of task ${record.id} is not JSON`, error);
    }
    return [statusEntry(record, TaskState.Failed, fault)];
  }

  private write(entry: Entry): Promise<void> | void {
    this.active = true;
    const json = encodeEntry(entry);
    if (this.fits(Buffer.byteLength(json))) {
      return this.log.output({ runner: this.runner, entry, json });
    }
  }

  private fits(bytes: number): boolean {
    if (this.log.size + bytes <= this.host.settings.limits.maxTaskBytes) return true;
    this.interrupt(this.tooLarge);
    return false;
  }

  private get tooLarge(): string {
    const { maxTaskBytes } = this.host.settings.limits;
    return `The task grew past ${maxTaskBytes} bytes (limits.maxTaskBytes)`;
  }

  private assertRunning(step: string): void {
    if (!this.finished) return;
    this.context.signal.throwIfAborted();
    throw new Error(`The step ${step} cannot be kept, since its turn has ended`);
  }

  private leave(state: TaskState | undefined): void {
    if (!this.log.followers.has(this)) return;
    this.ended(state);
    this.log.unfollow(this);
    this.done();
  }
}

/** Whether an event says no more than "append this text", which is stored as the bare text. */
function isPlainChunk({ artifact, append, lastChunk, metadata }: ArtifactEntry): boolean {
  const [part, more] = artifact.parts;
  if (!append || lastChunk || metadata || more || part?.text === undefined) return false;
  return Object.keys(part).length === 1 && Object.keys(artifact).length === 2;
}
