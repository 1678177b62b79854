import { randomBytes, randomUUID } from 'node:crypto';
import { setImmediate as tick, setTimeout as sleep } from 'node:timers/promises';
import { A2AEventBus, isFinal } from 'a2a-nest';
import { filter, firstValueFrom } from 'rxjs';
import { MemoryBudget } from '../../lib/tasks/memory-budget.js';
import { artifactText, as, HEADER_AUTH, skill, statusText } from '../support/skills.js';
import { collect, gate, message, startAgent, until } from '../support/start-agent.js';
import { WatchedStore } from '../support/watched-store.js';

const TOKENS = Array.from({ length: 400 }, (_, n) => `${n % 10}abc `);
const FILE = {
  raw: randomBytes(300_000).toString('base64'),
  filename: 'scan.png',
  mediaType: 'image/png',
};
const store = new WatchedStore();
const hold = gate();
let agent, heard;

beforeAll(async () => {
  const providers = [
    skill(() => TOKENS.join(''), { id: 'plain', default: true }),
    skill((_, response) => response.artifact({ parts: [{ text: TOKENS.join('') }, FILE] }), {
      id: 'file',
    }),
    skill(
      async function* () {
        // Slow enough for a commit every few tokens.
        for (const [n, token] of TOKENS.entries()) yield n % 4 ? token : await sleep(3, token);
      },
      { id: 'streamed' },
    ),
    skill(
      async (context, response) => {
        for (let n = 1; n <= 3600; n++)
          await response.working(`Step ${n}`).then(() => n % 10 || tick());
        if (context.textContent === 'hold') await hold;
      },
      { id: 'notes' },
    ),
    skill(async (context) => void (heard = await context.conversation()), { id: 'recall' }),
  ];
  agent = await startAgent({ options: { store, auth: HEADER_AUTH }, providers });
});
afterAll(() => hold.open());

const send = (user, skillId, fields = {}) =>
  agent.send('hi', { metadata: { skillId }, ...fields }, as(user));
const times = (count, make) => Promise.all(Array.from({ length: count }, make));

describe('what a read costs', () => {
  const contextId = randomUUID();
  beforeAll(async () => {
    await times(10, () => send('plain', 'plain', { contextId }));
    await times(10, () => send('file', 'file', { contextId, parts: [{ text: 'hi' }, FILE] }));
    const streamed = await times(10, () => send('streamed', 'streamed', { contextId }));
    await until(async () => (await store.dump(streamed.at(-1).id)).text.includes('"snapshot"'));
  });

  it.each(['file', 'streamed'])(
    'is the same for a listing of %s tasks as of plain ones',
    async (user) => {
      const list = (owner) => () => agent.call('ListTasks', { historyLength: 0 }, as(owner));
      expect(await store.readFor(list(user))).toBeLessThan(
        1.5 * (await store.readFor(list('plain'))),
      );
    },
  );

  it.each(['file', 'streamed'])(
    'is the same for a conversation of %s tasks as of plain ones',
    async (user) => {
      const recall = (owner) => () => send(owner, 'recall', { contextId });
      const plain = await store.readFor(recall('plain'));
      expect(await store.readFor(recall(user))).toBeLessThan(1.5 * plain);
      expect(heard.filter(({ text }) => text === TOKENS.join(''))).toHaveLength(10);
    },
  );

  it("gives a conversation's files apart from its parts, and reads each when asked", async () => {
    await send('file', 'recall', { contextId });
    const [{ parts, files }] = heard;
    expect(parts).toEqual([{ text: 'hi' }]);
    expect(files).toMatchObject([{ filename: 'scan.png', mediaType: 'image/png', size: 300_000 }]);
    expect((await files[0].read()).toString('base64')).toBe(FILE.raw);
  });

  it('loads only the files that a task is asked for, and gives them whole', async () => {
    const { tasks } = await agent.call(
      'ListTasks',
      { pageSize: 100, includeArtifacts: true },
      as('file'),
    );
    const { id, history, artifacts } = tasks.at(-1);
    expect([history[0].parts[1], artifacts[0].parts[1]]).toEqual([FILE, FILE]);

    const other = await startAgent({ options: { store, auth: HEADER_AUTH } });
    const get = () => other.call('GetTask', { id, historyLength: 0 }, as('file'));
    expect(await store.readFor(get)).toBeLessThan(1.1 * FILE.raw.length);
    const events = await collect(
      other.stream('SubscribeToTask', { id }, { ...as('file'), 'last-event-id': '1' }),
    );
    expect(events[0].task.history[0].parts[1]).toEqual(FILE);
    expect(events.find((event) => event.artifactUpdate).artifactUpdate.artifact.parts[1]).toEqual(
      FILE,
    );
  });

  it('is a few hundred bytes a task for a listing of tasks with 3,600 progress notes each', async () => {
    const params = { metadata: { skillId: 'notes' }, configuration: { returnImmediately: true } };
    await times(25, () =>
      agent.call('SendMessage', { ...params, message: message('hold') }, as('notes')),
    );
    await times(25, () => send('notes', 'notes'));
    const list = async () => (await agent.call('ListTasks', {}, as('notes'))).tasks;
    await until(
      async () => (await list()).filter((task) => statusText(task) === 'Step 3600').length === 25,
    );

    expect(await store.readFor(list)).toBeLessThan(50 * 600);
    expect((await list()).map((task) => [task.history.length, artifactText(task)])).toEqual(
      Array(50).fill([1, '']),
    );
  }, 120_000);
});

