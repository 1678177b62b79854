import { randomBytes } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { TaskState } from 'a2a-nest';
import { ChunkPace } from '../../lib/tasks/log/chunk-pace.js';
import { startReceiver } from '../push/receiver.js';
import { artifactText, as, chunksOf, HEADER_AUTH, skill, statusText } from '../support/skills.js';
import { collect, gate, message, startAgent, until } from '../support/start-agent.js';
import { WatchedStore } from '../support/watched-store.js';

const ANN = as('ann');

async function agentWith(handler, options = {}, storeOptions = {}) {
  const store = new WatchedStore(storeOptions);
  const agent = await startAgent({
    options: { store, auth: HEADER_AUTH, compactAfterMs: 0, leaseMs: 3000, ...options },
    providers: [skill(handler)],
  });
  const compacted = (id) =>
    until(async () => {
      const dump = await store.dump(id);
      return dump.commits[0].includes('"snapshot"') && dump;
    });
  const from = (id, event) =>
    collect(agent.stream('SubscribeToTask', { id }, { ...ANN, 'last-event-id': `${event}` }));
  return { ...agent, store, compacted, from, get: (id) => agent.call('GetTask', { id }, ANN) };
}

const fileOf = (mark) => ({
  raw: Buffer.concat([Buffer.from(mark), randomBytes(5000)]).toString('base64'),
});

async function untidy(context, response) {
  await response.working('a passing note');
  await context.step('fetch', () => 'a step result');
  await context.step('keep', () => 'kept for the task', { scope: 'task' });
  await response.artifact({ artifactId: 'a', parts: [{ text: 'a first draft' }, fileOf('old')] });
  await response.artifact({ artifactId: 'a', parts: [fileOf('new'), { text: 'The ' }] });
  await response.artifact({ artifactId: 'a', parts: [{ text: 'answer' }] }, { append: true });
  if (context.textContent === 'fail') await response.fail('No');
}

describe('a task at rest', () => {
  it('keeps every event until compactAfterMs has passed', async () => {
    const agent = await agentWith(untidy, { compactAfterMs: undefined });
    const { id } = await agent.send('go', {}, ANN);
    expect(chunksOf(await agent.from(id, 1))).toEqual(['a first draft', 'The ', 'answer']);
  });

  it('loses what nothing needs, and looks the same', async () => {
    const agent = await agentWith(untidy);
    const task = await agent.send('go', {}, ANN);
    const { commits, blobs, text } = await agent.compacted(task.id);
    expect([commits.length, blobs.length]).toEqual([1, 1]);
    for (const gone of ['a passing note', 'a step result', 'a first draft'])
      expect(text).not.toContain(gone);
    expect(text).toContain('kept for the task');

    const other = await startAgent({ options: { store: agent.store, auth: HEADER_AUTH } });
    expect(await other.call('GetTask', { id: task.id }, ANN)).toEqual(task);
    expect((await other.call('ListTasks', { includeArtifacts: true }, ANN)).tasks).toEqual([task]);
  });

  it('keeps the steps of a turn that failed', async () => {
    const agent = await agentWith(untidy);
    const { id } = await agent.send('fail', {}, ANN);
    expect((await agent.compacted(id)).text).toContain('a step result');
  });

  it('opens with the present task for a Last-Event-ID from before the snapshot', async () => {
    const agent = await agentWith(untidy);
    const task = await agent.send('go', {}, ANN);
    await agent.compacted(task.id);
    expect(await agent.from(task.id, 3)).toEqual([{ id: '7', task }]);
  });

  it('keeps its place in a listing, and expires when it would have', async () => {
    const agent = await agentWith(
      (context, response) => context.textContent === 'go' && untidy(context, response),
      { compactAfterMs: 300 },
    );
    const append = jest.spyOn(agent.store, 'append');
    const [first, second] = [await agent.send('go', {}, ANN), await agent.send('stay', {}, ANN)];
    await agent.compacted(first.id);
    expect((await agent.call('ListTasks', {}, ANN)).tasks.map(({ id }) => id)).toEqual([
      second.id,
      first.id,
    ]);
    const compaction = append.mock.calls.flatMap(([commits]) => commits).find(({ trim }) => trim);
    expect(compaction).toMatchObject({ retention: undefined, head: undefined, due: null });

    const brief = await agentWith(untidy, { compactAfterMs: 3_600_000 }, { ttlSeconds: 0.1 });
    const { id } = await brief.send('go', {}, ANN);
    await until(async () => !(await brief.store.keyOf(id)));
  });

  it('goes on from a pause with its state, its repeats and its subscriber', async () => {
    const agent = await agentWith(async (context, response) => {
      context.state.said = [...(context.state.said ?? []), context.textContent];
      await response.working('Thinking');
      if (context.textContent !== 'end') return response.inputRequired('More?');
      return context.state.said.join();
    });
    const { id } = await agent.send('one', {}, ANN);
    const other = await startAgent({ options: { store: agent.store, auth: HEADER_AUTH } });
    const stream = other.stream('SubscribeToTask', { id }, ANN);
    await stream.next();
    const second = { message: message('two', { taskId: id }) };
    await agent.call('SendMessage', second, ANN);
    await until(async () => (await agent.store.dump(id)).commits.length === 1);

    await agent.call('SendMessage', second, ANN);
    expect(artifactText(await agent.send('end', { taskId: id }, ANN))).toBe('one,two,end');
    expect(chunksOf(await collect(stream))).toEqual(['one,two,end']);
  });
});

