import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import {
  A2AEventBus,
  A2AHealthIndicator,
  A2AService,
  AgentSkill,
  InMemoryTaskStore,
  TaskState,
} from 'a2a-nest';
import { artifactText, chunksOf, skill, statesOf, statusText } from '../support/skills.js';
import { collect, gate, message, startAgent, until } from '../support/start-agent.js';

describe.each(['express', 'fastify'])('shutdown on %s', (platform) => {
  async function replicas(handler, skillOptions, options) {
    const app = {
      platform,
      options: { store: new InMemoryTaskStore(), leaseMs: 500, ...options },
      providers: [skill(handler, skillOptions)],
    };
    return [await startAgent(app), await startAgent(app)];
  }
  async function streaming(agent, text) {
    const stream = agent.stream('SendStreamingMessage', { message: message(text) });
    return { id: (await stream.next()).value.task.id, rest: collect(stream) };
  }

  it('refuses new work, lets a turn finish, and leaves a paused task', async () => {
    const go = gate();
    const [agent, other] = await replicas(({ textContent }, response) =>
      textContent === 'ask' ? response.inputRequired('?') : go,
    );
    const paused = await agent.send('ask');
    const subscription = agent.stream('SubscribeToTask', { id: paused.id });
    await subscription.next();
    const ended = collect(subscription).catch((error) => error);
    const { rest } = await streaming(agent, 'work');
    const health = agent.app.get(A2AHealthIndicator);
    const stops = [];
    agent.app.get(A2AEventBus).on('agent.stop', (event) => stops.push(event));

    const closed = agent.close();
    await until(async () => (await health.isHealthy()).a2a.draining);
    const refused = await agent.post({
      jsonrpc: '2.0',
      id: 1,
      method: 'SendMessage',
      params: { message: message('x') },
    });
    expect([refused.status, refused.headers.has('retry-after')]).toEqual([503, true]);
    expect((await fetch(`${agent.url}/health`)).status).toBe(503);
    go.open('finished');
    await closed;

    expect(chunksOf(await rest)).toEqual(['finished']);
    expect((await ended).message).toBe('The agent is shutting down');
    expect((await other.call('GetTask', { id: paused.id })).status.state).toBe(
      TaskState.InputRequired,
    );
    expect(stops).toHaveLength(1);
  });

  it('aborts a turn that takes too long, and records why', async () => {
    let signal;
    const [agent, other] = await replicas(
      (context) => (({ signal } = context), gate()),
      {},
      { shutdownTimeoutMs: 20 },
    );
    const { id, rest } = await streaming(agent, 'work');
    await agent.close();
    expect([statesOf(await rest).at(-1), signal.aborted]).toEqual(['failed', true]);
    expect(statusText(await other.call('GetTask', { id }))).toContain('shut down');
  });

  it('hands a skill with retry to another replica, which repeats no step and no chunk', async () => {
    const paid = jest.fn(() => 'paid');
    let attempts = 0;
    const [agent, other] = await replicas(
      async function* (context, response) {
        if (context.textContent === 'ask') {
          context.state.n = 1;
          await response.artifact({ artifactId: 'notes', parts: [{ text: 'old' }] });
          return response.inputRequired('?');
        }
        await response.artifact(
          { artifactId: 'notes', parts: [{ text: '+new' }] },
          { append: true },
        );
        yield `${await context.step('pay', paid)} ${context.state.n++}`;
        if (++attempts === 1) {
          await response.artifact({ parts: [{ text: 'only the first attempt' }] });
          await gate();
        }
        yield ' end';
      },
      { retry: true },
      { shutdownTimeoutMs: 0 },
    );
    const { id } = await agent.send('ask');
    const subscription = other.stream('SubscribeToTask', { id });
    await subscription.next();
    await agent.call('SendMessage', {
      message: message('on', { taskId: id }),
      configuration: { returnImmediately: true },
    });
    await until(async () =>
      artifactText(await other.call('GetTask', { id })).includes('first attempt'),
    );
    await agent.close();

    const updates = (await collect(subscription)).flatMap((event) => event.artifactUpdate ?? []);
    const view = { notes: 'old' };
    for (const { artifact, append } of updates) {
      view[artifact.artifactId] =
        (append ? view[artifact.artifactId] : '') + artifact.parts[0].text;
    }
    expect(Object.values(view).slice(0, 2)).toEqual(['old+new', 'paid 1 end']);
    expect(artifactText(await other.call('GetTask', { id }))).toBe('old+new|paid 1 end');
    expect(paid).toHaveBeenCalledTimes(1);
  });
});

it('lets a running turn finish before the providers that it uses are destroyed', async () => {
  const started = gate();
  @Injectable()
  class Database {
    connected = true;
    onModuleDestroy() {
      this.connected = false;
    }
    @AgentSkill({ id: 'query', description: 'Queries' })
    async query() {
      started.open();
      await sleep(100);
      if (!this.connected) throw new Error('The pool is closed');
      return 'rows';
    }
  }
  const agent = await startAgent({ providers: [Database] });
  const sent = agent.send('go');
  await started;
  const [task] = await Promise.all([sent, agent.close()]);
  expect(task.status.state).toBe('TASK_STATE_COMPLETED');
});

it('lets the cancel hook of a running task finish before shutdown ends', async () => {
  const started = gate();
  let cleaned = false;
  const cancelTask = () => sleep(100).then(() => (cleaned = true));
  const agent = await startAgent({
    providers: [skill(() => (started.open(), gate()), {}, { cancelTask })],
  });
  const { id } = await agent.start('go');
  await started;
  await agent.call('CancelTask', { id });
  await agent.close();
  expect(cleaned).toBe(true);
});

it('calls its store no more once it has closed it', async () => {
  const [reading, answer] = [gate(), gate()];
  const store = new InMemoryTaskStore();
  const agent = await startAgent({ options: { store, shutdownTimeoutMs: 0 } });
  const service = agent.app.get(A2AService);
  const { id } = await agent.send('hi');
  const read = store.read.bind(store);
  const reads = jest.spyOn(store, 'read').mockImplementation(async (...args) => {
    reading.open();
    await answer;
    return read(...args);
  });
  const first = service.getTask({ id });
  await reading;
  const second = service.getTask({ id }).catch((error) => error);

  await agent.close();
  answer.open();
  await first;
  expect([(await second).message, reads.mock.calls.length]).toEqual([
    'The agent is shutting down',
    1,
  ]);
});
