import { setTimeout } from 'node:timers/promises';
import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { InMemoryTaskStore } from 'a2a-nest';
import { never, startPusher, startReceiver } from '../push/receiver.js';
import { onEveryStore } from '../security/each-store.js';
import { artifactText, as, HEADER_AUTH, skill, statusText } from '../support/skills.js';
import { gate, message, startAgent, until } from '../support/start-agent.js';
import { reaches, stateOf, times } from './desk.js';

const [loud, quiet] = [as('loud'), as('quiet')];

class Reader extends MetricReader {
  onForceFlush = async () => {};
  onShutdown = async () => {};
}

let reader: Reader;
const agents = [];
beforeEach(() => {
  reader = new Reader();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
});
afterEach(async () => {
  await Promise.all(agents.splice(0).map((agent) => agent.close()));
  metrics.disable();
});

/** The sum of a metric's points that have these attributes. */
async function counted(name: string, attributes = {}) {
  const all = (await reader.collect()).resourceMetrics.scopeMetrics[0]?.metrics ?? [];
  return (all.find(({ descriptor }) => descriptor.name === name)?.dataPoints ?? [])
    .filter((point) =>
      Object.entries(attributes).every(([key, is]) => point.attributes[key] === is),
    )
    .reduce((sum, { value }) => sum + value, 0);
}

const shortages = (limit, outcome) =>
  counted('a2a.shortages', { 'a2a.limit': limit, 'a2a.shortage.outcome': outcome });

const linesWith = (agent, text) => agent.logs.filter((line) => line.includes(text));

function work(context, response) {
  const [command, size] = context.textContent.split(' ');
  if (command === 'slow')
    return new Promise((end) => context.signal.addEventListener('abort', end));
  if (command === 'ask') return response.inputRequired('Which?');
  if (command === 'nap') return context.sleep('nap', Number(size)).then(() => 'awake');
  return 'done';
}

async function start(options, provider = skill(work)) {
  const all = { auth: HEADER_AUTH, shutdownTimeoutMs: 50, ...options };
  const agent = await startAgent({ options: all, providers: [provider] });
  agents.push(agent);
  return agent;
}

/** Sends one message after another. Gives the tasks that were made, and the refusals. */
async function flood(count: number, send: () => Promise<object>) {
  const [tasks, refusals] = [[], []];
  for (let at = 0; at < count; at++) {
    await send().then(
      (task) => tasks.push(task),
      ({ message }) => refusals.push(message),
    );
  }
  return { tasks, refusals };
}

describe('an owner who starts slow turns without end', () => {
  it('gets most of the places, and others are served, their timers included', async () => {
    const agent = await start({ limits: { maxRunningTurns: 40 } });
    const { tasks, refusals } = await flood(50, () => agent.start('slow', {}, loud));
    expect(tasks).toHaveLength(30);
    expect(refusals[0]).toContain('for one caller (limits.maxRunningTurns)');
    expect(artifactText(await agent.send('hi', {}, quiet))).toBe('done');
    expect(artifactText(await agent.send('nap 1100', {}, quiet))).toBe('awake');
    expect(await shortages('limits.maxRunningTurns', 'refused')).toBe(20);
    expect(linesWith(agent, 'refused for lack of room (limits.maxRunningTurns)')).toHaveLength(1);
  });

  it('gets them all where every caller is anonymous', async () => {
    const agent = await start({ auth: 'none', limits: { maxRunningTurns: 8 } });
    expect((await flood(9, () => agent.start('slow'))).tasks).toHaveLength(8);
  });

  it("gets a share under auth: 'none' too, if the app's own middleware names users", async () => {
    const setup = (app) =>
      app.use((request, _, next) => ((request.user = { id: request.headers['x-user'] }), next()));
    const options = { shutdownTimeoutMs: 50, limits: { maxRunningTurns: 8 } };
    const agent = await startAgent({ options, providers: [skill(work)], setup });
    agents.push(agent);
    expect((await flood(9, () => agent.start('slow', {}, loud))).tasks).toHaveLength(6);
    expect(artifactText(await agent.send('hi', {}, quiet))).toBe('done');
  });

  it("does not hide others' timers behind a backlog of their own", async () => {
    const wakesSlowly = async (context) => {
      await context.sleep('nap', 1100);
      return context.owner === 'loud' ? work(context, undefined) : 'awake';
    };
    const [store, provider] = [new InMemoryTaskStore(), skill(wakesSlowly, { retry: true })];
    const roomy = await start({ store }, provider);
    await flood(130, () => roomy.start('slow', {}, loud));
    await roomy.close();
    const agent = await start({ store, limits: { maxRunningTurns: 16 } }, provider);
    expect(artifactText(await agent.send('hi', {}, quiet))).toBe('awake');
    expect(await shortages('limits.maxRunningTurns', 'delayed')).toBeGreaterThan(0);
  });
});

