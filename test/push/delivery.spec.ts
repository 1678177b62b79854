import { setTimeout as sleep } from 'node:timers/promises';
import { chunksOf, statesOf } from '../support/skills.js';
import { collect, gate, message, until } from '../support/start-agent.js';
import { asks, never, startPusher, startReceiver } from './receiver.js';

const V03_MESSAGE = { messageId: 'm', role: 'user', parts: [{ kind: 'text', text: 'go' }] };

describe('formats', () => {
  it('posts to a 1.0 webhook the events of a stream, with its token and credentials', async () => {
    const receiver = await startReceiver();
    const agent = await startPusher(() => 'hello');
    const taskPushNotificationConfig = {
      url: `${receiver.url}?key=1`,
      token: 'my token',
      authentication: { scheme: 'Bearer', credentials: 'secret' },
    };
    const params = { message: message('go'), configuration: { taskPushNotificationConfig } };
    const streamed = await collect(agent.stream('SendStreamingMessage', params));

    expect(await receiver.heard()).toEqual(streamed.map((event) => ({ ...event, id: undefined })));
    for (const { headers, path } of receiver.calls) {
      expect(path).toBe('/hook?key=1');
      expect(headers).toMatchObject({
        'content-type': 'application/a2a+json',
        'x-a2a-notification-token': 'my token',
        authorization: 'Bearer secret',
      });
    }
    expect(receiver.connections()).toBe(1);
  });

  it('posts to each webhook of a task in the version that registered it', async () => {
    const [old, current] = [await startReceiver(), await startReceiver()];
    const agent = await startPusher(asks);
    const pushNotificationConfig = {
      url: old.url,
      token: 'old',
      authentication: { schemes: ['Basic'], credentials: 'dTpw' },
    };
    const configuration = { pushNotificationConfig };
    const { id } = await agent.call('message/send', { message: V03_MESSAGE, configuration });
    await agent.call('CreateTaskPushNotificationConfig', { taskId: id, url: current.url });
    await agent.send('Paris', { taskId: id });

    const tasks = await old.heard();
    expect(tasks.every(({ kind }) => kind === 'task')).toBe(true);
    expect(tasks.map(({ status }) => status.state)).toContain('input-required');
    expect(tasks.at(-1)).toEqual(await agent.call('tasks/get', { id }));
    expect(old.calls[0].headers).toMatchObject({
      'content-type': 'application/json',
      'x-a2a-notification-token': 'old',
      authorization: 'Basic dTpw',
    });
    // It hears what happened after it was registered, and nobody else's credentials.
    expect(statesOf(await current.heard())).toEqual(['working', 'completed']);
    expect(current.calls[0].headers).not.toHaveProperty('authorization');
    expect(current.calls[0].headers).not.toHaveProperty('x-a2a-notification-token');
  });

  it('tells of a cancel, and of a failure', async () => {
    const receiver = await startReceiver();
    const agent = await startPusher(asks, { limits: { pausedTimeoutMs: 1500 } });
    const { id } = await agent.sendWith({ url: receiver.url });
    await agent.call('CancelTask', { id });
    expect((await receiver.heard('canceled')).at(-1).statusUpdate.taskId).toBe(id);
    const left = await agent.sendWith({ url: receiver.url });
    expect((await receiver.heard('failed')).at(-1).statusUpdate.taskId).toBe(left.id);
  });
});

