import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { shuttingDown } from '../../protocol/errors.js';
import type { Message } from '../../protocol/types.js';
import { ownerIn } from '../../stores/store-keys.js';
import type { AppendResult, TaskKey } from '../../stores/task-store.js';
import { AnonymousPauses } from '../anonymous-pauses.js';
import { inEmptyContext, outsideRequests, presentContext } from '../async-context.js';
import type { Call } from '../call.js';
import type { EngineParts } from '../engine-parts.js';
import { Lines } from '../lines/lines.js';
import type { Entry } from '../log/entries.js';
import type { DecisionOptions } from '../log/pending-writes.js';
import { isOutage } from '../log/store-client.js';
import type { TaskLog } from '../log/task-log.js';
import { weigh } from '../log/weigh.js';
import { Pacer } from '../pacer.js';
import { Turnstile } from '../turnstile.js';
import { waitAtMost } from '../wait-at-most.js';
import type { Attempt } from './attempt.js';
import { callCancelHooks } from './cancel-hooks.js';
import { DirectReply } from './direct-reply.js';
import { concealed } from './failures.js';
import { Places } from './places.js';
import { STOP_GRACE_MS } from './runaways.js';
import type { Execution, Skill } from './skill.js';
import { TaskAttempt } from './task-attempt.js';
import { TurnContext } from './turn-context.js';
import type { TurnQueue } from './turn-queue.js';

const ADOPT_EVERY_MS = 100;

/** A message that has passed its skill's guards in this process, with the caller's own request. */
export interface Admitted {
  readonly context: TurnContext;
  readonly execution: Execution;
  /** Enters the async context that the turn runs in. By default that of whoever begins it. */
  readonly enter?: <T>(work: () => T) => T;
}

/** A write that may begin a turn. */
export interface Start extends DecisionOptions {
  /** `runner` is for the turn's entry. There is none if a worker is to take the turn. */
  decide(runner: string | undefined): Entry[] | undefined;
  /** Called once the turn is stored, if it runs here. By default it runs from what is stored. */
  admitted?(log: TaskLog): Admitted;
  /** Is given the promise that the turn's end resolves, if it runs here. */
  running?(ended: Promise<void>): void;
  /** The turn must run in this process, even where there are workers. */
  readonly here?: boolean;
  /**
   * Set if the caller could not find the task again after a failed write, and so would start
   * another.
   */
  readonly untraceable?: boolean;
}

/** The admissions that a process keeps for a task's turns, by the id of their input. */
type Admissions = Map<string, Admitted>;

/** Decides what runs in this process: it is alone in taking places, and in giving a turn a runner. */
export class Scheduler {
  /** Set when shutdown begins. */
  closing = false;
  readonly places: Places;
  readonly lines: Lines<Admissions>;
  /** Limits how many signals are stored at once, since app code may send any number together. */
  readonly signals: Pacer;
  private readonly paced = new Turnstile(() => Infinity);
  private readonly pauses: AnonymousPauses;
  /** Not a Set, for the reason given at `TaskLogs.inUse`. Each attempt knows its index. */
  private readonly attempts: Attempt[] = [];
  /** For tasks with a turn here, the messages behind it that were admitted here. */
  private readonly lined = new WeakMap<TaskLog, Admissions>();
  private readonly listeners: ((attempt: TaskAttempt) => void)[] = [];
  private stopped = false;
  private readonly process = randomUUID().slice(-12);
  private runners = 0;

  constructor(
    private readonly parts: EngineParts,
    readonly queue: TurnQueue | undefined,
  ) {
    this.places = new Places(parts);
    this.signals = this.newPacer();
    this.lines = new Lines(parts, (log) => this.startFromLine(log));
    this.pauses = new AnonymousPauses(parts, this);
  }

  /** How many skills are running. */
  get count(): number {
    return this.attempts.length;
  }

  /** Whether the task's owner may take a place. Wakes and expiries are background work. */
  hasRoom(key: TaskKey, isBackground = false): boolean {
    return !this.closing && this.places.hasRoom(key, isBackground);
  }