describe('in a memory store, an owner who', () => {
  const file = (bytes) => ({ parts: [{ text: 'keep' }, { raw: 'AAAA'.repeat(bytes / 4) }] });
  const startSmall = (provider?) =>
    start({ store: new InMemoryTaskStore({ maxBytes: 1_000_000 }) }, provider);
  const isKept = async (agent, { id }, headers) =>
    !(await agent.rpc('GetTask', { id }, headers)).error;

  it("uploads files without end keeps most of the store, and evicts no one else's tasks", async () => {
    const agent = await startSmall();
    const earlier = await flood(20, () => agent.send('hi', {}, quiet));
    const { tasks, refusals } = await flood(40, () => agent.send('', file(80_000), loud));
    expect(refusals).toEqual([]);
    for (const task of earlier.tasks) expect(await isKept(agent, task, quiet)).toBe(true);
    const kept = await Promise.all(tasks.map((task) => isKept(agent, task, loud)));
    expect([kept[0], ...kept.slice(-8)]).toEqual([false, ...times(8, () => true)]);
    expect(await shortages('maxBytes', 'evicted')).toBe(kept.filter((is) => !is).length);
    expect(linesWith(agent, 'evicted for lack of room (maxBytes)')).toHaveLength(1);
  });

  it('pauses large tasks is refused in the end, and everyone can still answer', async () => {
    const agent = await startSmall();
    const [done, asked] = [await agent.send('hi', {}, quiet), await agent.send('ask', {}, quiet)];
    const ask = `ask ${'x'.repeat(40_000)}`;
    const { tasks, refusals } = await flood(30, () => agent.send(ask, {}, loud));
    expect(tasks.length * 40_000).toBeGreaterThan(500_000);
    expect(refusals[0]).toContain('(maxBytes)');
    expect(artifactText(await agent.send(ask.slice(1), { taskId: asked.id }, quiet))).toBe('done');
    expect(artifactText(await agent.send('this', { taskId: tasks[0].id }, loud))).toBe('done');
    expect(artifactText(await agent.send('hi', {}, quiet))).toBe('done');
    expect(await isKept(agent, done, quiet)).toBe(true);
  });

  it('makes small tasks grow past the whole store costs others nothing', async () => {
    const go = gate();
    const grow = async ({ textContent }, response) => {
      if (textContent !== 'grow') return 'done';
      await go;
      await response.artifact({ parts: [{ text: 'x'.repeat(200_000) }] });
      return response.inputRequired('More?');
    };
    const agent = await startSmall(skill(grow));
    const done = await agent.send('hi', {}, quiet);
    const { tasks } = await flood(8, () => agent.start('grow', {}, loud));
    go.open();
    for (const task of tasks) await reaches(agent, task, 'input-required', loud);
    await expect(agent.send('hi', {}, loud)).rejects.toThrow('(maxBytes)');
    expect(artifactText(await agent.send('hi', {}, quiet))).toBe('done');
    expect(await isKept(agent, done, quiet)).toBe(true);
  });
});

