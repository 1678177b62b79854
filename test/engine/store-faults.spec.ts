import { InMemoryTaskStore } from 'a2a-nest';
import { artifactText, as, HEADER_AUTH, skill, statusText } from '../support/skills.js';
import { gate, message, startAgent, until } from '../support/start-agent.js';

/** One replica's view of a shared store, with some methods replaced. */
const viewOf = (store, overrides) =>
  new Proxy(store, { get: (_, name) => overrides[name] ?? store[name]?.bind?.(store) });

describe('a write that is stored though its answer is lost', () => {
  const lossy = () => {
    const store = new InMemoryTaskStore();
    const fault = { next: false };
    const append = async (commits) => {
      const results = await store.append(commits);
      if (!fault.next) return results;
      fault.next = false;
      throw new Error('ECONNRESET');
    };
    return {
      fault,
      options: { store: viewOf(store, { append }), auth: HEADER_AUTH, leaseMs: 3000 },
    };
  };

  it('runs the first message when the client repeats it', async () => {
    const { fault, options } = lossy();
    const agent = await startAgent({ options });
    const params = { message: message('hi') };
    fault.next = true;
    let answer = await agent.rpc('SendMessage', params, as('ann'));
    if (answer.error) answer = await agent.rpc('SendMessage', params, as('ann'));
    const { task } = answer.result;
    expect([statusText(task), artifactText(task)]).toEqual(['', 'hi']);
  });

  it('keeps a paused task, and runs its answer', async () => {
    const { fault, options } = lossy();
    const ask = (context, response) =>
      context.textContent === 'yes' ? 'booked' : response.inputRequired('Sure?');
    const agent = await startAgent({ options, providers: [skill(ask)] });
    const { id } = await agent.send('book', {}, as('ann'));
    const params = { message: message('yes', { taskId: id }) };
    fault.next = true;
    let answer = await agent.rpc('SendMessage', params, as('ann'));
    if (answer.error) answer = await agent.rpc('SendMessage', params, as('ann'));
    const { task } = answer.result;
    expect([statusText(task), artifactText(task)]).toEqual(['', 'booked']);
  });
});

it('calls the cancel hook of a task whose process has died', async () => {
  const store = new InMemoryTaskStore();
  const started = gate();
  const hooks = [];
  let dead = false;
  const cutOff =
    (name) =>
    (...args) =>
      dead ? Promise.reject(new Error('Gone')) : store[name](...args);
  const view = viewOf(store, {
    append: cutOff('append'),
    read: cutOff('read'),
    due: cutOff('due'),
  });
  const providers = () => [
    skill(
      () => (started.open(), gate()),
      {},
      { cancelTask: (context) => hooks.push(context.taskId) },
    ),
  ];
  const a = await startAgent({ options: { store: view, leaseMs: 600 }, providers: providers() });
  const b = await startAgent({ options: { store, leaseMs: 600 }, providers: providers() });
  const { id } = await a.start('go');
  await started;
  dead = true;
  expect((await b.call('CancelTask', { id })).status.state).toBe('TASK_STATE_CANCELED');
  await until(() => hooks.length > 0);
  expect(hooks).toEqual([id]);
});

it('expires a pause while listings keep failing', async () => {
  const store = viewOf(new InMemoryTaskStore(), {
    list: () => Promise.reject(new Error('Too slow')),
  });
  const agent = await startAgent({
    options: { store, auth: HEADER_AUTH, leaseMs: 60_000, limits: { pausedTimeoutMs: 300 } },
    providers: [skill((_, response) => response.inputRequired('Sure?'))],
  });
  const { id } = await agent.send('go', {}, as('ann'));
  await until(async () => {
    await agent.rpc('ListTasks', {}, as('bob'));
    return (await agent.call('GetTask', { id }, as('ann'))).status.state === 'TASK_STATE_FAILED';
  });
});
