import { A2AService, TaskState, TaskStore } from 'a2a-nest';
import {
  artifactText,
  as,
  chunksOf,
  HEADER_AUTH,
  skill,
  statesOf,
  statusText,
} from '../support/skills.js';
import { collect, gate, message, startAgent, until } from '../support/start-agent.js';

const ann = as('ann');
const agentWith = (handler, skillOptions = {}, options = {}, members = {}) =>
  startAgent({
    options: { auth: HEADER_AUTH, ...options },
    providers: [skill(handler, skillOptions, members)],
  });
const start = async (agent, text, extra = {}) =>
  (
    await agent.call(
      'SendMessage',
      { message: message(text, extra), configuration: { returnImmediately: true } },
      ann,
    )
  ).task;
const reaches = (agent, id, state) =>
  until(async () => {
    const task = await agent.call('GetTask', { id }, ann);
    return task.status.state === state && task;
  });
const untilAborted = ({ signal }) => new Promise((resolve) => (signal.onabort = resolve));

describe('every task comes to rest', () => {
  it('when its skill times out', async () => {
    let reason;
    const agent = await agentWith(
      async (context) => {
        await untilAborted(context);
        reason = context.signal.reason.message;
      },
      { timeoutMs: 20 },
    );
    const task = await agent.send('go', {}, ann);
    expect([task.status.state, statusText(task), reason]).toEqual([
      TaskState.Failed,
      reason,
      'The skill timed out after 20 ms',
    ]);
  });

  it('when its skill emits nothing', async () => {
    const agent = await agentWith(untilAborted, {}, { limits: { idleTimeoutMs: 40 } });
    expect(statusText(await agent.send('go', {}, ann))).toContain('limits.idleTimeoutMs');
  });

  it('when its pause runs out, and the skill cleans up', async () => {
    const cleaned = gate();
    const agent = await agentWith(
      ({ state }, response) => ((state.held = 'seat'), response.inputRequired('Pay?')),
      {},
      { limits: { pausedTimeoutMs: 40 } },
      { cancelTask: ({ state }, _response, reason) => cleaned.open([state.held, reason]) },
    );
    const { id } = await agent.send('go', {}, ann);
    const reason = statusText(await reaches(agent, id, TaskState.Failed));
    expect(reason).toContain('limits.pausedTimeoutMs');
    expect(await cleaned).toEqual(['seat', reason]);
  });

  it('when it outgrows its size, keeping what it had', async () => {
    const agent = await agentWith(
      function* () {
        for (;;) yield 'x'.repeat(100);
      },
      {},
      { limits: { maxTaskBytes: 20_000 } },
    );
    const task = await agent.send('go', {}, ann);
    expect([task.status.state, statusText(task)]).toEqual([
      TaskState.Failed,
      expect.stringContaining('limits.maxTaskBytes'),
    ]);
    expect(artifactText(task)).toMatch(/^(x{100}){100,199}$/);
  });

  it('when its state is not JSON', async () => {
    const agent = await agentWith(
      ({ state }, response) => ((state.n = 1n), response.inputRequired('?')),
    );
    expect((await agent.send('go', {}, ann)).status.state).toBe(TaskState.Failed);
    expect(agent.logs.join()).toContain('context.state');
  });

  it('but a silent turn keeps its lease', async () => {
    const go = gate();
    const agent = await agentWith(() => go, {}, { leaseMs: 60 });
    const append = jest.spyOn(agent.app.get(TaskStore), 'append');
    const { id } = await start(agent, 'go');
    await until(() => append.mock.calls.length > 8);
    go.open('late');
    expect(artifactText(await reaches(agent, id, TaskState.Completed))).toBe('late');
  });
});

