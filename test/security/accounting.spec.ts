import { status } from '@grpc/grpc-js';
import { Injectable } from '@nestjs/common';
import { AgentSkill, InMemoryTaskStore, InputData } from 'a2a-nest';
import { getEventListeners, once } from 'node:events';
import { request } from 'node:http';
import { constants } from 'node:http2';
import { connect } from 'node:net';
import { z } from 'zod';
import { MemoryBudget, payerOf } from '../../lib/tasks/memory-budget.js';
import { rawConnection, requestOf } from '../grpc/raw-calls.js';
import { holdsLessThan } from '../support/held-memory.js';
import { artifactText, as, HEADER_AUTH } from '../support/skills.js';
import { collect, gate, message, until } from '../support/start-agent.js';
import { startOnEveryWire, textOf, WIRES } from './wires.js';

const MB = 1_000_000;
const JSON_TYPE = { 'content-type': 'application/json' };
const ANN = as('ann');
let signals: AbortSignal[] = [];
let opened = gate();

@Injectable()
class Skills {
  @AgentSkill({ id: 'fill', description: 'Answers with so many characters', default: true })
  fill({ parts }) {
    return 'x'.repeat(Number(parts[0].text) || 1);
  }

  @AgentSkill({ id: 'direct', description: 'Waits for its caller to go', reply: 'message' })
  async direct({ signal }) {
    signals.push(signal);
    await once(signal, 'abort');
  }

  @AgentSkill({ id: 'keep', description: 'Keeps its data until the test lets it go' })
  async keep(@InputData(z.object({ items: z.array(z.unknown()) })) { items }) {
    await opened;
    return `${items.length}`;
  }
}

const sendOf = (text: string, skillId = 'fill') => ({
  message: message(text, { metadata: { skillId } }),
});
const rpc = (method: string, params) => JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
const agents = [];

async function start(limits, platform = 'express', store = undefined) {
  const options = { auth: HEADER_AUTH, limits, store };
  const agent = await startOnEveryWire({ platform, options, providers: [Skills] });
  const raw = rawConnection(agent.grpcPort);
  agents.push({ close: () => (raw.session.destroy(), agent.close()) });
  const viaFetch = (body, signal?) =>
    agent.service.fetch(
      new Request(agent.url, {
        method: 'POST',
        headers: { ...JSON_TYPE, ...ANN },
        body,
        duplex: 'half',
        signal,
      }),
    );
  return { ...agent, raw, viaFetch };
}

const isIdle = () => holdsLessThan(10_000);
const expectServed = async (agent) =>
  expect((await agent.send('1', {}, as('bob'))).status.state).toBe('TASK_STATE_COMPLETED');

function expectSomeStored(answers) {
  // A send whose reply alone finds no room has been carried out.
  const refused = answers.filter(({ error }) => error && !error.includes('Only the reply'));
  expect(refused.length).toBeLessThan(answers.length);
  for (const { error } of refused) expect(error).toContain('too little free memory');
}

// Whatever a test did, all that it was charged comes back.
afterEach(() => until(isIdle));
afterAll(() => Promise.all(agents.map(({ close }) => close())));

describe('work that does not fit in limits.maxMemoryBytes', () => {
  let agent;
  beforeAll(async () => (agent = await start({ maxMemoryBytes: 4 * MB })));

  describe.each(WIRES)('on $name', (wire) => {
    const tooLarge = /too large for the memory of this agent \(limits.maxMemoryBytes\)/;

    it.each([
      ['text', { text: 'x'.repeat(2 * MB) }],
      ['values', { data: { items: Array(80_000).fill(0) } }],
    ])('is refused for its %s, and smaller work is served', async (_, part) => {
      const large = { message: message('', { parts: [part] }) };
      expect((await wire.call(agent, 'SendMessage', large, ANN)).error).toMatch(tooLarge);
      expect((await wire.call(agent, 'SendMessage', sendOf('1'), ANN)).error).toBeUndefined();
    });

    it('is refused for good if the request fits, but never beside its task', async () => {
      const { error } = await wire.call(agent, 'SendMessage', sendOf('x'.repeat(MB)), ANN);
      expect(error).toMatch(tooLarge);
    });

    it('is only what does not fit: many values take little room in a task', async () => {
      const anns = new MemoryBudget(4 * MB).hold(payerOf('ann'));
      anns.set(400_000);
      const parts = [{ text: '1' }, { data: { items: Array(20_000).fill(0) } }];
      const { error } = await wire.call(
        agent,
        'SendMessage',
        { message: message('', { parts }), configuration: { historyLength: 0 } },
        ANN,
      );
      anns.free();
      expect(error).toBeUndefined();
    });

    const text = (length) => ({ text: 'x'.repeat(length) });
    const file = (length) => ({ raw: Buffer.alloc(length).toString('base64') });
    it.each([
      [3, 'texts of 360 kB', text(360_000)],
      [4, 'texts of 360 kB', text(360_000)],
      [12, 'texts of 360 kB', text(360_000)],
      [5, 'texts of 500 kB', text(500_000)],
      [12, 'texts of 120 kB', text(120_000)],
      [3, 'files of 360 kB', file(360_000)],
    ])('leaves room for one of %i %s that come together', async (count, _, part) => {
      const parts = [{ text: '1' }, part];
      const send = () => wire.call(agent, 'SendMessage', { message: message('', { parts }) }, ANN);
      expectSomeStored(await Promise.all(Array.from({ length: count }, send)));
    });
  });

  it.each([
    ['ends', 20],
    ['never ends', Infinity],
  ])('is refused in fetch while a body that %s is arriving', async (_, chunks) => {
    const others = new MemoryBudget(4 * MB).hold('others');
    others.set(3.4 * MB);
    let pulled = 0;
    const pull = (body) => (pulled++ < chunks ? body.enqueue(Buffer.alloc(100_000)) : body.close());
    const response = await agent.viaFetch(new ReadableStream({ pull }));
    others.free();
    expect([response.status, await response.text()]).toEqual([
      503,
      expect.stringContaining('limits.maxMemoryBytes'),
    ]);
    // The rest is thrown away, up to limits.maxBodyBytes.
    expect(pulled).toBeGreaterThan(20);
    expect(pulled).toBeLessThan(120);
  });

  it('includes the JSON in a text part, for as long as its turn runs', async () => {
    opened = gate();
    const json = JSON.stringify({ items: Array(30_000).fill(0) });
    const configuration = { returnImmediately: true };
    const keep = () => agent.rpc('SendMessage', { ...sendOf(json, 'keep'), configuration }, ANN);
    expect((await keep()).error).toBeUndefined();
    expect((await keep()).error.message).toContain('limits.maxMemoryBytes');
    await expectServed(agent);
    opened.open();
    await until(async () => (await keep()).result);
  });
});