  /** Whether this process has the task's skill, in the version that began it. */
  hasHandler({ fold }: TaskLog): boolean {
    return this.parts.skills.handlerOf(fold) !== undefined;
  }

  /** Throws unless the process takes new work. */
  assertOpen(): void {
    if (this.closing) throw shuttingDown();
  }

  /** Calls `listener` before each attempt at a task's turn begins. */
  onAttempt(listener: (attempt: TaskAttempt) => void): void {
    this.listeners.push(listener);
  }

  /** Each kind of work has a pacer of its own, so that it does not wait behind another's burst. */
  newPacer(): Pacer {
    return new Pacer(this.parts.settings.limits.maxMemoryBytes, this.paced);
  }

  /** A name for one attempt, which no other process uses. */
  newRunner(): string {
    return `${this.process}.${(++this.runners).toString(36)}`;
  }

  /**
   * Stores the beginning of a turn, and sees that it runs: here, on a worker, or once it reaches the
   * front of its skill's line. The log's blobs must have been loaded.
   */
  begin(log: TaskLog, start: Start): Promise<AppendResult | undefined> {
    const { hasConcurrency } = this.parts.skills;
    const store = () => (hasConcurrency ? this.beginInLine(log, start) : this.store(log, start));
    if (log.fold.version > 0 || ownerIn(log.key.scope) !== '') return store();
    return store().catch((error: unknown) => {
      const task = { scope: log.key.scope, bytes: weigh(start.decide(undefined)) };
      return this.pauses.makeWayFor(task, error, store);
    });
  }

  /**
   * Like {@link begin}, for a write that must be stored even if this process cannot run the turn:
   * it is full or closing, or lacks the skill. Then the sweep of any process takes the turn up.
   */
  async wake(log: TaskLog, start: Omit<Start, 'running'>): Promise<AppendResult | undefined> {
    const canRun = () => !this.queue && this.hasRoom(log.key, true) && this.hasHandler(log);
    const loading = canRun() && log.loadAll();
    if (loading) await loading;
    // The last place may have been taken meanwhile.
    if (canRun()) {
      return this.places.weighWake(log, (running) => this.begin(log, { ...start, running }));
    }
    if (this.queue && !this.closing) return this.begin(log, start);
    return log.decide(() => start.decide(undefined), { ...start, isLeftToOthers: true });
  }

  /** Runs a turn that has no runner, if this process can and its line lets it. Tells whether it does. */
  async takeUp(log: TaskLog, running?: Start['running']): Promise<boolean> {
    const { fold } = log;
    const { lines } = this;
    const isWake = this.isWake(log);
    const canRun = () => this.hasRoom(log.key, isWake) && this.hasHandler(log);
    if (!(await lines.enter(log)) || !canRun()) return false;
    await log.loadAll();
    if (!canRun()) return false;
    const decide = (runner: string | undefined): Entry[] | undefined =>
      fold.needsRunner && lines.mayRun(log) ? [{ t: 'lease', runner: runner! }] : undefined;
    const store = (onRun: Start['running']) =>
      this.store(log, { decide, running: onRun, here: true, exact: true });
    return (await (isWake ? this.places.weighWake(log, store) : store(running))) !== undefined;
  }

  /** Whether the task's turn goes on with a suspended run, and no queue paces such turns. */
  isWake({ fold }: TaskLog): boolean {
    return !this.queue && fold.run?.waits !== undefined;
  }

  /** Offers a turn that has no runner to the workers. If that fails, the sweep offers it again. */
  dispatch({ key, fold }: TaskLog): void {
    const { queue } = this;
    if (!queue || !fold.needsRunner) return;
    outsideRequests(() => queue.add({ ...key, ticket: `${key.id}-${fold.seq}` })).catch(
      (error: unknown) => concealed(`Task ${key.id} could not be queued`, error),
    );
  }

  /** Keeps a message's admission until its turn comes, if that is going to run here. */
  line(log: TaskLog, admitted: Admitted): void {
    if (log.runsHere && !this.lined.has(log)) this.lined.set(log, new Map());
    this.admissionsOf(log)?.set(admitted.context.input.id, admitted);
  }

  /** Undoes {@link line}, for a message that was not stored. */
  unline(log: TaskLog, input: string): void {
    this.admissionsOf(log)?.delete(input);
  }