describe('queued messages', () => {
  async function queueing(afterFirst) {
    const go = gate();
    const agent = await agentWith(
      async ({ textContent, state, user }, response) => {
        state.seen = [...(state.seen ?? []), textContent];
        if (textContent !== 'first') return `${state.seen} by ${user.token}`;
        await go;
        return afterFirst(response);
      },
      { whileRunning: 'queue' },
    );
    const first = agent.stream('SendStreamingMessage', { message: message('first') }, ann);
    const { id } = (await first.next()).value.task;
    const second = agent.send('second', { taskId: id, messageId: 'm2' }, ann);
    await until(async () => (await agent.call('GetTask', { id }, ann)).history.length === 2);
    go.open();
    return { first: statesOf(await collect(first)), second: await second };
  }

  it('come ahead of implicit completion, with the state and their own request', async () => {
    const { first, second } = await queueing(() => 'one');
    expect(first).toEqual(['working', 'completed']);
    expect(artifactText(second)).toBe('one|first,second by token-of-ann');
  });

  it('follow a pause, which answers only the first sender', async () => {
    const { first, second } = await queueing((response) => response.inputRequired('?'));
    expect([first.at(-1), second.status.state]).toEqual(['input-required', TaskState.Completed]);
  });

  it('are named when the skill ends the task first', async () => {
    const { second } = await queueing((response) => response.done('Bye.'));
    expect(statusText(second)).toBe('Bye.The task ended before these messages: m2');
    expect(second.status.message.metadata.unprocessedMessageIds).toEqual(['m2']);
  });
});

describe('a repeated send', () => {
  async function counting(options = {}) {
    const runs = [];
    const agent = await agentWith(
      async ({ textContent }, response) => {
        runs.push(textContent);
        await new Promise(setImmediate);
        return response.inputRequired(textContent);
      },
      {},
      options,
    );
    return { agent, runs };
  }
  const same = { messageId: 'm' };

  it('joins the first, also while that runs, and as an answer', async () => {
    const { agent, runs } = await counting();
    const tasks = await Promise.all([1, 2, 3].map(() => agent.send('go', same, ann)));
    const { id } = tasks[0];
    expect(tasks).toEqual([tasks[0], tasks[0], tasks[0]]);
    const answers = await Promise.all(
      [1, 2].map(() => agent.send('more', { ...same, taskId: id }, ann)),
    );
    expect(answers.map(statusText)).toEqual(['more', 'more']);
    const events = await collect(
      agent.stream('SendStreamingMessage', { message: message('go', same) }, ann),
    );
    expect(events).toMatchObject([{ task: { id } }]);
    expect(runs).toEqual(['go', 'more']);
  });

  it('is new with other content, context, tenant or owner', async () => {
    const { agent, runs } = await counting({ tenants: true });
    await agent.send('go', same, ann);
    await agent.send('other', same, ann);
    await agent.send('go', { ...same, contextId: 'c' }, ann);
    await agent.send('go', same, as('bob'));
    await agent.call('SendMessage', { message: message('go', same), tenant: 't' }, ann);
    expect(runs).toHaveLength(5);
  });

  it.each([[{ deduplicateMs: 0 }], [{ auth: 'none' }]])(
    'is never merged with %j',
    async (options) => {
      const { agent } = await counting(options);
      expect((await agent.send('go', same, ann)).id).not.toBe(
        (await agent.send('go', same, ann)).id,
      );
    },
  );

  it('is new once the time has passed', async () => {
    const { agent } = await counting({ deduplicateMs: 20 });
    const { id } = await agent.send('go', same, ann);
    await until(async () => (await agent.send('go', same, ann)).id !== id);
    expect((await agent.call('ListTasks', {}, ann)).totalSize).toBe(2);
  });
});

