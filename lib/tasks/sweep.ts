import { Logger } from '@nestjs/common';
import { A2AError } from '../protocol/errors.js';
import { TaskState } from '../protocol/task-state.js';
import type { DueLane, TaskKey } from '../stores/task-store.js';
import type { EngineParts } from './engine-parts.js';
import type { EngineSettings } from './engine-settings.js';
import { compact } from './log/compaction.js';
import type { Entry, Wait } from './log/entries.js';
import { UnreadableTask } from './log/log-reader.js';
import type { DecisionOptions } from './log/pending-writes.js';
import { StoreRefusal, type TaskLog } from './log/task-log.js';
import { isOutOfRoom } from './memory-budget.js';
import type { DueTask } from './own-tasks.js';
import type { Pacer } from './pacer.js';
import { withCallsOwed } from './runs/open-calls.js';
import type { Scheduler } from './turns/scheduler.js';
import { abandonEntries, statusEntry, wakeEntries } from './turns/transitions.js';
import { waitAtMost } from './wait-at-most.js';

/** How many due tasks make a page, and so how many cancel hooks a lane starts together. */
const PAGE_SIZE = 100;
const MAX_SKIPPED = 30_000;
/** How long a task that this process could not handle is passed over, unless it changes. */
const SKIP_MS = 10 * 60_000;
/** Hooks that kill their process must not kill every replica in turn. */
const MAX_CLEANUP_ATTEMPTS = 3;

/** Why a task fails whose process died, if its skill has no retry left. */
export const LEASE_LAPSED = 'The process that ran the task died or stalled: its lease ran out';

/** One due task: its log, and the version at which it was due. */
interface Visit {
  readonly log: TaskLog;
  readonly version: number;
  /** The cancel hooks that the page has started. */
  readonly hooks: Promise<void>[];
}

/**
 * Handles one lane of the tasks that are due: the fold says why each is. Every replica sweeps, and
 * the store lets one of them win each task.
 */
export class Sweep {
  private readonly logger = new Logger('A2A');
  /** Tasks that trying again would not help: they cannot be read, or the store refuses them. */
  private readonly hopeless = new Map<string, { version: number; until: number }>();
  /** Tasks that are left to a process with their handler, and until when, on the store's clock. */
  private readonly left = new Map<string, { version: number; until: number }>();
  /** Tasks whose owner had no place in the last pass. They are not read again until there is one. */
  private crowdedOut = new Map<string, { version: number; isBackground: boolean }>();
  /** Settings under which a fold tells what it is due for, compaction aside. */
  private readonly neverCompacting: EngineSettings;
  private readonly pacer: Pacer;
  /** The pass under way, if there is one. */
  passing: Promise<void> | undefined;

  constructor(
    private readonly parts: EngineParts,
    private readonly scheduler: Scheduler,
    private readonly lane: DueLane,
    private readonly findDue: (limit: number) => Promise<DueTask[]>,
  ) {
    this.neverCompacting = { ...parts.settings, compactAfterMs: Infinity };
    this.pacer = scheduler.newPacer();
  }

  /** Starts a pass, unless one is under way. */
  tick(): void {
    this.passing ??= this.pass()
      .catch(() => undefined) // The store client has logged the fault.
      .finally(() => (this.passing = undefined));
  }

  private async pass(): Promise<void> {
    const { logs, settings } = this.parts;
    const { client } = logs;
    for (const [id, { until }] of this.hopeless) {
      if (until < performance.now()) this.hopeless.delete(id);
    }
    for (const [id, { until }] of this.left) {
      if (until + SKIP_MS < client.clock.now()) this.left.delete(id);
    }
    // Tasks that this process cannot handle stay due, and must not hide the others.
    const skipped = new Set<string>();
    const { crowdedOut } = this;
    this.crowdedOut = new Map();
    const isCrowdedOut = ({ key, version }: DueTask) => {
      const known = crowdedOut.get(key.id);
      if (known?.version !== version || this.scheduler.hasRoom(key, known.isBackground))
        return false;
      this.crowdedOut.set(key.id, known);
      skipped.add(key.id);
      return true;
    };
    for (let more = true; more && !this.scheduler.closing && skipped.size < MAX_SKIPPED;) {
      const limit = PAGE_SIZE + 2 * skipped.size;
      const due = await this.findDue(limit);
      // No lease could be renewed while the store was down, so live runners get time to do so.
      if (performance.now() - client.failedAt < settings.leaseMs / 2) return;
      // Each page may take the last places, so the tasks of the next are chosen only after it.
      for (let at = 0; at < due.length && !this.scheduler.closing; at += PAGE_SIZE) {
        const page = due.slice(at, at + PAGE_SIZE);
        const wanted = page.filter((task) => !skipped.has(task.key.id) && !isCrowdedOut(task));
        if (wanted.length > 0) await this.visitAll(wanted, skipped);
      }
      // What has no place now would only be read, and passed over. The urgent lane goes on, since
      // webhooks and turns that are to fail need no place.
      const isStuck = skipped.size >= PAGE_SIZE && this.scheduler.places.isCrowded;
      if (isStuck && this.lane !== 'urgent') return;
      more = due.length === limit;
    }
  }