  /** A turn's context and execution, made from what the task stores. It runs in no request's context. */
  restore(log: TaskLog): Admitted {
    const context = TurnContext.stored(log, this.parts.conversations);
    const skill = this.parts.skills.handlerOf(log.fold)!;
    context.skillId = skill.id;
    return { context, execution: skill.restore(context), enter: inEmptyContext };
  }

  /** Runs a `reply: 'message'` skill. */
  async reply(skill: Skill, { context, execution }: Admitted, call: Call): Promise<Message> {
    this.assertOpen();
    this.places.require(context.key);
    const attempt = new DirectReply(this.parts, skill, context);
    this.enter(attempt);
    try {
      return await attempt.run(execution, call);
    } finally {
      this.exit(attempt);
      this.places.leave(context.key);
    }
  }

  /** Calls a task's cancel hooks, if the log leaves them to `runner`. Never rejects. */
  async cleanUp(log: TaskLog, runner: string, context?: TurnContext): Promise<void> {
    if (log.fold.cleanup?.runner !== runner) return;
    // The skill's own hooks are where its handler is. That process calls them once the lease lapses.
    const owedMs = log.clock.now() - log.fold.updatedAt / 1000;
    if (!this.hasHandler(log) && owedMs <= this.parts.settings.limits.idleTimeoutMs) return;
    await this.places.forHooks(log.key, async () => {
      // A turn that was running leaves its line by itself.
      const left = log.runsHere ? undefined : this.lines.leave(log);
      await callCancelHooks(this.parts, log, runner, context);
      await left;
    });
  }

  tick(now: number): void {
    for (const attempt of this.attempts) attempt.tick(now);
    this.places.runaways.tick(now);
  }

  /** Ends every attempt, and each that is still to start. */
  stop(): void {
    this.stopped = true;
    for (const attempt of [...this.attempts]) attempt.shutDown();
  }

  /** The place is taken first, so that an agent that is full stores nothing. */
  private async store(log: TaskLog, start: Start): Promise<AppendResult | undefined> {
    this.assertOpen();
    const runner = this.queue && !start.here ? undefined : this.newRunner();
    if (runner) this.places.require(log.key);
    try {
      const result = await log.decide(() => start.decide(runner), start);
      if (result?.outcome === 'stored') this.launch(log, runner, start);
      return result;
    } catch (error) {
      if (runner && !start.untraceable) void this.adopt(error, log.key, runner, start);
      throw error;
    } finally {
      if (runner) this.places.leave(log.key);
    }
  }

  /** If the skill has `concurrency`, the turn is in line before its caller is answered. */
  private async beginInLine(log: TaskLog, start: Start): Promise<AppendResult | undefined> {
    const { fold } = log;
    const [opening] = (fold.version === 0 && start.decide(undefined)) || [];
    const isNew = typeof opening === 'object' && opening.t === 'task';
    const task = isNew ? { skillId: opening.skill, skillVersion: opening.skillVersion } : fold;
    if (!this.lines.limits(task)) return this.store(log, start);
    this.assertOpen();
    let turn = 0;
    const result = await log.decide(() => {
      turn = fold.turnCount + 1;
      return start.decide(undefined);
    }, start);
    if (result?.outcome !== 'stored' || fold.turnCount !== turn) return result;
    const admitted = (!this.queue || start.here) && fold.needsRunner && start.admitted?.(log);
    const kept = admitted && { ...admitted, enter: admitted.enter ?? presentContext() };
    await this.enterLine(log, kept ? new Map([[kept.context.input.id, kept]]) : undefined);
    return result;
  }

  /** If this fails the turn is still due when its lease lapses, and the sweep puts it in line. */
  private enterLine(log: TaskLog, admissions: Admissions | undefined): Promise<unknown> {
    return this.lines.enter(log, admissions).catch(() => undefined);
  }

  /** If this process cannot run the turn, it becomes due for the sweep of any that can. */
  private async startFromLine(log: TaskLog): Promise<void> {
    const { fold } = log;
    if (!(await this.lines.enter(log))) return;
    if (this.queue && !this.lines.keptFor(log)) return this.dispatch(log);
    if (await this.takeUp(log).catch(() => false)) return;
    await log.decide(() => (fold.needsRunner ? [] : undefined), { exact: true, leaseMs: 0 });
  }

