import { status } from '@grpc/grpc-js';
import { once } from 'node:events';
import { request } from 'node:http';
import { rawConnection, requestOf } from '../grpc/raw-calls.js';
import { startSqlite } from '../replicas/backends.js';
import { as } from '../support/skills.js';
import { clientOf, message, until } from '../support/start-agent.js';
import { startCappedAgent } from './capped-agent.js';

const MB = 1_000_000;
const LIMIT = 'limits.maxMemoryBytes';
const FILE = Buffer.alloc(7 * MB, 'file').toString('base64');
const GZIP = { 'grpc-encoding': 'gzip' };

const echoOf = (part) => ({ message: message('', { parts: [{ text: 'echo' }, part] }) });
const times = (count: number, make) => Array.from({ length: count }, make);

jest.setTimeout(90_000);

describe.each([
  ['express', 'the memory store'],
  ['fastify', 'SQLite'],
  ['fetch', 'the memory store'],
])('under a heap cap of 256 MB, an agent on %s with %s', (host, store) => {
  let agent, client, backend, grpc;
  let connections = [];

  beforeAll(async () => {
    backend = store === 'SQLite' ? await startSqlite() : undefined;
    agent = await startCappedAgent(0, { host, storeUrl: backend?.url, guarded: true });
    client = clientOf(agent.url);
    grpc = rawConnection(agent.grpcPort);
  });
  afterEach(() => {
    for (const connection of connections) connection.destroy();
    connections = [];
  });
  afterAll(async () => {
    grpc.session.destroy();
    await agent.stop();
    await backend?.stop();
  });

  const open = (path: string, options) => {
    const call = request(agent.url + path, { agent: false, ...options }).on('error', () => {});
    connections.push(call);
    return call;
  };
  const textOf = async (response) => Buffer.concat(await response.toArray()).toString();
  const held = async () => {
    const { heapUsed, arrayBuffers } = await agent.memory();
    return heapUsed + arrayBuffers;
  };
  /** Another owner sends and reads small messages, over HTTP and over gRPC. */
  async function expectOthersServed() {
    const { id, status: sent } = await client.send('hi', {}, as('other'));
    expect(sent.state).toBe('TASK_STATE_COMPLETED');
    const read = await grpc.call('GetTask', requestOf('GetTask', { id }), as('other'));
    expect(read.code).toBe(status.OK);
  }
  /** What earlier callers held is given back as the agent notices that they have gone. */
  const whenRoom = (params, user: string) =>
    until(async () => (await client.rpc('SendMessage', params, as(user))).result, 60_000);

  it('keeps little for 26 clients that do not read a reply of 9 MB', async () => {
    const parts = [{ text: 'hi' }, { text: 'x'.repeat(9 * MB) }];
    const { id } = await client.send('', { parts }, as('reader'));
    const before = await held();
    const responses = [];
    while (responses.length < 26) {
      const call = open(`/tasks/${id}`, { headers: as('reader') });
      responses.push((await once(call.end(), 'response'))[0]);
    }
    expect(responses[0].statusCode).toBe(200);
    const refused = responses.filter(({ statusCode }) => statusCode !== 200);
    expect(new Set(refused.map(({ statusCode }) => statusCode))).toEqual(new Set([503]));
    expect(await textOf(refused[0])).toContain(LIMIT);
    expect((await held()) - before).toBeLessThan(160 * MB);
    await expectOthersServed();
    expect(JSON.parse(await textOf(responses[0])).history[0].parts).toEqual(parts);
  });

  it('keeps little for 80 uploads that stall with no credentials', async () => {
    const before = await held();
    const most = Buffer.alloc(9 * MB, ' ');
    const headers = { 'content-type': 'application/json', 'content-length': 10 * MB };
    const refusals = [];
    for (let count = 0; count < 80; count++) {
      const upload = open('', { method: 'POST', headers });
      // Like many clients, it reads nothing until it has written, and gives up if that fails.
      const responded = new Promise((resolve) => upload.on('response', resolve));
      expect(await new Promise((sent) => upload.write(most, sent))).toBeFalsy();
      void responded.then(async (response) =>
        refusals.push([response.statusCode, await textOf(response)]),
      );
    }
    await until(() => refusals.length >= 60);
    for (const refusal of refusals) expect(refusal).toEqual([503, expect.stringContaining(LIMIT)]);
    expect((await held()) - before).toBeLessThan(160 * MB);
    await expectOthersServed();
  });

  describe('given 100 gzip gRPC calls of 10 kB on one connection, never half-closed,', () => {
    const bomb = requestOf('SendMessage', { message: message('x'.repeat(10 * MB)) }, true);
    const flood = (headers) => {
      const { session, open } = rawConnection(agent.grpcPort);
      connections.push(session);
      const calls = times(100, () => open('SendMessage', { ...GZIP, ...headers }));
      for (const { stream } of calls) stream.write(bomb);
      return calls;
    };

    it('refuses those with no credentials', async () => {
      expect(bomb.length).toBeLessThan(11_000);
      const before = await held();
      const outcomes = await Promise.all(flood({}).map(({ outcome }) => outcome));
      expect(new Set(outcomes.map(({ code }) => code))).toEqual(new Set([status.UNAUTHENTICATED]));
      expect((await held()) - before).toBeLessThan(20 * MB);
      await expectOthersServed();
    });

    it('unpacks none of those with credentials, and serves or turns them away when they end', async () => {
      const before = await held();
      const calls = flood(as('packer'));
      await until(() => calls.every(({ stream }) => stream.bufferSize === 0));
      await expectOthersServed();
      expect((await held()) - before).toBeLessThan(20 * MB);
      for (const { stream } of calls) stream.resume().end();
      const outcomes = await Promise.all(calls.map(({ outcome }) => outcome));
      const failed = outcomes.filter(({ code }) => code !== status.OK);
      expect(failed.filter(({ text }) => !/memory|maxBytes/.test(text))).toEqual([]);
      await expectOthersServed();
    });
  });

  it('gives a lone caller a file of 7 MB back, again and again', async () => {
    await whenRoom(echoOf({ raw: FILE }), 'lone');
    for (let count = 0; count < 3; count++) {
      const { task } = await client.call('SendMessage', echoOf({ raw: FILE }), as('lone'));
      expect(task.artifacts[0].parts[0].raw === FILE).toBe(true);

      let streamed;
      const withoutHistory = { ...echoOf({ raw: FILE }), configuration: { historyLength: 0 } };
      for await (const event of client.stream('SendStreamingMessage', withoutHistory, as('lone'))) {
        streamed ??= event.artifactUpdate?.artifact.parts[0].raw;
      }
      expect(streamed === FILE).toBe(true);

      const reply = await grpc.call(
        'SendMessage',
        requestOf('SendMessage', echoOf({ raw: FILE })),
        as('lone'),
      );
      expect(reply.code).toBe(status.OK);
      expect(reply.length).toBeGreaterThan(14 * MB);
    }
  });
});