  private async visitAll(page: DueTask[], skipped: Set<string>): Promise<void> {
    const hooks: Promise<void>[] = [];
    const visits = page.map(async ({ key, version }) => {
      if (!(await this.visit(key, version, hooks))) skipped.add(key.id);
    });
    await Promise.all(visits);
    if (this.lane !== 'background') return;
    await waitAtMost(this.parts.settings.leaseMs, Promise.all(hooks));
  }

  /** Whether the task's owner may take a place. If not, the task is put off. */
  private hasRoom({ log: { key, fold } }: Visit, isBackground: boolean): boolean {
    if (this.scheduler.hasRoom(key, isBackground)) return true;
    this.crowdedOut.set(key.id, { version: fold.version, isBackground });
    if (!this.scheduler.closing) this.parts.shortages.note('limits.maxRunningTurns', 'delayed');
    return false;
  }

  /** Tells whether the task is no longer due. */
  private async visit(key: TaskKey, version: number, hooks: Promise<void>[]): Promise<boolean> {
    if (this.hopeless.get(key.id)?.version === version) return false;
    const left = this.left.get(key.id);
    if (left?.version === version && this.parts.logs.client.clock.now() <= left.until) return false;
    const { pacer } = this;
    const handle = (log: TaskLog) =>
      this.handle({ log, version, hooks }).finally(() => pacer.weigh(log));
    try {
      return await pacer.pass(() => this.parts.logs.with(key.scope, key.id, handle));
    } catch (error) {
      if (error instanceof UnreadableTask || error instanceof StoreRefusal || isTooLarge(error)) {
        if (isTooLarge(error)) this.logger.error(`Task ${key.id} is left alone. ${error.message}`);
        this.hopeless.set(key.id, { version, until: performance.now() + SKIP_MS });
      }
      return false;
    }
  }

  private async handle(visit: Visit): Promise<boolean> {
    const { log } = visit;
    const { settings } = this.parts;
    // A timer that has run out goes before a compaction, which the store may refuse for good.
    const timerAt = this.timerOf(log);
    const now = log.clock.now();
    const due = log.fold.due(timerAt <= now ? this.neverCompacting : settings, now);
    const hasHandler = this.scheduler.hasHandler(log);
    if (due?.reason === 'turn') {
      return hasHandler ? !log.runsHere && this.recoverTurn(visit) : this.failIfStranded(visit);
    }
    if (due?.reason === 'cleanup') {
      if (!hasHandler && !this.isStranded(visit)) return false;
      const givesUp = log.fold.cleanup!.attempts >= MAX_CLEANUP_ATTEMPTS;
      if (!givesUp) return this.withHooks(visit, () => []);
      this.logger.error(`The cancel hooks of task ${log.key.id} never finished, and are given up`);
      return this.write(visit, () => [{ t: 'cleanup' }]);
    }
    // A migration leaves the pauses of format 1 in the urgent lane, where hooks are not paced.
    if (due?.reason === 'pause' && this.lane === 'urgent') return this.write(visit, () => []);
    if (due && 'at' in due && due.at <= log.clock.now()) {
      if (due.reason === 'compaction') return this.compact(visit, timerAt);
      const isOver = ({ fails, until }: Wait) => fails && until <= log.clock.now();
      if (due.reason === 'wait' && !log.fold.run!.waits!.some(isOver)) {
        return hasHandler ? this.wake(visit) : this.failIfStranded(visit);
      }
      const { pausedTimeoutMs: ms } = settings.limits;
      return this.fail(visit, `No answer came within ${ms} ms (limits.pausedTimeoutMs)`, true);
    }
    // An empty commit sets the due time anew, and starts the delivery of webhooks that are behind.
    return this.write(visit, () => [], { upkeep: this.lane === 'background' });
  }

  /** When the task's wait or pause runs out, on the store's clock. */
  private timerOf({ fold, clock }: TaskLog): number {
    const due = fold.due(this.neverCompacting, clock.now());
    return due && 'at' in due ? due.at : Infinity;
  }

  /** If the store refuses the snapshot, the task is passed over, though not beyond `timerAt`. */
  private async compact({ log, version }: Visit, timerAt: number): Promise<boolean> {
    try {
      return (await compact(log, version)) !== undefined;
    } catch (error) {
      if (!(error instanceof StoreRefusal)) throw error;
      const until = performance.now() + Math.min(SKIP_MS, timerAt - log.clock.now());
      this.hopeless.set(log.key.id, { version, until });
      return false;
    }
  }

  /**
   * Whether a task that this process has no handler for has been due for `limits.idleTimeoutMs`.
   * Until then it is left to a process that has one, and is not read again.
   */
  private isStranded({ log: { key, fold, clock }, version }: Visit): boolean {
    let left = this.left.get(key.id);
    if (left?.version !== version) {
      // The log does not say when a lease lapsed, so that counts from when it was noticed.
      const since = fold.runner ? clock.now() : (fold.waitsUntil ?? fold.updatedAt / 1000);
      left = { version, until: since + this.parts.settings.limits.idleTimeoutMs };
      this.left.set(key.id, left);
    }
    return clock.now() > left.until;
  }

