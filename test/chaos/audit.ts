import assert from 'node:assert/strict';
import { TaskState } from '../../lib/protocol/task-state.js';
import {
  statusOf,
  textAfter,
  textOf,
  type NumberedEvent,
  type Replica,
} from '../replicas/replica.js';
import type { Witness } from './follow-task.js';
import { USERS, type PlannedTask } from './plan.js';

/** Checks what a client saw against what the store holds once the faults are over. */
export async function auditTask({ task, events }: Witness, replica: Replica, signal: AbortSignal) {
  const [first, ...later] = events;
  const { id } = first!.task!;
  const fault = (what: string) => `task ${id}: ${what}`;
  const numbers = events.map((event) => event.id);
  const unbroken = numbers.map((_, at) => first!.id + at);
  assert.deepEqual(numbers, unbroken, fault(`events came as ${numbers}`));

  const options = { user: task.user, lastEventId: first!.id, signal };
  const stored: NumberedEvent[] = [];
  // A repeated send can join a task that has finished, and then its snapshot is all there is.
  if (later.length > 0) {
    for await (const event of replica.stream('SubscribeToTask', { id }, options))
      stored.push(event);
    assert.deepEqual(stored, events, fault('the stored events are not those that were seen'));
  }

  const final = await replica.getTask(id, { user: task.user, signal });
  const text = textOf(final);
  assert.deepEqual(final.status, statusOf(events.at(-1)), fault('its final status has changed'));
  assert.equal(textAfter(events), text, fault('the client holds other text than the store'));

  const whole = Array.from({ length: task.chunks }, (_, number) => `${number} `).join('');
  if (task.skill === 'count' && final.status.state === TaskState.Failed) {
    assert.ok(whole.startsWith(text), fault(`it failed with the text "${text}"`));
  } else {
    assert.equal(final.status.state, TaskState.Completed, fault(JSON.stringify(final.status)));
    assert.equal(text, whole, fault(`it completed with the text "${text}"`));
  }
}

/** Checks that each send made exactly one task, and that none is left running. */
export async function auditTotals(tasks: PlannedTask[], replica: Replica, signal: AbortSignal) {
  for (const user of USERS) {
    const total = async (status?: TaskState): Promise<number> =>
      (await replica.call('ListTasks', { status, pageSize: 1 }, { user, signal })).totalSize;
    const sent = tasks.filter((task) => task.user === user).length;
    const [made, running] = [
      await total(),
      (await total(TaskState.Submitted)) + (await total(TaskState.Working)),
    ];
    assert.equal(made, sent, `${user} sent ${sent} messages and has ${made} tasks`);
    assert.equal(running, 0, `${user} has ${running} tasks left running`);
  }
}