it('reads no earlier file again for the next turn of a task that holds 20 MB of them', async () => {
  const watched = new WatchedStore();
  const chat = await startAgent({
    options: { store: watched, leaseMs: 600_000, limits: { maxMemoryBytes: 500_000_000 } },
    providers: [skill((_, response) => response.inputRequired('More?'))],
  });
  const parts = [{ raw: randomBytes(1_500_000).toString('base64') }];
  let taskId;
  const turn = async () => {
    const params = { message: message('', { parts, taskId }), configuration: { historyLength: 0 } };
    taskId = (await chat.call('SendMessage', params)).task.id;
  };
  for (let n = 0; n < 10; n++) await turn();
  expect(await watched.readFor(turn)).toBeLessThan(parts[0].raw.length);
}, 120_000);

it('streams a 7 MB file back behind a first event that holds it too', async () => {
  const echo = await startAgent({
    providers: [skill((context, response) => response.artifact({ parts: context.parts }))],
  });
  const parts = [{ raw: randomBytes(7_000_000).toString('base64') }];
  const events = await collect(
    echo.stream('SendStreamingMessage', { message: message('', { parts }) }),
  );
  const { artifact } = events.find((event) => event.artifactUpdate).artifactUpdate;
  expect(artifact.parts[0].raw === parts[0].raw).toBe(true);
  expect(events.at(-1).statusUpdate.status.state).toBe('TASK_STATE_COMPLETED');
}, 120_000);

it('lets a turn that was given a large file finish when the budget has no more room', async () => {
  const [started, opened] = [gate(), gate()];
  const maxMemoryBytes = 50_000_000;
  const tight = await startAgent({
    options: { limits: { maxMemoryBytes } },
    providers: [skill(() => (started.open(), opened.then(() => 'x'.repeat(70_000))))],
  });
  const parts = [{ raw: randomBytes(3_000_000).toString('base64') }];
  const { id } = await tight.start('', { parts });
  await started;
  const others = new MemoryBudget(maxMemoryBytes).hold('others');
  others.set(maxMemoryBytes);
  const ended = firstValueFrom(
    tight.app
      .get(A2AEventBus)
      .forTask(id)
      .pipe(filter(({ status }) => isFinal(status?.state))),
  );
  opened.open();
  const { status } = await ended.finally(() => others.free());
  expect(status.state).toBe('TASK_STATE_COMPLETED');
});