  private async failIfStranded(visit: Visit): Promise<boolean> {
    if (!this.isStranded(visit)) return false;
    const reason =
      'No process with the skill of the task, in the version that began it, took it up within ' +
      `${this.parts.settings.limits.idleTimeoutMs} ms (limits.idleTimeoutMs)`;
    return this.fail(visit, reason, true);
  }

  /** A timer has fired. Many may at once, so they get only a share of the places. */
  private async wake(visit: Visit): Promise<boolean> {
    const { log, version } = visit;
    const { scheduler } = this;
    if (!scheduler.queue && !this.hasRoom(visit, true)) return false;
    const decide = (runner: string | undefined) =>
      log.fold.version === version ? wakeEntries(log, runner) : undefined;
    try {
      return (await scheduler.wake(log, { decide, exact: true })) !== undefined;
    } catch (error) {
      if (!isTooLarge(error)) throw error;
      return this.fail(visit, error.message, false);
    }
  }

  private async recoverTurn(visit: Visit): Promise<boolean> {
    const { log } = visit;
    const { fold } = log;
    const { scheduler } = this;
    const { skills, settings } = this.parts;
    const { idleTimeoutMs } = settings.limits;
    const isWake = scheduler.isWake(log);
    // A backlog of wakes can be hours long, and this process is working through it.
    const mayWait = isWake && !scheduler.lines.limits(fold);
    try {
      if (fold.runner !== undefined) {
        if (fold.losses >= skills.handlerOf(fold)!.retries) {
          return await this.fail(visit, LEASE_LAPSED, false);
        }
        // The events that undo the attempt carry the artifacts as they were.
        if (fold.turn!.before) await log.loadAll();
        if (!(await this.write(visit, () => abandonEntries(log, true)))) return false;
        this.logger.warn(`Task ${fold.id} lost its process, and runs again`);
      } else if (!mayWait && log.clock.now() - fold.updatedAt / 1000 > idleTimeoutMs) {
        const what = scheduler.lines.limits(fold)
          ? "The task got no place under its skill's concurrency"
          : 'No process took up the task';
        const reason = `${what} within ${idleTimeoutMs} ms (limits.idleTimeoutMs)`;
        return await this.fail(visit, reason, true);
      }
      if (!(await scheduler.lines.enter(log))) return true;
      if (!scheduler.queue) return this.hasRoom(visit, isWake) && (await scheduler.takeUp(log));
    } catch (error) {
      if (!isTooLarge(error)) throw error;
      return this.fail({ ...visit, version: fold.version }, error.message, false);
    }
    const offer = () => (fold.needsRunner ? [] : undefined);
    await log.decide(offer, { exact: true, leaseMs: settings.leaseMs });
    scheduler.dispatch(log);
    return true;
  }

  private async fail(visit: Visit, reason: string, callsHooks: boolean): Promise<boolean> {
    const { log } = visit;
    const status = () => [statusEntry(log, TaskState.Failed, reason)];
    const runner = this.scheduler.newRunner();
    const failed = await (callsHooks
      ? this.withHooks(visit, status)
      : this.write(visit, () => withCallsOwed(log.fold, runner, status()), { essential: true }));
    visit.hooks.push(this.scheduler.cleanUp(log, runner));
    if (failed && !callsHooks) visit.hooks.push(this.scheduler.lines.leave(log));
    if (failed) this.logger.warn(`Task ${log.key.id} failed: ${reason}`);
    return failed;
  }

  /** Writes `entries`, with one that leaves the task's cancel hooks to this process, and calls them. */
  private async withHooks(visit: Visit, entries: () => Entry[]): Promise<boolean> {
    const { scheduler } = this;
    if (!this.hasRoom(visit, true)) return false;
    // The hooks need the task's blobs. Waiting for memory must not use up one of their attempts.
    await visit.log.loadAll()?.catch((error: unknown) => {
      if (isOutOfRoom(error) && !isTooLarge(error)) throw error;
    });
    const runner = scheduler.newRunner();
    const owed: Entry = { t: 'cleanup', owed: true, runner };
    if (!(await this.write(visit, () => [owed, ...entries()], { essential: true }))) return false;
    visit.hooks.push(scheduler.cleanUp(visit.log, runner));
    return true;
  }

  /** Writes nothing if the task has changed since it was due: its lease may have been renewed. */
  private async write(
    { log, version }: Visit,
    entries: () => Entry[],
    options?: DecisionOptions,
  ): Promise<boolean> {
    const decide = () => (log.fold.version === version ? entries() : undefined);
    return (await log.decide(decide, { ...options, exact: true })) !== undefined;
  }
}

/** Whether an idle process could not hold the task either. */
function isTooLarge(error: unknown): error is A2AError {
  return (
    error instanceof A2AError && error.metadata?.limit !== undefined && error.httpStatus === 413
  );
}