describe('a slow webhook', () => {
  it('gets 1,000 tokens in a few calls, whole and in order', async () => {
    const tokens = Array.from({ length: 1000 }, (_, index) => `${index} `);
    const receiver = await startReceiver(() => sleep(50));
    const agent = await startPusher(async function* () {
      yield* tokens;
    });
    await agent.sendWith({ url: receiver.url });

    const events = await receiver.heard();
    expect(chunksOf(events).join('')).toBe(tokens.join(''));
    expect(events.at(-2).artifactUpdate.lastChunk).toBe(true);
    // At 50 ms each, twenty calls would take a second.
    expect(events.length).toBeLessThan(20);
  });

  it('gets merged chunks in bodies under 100 kB, whatever their script', async () => {
    const finished = gate();
    const receiver = await startReceiver(() => finished);
    const agent = await startPusher(async function* () {
      for (let index = 0; index < 200; index++) yield '語\u0001'.repeat(500);
    });
    await agent.sendWith({ url: receiver.url });
    finished.open();

    expect(chunksOf(await receiver.heard()).join('')).toBe('語\u0001'.repeat(100_000));
    expect(Math.max(...receiver.calls.map(({ size }) => size))).toBeLessThan(100_000);
  });

  it('gets no chunk merged into another artifact, a replacement or one with metadata', async () => {
    const finished = gate();
    const receiver = await startReceiver(() => finished);
    const agent = await startPusher(async (_, response) => {
      const chunk = (artifactId, text, append, metadata = undefined) =>
        response.emitArtifactUpdate({
          artifact: { artifactId, parts: [{ text }] },
          append,
          metadata,
        });
      await chunk('a', '1', false);
      await chunk('a', '2', true);
      await chunk('b', '3', false);
      await chunk('a', '4', true);
      await chunk('a', '5', false);
      await chunk('a', '6', true, { page: 2 });
    });
    await agent.sendWith({ url: receiver.url });
    finished.open();
    expect(chunksOf(await receiver.heard())).toEqual(['12', '3', '4', '5', '6']);
  });

  it('gets in 0.3 only the latest of the tasks that wait', async () => {
    const finished = gate();
    const receiver = await startReceiver(() => finished);
    const agent = await startPusher(async (_, response) => {
      for (let step = 0; step < 50; step++) await response.working(`Step ${step}`);
      return 'done';
    });
    const configuration = { pushNotificationConfig: { url: receiver.url } };
    await agent.call('message/send', { message: V03_MESSAGE, configuration });
    finished.open();
    const tasks = await receiver.heard();
    expect(tasks.length).toBeLessThanOrEqual(2);
    expect(tasks.at(-1).artifacts[0].parts[0].text).toBe('done');
  });

  it('delays neither its task, nor a webhook beside it, nor other tasks', async () => {
    const slow = await startReceiver(never);
    const [beside, other] = [await startReceiver(), await startReceiver()];
    const agent = await startPusher(asks, { push: { timeoutMs: 60_000 }, shutdownTimeoutMs: 1 });
    const { id } = await agent.sendWith({ url: slow.url });
    await agent.call('CreateTaskPushNotificationConfig', { taskId: id, url: beside.url });
    await agent.send('Paris', { taskId: id });
    await agent.sendWith({ url: other.url });

    await Promise.all([beside.heard(), other.heard('input-required')]);
    expect(slow.calls).toMatchObject([{ closed: false }]);
  });

  it('gets no second copy when the next message sets it again, and gets the new token', async () => {
    const answered = gate();
    const receiver = await startReceiver(() => answered);
    const agent = await startPusher(asks);
    const { id } = await agent.sendWith({ id: 'mine', url: receiver.url, token: 'first' });
    await until(() => receiver.calls.length === 1);
    const next = { taskId: id, parts: [{ text: 'Paris' }] };
    await agent.sendWith({ id: 'mine', url: receiver.url, token: 'second' }, next);
    answered.open();

    await receiver.heard();
    expect(statesOf(receiver.calls.map(({ body }) => body))).toEqual([
      'submitted',
      'working',
      'input-required',
      'working',
      'completed',
    ]);
    expect(receiver.calls.at(-1).headers['x-a2a-notification-token']).toBe('second');
  });
});

describe('a webhook that is deleted', () => {
  it.each([
    ['during a call', never],
    ['between attempts', () => 503],
  ])('%s is called no more', async (_, answer) => {
    const [deleted, kept] = [await startReceiver(answer), await startReceiver()];
    const agent = await startPusher(asks, { push: { backoffMs: 60_000, timeoutMs: 60_000 } });
    const { id: taskId } = await agent.sendWith({ id: 'deleted', url: deleted.url });
    await agent.call('CreateTaskPushNotificationConfig', { taskId, url: kept.url });
    await until(() => deleted.calls.length === 1);
    await agent.call('DeleteTaskPushNotificationConfig', { taskId, id: 'deleted' });
    await until(() => deleted.calls[0].closed);
    await agent.send('Paris', { taskId });

    await kept.heard();
    await agent.close();
    expect(deleted.calls).toHaveLength(1);
    expect(agent.givenUp).toEqual([]);
  });
});
