import { setTimeout as sleep } from 'node:timers/promises';
import { isFinal } from '../../lib/protocol/task-state.js';
import {
  request,
  RpcError,
  statusOf,
  type NumberedEvent,
  type Replica,
} from '../replicas/replica.js';
import type { PlannedTask } from './plan.js';

/** All that one client saw of its task. */
export interface Witness {
  readonly task: PlannedTask;
  /** The first snapshot, and every event after it. */
  readonly events: NumberedEvent[];
  /** How often its stream broke and was resumed. */
  resumes: number;
}

/**
 * Streams a task to its end as a careful client behind a balancer does: after a break it repeats
 * the send, or resumes from the last event, on the next replica. Throws on what no fault excuses.
 */
export async function followTask(
  task: PlannedTask,
  replicas: readonly Replica[],
  signal: AbortSignal,
): Promise<Witness> {
  const witness: Witness = { task, events: [], resumes: 0 };
  const { events } = witness;
  const params = request(task.skill, `${task.chunks}`);
  for (let attempt = task.replica; ; attempt++) {
    const replica = replicas[attempt % replicas.length]!;
    let lastEventId = events.at(-1)?.id;
    const options = { user: task.user, lastEventId, signal };
    const stream = events[0]
      ? replica.stream('SubscribeToTask', { id: events[0].task!.id }, options)
      : replica.stream('SendStreamingMessage', params, options);
    try {
      for await (const event of stream) {
        if (lastEventId === undefined) events.push(event);
        else if (event.task && event.id === lastEventId) witness.resumes++;
        else throw new Error(`a stream resumed after event ${lastEventId} opened with ${event.id}`);
        lastEventId = undefined;
      }
    } catch (error) {
      if (!isPassing(error)) throw error;
    }
    const state = statusOf(events.at(-1))?.state;
    if (state && isFinal(state)) return witness;
    await sleep(50, undefined, { signal });
  }
}

/** Whether an error is one that a client is meant to retry: a broken connection, or a 503. */
function isPassing(error: unknown): boolean {
  if (error instanceof RpcError) return /unavailable/.test(error.message);
  return error instanceof TypeError && /fetch failed|terminated/.test(error.message);
}