it('stores one of the sends that a guard lets go together, when their owner is nearly full', async () => {
  const arrived = gate();
  let waiting = 0;
  class Together {
    async canActivate(context) {
      context.switchToHttp().getRequest().user = { id: 'ann' };
      if (++waiting === 3) arrived.open();
      await arrived;
      return true;
    }
  }
  const agent = await startOnEveryWire({
    options: { auth: { ...HEADER_AUTH, guards: [Together] }, limits: { maxMemoryBytes: 4 * MB } },
    providers: [Skills],
  });
  agents.push(agent);
  const anns = new MemoryBudget(4 * MB).hold(payerOf('ann'));
  anns.set(2.1 * MB);
  const send = () => WIRES[0].call(agent, 'SendMessage', sendOf('x'.repeat(200_000)));
  const answers = await Promise.all([send(), send(), send()]);
  anns.free();
  expectSomeStored(answers);
});

describe('a send that has been carried out when the memory fills', () => {
  const ANSWER = 200_000;
  const others = new MemoryBudget(4 * MB).hold('others');
  let agent;

  /** Other callers take nearly all that large work may have, just as the answer is stored. */
  class CrowdedStore extends InMemoryTaskStore {
    override append(...given) {
      if (JSON.stringify(given).length > ANSWER) others.set(3.4 * MB);
      return super.append(...given);
    }
  }

  beforeAll(
    async () => (agent = await start({ maxMemoryBytes: 4 * MB }, 'fastify', new CrowdedStore())),
  );

  describe.each(['SendMessage', 'SendStreamingMessage'])('as %s', (operation) => {
    it.each(WIRES)('is refused with the id of its task on $name', async (wire) => {
      const answer = await wire.call(agent, operation, sendOf(`${ANSWER}`), ANN);
      const text = textOf(answer) + JSON.stringify(await collect(answer.frames ?? []));
      others.free();
      const [, id] = /limits.maxMemoryBytes.*?read task (\S+) with GetTask/.exec(text);
      expect(artifactText(await agent.call('GetTask', { id }, ANN))).toHaveLength(ANSWER);
    });
  });
});

describe('a caller that sends too slowly', () => {
  const LIMITS = { senderTimeoutMs: 300 };
  const refusal = expect.stringContaining('limits.senderTimeoutMs');

  it.each(['express', 'fastify'])('is cut off on %s, though it trickles', async (platform) => {
    const agent = await start(LIMITS, platform);
    const upload = request(agent.url, { method: 'POST', headers: JSON_TYPE }).on('error', () => {});
    const trickle = setInterval(() => upload.write(' '), 10);
    const [response] = await once(upload, 'response').finally(() => clearInterval(trickle));
    const text = Buffer.concat(await response.toArray()).toString();
    expect([response.statusCode, response.headers.connection, text]).toEqual([
      408,
      'close',
      refusal,
    ]);
    await expectServed(agent);
  });

  it('is cut off in fetch and on gRPC', async () => {
    const agent = await start(LIMITS);
    const response = await agent.viaFetch(
      new ReadableStream({ start: (body) => body.enqueue(Buffer.from('{')) }),
    );
    expect([response.status, await response.text()]).toEqual([408, refusal]);

    const { stream, outcome } = agent.raw.open('SendMessage', ANN);
    stream.resume().write(requestOf('SendMessage', sendOf('1')));
    expect(await outcome).toEqual({ code: status.RESOURCE_EXHAUSTED, text: refusal });
    await until(() => stream.closed);
    await expectServed(agent);
  });
});