  /** Hands on the task's position in line, once its handler has stopped or has had time to. */
  private async leaveLine(log: TaskLog, last: Attempt | undefined): Promise<void> {
    if (log.fold.needsRunner) {
      await this.enterLine(log, this.queue || this.closing ? undefined : this.lined.get(log));
    } else {
      if (last?.aborted && last.handling) await waitAtMost(STOP_GRACE_MS, last.handling);
      await this.lines.leave(log);
    }
  }

  private admissionsOf(log: TaskLog): Admissions | undefined {
    return this.lines.keptFor(log) ?? this.lined.get(log);
  }

  private launch(log: TaskLog, runner: string | undefined, start: Start): void {
    if (!runner) return this.dispatch(log);
    // A cancel can come between the write and its answer.
    if (log.fold.runner !== runner) return void this.cleanUp(log, runner);
    const ended = this.run(log, runner, start.admitted?.(log));
    start.running?.(ended);
  }

  /** Runs the turn that `runner` holds, then those of the messages behind it. Never rejects. */
  private async run(log: TaskLog, runner: string, admitted: Admitted | undefined): Promise<void> {
    const { fold } = log;
    const skill = this.parts.skills.handlerOf(fold)!;
    this.places.take(log.key);
    log.open().runsHere++;
    const kept = skill.concurrency && this.lines.claim(log);
    if (kept) this.lined.set(log, kept);
    let last: Attempt | undefined;
    while (fold.runner === runner) {
      const { id } = fold.turn!.input;
      const { context, execution, enter } =
        admitted ?? this.lined.get(log)?.get(id) ?? this.restore(log);
      this.unline(log, id);
      admitted = undefined;
      const attempt = new TaskAttempt(this.parts, skill, context, log, this.newRunner());
      last = attempt;
      this.enter(attempt);
      for (const listener of this.listeners) listener(attempt);
      const run = () =>
        attempt.begin(this.stopped ? () => new Promise(() => undefined) : execution);
      const ended = enter ? enter(run) : run();
      if (this.stopped) attempt.shutDown();
      await ended;
      this.exit(attempt);
      if (fold.cleanup) void this.cleanUp(log, runner, context);
      runner = attempt.successor;
    }
    if (fold.cleanup) void this.cleanUp(log, runner);
    if (fold.owner === undefined) this.pauses.turnEnded(log, last?.context.address);
    const left = skill.concurrency ? this.leaveLine(log, last) : this.dispatch(log);
    if (--log.runsHere === 0) this.lined.delete(log);
    if (left) await left;
    log.close();
    this.places.leave(log.key);
  }

  /** A write that failed may be stored all the same, and then its turn waits for this process. */
  private async adopt(fault: unknown, key: TaskKey, runner: string, start: Start): Promise<void> {
    const { logs, settings } = this.parts;
    if (!isOutage(fault) || !this.hasRoom(key)) return;
    this.places.take(key);
    const giveUpAt = performance.now() + settings.leaseMs;
    const launch = async (log: TaskLog) => {
      await log.loadAll();
      // The lease may be nearly over by now.
      const renew = () => (log.fold.runner === runner ? [] : undefined);
      await log.decide(renew, { exact: true, leaseMs: settings.leaseMs });
      this.launch(log, runner, start);
    };
    while (isOutage(fault) && !this.closing && performance.now() < giveUpAt) {
      await sleep(ADOPT_EVERY_MS);
      fault = await logs.with(key.scope, key.id, launch).catch((error: unknown) => error);
    }
    this.places.leave(key);
  }

  private enter(attempt: Attempt): void {
    attempt.index = this.attempts.push(attempt) - 1;
  }

  private exit(attempt: Attempt): void {
    const { index } = attempt;
    if (attempt.aborted && attempt.handling) this.places.runaways.add(attempt);
    const last = this.attempts.pop()!;
    if (last.index !== index) this.attempts[(last.index = index)] = last;
  }
}
