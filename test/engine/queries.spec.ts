import { setTimeout as sleep } from 'node:timers/promises';
import { A2AService, InMemoryTaskStore, TaskState } from 'a2a-nest';
import { artifactText, as, chunksOf, HEADER_AUTH, skill } from '../support/skills.js';
import { collect, gate, message, startAgent, until } from '../support/start-agent.js';

const ann = as('ann');
let agent;
let tasks;
const list = (params) => agent.call('ListTasks', params, ann);
const names = (page) => page.tasks.map((task) => task.history[0].parts[0].text).join('');

beforeAll(async () => {
  const handler = async ({ textContent }, response) => {
    await response.artifact({ parts: [{ text: textContent.repeat(30_000) }] });
    if ('bd'.includes(textContent)) await response.inputRequired('More?');
  };
  agent = await startAgent({ options: { auth: HEADER_AUTH }, providers: [skill(handler)] });
  tasks = {};
  for (const name of 'abcde') {
    tasks[name] = await agent.send(name, { contextId: name < 'c' ? 'one' : 'two' }, ann);
    await until(() => Date.now() > Date.parse(tasks[name].status.timestamp));
  }
  await agent.send('z', { contextId: 'one' }, as('bob'));
  tasks.b = await agent.send('x', { taskId: tasks.b.id }, ann);
});

describe('ListTasks', () => {
  it('pages through the latest status first', async () => {
    const pages = [await list({ pageSize: 2 })];
    while (pages.at(-1).nextPageToken)
      pages.push(await list({ pageSize: 2, pageToken: pages.at(-1).nextPageToken }));
    expect(pages.map(names)).toEqual(['be', 'dc', 'a']);
    expect(pages.map(({ totalSize, pageSize }) => [totalSize, pageSize])).toEqual(
      Array(3).fill([5, 2]),
    );
    expect((await list({ pageSize: 5 })).nextPageToken).toBe('');
  });

  it('filters by context, state and time', async () => {
    expect(names(await list({ contextId: 'one' }))).toBe('ba');
    expect(names(await list({ status: TaskState.InputRequired }))).toBe('d');
    expect(names(await list({ contextId: 'two', status: TaskState.Completed }))).toBe('ec');
    expect(names(await list({ statusTimestampAfter: tasks.d.status.timestamp }))).toBe('bed');
    expect(await list({ contextId: 'none' })).toEqual({
      tasks: [],
      nextPageToken: '',
      pageSize: 50,
      totalSize: 0,
    });
  });

  it('leaves out artifacts unless asked, and cuts history', async () => {
    const [bare] = (await list({ historyLength: 0 })).tasks;
    expect(Object.keys(bare)).toEqual(['id', 'contextId', 'status']);
    expect((await list({ includeArtifacts: true })).tasks[0]).toEqual(tasks.b);
  });

  it.each([[{ pageToken: 'x' }], [{ pageSize: 101 }], [{ pageSize: -1 }]])(
    'refuses %j',
    async (params) => {
      await expect(list(params)).rejects.toThrow(Object.keys(params)[0]);
    },
  );
});

describe('a finished task', () => {
  it('reads back as it was sent, with as much history as is asked for', async () => {
    const get = (historyLength) => agent.call('GetTask', { id: tasks.b.id, historyLength }, ann);
    expect(await get()).toEqual(tasks.b);
    expect(artifactText(await get())).toHaveLength(60_001);
    expect((await get(2)).history.map(({ parts }) => parts[0].text)).toEqual(['More?', 'x']);
    expect(await get(0)).not.toHaveProperty('history');
    const { task } = await agent.call(
      'SendMessage',
      { message: message('q'), configuration: { historyLength: 0 } },
      as('cy'),
    );
    expect(task).not.toHaveProperty('history');
  });

  it('cannot be canceled or subscribed to, but can be resumed from any event', async () => {
    const { id } = tasks.a;
    const subscribe = (from) =>
      collect(
        agent.stream('SubscribeToTask', { id }, { ...ann, ...(from && { 'last-event-id': from }) }),
      );
    expect((await agent.rpc('CancelTask', { id }, ann)).error.code).toBe(-32002);
    await expect(subscribe()).rejects.toMatchObject({ code: -32004 });
    expect((await subscribe('0')).map((event) => event.id)).toEqual(['1', '2', '3', '4']);
    expect(await subscribe('4')).toEqual([{ id: '4', task: tasks.a }]);
    // An event that the store does not have may have been lost in a failover.
    expect(await subscribe('5')).toEqual([{ id: '4', task: tasks.a }]);
    for (const from of ['x', '-1']) await expect(subscribe(from)).rejects.toThrow('Last-Event-ID');
  });
});

it('gives each of a crowd of subscribers every chunk while the task runs', async () => {
  const [go, heard] = [gate(), gate()];
  const handler = async function* () {
    await go;
    for (const chunk of 'abcde') yield await sleep(3, chunk);
    await heard;
  };
  const crowded = await startAgent({ providers: [skill(handler)] });
  const { id } = await crowded.start('go');
  const streams = Array.from({ length: 80 }, () => crowded.stream('SubscribeToTask', { id }));
  await Promise.all(streams.map((stream) => stream.next()));
  go.open();
  const texts = await Promise.all(
    streams.map(async (stream) => {
      let text = '';
      while (!text.endsWith('e')) text += chunksOf([(await stream.next()).value]).join('');
      return text;
    }),
  );
  heard.open();
  expect(new Set(texts)).toEqual(new Set(['abcde']));
  await Promise.all(streams.map(collect));
});

it('stops reading a task that changes without a break once its caller has the answer', async () => {
  const store = new InMemoryTaskStore();
  const agent = await startAgent({ options: { store } });
  const { id } = await agent.send('hi');
  const { logs } = agent.app.get(A2AService).engine;
  await until(() => logs.all().length === 0);
  const watch = jest.spyOn(store, 'watch');
  const read = store.read.bind(store);
  // Each read is overtaken by the notice of another replica's commit.
  const reads = jest.spyOn(store, 'read').mockImplementation((...args) => {
    if (reads.mock.calls.length < 100) watch.mock.lastCall[1](Infinity);
    return read(...args);
  });
  await agent.call('GetTask', { id });
  await until(() => logs.all().length === 0);
  expect(reads.mock.calls.length).toBeLessThanOrEqual(2);
});