describe('a streamed answer', () => {
  async function* tokens() {
    for (let left = 500; left > 0; left--) yield await setImmediate('word ');
  }

  afterEach(() => jest.restoreAllMocks());

  it('gets its snapshot as it ends, and is not held back as chunks are', async () => {
    // Nothing that is held goes on by itself.
    jest.spyOn(ChunkPace.prototype, 'hold').mockImplementation(() => undefined);
    const agent = await agentWith(tokens, { compactAfterMs: undefined });
    const params = { message: message('go') };
    const [{ task }] = await collect(agent.stream('SendStreamingMessage', params, ANN));
    const lastCommit = async () => (await agent.store.dump(task.id)).commits.at(-1);
    await until(async () => (await lastCommit()).includes('"snapshot"'));
    expect(artifactText(await agent.get(task.id))).toBe('word '.repeat(500));
  });
});

describe('with webhooks', () => {
  it("waits until they have every event, and then drops a deleted one's credentials", async () => {
    const opened = gate();
    const receiver = await startReceiver(() => opened.then(() => 200));
    const agent = await agentWith(untidy, { push: { allowHosts: ['127.0.0.1'] } });
    const taskPushNotificationConfig = { id: 'hook', url: receiver.url, token: 'a-secret-token' };
    const params = { message: message('go'), configuration: { taskPushNotificationConfig } };
    const { id } = (await agent.call('SendMessage', params, ANN)).task;
    // A later task is compacted, so the sweep has been by.
    await agent.compacted((await agent.send('go', {}, ANN)).id);
    expect((await agent.store.dump(id)).text).toContain('a first draft');

    opened.open();
    expect((await agent.compacted(id)).text).toContain('a-secret-token');
    expect(chunksOf(receiver.accepted())).toEqual(['a first draft', 'The answer']);
    await agent.call('DeleteTaskPushNotificationConfig', { taskId: id, id: 'hook' }, ANN);
    await until(async () => !(await agent.store.dump(id)).text.includes('a-secret-token'));
  });
});

describe('a long turn', () => {
  it.each([
    ['text', (n) => ({ text: `${n}`.padEnd(50_000, '.') })],
    ['file', (n) => ({ raw: Buffer.from(`${n}`.padEnd(50_000, '.')).toString('base64') })],
  ])(
    'replaces a 50 kB %s artifact for ever, in a log that stays short',
    async (_, partOf) => {
      let longest = 0;
      const agent = await agentWith(
        async (context, response) => {
          for (let n = 1; n <= 3000; n++) {
            await response.artifact({ artifactId: 'board', parts: [partOf(n)] });
            if (n % 250 === 0)
              longest = Math.max(longest, (await agent.store.dump(context.taskId)).text.length);
          }
        },
        { compactAfterMs: undefined },
      );
      const task = await agent.send('go', {}, ANN);
      expect([task.status.state, statusText(task)]).toEqual([TaskState.Completed, '']);
      expect(task.artifacts).toEqual([{ artifactId: 'board', parts: [partOf(3000)] }]);
      // It wrote 150 MB or more.
      expect(longest).toBeLessThan(12_000_000);
    },
    120_000,
  );

  it.each([
    ['awaits each', true],
    ['awaits none', false],
  ])('replaces partial structured output as it grows, and %s', async (_, awaits) => {
    const items = [];
    const agent = await agentWith(
      async (_context, response) => {
        while (items.length < 300) {
          items.push('.'.repeat(300));
          const sent = response.artifact({ artifactId: 'list', parts: [{ data: { items } }] });
          if (awaits) await sent;
        }
      },
      // The result has 90 kB, and all its versions have 13 MB.
      { limits: { maxTaskBytes: 1_000_000 } },
    );
    const events = await collect(
      agent.stream('SendStreamingMessage', { message: message('go') }, ANN),
    );
    const sizes = events.flatMap(
      (e) => e.artifactUpdate?.artifact.parts[0].data.items.length ?? [],
    );
    expect(events.at(-1).statusUpdate.status.state).toBe(TaskState.Completed);
    expect([sizes[0], sizes.at(-1)]).toEqual([1, 300]);
    expect(sizes).toEqual(sizes.toSorted((a, b) => a - b));
    expect((await agent.get(events[0].task.id)).artifacts[0].parts).toEqual([{ data: { items } }]);
  });

  it('may replace an artifact that is most of what the task may hold', async () => {
    const agent = await agentWith(
      async (context, response) => {
        for (const letter of 'abcde') {
          await response.artifact({
            artifactId: 'board',
            parts: [{ text: letter.repeat(700_000) }],
          });
        }
      },
      { limits: { maxTaskBytes: 1_000_000 } },
    );
    expect(artifactText(await agent.send('go', {}, ANN))).toBe('e'.repeat(700_000));
  });
});
