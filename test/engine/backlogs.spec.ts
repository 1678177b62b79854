import { A2AService, InMemoryTaskStore, TaskState } from 'a2a-nest';
import { skill, statusText } from '../support/skills.js';
import { gate, message, startAgent, until } from '../support/start-agent.js';

const HOUR = 3_600_000;
/** More than the sweep takes at once. */
const BACKLOG = 250;

const forEver = () => gate();
const providers = [
  skill(forEver, { id: 'plain', default: true }),
  skill(forEver, { id: 'retried', retry: true }),
  skill((context) => context.sleep('nap', HOUR).then(forEver), { id: 'sleeps' }),
  skill((context) => context.waitFor('go').then(forEver), { id: 'waits' }),
];

afterEach(() => jest.restoreAllMocks());

it.each([
  ['timers', 'sleeps'],
  ['signalled runs', 'waits'],
  ['turns that were handed over', 'retried'],
])("recovers a dead replica's turn behind %s that get no place", async (_, skillId) => {
  const store = new InMemoryTaskStore();
  const replica = async (more = {}) => {
    const options = { store, leaseMs: 2 * HOUR, shutdownTimeoutMs: 0, ...more };
    const agent = await startAgent({ options, providers });
    const service = agent.app.get(A2AService);
    const start = async (metadata = {}) => {
      const configuration = { returnImmediately: true };
      return (await service.sendMessage({ message: message('go'), metadata, configuration })).task;
    };
    return { ...agent, service, start, engine: service.engine };
  };

  // It never renews its lease within this test, and so is as good as dead.
  const dead = await replica({ recover: false });
  const { id } = await dead.start();
  const survivor = await replica({ limits: { maxRunningTurns: 4, idleTimeoutMs: 9 * HOUR } });
  for (let n = 0; n < 4; n++) await survivor.start();

  const earlier = await replica();
  const tasks = await Promise.all(
    Array.from({ length: BACKLOG }, () => earlier.start({ skillId })),
  );
  if (skillId !== 'retried') await until(() => earlier.engine.scheduler.count === 0);
  await earlier.close();
  if (skillId === 'waits') for (const task of tasks) await survivor.service.signal(task.id, 'go');

  const now = Date.now.bind(Date);
  jest.spyOn(Date, 'now').mockImplementation(() => now() + 3 * HOUR);
  await survivor.engine.lifecycle.sweep();
  const task = await survivor.call('GetTask', { id });
  expect([task.status.state, statusText(task)]).toEqual([
    TaskState.Failed,
    expect.stringContaining('lease ran out'),
  ]);
  // A pass gives up after 30,000 tasks, so wakes, which can be any number, must be elsewhere.
  const wakes = await store.due('default', 'wakes', 2 * BACKLOG);
  expect(wakes).toHaveLength(skillId === 'retried' ? 0 : BACKLOG);
});
