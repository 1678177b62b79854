import { setTimeout as sleep } from 'node:timers/promises';
import { InMemoryTaskStore } from 'a2a-nest';
import { onDurableStores } from '../security/each-store.js';
import { chunksOf, statesOf } from '../support/skills.js';
import { gate, message, until } from '../support/start-agent.js';
import { asks, never, startPusher, startReceiver } from './receiver.js';

const TWO_TURNS = ['submitted', 'working', 'input-required', 'working', 'completed'];
const bodiesOf = ({ calls }) => calls.map(({ body }) => body);

onDurableStores((connect) => {
  const agents = [];
  const start = async (handler = asks, options = {}) => {
    agents.push(await startPusher(handler, { store: connect(), ...options }));
    return agents.at(-1);
  };
  const closeAll = () => Promise.all(agents.splice(0).map((agent) => agent.close()));
  afterEach(closeAll);

  it.each([
    ['has been delivered', false],
    ['is still on its way', true],
  ])('sends one copy when a pause that %s is answered on another replica', async (_, held) => {
    const answered = gate();
    const receiver = await startReceiver(() => held && answered);
    const [a, b] = [await start(), await start()];
    const { id } = await a.sendWith({ url: receiver.url });
    await (held ? until(() => receiver.calls.length) : receiver.heard('input-required'));
    await b.send('Paris', { taskId: id });
    answered.open();

    await receiver.heard();
    await closeAll();
    expect(statesOf(bodiesOf(receiver))).toEqual(TWO_TURNS);
    expect(chunksOf(bodiesOf(receiver))).toEqual(['Paris']);
  });

  it('serves a webhook that is set on one replica while the task runs on another', async () => {
    const [running, registered] = [gate(), gate()];
    const receiver = await startReceiver();
    const a = await start(async () => (running.open(), await registered, 'late'));
    const b = await start();
    const configuration = { returnImmediately: true };
    const { task } = await a.call('SendMessage', { message: message('go'), configuration });
    await running;
    await b.call('CreateTaskPushNotificationConfig', { taskId: task.id, url: receiver.url });
    registered.open();

    await receiver.heard();
    await closeAll();
    expect(chunksOf(bodiesOf(receiver))).toEqual(['late']);
  });

  it('goes on after a restart from where the webhook had got, without waiting for a lease', async () => {
    let isDown = true;
    const receiver = await startReceiver(({ number }) => isDown && number > 1 && 503);
    const options = { leaseMs: 60_000, push: { backoffMs: 60_000 } };
    const first = await start(asks, options);
    const { id } = await first.sendWith({ url: receiver.url, token: 'kept' });
    await first.send('Paris', { taskId: id });
    await until(() => receiver.calls.length === 2);
    await first.close();
    isDown = false;
    await start(asks, options);

    expect(statesOf(await receiver.heard())).toEqual(TWO_TURNS);
    expect(receiver.calls.at(-1).headers['x-a2a-notification-token']).toBe('kept');
    expect(first.givenUp).toEqual([]);
  });

  it('sends again the call that a process left unanswered, once its lease is over', async () => {
    const receiver = await startReceiver(({ number }) => number === 2 && never());
    const options = { leaseMs: 1500, shutdownTimeoutMs: 1 };
    const first = await start(() => 'hello', options);
    await first.sendWith({ url: receiver.url });
    await until(() => receiver.calls.length === 2);
    await Promise.all([start(asks, options), start(asks, options), first.close()]);

    await receiver.heard();
    await closeAll();
    expect(statesOf(bodiesOf(receiver))).toEqual(['submitted', 'working', 'working', 'completed']);
  });
});

describe('shutdown', () => {
  it('lets a call that outlasts its time finish, so that the next process does not repeat it', async () => {
    const stopping = gate();
    const receiver = await startReceiver(async ({ number }) => {
      // Shutdown leaves a second for deliveries, however short its time-out.
      if (number === 1) await stopping.opened.then(() => sleep(1300));
    });
    const options = { store: new InMemoryTaskStore(), leaseMs: 5000, shutdownTimeoutMs: 1 };
    const first = await startPusher(() => 'hello', options);
    await first.sendWith({ url: receiver.url });
    await until(() => receiver.calls.length > 0);
    stopping.open();
    await first.close();

    await startPusher(() => 'hello', options);
    await receiver.heard();
    const bodies = receiver.calls.map(({ body }) => JSON.stringify(body));
    expect(bodies).toEqual([...new Set(bodies)]);
  });

  it.each([
    ['finishes', 10_000, 'completed'],
    ['is cut short', 1, 'failed'],
  ])('tells a webhook of a task that %s meanwhile', async (how, shutdownTimeoutMs, state) => {
    const closing = gate();
    const receiver = await startReceiver();
    const handler = () => (how === 'finishes' ? closing : never());
    const agent = await startPusher(handler, { shutdownTimeoutMs });
    await agent.call('SendMessage', {
      message: message('go'),
      configuration: { returnImmediately: true, taskPushNotificationConfig: { url: receiver.url } },
    });
    await receiver.heard('working');
    const closed = agent.close();
    setImmediate(closing.open);
    await closed;
    expect(statesOf(receiver.accepted())).toEqual(['submitted', 'working', state]);
  });
});
