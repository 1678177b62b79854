import { A2AService, InMemoryTaskStore, TaskState } from 'a2a-nest';
import { BullMqTurnQueue } from 'a2a-nest/bullmq';
import { describeWithRedis, startRedis } from '../support/redis-server.js';
import { artifactText, skill, statusText } from '../support/skills.js';
import { message, startAgent, until } from '../support/start-agent.js';

const asking = (label, options = {}, members = {}) =>
  skill(
    async (context) => `${label} ${context.skillId} ${await context.ask('city', 'Which city?')}`,
    { id: 'book', ...options },
    members,
  );
const other = () => skill(() => 'served', { id: 'other' });

/** A store that a replica can be cut off from, as if it had died, and that counts its sweeps. */
function viewOf(store) {
  const view = { isDead: false, sweeps: 0 };
  const proxy = new Proxy(store, {
    get(target, name) {
      const member = target[name];
      if (typeof member !== 'function' || name === 'constructor') return member;
      return (...args) => {
        if (view.isDead && name === 'append') return Promise.reject(new Error('Cut off'));
        if (name === 'due' && args[1] === 'urgent') view.sweeps++;
        return member.apply(target, args);
      };
    },
  });
  return Object.assign(view, { proxy });
}

let store;
let replicas;
beforeEach(() => {
  store = new InMemoryTaskStore();
  replicas = [];
});
afterEach(() => Promise.all(replicas.map(({ close }) => close())));

async function replica(providers, options = {}) {
  const view = viewOf(store);
  const agent = await startAgent({
    providers,
    options: { store: view.proxy, leaseMs: 1000, shutdownTimeoutMs: 100, ...options },
  });
  replicas.push(agent);
  const get = (id) => agent.call('GetTask', { id });
  return {
    ...agent,
    view,
    get,
    reaches: (id, state) =>
      until(async () => {
        const task = await get(id);
        return task.status.state === state && task;
      }),
    /** Waits until `count` tasks are due, and this replica has swept over them. */
    async passesOver(count = 1) {
      const due = () => ['urgent', 'wakes'].map((lane) => store.due('default', lane, 100));
      await until(async () => (await Promise.all(due())).flat().length >= count);
      const { sweeps } = view;
      await until(() => view.sweeps >= sweeps + 3);
    },
  };
}

