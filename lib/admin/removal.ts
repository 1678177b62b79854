import { setTimeout as sleep } from 'node:timers/promises';
import { A2AError, taskNotFound } from '../protocol/errors.js';
import { isFinal, TaskState } from '../protocol/task-state.js';
import { scopeMatches } from '../stores/store-keys.js';
import type { TaskKey } from '../stores/task-store.js';
import { sourceOf } from '../tasks/api/announce.js';
import type { TaskEventSource } from '../tasks/api/event-bus.js';
import { isNotFound, UnreadableTask } from '../tasks/log/log-reader.js';
import type { TaskLog } from '../tasks/log/task-log.js';
import type { TaskLogs } from '../tasks/log/task-logs.js';
import { isOutOfRoom } from '../tasks/memory-budget.js';
import { storeCancel } from '../tasks/operations/cancel.js';
import type { TaskEngine } from '../tasks/task-engine.js';
import type { AdminErasure } from './admin-types.js';
import { pagesFound, searchOf } from './listing.js';

const DELETE_SIZE = 100;
const OPEN_AT_ONCE = 20;
const FIRST_POLL_MS = 5;
const LONGEST_POLL_MS = 250;

/**
 * Until when cancel hooks are waited for, on the `performance.now()` clock. If their process has died,
 * another calls them after one lease.
 */
export function hookDeadline({ settings }: TaskLogs): number {
  return performance.now() + 2 * settings.leaseMs;
}

/** Waits until the task's cancel hooks have been called, and tells whether that was in time. */
export async function cleanedUp(log: TaskLog, deadline: number): Promise<boolean> {
  for (let ms = FIRST_POLL_MS; log.fold.cleanup; ms = Math.min(2 * ms, LONGEST_POLL_MS)) {
    if (performance.now() > deadline) return false;
    await sleep(ms);
    await log.refresh();
  }
  return true;
}

/** Deletes a task of any owner, and tells whose it was. */
export async function deleteTask(engine: TaskEngine, id: string): Promise<TaskEventSource> {
  const key = await engine.logs.find(id);
  if (!key) throw taskNotFound(String(id));
  let source: TaskEventSource = { taskId: id, contextId: '', skillId: '' };
  await eachReadable(engine.logs, [key], async ({ fold }) => (source = sourceOf(fold)));
  await removeTasks(engine, [key]);
  return source;
}

/** Cancels the tasks that are unfinished, waits for their cancel hooks, and deletes them all. */
export async function removeTasks(
  engine: TaskEngine,
  keys: readonly TaskKey[],
  deadline = hookDeadline(engine.logs),
): Promise<void> {
  await eachReadable(engine.logs, keys, async (log) => {
    await cancelIfUnfinished(engine, log);
    await cleanedUp(log, deadline);
  });
  await engine.logs.delete(keys);
}

/** Removes every task of an owner. It adds to `tally` as it goes, since it may fail halfway. */
export async function eraseOwner(
  engine: TaskEngine,
  whose: AdminErasure,
  tally: { deleted: number },
): Promise<void> {
  const { logs, scheduler } = engine;
  const search = searchOf(logs, whose);
  // All work is stopped first, so that none goes on while the hooks of other tasks are awaited.
  for (const state of Object.values(TaskState).filter((one) => !isFinal(one))) {
    for await (const page of pagesFound(logs, { ...search, state })) {
      const keys = page.map(({ key }) => key);
      await eachReadable(logs, keys, (log) => cancelIfUnfinished(engine, log));
    }
  }
  const deadline = hookDeadline(logs);
  // Each search starts at the top, so it also finds the tasks that have come or moved since.
  for (let page; (page = await logs.client.search({ ...search, limit: DELETE_SIZE })).length > 0;) {
    // A completed task has no cancel hooks to wait for, so its log is not read.
    const done = page.filter(({ state }) => state === TaskState.Completed).map(({ key }) => key);
    const rest = page.filter(({ state }) => state !== TaskState.Completed).map(({ key }) => key);
    await logs.delete(done);
    tally.deleted += done.length;
    await removeTasks(engine, rest, deadline);
    tally.deleted += rest.length;
  }
  const isTheirs = ({ scope }: { scope: string }) => scopeMatches(scope, search);
  await scheduler.lines.forget(isTheirs);
  await scheduler.queue?.erase?.(isTheirs);
}

async function cancelIfUnfinished({ scheduler }: TaskEngine, log: TaskLog): Promise<void> {
  try {
    if (!isFinal(log.fold.state)) await storeCancel(scheduler, log);
  } catch (error) {
    if (!(error instanceof A2AError) || error.reason !== 'TASK_NOT_CANCELABLE') throw error;
  }
}

/** Runs `use` on each task. One that is gone, damaged or too large to open must not hold up a deletion. */
async function eachReadable(
  logs: TaskLogs,
  keys: readonly TaskKey[],
  use: (log: TaskLog) => Promise<unknown>,
): Promise<void> {
  const visit = ({ scope, id }: TaskKey) =>
    logs.with(scope, id, use).catch((error: unknown) => {
      const isTooLarge = error instanceof A2AError && error.httpStatus === 413;
      if (!isNotFound(error) && !isTooLarge && !(error instanceof UnreadableTask)) throw error;
    });
  for (let at = 0; at < keys.length; at += OPEN_AT_ONCE) {
    const group = keys.slice(at, at + OPEN_AT_ONCE);
    const outcomes = await Promise.allSettled(group.map(visit));
    for (const [index, outcome] of outcomes.entries()) {
      if (outcome.status === 'fulfilled') continue;
      // Large tasks that do not fit in memory together are taken one by one.
      if (isOutOfRoom(outcome.reason)) await visit(group[index]!);
      else throw outcome.reason;
    }
  }
}
