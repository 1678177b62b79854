import { IncomingMessage, ServerResponse, type IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import { parse } from 'node:querystring';
import type { PeerCertificate } from 'node:tls';
import type { AgentContext } from '../tasks/api/agent-context.js';
import { forbid } from '../tasks/turns/unkept.js';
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
  /** The origin that the caller addressed, with a gateway's prefix: `https://example.com/travel`. */
  origin(): string;
  /** Calls `listener` if the caller goes away before the answer, and at once if it has gone. */
  onDisconnect(listener: () => void): void;
}

/** A call after authentication. */
export interface AuthenticatedCall extends Call {
  readonly exchange: Exchange;
}

/** Tells the listeners of one call if its caller goes away before the answer. */
export class Departure {
  private outcome: 'gone' | 'answered' | undefined;
  private listeners: (() => void)[] | undefined;

  listen(listener: () => void): void {
    if (this.outcome === 'gone') listener();
    else if (!this.outcome) (this.listeners ??= []).push(listener);
  }

  /** Only the first outcome counts. */
  settle(outcome: 'gone' | 'answered'): void {
    const { listeners } = this;
    this.outcome ??= outcome;
    this.listeners = undefined;
    if (this.outcome === 'gone') listeners?.forEach((listener) => listener());
  }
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
  /** Gives the client's certificate, if mutual TLS has verified one. */
  certificate?: () => PeerCertificate | undefined;
  user?: unknown;
  trusted?: boolean;
  departure?: Departure;
}

/** An exchange off HTTP. What guards set on its response is in `response.getHeaders()`. */
export interface StandIn extends Exchange {
  readonly request: CallRequest & { readonly ip: string | undefined; body: unknown };
  readonly response: ServerResponse;
  /** The transport tells through this that the caller has gone. */
  readonly departure: Departure;
}

/** What guards read of a socket, a TLS one included. */
class StandInSocket {
  constructor(
    readonly remoteAddress: string | undefined,
    private readonly certificate: StandInOptions['certificate'],
  ) {}

  get authorized(): boolean {
    return this.certificate?.() !== undefined;
  }

  /** As on a `TLSSocket`, it is an empty object if there is no certificate. */
  getPeerCertificate(): Partial<PeerCertificate> {
    return this.certificate?.() ?? {};
  }
}

/** What guards written for Express or Fastify read of a request. */
class StandInRequest extends IncomingMessage {
  readonly originalUrl: string;
  readonly path: string;
  readonly query: object;
  readonly params = {};
  readonly ips = [];
  readonly ip: string | undefined;
  /** Absent if there is none, so that gRPC can add its own. */
  declare body: unknown;
  user: unknown;

  constructor({
    url = '/',
    method = 'POST',
    headers = {},
    ip,
    body,
    user,
    certificate,
  }: StandInOptions) {
    super(new StandInSocket(ip, certificate) as unknown as Socket);
    const lowerCase: IncomingHttpHeaders = {};
    for (const name in headers) {
      if (headers[name] !== undefined) lowerCase[name.toLowerCase()] = headers[name];
    }
    const mark = url.indexOf('?');
    this.headers = lowerCase;
    this.method = method;
    this.url = this.originalUrl = url;
    this.path = mark < 0 ? url : url.slice(0, mark);
    this.query = mark < 0 ? {} : parse(url.slice(mark + 1));
    this.ip = ip;
    if (body !== undefined) this.body = body;
    this.user = user;
  }

  header(name: string): string | string[] | undefined {
    return this.headers[name.toLowerCase()];
  }

  get(name: string): string | string[] | undefined {
    return this.header(name);
  }
}

class StandInResponse extends ServerResponse {
  readonly locals = {};

  header(name: string, value: string | number): this {
    return this.setHeader(name, value);
  }

  set(name: string, value: string | number): this {
    return this.header(name, value);
  }
}

/** Builds the exchange of a call that Nest's router did not see. */
export function standIn(options: StandInOptions = {}): StandIn {
  const request = new StandInRequest(options);
  const { departure = new Departure() } = options;
  return {
    transport: options.transport ?? 'local',
    request,
    response: new StandInResponse(request),
    routed: false,
    trusted: options.trusted,
    origin: () => options.origin ?? 'http://localhost',
    departure,
    onDisconnect: (listener) => departure.listen(listener),
  };
}

/** The exchange of a turn that runs without its request. Reading a header that was not kept throws. */
export function standInFor({ user, unkeptHeaders }: AgentContext): StandIn {
  const exchange = standIn({ user });
  forbid(
    exchange.request.headers,
    unkeptHeaders.map((name) => [name]),
    'headers',
  );
  return exchange;
}
