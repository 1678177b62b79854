import { setTimeout as sleep } from 'node:timers/promises';
import { TaskState } from '../../lib/protocol/task-state.js';
import type { Backend } from './backends.js';
import { atRest, LEASE_MS, Observer, type Cluster } from './cluster.js';
import { request, statusOf, textOf } from './replica.js';

/** What becomes of the turns of a replica that dies, freezes or is shut down. */
export function leaseCases(cluster: Cluster<Backend>): void {
  it("fails or retries a killed replica's turns, and leaves the other's alone", async () => {
    const [a, b] = await cluster.pair();
    const bystander = await Observer.start(b, 'held', 'ab');
    const { taskId: plainId } = await Observer.start(a, 'held', 'ab');
    const { taskId: paidId } = await Observer.start(a, 'paid', `paid by ${a.pid}`);
    const [plain, paid] = [
      await Observer.subscribe(b, plainId),
      await Observer.subscribe(b, paidId),
    ];
    await a.script.stop('SIGKILL');

    expect(await plain.toEnd()).toMatchObject({ text: 'ab', state: TaskState.Failed });
    expect(statusOf(plain.events.at(-1))!.message!.parts[0]!.text).toMatch(/process/);

    // The step that was in flight runs again, the finished one does not, and no chunk is doubled.
    await b.release(paidId);
    const text = `paid by ${a.pid}, shipped by ${b.pid}`;
    expect(await paid.toEnd()).toMatchObject({ text, state: TaskState.Completed });
    expect(textOf(await b.getTask(paidId))).toBe(text);
    expect(b.timesReported(paidId, 'paid')).toBe(0);

    // It has been silent for longer than a lease by now, and was renewed all the same.
    await b.release(bystander.taskId);
    expect(await bystander.toEnd()).toMatchObject({ text: 'abcd', state: TaskState.Completed });
  });

  it('fails a turn that has used up its retries', async () => {
    const [a, b] = await cluster.pair();
    const { taskId } = await Observer.start(a, 'paid', `paid by ${a.pid}`);
    await a.script.stop('SIGKILL');
    await b.reports(taskId, 'held');
    await b.script.stop('SIGKILL');

    const third = await cluster.single();
    expect((await atRest(third, taskId)).status.state).toBe(TaskState.Failed);
    expect(third.timesReported(taskId, 'held')).toBe(0);
  });

  it('lets a replica that was frozen past its lease write nothing', async () => {
    const [a, b] = await cluster.pair();
    const plain = await Observer.start(a, 'held', 'ab');
    const paid = await Observer.start(a, 'paid', `paid by ${a.pid}`);
    const ids = [plain.taskId, paid.taskId];
    await Promise.all(ids.map((id) => a.reports(id, 'held')));
    a.freeze();
    let failed;
    try {
      failed = await atRest(b, plain.taskId);
      await b.reports(paid.taskId, 'held');
      // These wait for A when it wakes, so it has output before it learns what has happened.
      await Promise.all(ids.map((id) => a.release(id)));
    } finally {
      a.thaw();
    }
    await Promise.all(ids.map((id) => a.reports(id, 'ended')));
    await b.release(paid.taskId);

    expect(await plain.toEnd()).toMatchObject({ text: 'ab', state: TaskState.Failed });
    expect(await a.getTask(plain.taskId)).toEqual(failed);
    const text = `paid by ${a.pid}, shipped by ${b.pid}`;
    expect(await paid.toEnd()).toMatchObject({ text, state: TaskState.Completed });
    expect(textOf(await a.getTask(paid.taskId))).toBe(text);
  });

  it('keeps a paused task past the lease', async () => {
    const [a, b] = await cluster.pair();
    const paused = await a.send(request('ask', 'first'));
    await sleep(LEASE_MS * 1.5);
    expect(await b.getTask(paused.id)).toEqual(paused);
  });

  it('hands a turn with retry over at shutdown, and ends one without', async () => {
    const [a, b] = await cluster.pair();
    const plain = await Observer.start(a, 'held', 'ab');
    const paid = await Observer.start(a, 'paid', `paid by ${a.pid}`);
    await a.script.stop('SIGTERM');

    expect((await b.getTask(plain.taskId)).status.state).toBe(TaskState.Failed);
    await b.release(paid.taskId);
    expect(textOf(await atRest(b, paid.taskId))).toBe(`paid by ${a.pid}, shipped by ${b.pid}`);
  });
}
