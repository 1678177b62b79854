import { randomUUID } from 'node:crypto';
import { brotliCompressSync, constants, gzipSync } from 'node:zlib';
import { clientOf, message } from '../support/start-agent.js';
import { startCappedAgent } from './capped-agent.js';

/** Just under the limit on a body. */
const LARGE = 10_000_000;
const TEXT = { text: 'x'.repeat(LARGE) };

/** A send whose data part is given as JSON text. */
const withData = (json: string, text = 'hi', extra = {}) =>
  JSON.stringify({
    jsonrpc: '2.0',
    id: 1,
    method: 'SendMessage',
    params: {
      message: message('', { parts: [{ text }, { data: 0 }], ...extra }),
      configuration: { historyLength: 0 },
    },
  }).replace('"data":0', () => `"data":${json}`);
const times = (count: number, json: string) => `[${`${json},`.repeat(count)}0]`;
const nested = (levels: number) => '['.repeat(levels) + ']'.repeat(levels);

describe('an agent with default options under a heap cap of 256 MB', () => {
  let agent, client;
  const start = async () => (client = clientOf((agent = await startCappedAgent()).url));
  const restart = async () => (await agent.stop(), start());
  const errorOf = async (response) => (await (await response).json()).error?.message;
  const pause = (part, extra = {}) =>
    client.rpc('SendMessage', {
      message: message('', { parts: [{ text: 'pause' }, part], ...extra }),
      configuration: { historyLength: 0 },
    });

  beforeAll(start);
  afterEach(async () => {
    const contextId = randomUUID();
    const answer = await client.rpc('ListTasks', { contextId }).catch(() => agent.output());
    if (!answer.result) await restart();
    expect(answer).toMatchObject({ result: { totalSize: 0 } });
  });

  it.each([
    ['too large', () => withData(`"${'x'.repeat(3 * LARGE)}"`), 'maxBodyBytes'],
    ['too deep', () => withData(nested(200_000)), 'maxJsonDepth'],
    ['nothing but nesting', () => withData(nested(LARGE / 2)), 'maxJsonValues'],
    ['nothing but tiny values', () => withData(times(3_000_000, '{}')), 'maxJsonValues'],
  ])('refuses a body that is %s', async (_, body, limit) => {
    expect(await errorOf(client.post(body()))).toContain(`limits.${limit}`);
  });

  it.each([
    // 1 GB, as members of 10 MB.
    ['gzip', () => Buffer.concat(Array(100).fill(gzipSync(Buffer.alloc(LARGE, ' '))))],
    [
      'br',
      () =>
        brotliCompressSync(Buffer.alloc(30 * LARGE, ' '), {
          params: { [constants.BROTLI_PARAM_QUALITY]: 2 },
        }),
    ],
  ])('refuses a %s bomb', async (encoding, body) => {
    const headers = { 'content-type': 'application/json', 'content-encoding': encoding };
    const response = fetch(agent.url, { method: 'POST', headers, body: body() });
    expect(await errorOf(response)).toContain('limits.maxBodyBytes');
  });

  it('takes objects whose keys look like far indexes of an array', async () => {
    expect(await errorOf(client.post(withData(times(90_000, '{"1000":0}'))))).toBeUndefined();
  });

  it('refuses long ids, which every frame of a stream would repeat', async () => {
    const id = 'x'.repeat(100_000);
    expect((await pause({ text: '' }, { contextId: id })).error.message).toContain('contextId');
    const request = { jsonrpc: '2.0', id, method: 'ListTasks', params: {} };
    expect(await errorOf(client.post(request))).toContain('id is longer');
  });

  it('serves or turns away many large bodies at once', async () => {
    const body = withData(JSON.stringify(TEXT));
    const errors = await Promise.all(Array.from({ length: 32 }, () => errorOf(client.post(body))));
    expect(errors).toContain(undefined);
    expect(errors.filter((error) => error && !/memory|maxBytes/.test(error))).toEqual([]);
  });

  it.each([
    ['subscriptions', {}],
    ['replays', { 'last-event-id': '1' }],
  ])('serves or turns away unread %s of a large task', async (_, headers) => {
    await restart();
    const { id } = (await pause(TEXT)).result.task;
    const request = { jsonrpc: '2.0', id: 1, method: 'SubscribeToTask', params: { id } };
    const responses = [];
    while (responses.length < 30) responses.push(await client.post(request, headers));
    expect(responses[0].status).toBe(200);
    expect(responses.filter(({ status }) => status !== 200 && status !== 503)).toEqual([]);
    await Promise.all(responses.map(({ body }) => body.cancel()));
  });

  it('stops paused tasks from growing past the cap of the memory store', async () => {
    await restart();
    const ids = [];
    while (ids.length < 8) ids.push((await pause({ text: '' })).result.task.id);
    const errors = [];
    for (const taskId of [...ids, ...ids, ...ids]) {
      errors.push((await pause(TEXT, { taskId })).error?.message);
    }
    expect(errors).toContainEqual(expect.stringContaining('maxBytes'));
  });

  it('reads or turns away stored tasks that are far larger parsed than as text', async () => {
    await restart();
    const contextId = randomUUID();
    const body = withData(times(100_000, '{"34":0}'), 'pause', { contextId });
    const ids = [];
    for (let count = 0; count < 12; count++) {
      const { result } = await (await client.post(body)).json();
      if (result) ids.push(result.task.id);
      await agent.memory();
    }
    expect(ids).toHaveLength(12);
    const answers = await Promise.all([
      client.rpc('ListTasks', { contextId }),
      ...ids.map((id) => client.rpc('GetTask', { id })),
    ]);
    expect(answers.filter(({ error }) => error && !/memory/.test(error.message))).toEqual([]);
  });
});

it('turns no ordinary message away on a heap that its host has mostly filled', async () => {
  const agent = await startCappedAgent(150);
  const body = withData(`"${'x'.repeat(200_000)}"`);
  const statuses = new Set();
  for (let count = 0; count < 100; count++) {
    const response = await clientOf(agent.url).post(body);
    statuses.add(response.status);
    await response.arrayBuffer();
  }
  expect(statuses).toEqual(new Set([200]));
});
