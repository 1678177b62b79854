import { LRUCache } from 'lru-cache';
import { A2AError } from '../protocol/errors.js';
import { TaskState } from '../protocol/task-state.js';
import type { EngineParts } from './engine-parts.js';
import type { Entry } from './log/entries.js';
import { isOutage } from './log/store-client.js';
import type { TaskLog } from './log/task-log.js';
import { RecentQuestions, type Pause } from './recent-questions.js';
import { statusEntry } from './turns/transitions.js';
import { waitAtMost } from './wait-at-most.js';

const PAGE_SIZE = 200;
/** Finding the oldest pauses takes a pass over all of them, so each pass serves this many evictions. */
const OLDEST = 1000;
/** For how many scopes the result of a pass is kept. */
const SCOPES = 16;
/** How many pauses may make way for one new task. */
const MAX_EVICTIONS = 32;
/** A task's bytes can be freed only after its cancel hooks. The new task waits this long for those. */
const HOOKS_MS = 200;
/** Until a pause is this old, its caller may well be about to answer. */
const ABANDONED_MS = 60 * 60_000;
/** Questions go before tasks that await an authorization, which someone else may yet give. */
const STATES = [TaskState.InputRequired, TaskState.AuthRequired];

/** Calls the cancel hooks of a task that has been failed. */
interface Cleaner {
  newRunner(): string;
  cleanUp(log: TaskLog, runner: string): Promise<void>;
}

/** What a new task lacks: a place among one scope's unfinished tasks, or bytes, which all scopes share. */
interface Need {
  readonly limit: string;
  readonly scope?: string;
  readonly bytes: number;
}

/**
 * Anonymous callers share one owner's limits, and many never come back to answer. So when there is
 * no room for a new anonymous task, a paused one is failed: an abandoned one, or else one from an
 * address that floods, or else the oldest.
 */
export class AnonymousPauses {
  private readonly recent = new RecentQuestions();
  /** The oldest pauses of a scope, and under `''` those of all. The oldest comes last. */
  private readonly oldest = new LRUCache<string, Promise<Pause[] | undefined>>({ max: SCOPES });

  constructor(
    private readonly parts: EngineParts,
    private readonly cleaner: Cleaner,
  ) {}

  /** Called after each turn of an anonymous caller's task that ran here. */
  turnEnded(log: TaskLog, address: string | undefined): void {
    if (log.fold.state === TaskState.InputRequired) this.recent.set(log, address);
    else this.recent.delete(log.key.id);
  }

  /** Calls `create` again, for as long as it is refused for lack of room and a pause can make way. */
  async makeWayFor<T>(
    { scope, bytes }: { scope: string; bytes: number },
    refusal: unknown,
    create: () => Promise<T>,
  ): Promise<T> {
    for (let evictions = 0; evictions < MAX_EVICTIONS; evictions++) {
      const limit = refusal instanceof A2AError && refusal.metadata?.limit;
      if (limit !== 'maxBytes' && limit !== 'limits.maxUnfinishedTasks') break;
      const need = limit === 'maxBytes' ? { limit, bytes } : { limit, scope, bytes: 0 };
      // The store's client has logged any fault.
      if (!(await this.evict(need).catch(() => false))) break;
      this.parts.shortages.note(limit, 'evicted');
      try {
        return await create();
      } catch (error) {
        refusal = error;
      }
    }
    throw refusal;
  }

