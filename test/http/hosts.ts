import { serve } from '@hono/node-server';
import { A2AService } from 'a2a-nest';
import { createParser } from 'eventsource-parser';
import { once } from 'node:events';
import { request, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { message, startAgent } from '../support/start-agent.js';
import { Skills } from './skills.js';

export const PLATFORMS = ['express', 'fastify'] as const;
export const HOSTS = [...PLATFORMS, 'fetch'] as const;
export const V1 = { 'a2a-version': '1.0' };

const servers: Server[] = [];
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});

/** Starts the test skills on a host. `fetch` is `A2AService.fetch` behind a server of its own. */
export async function startHost(
  host: (typeof HOSTS)[number],
  setup: Parameters<typeof startAgent>[0] = {},
) {
  const agent = await startAgent({
    ...setup,
    platform: host === 'fetch' ? 'express' : host,
    providers: [Skills, ...(setup.providers ?? [])],
  });
  let { origin } = agent;
  if (host === 'fetch') {
    const service = agent.app.get(A2AService);
    const server = serve({
      fetch: (incoming) => service.fetch(incoming),
      hostname: '127.0.0.1',
      port: 0,
      overrideGlobalObjects: false,
    }) as Server;
    servers.push(server);
    await once(server, 'listening');
    origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  const send = (method: string, path: string, body?, headers = {}) =>
    fetch(origin + path, {
      method,
      headers: { ...(body !== undefined && { 'content-type': 'application/json' }), ...headers },
      body: typeof body === 'object' && !Buffer.isBuffer(body) ? JSON.stringify(body) : body,
    });
  return {
    app: agent.app,
    logs: agent.logs,
    close: () => agent.close(),
    skills: agent.app.get(Skills),
    origin,
    send,
    get: (path: string, headers = {}) => send('GET', path, undefined, headers),
    post: (path: string, body?, headers = {}) => send('POST', path, body, headers),
  };
}

export type Host = Awaited<ReturnType<typeof startHost>>;

export const rpc = (method: string, params = {}, id: unknown = 1) => ({
  jsonrpc: '2.0',
  id,
  method,
  params,
});

/** The 1.0 parameters of a send to one of the test skills. */
export const ask = (skillId = 'echo', text = 'hi', extra = {}) => ({
  message: message(text, { metadata: { skillId }, ...extra }),
});

/** The same for 0.3 JSON-RPC. */
export const askV03 = (skillId = 'echo', text = 'hi') => ({
  message: {
    kind: 'message',
    messageId: crypto.randomUUID(),
    role: 'user',
    parts: [{ kind: 'text', text }],
    metadata: { skillId },
  },
});

export const json = async (response: Promise<Response> | Response) => (await response).json();

/** A response's Server-Sent Events, with their data parsed. */
export async function* frames(response: Promise<Response> | Response) {
  const ready = [];
  const parser = createParser({
    onEvent: ({ id, event, data }) => ready.push({ id, event, data: JSON.parse(data) }),
  });
  for await (const text of (await response).body.pipeThrough(new TextDecoderStream())) {
    parser.feed(text);
    yield* ready.splice(0);
  }
}

/** A GET with the headers that `fetch` will not send, such as `Host`. */
export async function rawGet(url: string, headers = {}) {
  const [response] = await once(request(url, { headers, agent: false }).end(), 'response');
  const text = Buffer.concat(await response.toArray()).toString();
  return { status: response.statusCode, headers: response.headers, text };
}
