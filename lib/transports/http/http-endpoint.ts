import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import { Logger } from '@nestjs/common';
import type { AuthenticatedCall, Exchange } from '../../auth/exchange.js';
import type { PublicDocument } from '../../card/public-document.js';
import { A2AError } from '../../protocol/errors.js';
import { EventStream } from '../../tasks/streams/event-stream.js';
import type { CallMemory } from '../core/call-memory.js';
import type { Envelope } from '../core/envelope.js';
import type { Gateway } from '../core/gateway.js';
import { type Incoming, type Outcome, requestedVersion } from '../core/incoming.js';
import { resultJson } from '../core/result-json.js';
import { callJsonRpc } from '../json-rpc/call-json-rpc.js';
import { JsonRpcEnvelope } from '../json-rpc/json-rpc-envelope.js';
import { targetOf } from '../json-rpc/methods.js';
import { callRest } from '../rest/call-rest.js';
import { restEnvelope } from '../rest/rest-envelope.js';
import { CORS_HEADERS, documentReply, preflightReply } from './document-reply.js';
import { errorFrame } from './event-frames.js';
import { Heartbeats } from './heartbeats.js';
import type { Reply } from './reply.js';
import { type Destination, type PageRoute, RouteTable } from './route-table.js';
import { EventSource } from './server-sent-events.js';
import { WaitingSend } from './waiting-send.js';

const LARGE_DOCUMENT_LENGTH = 16 * 1024;
const EXTENSION_HEADERS = ['a2a-extensions', 'x-a2a-extensions'];
/** Without these, compression middleware and nginx hold back what is written bit by bit. */
const LIVE_HEADERS = {
  'cache-control': 'no-cache, no-store, no-transform',
  'x-accel-buffering': 'no',
};

/** One agent over HTTP: requests to replies, whether Express, Fastify or `fetch` carries them. */
export class HttpEndpoint {
  readonly routes: RouteTable;
  private readonly heartbeats: Heartbeats;
  private warned = false;

  constructor(
    readonly gateway: Gateway,
    documents: () => readonly PublicDocument[],
    /** Told of each request that is answered. */
    private readonly onRequest: () => void,
    pages: readonly PageRoute[] = [],
  ) {
    this.routes = new RouteTable(gateway, documents, pages);
    this.heartbeats = new Heartbeats(gateway.settings.heartbeatMs);
  }

  /** Answers a request whose body has been read. It never rejects. */
  answer(
    to: Destination,
    exchange: Exchange,
    memory: CallMemory,
    body: unknown,
    fault?: A2AError,
  ): Promise<Reply> {
    this.onRequest();
    const { headers } = exchange.request;
    const version = requestedVersion(headers, to.search);
    const target = to.kind === 'rest' ? to.route : targetOf(body);
    const watcher =
      target?.operation === 'SendMessage'
        ? new WaitingSend(this.heartbeats, memory, to.wire === 'json-rpc', (call) => ({
            ...headersOf(call, envelopeOf(to, headers, body)),
            ...LIVE_HEADERS,
          }))
        : undefined;
    const reply = this.run(to, { exchange, memory, body, fault, version, watcher });
    return watcher ? watcher.replyWith(reply) : reply;
  }

  private async run(to: Destination, incoming: Incoming): Promise<Reply> {
    const { gateway } = this;
    const { exchange, memory, body, version } = incoming;
    const { headers } = exchange.request;
    try {
      switch (to.kind) {
        case 'json-rpc':
        case 'rest': {
          const outcome = await (to.kind === 'rest'
            ? callRest(gateway, incoming, to.route, to.segments, to.search)
            : callJsonRpc(gateway, incoming));
          return this.success(to, outcome, envelopeOf(to, headers, body), memory);
        }
        case 'document': {
          const address = { origin: exchange.origin(), basePath: gateway.basePath };
          const render = () => to.document.render(address, version);
          const { publicDecorators } = gateway.settings;
          const rendered = await gateway.intercepted(
            'document',
            publicDecorators,
            exchange,
            render,
          );
          const reply = documentReply(to.document, rendered, headers);
          // The health check and the card are answered however full the memory is.
          const length = reply.body?.length ?? 0;
          if (length > LARGE_DOCUMENT_LENGTH) memory.reserveReply(length);
          return reply;
        }
        case 'page':
          return await to.route.answer(incoming);
        case 'preflight':
          return preflightReply(headers);
        case 'unknown':
          return this.refuse(to, noSuchRoute(to.request, to.allowed), headers);
      }
    } catch (thrown) {
      return this.refuse(to, thrown, headers, body, exchange);
    }
  }

