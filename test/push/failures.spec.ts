import { as, chunksOf, HEADER_AUTH, statesOf } from '../support/skills.js';
import { gate, until } from '../support/start-agent.js';
import { never, startPusher, startReceiver } from './receiver.js';

const WHOLE = ['submitted', 'working', 'completed'];
const hello = () => 'hello';
/** Timers are rounded to milliseconds, and may seem that much early. */
const gapsOf = (calls) => calls.slice(1).map(({ at }, index) => at - calls[index].at + 2);

describe('a fault that may pass', () => {
  it.each([
    ['503', () => 503],
    ['429', () => 429],
    ['408', () => 408],
    ['silence', never],
    ['a reset connection', (response) => (response.destroy(), never())],
    [
      'a switch of protocol',
      (response) => {
        response.socket.write('HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n');
        return never();
      },
    ],
  ])('is retried after %s, and the order holds', async (_, fail) => {
    const receiver = await startReceiver(({ number }, response) => number === 2 && fail(response));
    const agent = await startPusher(hello, { push: { timeoutMs: 1000 } });
    await agent.sendWith({ url: receiver.url });

    expect(statesOf(await receiver.heard())).toEqual(WHOLE);
    expect(receiver.calls[2].body).toEqual(receiver.calls[1].body);
    expect(agent.givenUp).toEqual([]);
  });

  it('is given twice as long each time', async () => {
    const receiver = await startReceiver(({ number }) => (number <= 3 ? 500 : 200));
    const agent = await startPusher(hello, { push: { backoffMs: 80 } });
    await agent.sendWith({ url: receiver.url });
    await receiver.heard();
    const gaps = gapsOf(receiver.calls);
    [60, 120, 240].forEach((least, index) => expect(gaps[index]).toBeGreaterThanOrEqual(least));
  });

  it.each([
    ['seconds', () => '1'],
    ['a date', () => new Date(Date.now() + 2100).toUTCString()],
  ])('is given as long as Retry-After asks, in %s', async (_, value) => {
    const receiver = await startReceiver(({ number }, response) => {
      if (number === 1) response.writeHead(429, { 'retry-after': value() }).end();
    });
    const agent = await startPusher(hello);
    await agent.sendWith({ url: receiver.url });
    await receiver.heard();
    expect(gapsOf(receiver.calls)[0]).toBeGreaterThanOrEqual(1000);
  });
});

describe('giving up', () => {
  it('is an event on the bus, with no secret in it or in the log', async () => {
    const finished = gate();
    const receiver = await startReceiver(async ({ body }) => (await finished, body.task && 500));
    const agent = await startPusher(hello, { push: { maxAttempts: 3 }, auth: HEADER_AUTH });
    const config = { id: 'mine', url: `${receiver.url}/hush`, token: 'hush' };
    const task = await agent.sendWith(config, {}, as('ann'));
    finished.open();

    // The closing status gets its own chance.
    expect(await receiver.heard()).toHaveLength(1);
    expect(receiver.calls).toHaveLength(4);
    expect(agent.givenUp).toEqual([
      {
        type: 'push.failed',
        configId: 'mine',
        reason: 'The webhook answered 500',
        taskId: task.id,
        contextId: task.contextId,
        skillId: 'test',
        owner: 'ann',
      },
    ]);
    expect(agent.logs).toEqual([expect.stringContaining(task.id)]);
    expect(agent.logs.join()).not.toContain('hush');
  });

  it('comes at once for a redirect, which is not followed', async () => {
    const elsewhere = await startReceiver();
    const receiver = await startReceiver((_, response) => {
      response.writeHead(307, { location: elsewhere.url }).end();
    });
    const agent = await startPusher(hello);
    await agent.sendWith({ url: receiver.url });
    await agent.close();

    expect(agent.givenUp[0].reason).toBe('The webhook answered 307');
    expect(agent.givenUp).toHaveLength(receiver.calls.length);
    expect(elsewhere.connections()).toBe(0);
  });

  it('loses only the one notification that a webhook finds too large', async () => {
    const finished = gate();
    const receiver = await startReceiver(async ({ size }) => (await finished, size > 5000 && 413));
    const agent = await startPusher(async (_, response) => {
      await response.artifact({ parts: [{ text: 'x'.repeat(5000) }] });
      await response.artifact({ parts: [{ text: 'small' }] });
    });
    await agent.sendWith({ url: receiver.url });
    finished.open();

    expect(chunksOf(await receiver.heard())).toEqual(['small']);
    expect(agent.givenUp).toMatchObject([{ reason: 'The webhook answered 413' }]);
  });
});

it('takes the status of an answer that never ends, and hangs up', async () => {
  const receiver = await startReceiver((_, response) => {
    response.writeHead(200).write(Buffer.alloc(200_000));
  });
  const agent = await startPusher(hello, { push: { timeoutMs: 60_000 } });
  await agent.sendWith({ url: receiver.url });
  expect(statesOf(await receiver.heard())).toEqual(WHOLE);
  await until(() => receiver.calls.every(({ closed }) => closed));
});

it("leaves an owner's deliveries in the store while its failing ones hold too much", async () => {
  const failing = await startReceiver(() => 503);
  const [later, others] = [await startReceiver(), await startReceiver()];
  const agent = await startPusher(hello, {
    auth: HEADER_AUTH,
    leaseMs: 1500,
    limits: { maxTaskBytes: 10_000 },
    push: { maxAttempts: 1000, backoffMs: 50 },
  });
  const { id: taskId } = await agent.sendWith({ id: 'bad', url: failing.url }, {}, as('ann'));
  await until(() => failing.calls.length > 1);
  await agent.sendWith({ url: later.url }, {}, as('ann'));
  await agent.sendWith({ url: others.url }, {}, as('bob'));
  await others.heard();
  expect(later.calls).toEqual([]);

  await agent.call('DeleteTaskPushNotificationConfig', { taskId, id: 'bad' }, as('ann'));
  expect(statesOf(await later.heard())).toEqual(WHOLE);
});
