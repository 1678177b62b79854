import { setTimeout as sleep } from 'node:timers/promises';
import { taskNotFound } from '../protocol/errors.js';
import { copyJson } from '../protocol/json.js';
import { isFinal, isPaused } from '../protocol/task-state.js';
import type { Task } from '../protocol/types.js';
import { pagesOf } from '../stores/pages.js';
import { isTaskId } from '../stores/store-keys.js';
import type { TaskKey } from '../stores/task-store.js';
import { endOfPause } from '../tasks/log/outline.js';
import type { TaskLog } from '../tasks/log/task-log.js';
import type { TaskEngine } from '../tasks/task-engine.js';

const PAGE_SIZE = 500;
const POLL_MS = 2;

/** Gives a task of any owner once no turn of it is under way. */
export async function settled(
  { logs }: TaskEngine,
  id: string,
): Promise<{ task: Task; tenant: string | undefined }> {
  const [found] = isTaskId(id) ? await logs.client.search({ agent: logs.agent, id, limit: 1 }) : [];
  if (!found) throw taskNotFound(id);
  return logs.with(found.key.scope, id, async (log) => {
    await turnEnded(log);
    return { task: copyJson(await log.task()), tenant: log.fold.tenant };
  });
}

/** Moves the engine's clock from one timer to the next, until `ms` have passed. */
export async function advance(engine: TaskEngine, ms: number): Promise<void> {
  if (!(ms >= 0 && ms < Infinity)) throw new RangeError('advance() needs a number of milliseconds');
  const { logs, lifecycle } = engine;
  const { clock } = logs.client;
  /** The tasks that the sweep passed over: this process lacks their handler, say. */
  const passedOver = new Set<string>();
  const end = clock.now() + ms;
  for (;;) {
    const timers = (await timersOf(engine)).filter(({ key }) => !passedOver.has(key.id));
    const next = timers.reduce((first, { at }) => Math.min(first, at), Infinity);
    const isLast = next > Math.max(end, clock.now());
    clock.skip(Math.max(0, Math.ceil((isLast ? end : next) - clock.now())));
    for (const { key, at } of timers) {
      if (!isLast && at > next) continue;
      await logs.with(key.scope, key.id, async (log) => {
        // The store counts a due time on its own clock, and an empty commit sets it anew.
        await log.decide(() => (timerOf(log) === undefined ? undefined : []), { exact: true });
        if (isLast) return;
        const { version } = log.fold;
        await lifecycle.sweep();
        await turnEnded(log);
        if (log.fold.version === version) passedOver.add(key.id);
      });
    }
    if (isLast) return;
  }
}

async function timersOf({ logs }: TaskEngine): Promise<{ key: TaskKey; at: number }[]> {
  const timers = [];
  const pages = pagesOf(PAGE_SIZE, (range) => logs.client.search({ agent: logs.agent, ...range }));
  for await (const page of pages) {
    for (const { key, state } of page) {
      const at = isFinal(state) ? undefined : await logs.with(key.scope, key.id, timerOf);
      if (at !== undefined) timers.push({ key, at });
    }
  }
  return timers;
}

/** When the task's wait or pause runs out, if it is at one. */
function timerOf({ fold, settings }: TaskLog): number | undefined {
  if (fold.isSuspended || !isPaused(fold.state)) return fold.waitsUntil;
  return endOfPause(fold.updatedAt, settings.limits);
}

async function turnEnded(log: TaskLog): Promise<void> {
  while (log.fold.inTurn) {
    await sleep(POLL_MS);
    if (!log.runsHere) await log.refresh();
  }
}
