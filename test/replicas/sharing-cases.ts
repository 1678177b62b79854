import { TaskState } from '../../lib/protocol/task-state.js';
import type { Backend } from './backends.js';
import { Observer, type Cluster } from './cluster.js';
import { request, textOf } from './replica.js';

/** What two healthy replicas do together. */
export function sharingCases(cluster: Cluster<Backend>): void {
  it('gives a subscriber on B every event of a task on A, then the final state', async () => {
    const [a, b] = await cluster.pair();
    const sender = await Observer.start(a, 'held', 'ab');
    const subscriber = await Observer.subscribe(b, sender.taskId);
    await a.release(sender.taskId);
    await Promise.all([sender.toEnd(), subscriber.toEnd()]);

    expect(subscriber).toMatchObject({ text: 'abcd', state: TaskState.Completed });
    const later = sender.events.filter(({ id }) => id > subscriber.events[0]!.id);
    expect(subscriber.events.slice(1)).toEqual(later);
  });

  it("resumes on B, from Last-Event-ID, a stream of A's", async () => {
    const [a, b] = await cluster.pair();
    const sender = await Observer.start(a, 'held', 'a');
    const seen = sender.events.length;
    await a.release(sender.taskId);
    await sender.toEnd();
    const resumed = await Observer.subscribe(b, sender.taskId, sender.events[seen - 1]!.id);
    expect(resumed.text).toBe('a');
    expect((await resumed.toEnd()).events.slice(1)).toEqual(sender.events.slice(seen));
  });

  it("aborts A's skill on a cancel on B, and tells every observer", async () => {
    const [a, b] = await cluster.pair();
    const sender = await Observer.start(a, 'held', 'ab');
    const { taskId: id } = sender;
    const observers = [sender, await Observer.subscribe(a, id), await Observer.subscribe(b, id)];

    expect((await b.call('CancelTask', { id })).status.state).toBe(TaskState.Canceled);
    await a.reports(id, 'aborted');
    await a.release(id);
    await a.reports(id, 'ended');
    for (const observer of observers) {
      expect(await observer.toEnd()).toMatchObject({ text: 'ab', state: TaskState.Canceled });
    }
    for (const task of [await a.getTask(id), await b.getTask(id)]) {
      expect([task.status.state, textOf(task)]).toEqual([TaskState.Canceled, 'ab']);
    }
  });

  it('cancels on B a task that streams on A without a break', async () => {
    const [a, b] = await cluster.pair();
    const sender = new Observer(a.stream('SendStreamingMessage', request('count', '100000')));
    await sender.until(() => sender.events.length > 5);
    const canceled = await b.call('CancelTask', { id: sender.taskId });
    expect(await sender.toEnd()).toMatchObject({
      text: textOf(canceled),
      state: TaskState.Canceled,
    });
  });

  it("lets A's subscriber to a paused task hear the turn that runs on B", async () => {
    const [a, b] = await cluster.pair();
    const { id } = await a.send(request('ask', 'first'));
    const subscriber = await Observer.subscribe(a, id);
    expect(subscriber.state).toBe(TaskState.InputRequired);
    await b.send(request('ask', 'second', { taskId: id }));
    expect(await subscriber.toEnd()).toMatchObject({
      text: 'first, second',
      state: TaskState.Completed,
    });
  });

  it('runs one of two answers that reach A and B at once', async () => {
    const replicas = await cluster.pair();
    const { id } = await replicas[0].send(request('ask', 'first'));
    const answers = await Promise.allSettled(
      replicas.map((replica, at) => replica.send(request('ask', `${at}`, { taskId: id }))),
    );
    expect(answers.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
    const winner = answers.findIndex(({ status }) => status === 'fulfilled');
    expect(textOf(await replicas[0].getTask(id))).toBe(`first, ${winner}`);
  });

  it('makes one task of a send that is repeated on both', async () => {
    const replicas = await cluster.pair();
    const params = request('count', '3');
    const tasks = await Promise.all([...replicas, ...replicas].map((each) => each.send(params)));
    expect(new Set(tasks.map(({ id }) => id)).size).toBe(1);
    expect(tasks.map(textOf)).toEqual(Array(4).fill('0 1 2 '));
  });

  it('gives back odd ids and text exactly, and to their owner only', async () => {
    const [a, b] = await cluster.pair();
    const odd = ['a', 'A', 'a\0', 'a\ud800', 'a\ud801', 'a:b', '{a}', 'a/b', "a'%\\\n", 'a.', '.a'];
    const ids: string[] = [];
    for (const text of odd) {
      const more = { contextId: text, messageId: text, parts: [{ text }, { data: { [text]: 1 } }] };
      ids.push((await a.send(request('echo', text, more), { user: text })).id);
    }
    for (const [at, text] of odd.entries()) {
      const { tasks } = await b.call('ListTasks', { includeArtifacts: true }, { user: text });
      expect(tasks).toMatchObject([
        {
          id: ids[at],
          contextId: text,
          history: [{ messageId: text }],
          artifacts: [{ parts: [{ text }, { data: { [text]: 1 } }] }],
        },
      ]);
      const inContext = await b.call('ListTasks', { contextId: text }, { user: text });
      expect(inContext.totalSize).toBe(1);
      await expect(b.getTask(ids.at(at - 1)!, { user: text })).rejects.toThrow('-32001');
    }
  });
}
