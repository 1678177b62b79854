import { randomUUID } from 'node:crypto';
import { invalidParams } from '../../protocol/errors.js';
import { keep } from '../../protocol/kept-json.js';
import { isFinal, stateName } from '../../protocol/task-state.js';
import { digest } from '../../stores/store-keys.js';
import type { EngineParts } from '../engine-parts.js';
import type { Entry } from '../log/entries.js';
import type { TaskFold } from '../log/task-fold.js';
import type { TaskLog } from '../log/task-log.js';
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
    return (await scheduler.wake(log, { decide, refusable: true })) && fold;
  };
  return scheduler.signals.pass(() => withLatestRetry(logs, taskId, undefined, store));
}