describe('versions of a skill', () => {
  it('go on with their own tasks, also from a snapshot, and the highest takes new ones', async () => {
    const first = await replica([asking('two', { version: 2 })], { compactAfterMs: 1 });
    const { id } = await first.send('go');
    const [{ key }] = await store.search({ agent: 'default', id, limit: 1 });
    await first.app.get(A2AService).signal(id, 'unheard');
    await until(async () => (await store.read([{ key, from: 'oldest' }], Infinity))[0].first > 1);
    await first.close();

    const versions = [
      asking('one'),
      asking('three', { version: 3 }),
      asking('two', { version: 2 }),
    ];
    const next = await replica(versions);
    const fresh = await next.send('go');
    expect(artifactText(await next.send('Oslo', { taskId: id }))).toBe('two book Oslo');
    expect(artifactText(await next.send('Rome', { taskId: fresh.id }))).toBe('three book Rome');
    expect(next.app.get(A2AService).getAgentCard().skills).toHaveLength(1);
    expect(next.logs).toEqual([]);
  });

  it("call only their own executor's cancel hook", async () => {
    const called = [];
    const hooked = (version) => asking('', { version }, { cancelTask: () => called.push(version) });
    const agent = await replica([hooked(1), hooked(2)]);
    await agent.call('CancelTask', { id: (await agent.send('go')).id });
    await until(() => called.length > 0);
    expect(called).toEqual([2]);
  });

  it.each([
    [[{ version: 2 }, { version: 2 }], /"book" in version 2 is declared twice/],
    [[{ version: 1.5 }], /version/],
    [[{}, { id: 'new', aliases: ['book'] }], /alias "book", which is still a skill's id/],
    [[{ aliases: ['old'] }, { id: 'new', aliases: ['old'] }], /have the alias "old"/],
  ])('stop the boot for %j', async (options, error) => {
    await expect(replica(options.map((one) => asking('', one)))).rejects.toThrow(error);
  });
});

describe('a renamed skill', () => {
  it('takes the tasks and the messages of its aliases', async () => {
    const { id } = await (await replica([asking('old')])).send('go');
    const renamed = asking('new', { id: 'reserve', aliases: ['book'] });
    const next = await replica([renamed, skill(() => '', { default: true })]);
    const named = await next.send('go', { metadata: { skillId: 'book' } });
    for (const taskId of [id, named.id]) {
      expect(artifactText(await next.send('Oslo', { taskId }))).toBe('new reserve Oslo');
    }
    expect(next.logs).toEqual([]);
  });

  it('is counted in the boot log if it has no alias', async () => {
    const old = await replica([asking('old')]);
    await Promise.all(
      Array.from({ length: 205 }, () =>
        old.app.get(A2AService).sendMessage({ message: message('go') }),
      ),
    );
    await old.send('Oslo', { taskId: (await old.send('go')).id });
    const { logs } = await replica([asking('new', { id: 'reserve' })]);
    expect(await until(() => logs[0])).toMatch(/: 205 of the skill "book" version 1\..*aliases/);
  });
});

describe('an old replica in a rolling deploy', () => {
  it('leaves the tasks of a dead new replica to the next, and serves its own', async () => {
    const work = (context) => (context.attempt === 1 ? new Promise(() => undefined) : 'done');
    const added = () => skill(work, { id: 'added', retry: true });
    const [old, dying] = [await replica([other()]), await replica([added()])];
    const tasks = await Promise.all(Array.from({ length: 20 }, () => dying.start('go')));
    dying.view.isDead = true;
    await dying.close();
    await old.passesOver(tasks.length);
    expect(artifactText(await old.send('hi'))).toBe('served');

    await replica([added()]);
    for (const { id } of tasks) {
      expect(artifactText(await old.reaches(id, TaskState.Completed))).toBe('done');
    }
  });

  it('answers a message with a 503, and the answer then works elsewhere', async () => {
    const old = await replica([asking('one')]);
    const next = await replica([asking('two', { version: 2 })]);
    const { id } = await next.send('go');
    const params = { message: message('Oslo', { taskId: id }) };
    const refused = await old.post({ jsonrpc: '2.0', id: 1, method: 'SendMessage', params });
    expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '1']);
    expect(artifactText((await next.call('SendMessage', params)).task)).toBe('two book Oslo');
    await expect(old.send('again', { taskId: id })).rejects.toThrow(/takes no more messages/);
  });

  it('stores a signal, and leaves the run to a replica that has the skill', async () => {
    const waiting = () => skill((context) => context.waitFor('go', { authRequired: true }));
    const [old, first] = [await replica([other()]), await replica([waiting()])];
    const { id } = await first.send('go');
    await first.close();
    await old.app.get(A2AService).signal(id, 'go', 'signaled');
    await old.passesOver();
    await replica([waiting()]);
    expect(artifactText(await old.reaches(id, TaskState.Completed))).toBe('signaled');
  });

  it('cancels a task, whose hook is called where the skill is', async () => {
    const cancelTask = jest.fn();
    const [old, next] = [await replica([other()]), await replica([asking('', {}, { cancelTask })])];
    const { id } = await next.send('go');
    expect((await old.call('CancelTask', { id })).status.state).toBe(TaskState.Canceled);
    await until(() => cancelTask.mock.calls.length > 0);
    expect(cancelTask).toHaveBeenCalledTimes(1);
  });

  it.each([
    ['a lapsed lease', () => new Promise(() => undefined)],
    ['a timer', (context) => context.sleep('nap', 1000)],
  ])('fails a task with %s that no one takes for limits.idleTimeoutMs', async (_, work) => {
    const gone = await replica([skill(work, { retry: true })]);
    const { id } = await gone.start('go');
    await gone.reaches(id, TaskState.Working);
    gone.view.isDead = true;
    await gone.close();
    const old = await replica([other()], { limits: { idleTimeoutMs: 300 } });
    expect(statusText(await old.reaches(id, TaskState.Failed))).toMatch(
      /No process with the skill.*limits\.idleTimeoutMs/,
    );
  });
});

describeWithRedis('an old BullMQ worker', () => {
  let server;
  beforeAll(async () => (server = await startRedis()));
  afterAll(() => server.stop());

  it("hands back a new skill's jobs, which need no sweep to reach a new worker", async () => {
    const connection = { host: server.host, port: server.port };
    // The sweep would offer a job again only after the lease, which outlasts the test.
    const on = (providers, concurrency) =>
      replica(providers, {
        leaseMs: 600_000,
        queue: new BullMqTurnQueue({ connection, concurrency }),
      });
    const skills = () => [other(), skill(() => 'new', { id: 'added', default: true })];
    await on([other()], 20);
    const web = await on(skills(), 0);
    const tasks = await Promise.all(Array.from({ length: 20 }, () => web.start('go')));
    expect(artifactText(await web.send('hi', { metadata: { skillId: 'other' } }))).toBe('served');

    await on(skills(), 20);
    for (const { id } of tasks) {
      expect(artifactText(await web.reaches(id, TaskState.Completed))).toBe('new');
    }
  });
});