  /** Anything thrown, in the error format of the wire that was called. */
  refuse(
    to: Destination,
    thrown: unknown,
    request: IncomingHttpHeaders,
    body?: unknown,
    exchange?: Exchange,
  ): Reply {
    const refusal = this.gateway.refusal(thrown, exchange);
    const envelope = envelopeOf(to, request, body);
    const status = envelope.status(refusal.error);
    if (to.kind === 'document' && (status === 401 || status === 403) && !this.warned) {
      this.warned = true;
      new Logger('A2A').warn(
        `A global guard refused ${to.document.path}, which clients read before they authenticate. ` +
          'To let it through, set the option publicDecorators: [Public()], with your own decorator.',
      );
    }
    const headers: OutgoingHttpHeaders = {
      ...(to.kind === 'document' && to.document.cors && CORS_HEADERS),
      ...(to.kind === 'unknown' && status === 405 && { allow: to.allowed.join(', ') }),
      ...refusal.headers,
      'content-type': envelope.contentType,
      'cache-control': 'no-store',
    };
    // The challenge names the schemes of A2A callers.
    if (to.kind === 'page') delete headers['www-authenticate'];
    if (to.kind === 'json-rpc' && status === 200 && asksForV03Stream(body)) {
      headers['content-type'] = 'text/event-stream';
      return { status, headers, body: errorFrame(envelope, refusal.error) };
    }
    return { status, headers, body: JSON.stringify(envelope.error(refusal.error)) };
  }

  private success(
    to: Destination,
    outcome: Outcome,
    envelope: Envelope,
    memory: CallMemory,
  ): Reply {
    const { call, target, result } = outcome;
    const headers = headersOf(call, envelope);
    if (target && result instanceof EventStream) {
      // A browser's EventSource opens every stream again that ends, until it is told 204.
      if (result.isSpent && to.kind === 'rest' && to.route.verb === 'GET') {
        result.close();
        return { status: 204, headers: { 'cache-control': 'no-store' } };
      }
      Object.assign(headers, LIVE_HEADERS)['content-type'] = 'text/event-stream';
      const live = new EventSource(result, target.dialect, envelope, this.heartbeats);
      return { status: 200, headers, live };
    }
    // A shared cache does not know that an API key makes a GET one caller's own.
    if (call.exchange.transport === 'HTTP+JSON') headers['cache-control'] = 'no-store';
    const { before, after } = envelope;
    const json = resultJson(outcome, memory);
    const body = Buffer.isBuffer(json) ? [before, json, after] : before + json + after;
    return { status: 200, headers, body };
  }
}

/** The name that guards and skills know a destination's transport by. */
export function transportOf({ wire }: Destination): Exchange['transport'] {
  return wire === 'json-rpc' ? 'JSONRPC' : 'HTTP+JSON';
}

function envelopeOf({ wire }: Destination, request: IncomingHttpHeaders, body: unknown): Envelope {
  return wire === 'json-rpc' ? new JsonRpcEnvelope(body) : restEnvelope(wire, request);
}

/** The headers of a call's result. */
function headersOf({ extensions, exchange }: AuthenticatedCall, envelope: Envelope) {
  const headers: OutgoingHttpHeaders = { 'content-type': envelope.contentType };
  if (extensions.length === 0) return headers;
  for (const name of EXTENSION_HEADERS) {
    if (exchange.request.headers[name]) headers[name] = extensions.join(', ');
  }
  return headers;
}

/** The clients of these methods read every reply of status 200 as events, and miss a plain error. */
function asksForV03Stream(body: unknown): boolean {
  const { operation, dialect } = targetOf(body) ?? {};
  const isStream = operation === 'SendStreamingMessage' || operation === 'SubscribeToTask';
  return isStream && dialect?.version === '0.3';
}

function noSuchRoute(request: string, allowed: readonly string[]): A2AError {
  if (allowed.length === 0) return new A2AError('METHOD_NOT_FOUND', `No such route: ${request}`);
  const message = `No such route: ${request}; use ${allowed.join(' or ')}`;
  return new A2AError('METHOD_NOT_FOUND', message, { httpStatus: 405 });
}