describe('resume', () => {
  it('moves a paused task on once, with subscribers attached and no secret stored', async () => {
    let ref;
    const agent = await agentWith((context, response) => {
      const { resumed, textContent, user } = context;
      if (resumed)
        return `${textContent} ${resumed.data.ok} ${resumed.secret.length} ${JSON.stringify(user)}`;
      ref = context.ref;
      return response.authRequired('Sign in');
    });
    const append = jest.spyOn(agent.app.get(TaskStore), 'append');
    const { id } = await agent.send('go', { metadata: { resumed: { data: 1 } } }, ann);
    const events = agent.stream('SubscribeToTask', { id }, ann);
    await events.next();
    const service = agent.app.get(A2AService);
    expect((await service.resume(ref, { data: { ok: true }, secret: 'hunter2' })).id).toBe(id);
    const heard = await collect(events);
    expect([statesOf(heard), chunksOf(heard)]).toEqual([
      ['working', 'completed'],
      ['go true 7 {"id":"ann"}'],
    ]);
    expect(JSON.stringify(append.mock.calls)).not.toMatch(/hunter2|token-of/);
    await expect(service.resume(ref)).rejects.toMatchObject({ reason: 'UNSUPPORTED_OPERATION' });
    await expect(service.resume('nonsense')).rejects.toMatchObject({ reason: 'INVALID_PARAMS' });
  });

  it('is good for its own pause alone, and may come before that pause', async () => {
    const [refs, go] = [[], gate()];
    const agent = await agentWith(async (context, response) => {
      refs.push(context.ref);
      await go;
      return response.inputRequired(`Question ${refs.length}`);
    });
    const { id } = await start(agent, 'go');
    const service = agent.app.get(A2AService);
    const early = service.resume(refs[0]);
    await agent.call('GetTask', { id }, ann);
    go.open();
    await early;
    expect(statusText(await reaches(agent, id, TaskState.InputRequired))).toBe('Question 2');
    await expect(service.resume(refs[0])).rejects.toThrow('moved on');
  });
});

describe('the context', () => {
  it('keeps a step for the task, or runs it for each turn and occurrence', async () => {
    let n = 0;
    const agent = await agentWith(async (context, response) => {
      const results = [
        await context.step('once', () => ++n, { scope: 'task' }),
        await context.step('each', () => ++n),
        await context.step('each', () => ++n),
      ];
      return response.inputRequired(results.join());
    });
    const task = await agent.send('go', {}, ann);
    expect([
      statusText(task),
      statusText(await agent.send('on', { taskId: task.id }, ann)),
    ]).toEqual(['1,2,3', '1,4,5']);
  });

  it("gives the owner's conversation in order, across tasks and turns", async () => {
    let seen;
    const agent = await agentWith(async function* (context, response) {
      const said = await context.conversation({ limit: context.metadata.limit });
      seen = said.map(({ role, text }) => `${role.slice(5, 6)}:${text}`).join(' ');
      yield* ['re', context.textContent];
      await response.working('Not part of it');
      if (context.textContent === '2') await response.inputRequired('sure?');
    });
    const contextId = 'chat';
    await agent.send('theirs', { contextId }, as('bob'));
    await agent.send('1', { contextId }, ann);
    const { id } = await agent.send('2', { contextId }, ann);
    await agent.send('3', { contextId }, ann);
    await agent.send('4', { taskId: id }, ann);
    expect(seen).toBe('U:1 A:re1 U:2 A:re2 A:sure? U:3 A:re3 U:4');
    await agent.call(
      'SendMessage',
      { message: message('5', { contextId }), metadata: { limit: 3 } },
      ann,
    );
    expect(seen).toBe('U:4 A:re4 U:5');
  });

  it('refuses a context that contradicts the task', async () => {
    const agent = await agentWith((_context, response) => response.inputRequired('?'));
    const { id } = await agent.send('go', {}, ann);
    await expect(agent.send('on', { taskId: id, contextId: 'other' }, ann)).rejects.toThrow(
      'message.contextId',
    );
  });
});

it('holds no place among the running turns after a resume with data that is not JSON', async () => {
  let ref;
  const agent = await startAgent({
    options: { limits: { maxRunningTurns: 1 }, shutdownTimeoutMs: 100, storeTimeoutMs: 500 },
    providers: [
      skill((context, response) => ((ref = context.ref), response.inputRequired('Sure?'))),
    ],
  });
  await agent.send('go');
  await expect(agent.app.get(A2AService).resume(ref, { data: { amount: 1n } })).rejects.toThrow();
  expect((await agent.rpc('SendMessage', { message: message('go') })).error).toBeUndefined();
});
