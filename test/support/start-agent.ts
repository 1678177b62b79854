import { randomUUID } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { A2AModule, AgentSkill, InputText } from 'a2a-nest';
import { createParser } from 'eventsource-parser';

export { until } from './until.js';

export const CARD = { name: 'Test', description: 'An agent under test', version: '1.0.0' };

@Injectable()
class Echo {
  @AgentSkill({ id: 'echo', description: 'Repeats the text' })
  echo(@InputText() text: string) {
    return text;
  }
}

const running = new Set<() => Promise<void>>();
afterAll(() => Promise.all([...running].map((close) => close())));

/** A real Nest app on a free loopback port. It is closed after the test file, if not before. */
export async function startAgent({
  platform = 'express',
  options = {},
  providers = [Echo],
  imports = [],
  controllers = [],
  setup = undefined,
  adapter = undefined,
} = {}) {
  const logs: string[] = [];
  const record = (...parts) => void logs.push(parts.filter(Boolean).join(' '));
  const logger = { log() {}, warn: record, error: record };
  const module = await Test.createTestingModule({
    imports: [A2AModule.forRoot({ card: CARD, auth: 'none', ...options }), ...imports],
    providers,
    controllers,
  })
    .setLogger(logger)
    .compile();
  const app =
    platform === 'fastify'
      ? module.createNestApplication(adapter ?? new FastifyAdapter())
      : module.createNestApplication();
  // A stalled server would close a connection as idle although a request is waiting on it.
  app.getHttpServer().keepAliveTimeout = 0;
  await setup?.(app);
  await app.listen(0, '127.0.0.1');
  let closing;
  const close = () => {
    running.delete(close);
    if (closing) return closing;
    // A client's unused keep-alive connection is no concern of a test.
    const server = app.getHttpServer();
    const timer = setInterval(() => server.listening || server.closeAllConnections(), 200);
    return (closing = app.close().finally(() => clearInterval(timer)));
  };
  running.add(close);

  const origin = `http://127.0.0.1:${app.getHttpServer().address().port}`;
  const prefix = app.config?.getGlobalPrefix().replace(/^\/?(.+)/, '/$1') ?? '';
  const url = origin + prefix + (options.path ?? '/a2a');
  return { app, origin, url, logs, close, ...clientOf(url) };
}

/** A bare JSON-RPC 1.0 client. */
export function clientOf(url: string) {
  const post = (body, headers = {}, signal = undefined) =>
    fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: typeof body === 'string' ? body : JSON.stringify(body),
      signal,
    });
  const envelope = (method, params) => ({ jsonrpc: '2.0', id: 1, method, params });
  const rpc = async (method, params, headers = {}) =>
    (await post(envelope(method, params), headers)).json();

  /** Yields `{ id, ...StreamResponse }`. An error, before the stream or in it, is thrown. */
  async function* stream(method, params, headers = {}) {
    const abort = new AbortController();
    try {
      const response = await post(envelope(method, params), headers, abort.signal);
      if (!response.headers.get('content-type').includes('event-stream')) {
        throw rpcError((await response.json()).error);
      }
      const frames = [];
      const parser = createParser({ onEvent: (frame) => frames.push(frame) });
      for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
        parser.feed(text);
        for (const { id, data } of frames.splice(0)) {
          const { result, error } = JSON.parse(data);
          if (error) throw rpcError(error);
          yield { id, ...result };
        }
      }
    } finally {
      abort.abort();
    }
  }

  /** The result of a call that must succeed. */
  const call = async (method, params, headers = {}) => {
    const { result, error } = await rpc(method, params, headers);
    if (error) throw rpcError(error);
    return result;
  };
  /** Sends a blocking message, and gives its task. */
  const send = async (text, extra = {}, headers = {}) =>
    (await call('SendMessage', { message: message(text, extra) }, headers)).task;
  /** Sends a message, and gives its task without waiting for it. */
  const start = async (text, extra = {}, headers = {}) => {
    const params = { message: message(text, extra), configuration: { returnImmediately: true } };
    return (await call('SendMessage', params, headers)).task;
  };
  return { post, rpc, stream, call, send, start };
}

function rpcError(error) {
  return Object.assign(new Error(error.message), error);
}

/** A user's message with one text part. */
export function message(text: string, extra = {}) {
  return { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }], ...extra };
}

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** A promise that a test opens by hand: `await gate`, or `gate.opened`; `gate.open()`. */
export function gate() {
  let open;
  const promise = new Promise((resolve) => (open = resolve));
  return Object.assign(promise, { open, opened: promise });
}