  /** Fails one pause, and tells whether any could be. */
  private async evict(need: Need): Promise<boolean> {
    const { logs } = this.parts;
    const { scope, limit, bytes } = need;
    const reason = `No answer came, and the task made way for a new one (${limit})`;
    let takesRecent: boolean | undefined;
    for (let pauses: Pause[] | undefined, lists = 0; ;) {
      const oldest = pauses?.at(-1);
      if (!pauses || !oldest) {
        // Up to three lists are tried: the first may be out of date, and other callers may use up
        // the second.
        if (++lists > 3 || !(pauses = await this.oldestIn(scope))) return false;
        continue;
      }
      const isAbandoned = logs.client.clock.now() - oldest.updatedAt / 1000 > ABANDONED_MS;
      if (!isAbandoned && !(takesRecent ??= await this.isMostlyPauses(scope))) return false;
      const pause = (!isAbandoned && this.recent.ofFlood(scope)) || pauses.pop();
      if (!pause) continue;
      const { key, updatedAt } = pause;
      this.recent.delete(key.id);
      const end = async (log: TaskLog) => {
        const { fold } = log;
        if (fold.updatedAt !== updatedAt) return undefined;
        // Small questions would all be failed for a large task, which would be refused all the same.
        if (!isAbandoned && (fold.inlineBytes + fold.blobBytes) * MAX_EVICTIONS < bytes) {
          if (pause === oldest) pauses.push(pause);
          return false;
        }
        return (await this.fail(log, updatedAt, reason)) || undefined;
      };
      const isEvicted = await logs.with(key.scope, key.id, end).catch(passOver);
      if (isEvicted !== undefined) return isEvicted;
    }
  }

  /** Whether it is pauses that fill a scope. A flood of running or queued tasks is refused instead. */
  private async isMostlyPauses(scope: string | undefined): Promise<boolean> {
    if (scope === undefined) return true;
    const { logs, settings } = this.parts;
    let missing = settings.limits.maxUnfinishedTasks / 2;
    for (const state of STATES) {
      const query = { agent: logs.agent, scope, state, limit: 1, count: true };
      if ((missing -= (await logs.client.list(query)).total) <= 0) return true;
    }
    return false;
  }

  /** Fails a task that is still at the pause of `pausedAt`, and tells whether it was. */
  private async fail(log: TaskLog, pausedAt: number, reason: string): Promise<boolean> {
    const runner = this.cleaner.newRunner();
    const owed: Entry = { t: 'cleanup', owed: true, runner };
    const decide = () =>
      log.fold.updatedAt === pausedAt
        ? [owed, statusEntry(log, TaskState.Failed, reason)]
        : undefined;
    if (!(await log.decide(decide, { exact: true, essential: true }))) return false;
    await waitAtMost(HOOKS_MS, this.cleaner.cleanUp(log, runner));
    return true;
  }

  /** What is left of the last pass, or else the result of a new one, which callers share. */
  private async oldestIn(scope: string | undefined): Promise<Pause[] | undefined> {
    const name = scope ?? '';
    const known = this.oldest.get(name);
    const pauses = await known?.catch(() => undefined);
    if (pauses?.length) return pauses;
    let latest = this.oldest.get(name);
    if (!latest || latest === known) this.oldest.set(name, (latest = this.findOldest(scope)));
    return latest;
  }

  /** Gives nothing if there is no pause. */
  private async findOldest(scope: string | undefined): Promise<Pause[] | undefined> {
    const { agent, client } = this.parts.logs;
    let pauses: Pause[] = [];
    for (const state of STATES) {
      for (let more = pauses.length === 0; more;) {
        const last = pauses.at(-1);
        const before = last && { id: last.key.id, updatedAt: last.updatedAt };
        const query = { agent, state, before, limit: PAGE_SIZE };
        const page =
          scope === undefined
            ? await client.search({ ...query, owner: '' })
            : (await client.list({ ...query, scope, count: false })).tasks;
        const found = page.map(({ key, updatedAt }) => ({ key, updatedAt }));
        pauses = pauses.concat(found).slice(-OLDEST);
        more = page.length === PAGE_SIZE;
      }
    }
    return pauses.length > 0 ? pauses : undefined;
  }
}

/** A task that is gone or cannot be written is passed over, but not every task in an outage. */
function passOver(error: unknown): undefined {
  if (isOutage(error)) throw error;
}