describe('an owner whose webhooks hang', () => {
  const startWith = async (options, push = {}) => {
    const agent = await startPusher(work, {
      auth: HEADER_AUTH,
      shutdownTimeoutMs: 50,
      push: { timeoutMs: 600_000, ...push },
      ...options,
    });
    agents.push(agent);
    return agent;
  };

  it("on more tasks than a process delivers for delays no one else's", async () => {
    const [hanging, working] = [await startReceiver(never), await startReceiver()];
    const agent = await startWith({ limits: { maxRunningTurns: 20 } });
    await flood(30, () => agent.sendWith({ url: hanging.url }, {}, loud));
    await agent.sendWith({ url: working.url }, {}, quiet);
    await working.heard();
    await until(() => hanging.calls.length >= 15);
    expect(hanging.calls).toHaveLength(15);
    expect(await shortages('limits.maxRunningTurns', 'delayed')).toBeGreaterThan(0);
  });

  it('gets most of the sockets and no more, and all is delivered once they answer', async () => {
    const answers = gate();
    const [hanging, working] = [await startReceiver(() => answers), await startReceiver()];
    const agent = await startWith({}, { maxConnections: 16 });
    const { tasks } = await flood(4, () => agent.send('ask', {}, loud));
    for (const { id: taskId } of tasks) {
      for (const at of times(10, String)) {
        const config = { taskId, url: `${hanging.url}/${taskId}/${at}` };
        await agent.call('CreateTaskPushNotificationConfig', config, loud);
      }
      await agent.send('this', { taskId }, loud);
    }
    await agent.sendWith({ url: working.url }, {}, quiet);
    await working.heard();
    await until(() => hanging.calls.length >= 12);
    expect(hanging.connections()).toBe(12);
    expect(linesWith(agent, 'delayed for lack of room (push.maxConnections)')).toHaveLength(1);

    answers.open();
    const ends = () => hanging.calls.filter(({ body }) => /COMPLETED/.test(JSON.stringify(body)));
    await until(() => new Set(ends().map(({ path }) => path)).size === 40);
  });
});

