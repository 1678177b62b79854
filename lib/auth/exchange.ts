import { IncomingMessage, ServerResponse, type IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import { parse } from 'node:querystring';
import type { Call } from '../tasks/call.js';

/** What the module reads of a request. Express's, Fastify's and a stand-in all have it. */
export interface CallRequest {
  headers: IncomingHttpHeaders;
  user?: unknown;
}

/** A call before authentication: the request and response that guards and interceptors see. */
export interface Exchange {
  readonly transport: 'JSONRPC' | 'HTTP+JSON' | 'GRPC' | 'local';
  readonly request: CallRequest;
  readonly response: unknown;
  /** Whether Nest's router has already run the host's global guards on the request. */
  readonly routed: boolean;
  /** Whether app code vouches for `request.user`, so that no credential is asked for. */
  readonly trusted?: boolean;
  /** The origin that the caller addressed, such as `https://agent.example`. */
  origin(): string;
  /** Calls `listener` if the caller goes away before the answer. */
  onDisconnect(listener: () => void): void;
}

/** A call after authentication. */
export interface AuthenticatedCall extends Call {
  readonly exchange: Exchange;
}

/** What is known of a call that Nest's router did not see. */
export interface StandInOptions {
  transport?: Exchange['transport'];
  method?: string;
  /** The path and query. */
  url?: string;
  origin?: string;
  headers?: Record<string, string | string[] | undefined>;
  body?: unknown;
  ip?: string;
  user?: unknown;
  trusted?: boolean;
  /** Aborts when the caller goes away. */
  signal?: AbortSignal;
}

/** An exchange off HTTP. What guards set on its response is in `response.getHeaders()`. */
export interface StandIn extends Exchange {
  readonly response: ServerResponse;
}

/** Builds a request and response that guards written for Express or Fastify can work on. */
export function standIn(options: StandInOptions = {}): StandIn {
  const { url = '/', ip, signal } = options;
  const [path, search = ''] = url.split(/\?(.*)/s);
  const headers: IncomingHttpHeaders = {};
  for (const [name, value] of Object.entries(options.headers ?? {})) {
    if (value !== undefined) headers[name.toLowerCase()] = value;
  }
  const header = (name: string) => headers[name.toLowerCase()];
  const request = Object.assign(new IncomingMessage({ remoteAddress: ip } as Socket), {
    method: options.method ?? 'POST',
    url,
    originalUrl: url,
    path,
    query: parse(search),
    params: {},
    headers,
    body: options.body,
    ip,
    ips: [],
    user: options.user,
    get: header,
    header,
  });
  const response = new ServerResponse(request);
  const set = (name: string, value: string | number) => response.setHeader(name, value);
  return {
    transport: options.transport ?? 'local',
    request,
    response: Object.assign(response, { header: set, set, locals: {} }),
    routed: false,
    trusted: options.trusted,
    origin: () => options.origin ?? 'http://localhost',
    onDisconnect: (listener) => signal?.addEventListener('abort', listener, { once: true }),
  };
}