describe.each(['SendMessage', 'SendStreamingMessage'])(
  'a caller that does not read a %s',
  (operation) => {
    const LIMITS = { readerTimeoutMs: 300, maxStreamBufferBytes: 64 * MB };
    const large = () => sendOf(`${16 * MB}`);

    it.each(['express', 'fastify'])('is dropped on %s', async (platform) => {
      const agent = await start(LIMITS, platform);
      const connected = once(agent.app.getHttpServer(), 'connection');
      const call = request(agent.url, {
        method: 'POST',
        headers: { ...JSON_TYPE, ...ANN },
        agent: false,
      });
      call
        .on('response', (response) => response.on('error', () => {}))
        .end(rpc(operation, large()));
      await once((await connected)[0], 'close');
      call.destroy();
      await expectServed(agent);
    });

    it('is dropped in fetch and on gRPC', async () => {
      const agent = await start(LIMITS);
      const response = await agent.viaFetch(rpc(operation, large()));
      await expect(response.body.getReader().closed).rejects.toThrow('limits.readerTimeoutMs');

      const { stream, outcome } = agent.raw.open(operation, ANN);
      stream.end(requestOf(operation, large()));
      expect(await outcome).toEqual({ reset: constants.NGHTTP2_ENHANCE_YOUR_CALM });
      await expectServed(agent);
    });
  },
);

it('ends a stream of handleRequest that is not pulled', async () => {
  const { service } = await start({ readerTimeoutMs: 300 });
  const responses = await service.handleRequest(
    rpc('SendStreamingMessage', sendOf('1'.padEnd(50_000))),
    { headers: ANN },
  );
  expect(isIdle()).toBe(false);
  await until(isIdle);
  expect((await collect(responses)).at(-1).error.message).toContain('limits.readerTimeoutMs');
});

describe.each(['express', 'fastify'])('a caller of an agent on %s', (platform) => {
  let agent;
  beforeAll(async () => (agent = await start({}, platform)));
  beforeEach(() => (signals = []));

  const WAYS = {
    HTTP: (operation, params, signal) => agent.post(rpc(operation, params), ANN, signal),
    fetch: (operation, params, signal) => agent.viaFetch(rpc(operation, params), signal),
    handleRequest: (operation, params, signal) =>
      agent.service.handleRequest(rpc(operation, params), { headers: ANN, signal }),
    async gRPC(operation, params, signal) {
      const { stream } = agent.raw.open(operation, ANN);
      stream.end(requestOf(operation, params));
      signal.addEventListener('abort', () => stream.close(constants.NGHTTP2_CANCEL));
    },
  };

  describe.each(['SendMessage', 'SendStreamingMessage'])('that leaves a %s', (operation) => {
    it.each(Object.keys(WAYS))('is noticed through %s', async (way) => {
      const caller = new AbortController();
      const answered = WAYS[way](operation, sendOf('', 'direct'), caller.signal).catch(() => {});
      const signal = await until(() => signals[0]);
      expect(signal.aborted).toBe(false);
      caller.abort();
      await until(() => signal.aborted);
      await answered;
    });
  });

  it('leaves no listener on a signal that many calls share', async () => {
    const { signal } = new AbortController();
    for (const operation of ['SendMessage', 'SendStreamingMessage']) {
      const answers = await Promise.all(
        Array.from({ length: 20 }, () => WAYS.handleRequest(operation, sendOf('1'), signal)),
      );
      for (const answer of answers) if (!answer.jsonrpc) await collect(answer);
    }
    await agent.service.sendMessage(sendOf('1'), { headers: ANN, signal });
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  it('leaves no listener on a connection that it pipelines on, and is noticed when that closes', async () => {
    const connected = once(agent.app.getHttpServer(), 'connection');
    const client = connect(Number(new URL(agent.url).port), '127.0.0.1');
    const [socket] = await connected;
    const listeners = socket.listenerCount('close');
    let received = '';
    client.on('data', (bytes) => (received += bytes));
    const post = (params) => {
      const body = rpc('SendMessage', params);
      const headers = `host: a\r\nx-user: ann\r\ncontent-type: application/json\r\ncontent-length: ${body.length}`;
      return `POST /a2a HTTP/1.1\r\n${headers}\r\n\r\n${body}`;
    };

    client.write(Array.from({ length: 20 }, () => post(sendOf('1'))).join(''));
    await until(() => received.match(/TASK_STATE_COMPLETED/g)?.length === 20);
    await until(() => socket.listenerCount('close') === listeners);

    client.write(post(sendOf('', 'direct')) + post(sendOf('', 'direct')));
    await until(() => signals.length === 2);
    client.destroy();
    await until(() => signals.every(({ aborted }) => aborted));
  });
});