describe('anonymous questions that are never answered', () => {
  const from = (host) => ({ 'x-forwarded-for': `192.0.2.${host}` });
  async function startBehindProxy(options, provider) {
    const setup = (app) => app.set('trust proxy', true);
    const agent = await startAgent({ options, providers: [provider], setup });
    agents.push(agent);
    return agent;
  }

  onEveryStore((connect) => {
    it('make way for new callers, the oldest first', async () => {
      const canceled = [];
      const provider = skill(work, {}, { cancelTask: ({ taskId }) => canceled.push(taskId) });
      const limits = { maxUnfinishedTasks: 10 };
      const agent = await start({ auth: 'none', store: connect(), limits }, provider);
      const { tasks, refusals } = await flood(13, () => agent.send('ask'));
      expect(refusals).toEqual([]);
      const states = await Promise.all(tasks.map((task) => stateOf(agent, task)));
      expect(states).toEqual(times(13, (at) => (at < 3 ? 'failed' : 'input-required')));
      const oldest = await agent.call('GetTask', { id: tasks[0].id });
      expect(statusText(oldest)).toContain('made way for a new one (limits.maxUnfinishedTasks)');
      await until(() => canceled.length === 3);
      expect(await shortages('limits.maxUnfinishedTasks', 'evicted')).toBe(3);
      const together = await Promise.all(times(5, () => agent.send('hi')));
      expect(together.map(artifactText)).toEqual(times(5, () => 'done'));
    });
  });

  it('make way when they fill the memory store', async () => {
    const store = new InMemoryTaskStore({ maxBytes: 200_000 });
    const agent = await start({ auth: 'none', store });
    const { refusals } = await flood(30, () => agent.send(`ask ${'x'.repeat(10_000)}`));
    expect(refusals).toEqual([]);
  });

  it("make way in the memory store for another tenant's callers", async () => {
    const store = new InMemoryTaskStore({ maxBytes: 200_000 });
    const agent = await start({ auth: 'none', store, tenants: true });
    const ask = (tenant) =>
      agent.call('SendMessage', { tenant, message: message(`ask ${'x'.repeat(10_000)}`) });
    for (const tenant of 'ab') expect((await flood(20, () => ask(tenant))).refusals).toEqual([]);
  });

  it('are no flood for the drafts that they have replaced', async () => {
    async function drafts(context, response) {
      for (let left = Number(context.textContent); left > 0; left--) {
        await response.artifact({ artifactId: 'a', parts: [{ text: 'x'.repeat(12_000) }] });
        await setTimeout(3);
      }
      await response.inputRequired('More?');
    }
    const store = new InMemoryTaskStore({ maxBytes: 400_000 });
    const agent = await startBehindProxy({ store }, skill(drafts));
    const [oldest, drafted] = [await agent.send('1'), await agent.send('12', {}, from(1))];
    for (let host = 2; (await stateOf(agent, oldest)) !== 'failed'; host++) {
      await agent.send('1', {}, from(host));
    }
    expect(await stateOf(agent, drafted)).toBe('input-required');
  });

  it("are first those of an address that floods, so another's can still be answered", async () => {
    const agent = await startBehindProxy({ limits: { maxUnfinishedTasks: 20 } }, skill(work));
    const first = await agent.send('ask', {}, from(1));
    expect((await flood(50, () => agent.send('ask', {}, from(2)))).refusals).toEqual([]);
    const second = await agent.send('ask', {}, from(3));
    await flood(30, () => agent.send('ask', {}, from(2)));
    for (const { id } of [first, second]) {
      expect(artifactText(await agent.send('this', { taskId: id }))).toBe('done');
    }
  });

  it('are first the large ones, when those fill the memory store', async () => {
    const store = new InMemoryTaskStore({ maxBytes: 1_000_000 });
    const agent = await start({ auth: 'none', store });
    const { tasks } = await flood(10, () => agent.send('ask'));
    expect((await flood(20, () => agent.send(`ask ${'x'.repeat(90_000)}`))).refusals).toEqual([]);
    for (const task of tasks) expect(await stateOf(agent, task)).toBe('input-required');
  });

  it.each([
    ['limits.maxUnfinishedTasks', { limits: { maxUnfinishedTasks: 20 } }],
    ['maxBytes', { store: new InMemoryTaskStore({ maxBytes: 1_000_000 }) }],
  ])('stay while they are recent, if it is running tasks that fill %s', async (limit, options) => {
    const agent = await start({ auth: 'none', ...options });
    const { tasks } = await flood(6, () => agent.send('ask'));
    const size = limit === 'maxBytes' ? 90_000 : 1;
    const { refusals } = await flood(20, () => agent.start(`slow ${'x'.repeat(size)}`));
    expect(refusals[0]).toContain(`(${limit})`);
    for (const task of tasks) expect(await stateOf(agent, task)).toBe('input-required');
  });

  it('make way for any task once they are an hour old', async () => {
    let hoursLater = 0;
    const now = async () => (Date.now() + hoursLater * 3_600_000) * 1000;
    const store = Object.assign(new InMemoryTaskStore(), { now });
    const options = { auth: 'none', store, limits: { maxUnfinishedTasks: 4 } };
    const asked = await (await start(options)).send('ask');
    hoursLater = 2;
    const agent = await start(options);
    expect((await flood(4, () => agent.start('slow'))).refusals).toEqual([]);
    expect(await stateOf(agent, asked)).toBe('failed');
  });

  it('are the only tasks that do: running ones stay, and the caller is refused', async () => {
    const agent = await start({ auth: 'none', limits: { maxUnfinishedTasks: 2 } });
    const { tasks, refusals } = await flood(3, () => agent.start('slow'));
    expect(refusals).toEqual([expect.stringContaining('limits.maxUnfinishedTasks')]);
    for (const task of tasks) await reaches(agent, task, 'working');
  });
});

describe('canceled handlers that ignore their signal', () => {
  it("are counted and logged, and keep their owner's places until they return", async () => {
    const returns = gate();
    const deaf = (context, response) =>
      context.textContent === 'deaf' ? returns : work(context, response);
    const agent = await start({ limits: { maxRunningTurns: 20 } }, skill(deaf));
    const cancel = async (text) => {
      const { id } = await agent.start(text, {}, loud);
      return agent.call('CancelTask', { id }, loud);
    };
    expect((await flood(20, () => cancel('slow'))).refusals).toEqual([]);
    for (let made = 0; made < 15;) made += (await flood(1, () => cancel('deaf'))).tasks.length;
    await until(async () => (await runaways()) >= 15);
    await expect(agent.send('hi', {}, loud)).rejects.toThrow('limits.maxRunningTurns');
    expect(artifactText(await agent.send('hi', {}, quiet))).toBe('done');
    expect(await runaways()).toBe(15);
    expect(linesWith(agent, 'Skill test ignores context.signal')).toHaveLength(1);

    returns.open();
    await until(async () => (await runaways()) === 0);
    expect(artifactText(await agent.send('hi', {}, loud))).toBe('done');
  });

  const runaways = () => counted('a2a.handlers.runaway');
});
