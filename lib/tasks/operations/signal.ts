import { randomUUID } from 'node:crypto';
import { invalidParams } from '../../protocol/errors.js';
import { keep } from '../../protocol/kept-json.js';
import { isFinal, stateName } from '../../protocol/task-state.js';
import { digest } from '../../stores/store-keys.js';
import type { EngineParts } from '../engine-parts.js';
import type { Entry } from '../log/entries.js';
import { isOutage } from '../log/store-client.js';
import type { TaskFold } from '../log/task-fold.js';
import type { TaskLog } from '../log/task-log.js';
import type { TaskLogs } from '../log/task-logs.js';
import type { Scheduler } from '../turns/scheduler.js';
import { wakeEntries } from '../turns/transitions.js';
import { withLatestRetry } from './lineage.js';
import { assertRoomToEndWait, unsupported } from './refusals.js';

/** The options of `A2AService.signal`. */
export interface SignalOptions {
  /** A signal whose name and id the task has had before is ignored, so a repeat is harmless. */
  id?: string;
}

/**
 * Stores a signal for a task of any owner, or for its retry, and wakes the run if that waits for it.
 * Gives the task that has the signal, unless this was a repeat.
 */
export async function signalTask(
  { logs }: EngineParts,
  scheduler: Scheduler,
  taskId: string,
  name: string,
  given: unknown,
  options: SignalOptions,
): Promise<TaskFold | undefined> {
  if (typeof name !== 'string' || name === '') {
    throw invalidParams('name', 'must be the name that the skill gives to waitFor');
  }
  const { value: data, hidden } = keep(given);
  const id = options.id === undefined ? randomUUID() : digest([name, options.id]).slice(0, 22);
  const store = async (log: TaskLog) => {
    const { fold } = log;
    const decide = (runner: string | undefined): Entry[] | undefined => {
      if (fold.signalIds?.has(id)) return undefined;
      if (isFinal(fold.state)) {
        throw unsupported(fold, `The task is ${stateName(fold.state)}, and takes no more signals`);
      }
      assertRoomToEndWait(log, data, 'signal');
      const signal: Entry = { t: 'signal', id, name, data, hidden, at: log.clock.stamp() };
      const wakes =
        fold.isSuspended &&
        fold.run!.waits!.some((wait) => wait.kind === 'waitFor' && wait.name === name);
      return wakes ? [signal, ...wakeEntries(log, runner)] : [signal];
    };
    const stored = await scheduler.wake(log, { decide, refusable: true });
    scheduler.signals.weigh(log);
    return stored && fold;
  };
  return scheduler.signals.insist(
    async () =>
      (await whileSuspended(logs, taskId, store)) ??
      withLatestRetry(logs, taskId, undefined, store),
  );
}

/**
 * Writes to a task that was suspended in this process, with no search for its key, and with no read
 * if its fold is still here. The store refuses a write that rests on an outdated fold. Gives nothing
 * unless the write was stored: any other answer must come from the task as it is now.
 */
async function whileSuspended<T>(
  logs: TaskLogs,
  id: string,
  write: (log: TaskLog) => Promise<T | undefined>,
): Promise<T | undefined> {
  const key = logs.suspended.get(id);
  if (!key) return undefined;
  const log = logs.open(key);
  try {
    if (!log.fold.isSuspended) await log.refresh();
    return await write(log);
  } catch (error) {
    if (isOutage(error)) throw error;
    return undefined;
  } finally {
    log.close();
  }
}
