import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { Departure } from '../../../auth/exchange.js';
import type { CallMemory } from '../../core/call-memory.js';
import { onConnectionEnd } from '../../core/connection-end.js';
import type { Gateway } from '../../core/gateway.js';
import { type Chunk, Outflow, type Outlet } from '../../core/outflow.js';
import { READER_STEP_BYTES } from '../../core/pace.js';
import { discardRest } from '../../core/receive.js';
import { lengthOf, type LiveBody, type Reply, writeBody } from '../reply.js';

/** What is used of Fastify's reply. */
export interface FastifyReply {
  readonly raw: ServerResponse;
  hijack(): unknown;
  getHeaders(): OutgoingHttpHeaders;
}

/** Express's response or Fastify's. */
export type HostResponse = ServerResponse | FastifyReply;

/** How long a client gets to read a refusal before its connection is dropped. */
const GRACE_MS = 1000;

/** The reply of one request on Node's response, from the request's start until either side ends. */
export class ReplyWriter implements Outlet {
  readonly departure = new Departure();
  private readonly raw: ServerResponse;
  private readonly flow: Outflow;
  private live: LiveBody | undefined;
  private isOver = false;
  private stopListening: (() => void) | undefined;

  /** It frees `memory` when the reply has gone or the caller has, whoever has written the reply. */
  constructor(
    private readonly response: HostResponse,
    private readonly gateway: Gateway,
    readonly memory: CallMemory,
  ) {
    const raw = (this.raw = 'hijack' in response ? response.raw : response);
    this.flow = new Outflow(this, memory, gateway.settings.limits);
    const over = () => this.over();
    const { socket } = raw.req;
    if (raw.destroyed || socket.destroyed) over();
    // The stand-in responses of serverless adapters finish, and may never close.
    else raw.on('close', over).on('finish', over);
    // A pipelined response has no socket yet, and would not hear that it has closed.
    if (!raw.socket && !this.isOver) this.stopListening = onConnectionEnd(socket, over);
  }

  /** Writes a reply, unless the caller has gone, or a guard or an interceptor has answered already. */
  send({ status, headers, body, live }: Reply): void {
    const { raw, flow } = this;
    if (this.isOver || raw.headersSent) return live?.close();
    if (body !== undefined) headers['content-length'] = lengthOf(body);
    this.writeHead(status, headers);
    // A short text goes out with the end, so nothing waits for room.
    if (typeof body !== 'string' || body.length > READER_STEP_BYTES)
      raw.on('drain', () => flow.resume());
    if (live) {
      this.live = live;
      live.start(flow, (cutShort) => this.beforeEnd(cutShort));
    } else {
      this.beforeEnd(false);
      writeBody(flow, body);
    }
  }

  /**
   * Refuses a request that is still arriving. Closing at once would reset the connection, and a
   * client that is still writing would see that in place of the answer.
   */
  sendEarly(reply: Reply): void {
    const { raw } = this;
    const { req: request } = raw;
    if (request.complete || request.httpVersionMajor !== 1 || this.isOver) return this.send(reply);
    const body = reply.body as string;
    const headers = { ...reply.headers, 'content-length': lengthOf(body), connection: 'close' };
    this.writeHead(reply.status, headers);
    raw.write(body);
    if (reply.status === 503 && !this.gateway.closing) {
      return discardRest(request, this.gateway.settings.limits, () => raw.end());
    }
    const timer = setTimeout(() => raw.end(), GRACE_MS).unref();
    raw.on('close', () => clearTimeout(timer));
    request.pause();
  }

  write(chunk: Chunk): boolean {
    return this.raw.write(chunk);
  }

  end(last?: Chunk): boolean {
    this.departure.settle('answered');
    this.raw.end(last);
    return this.raw.writableLength === 0;
  }

  drop(): void {
    const { raw } = this;
    (raw.socket ? raw : raw.req.socket).destroy();
  }

  private over(): void {
    if (this.isOver) return;
    this.isOver = true;
    this.stopListening?.();
    this.flow.close();
    this.live?.close();
    this.departure.settle(this.raw.writableEnded ? 'answered' : 'gone');
    this.memory.free();
  }

  private beforeEnd(cutShort: boolean): void {
    const { raw } = this;
    // A reader that is behind when its stream is cut short gets little time for the error frame.
    if (cutShort && this.flow.blocked) raw.setTimeout(GRACE_MS, () => this.drop());
    if (this.gateway.closing) dropAfterReply(raw.req, raw);
  }

  private writeHead(status: number, own: OutgoingHttpHeaders): void {
    const { raw, response } = this;
    if (own.vary) mergeWithHost(own, response.getHeaders());
    let headers = own;
    if ('hijack' in response) {
      response.hijack();
      headers = Object.assign(response.getHeaders(), own);
    }
    if (this.gateway.closing) raw.shouldKeepAlive = false;
    raw.writeHead(status, headers);
  }
}

/** A closing server waits for every connection, also for one that is only kept alive. */
function dropAfterReply({ socket, httpVersionMajor }: IncomingMessage, raw: ServerResponse): void {
  if (httpVersionMajor !== 1) return;
  raw.setTimeout(GRACE_MS, () => raw.destroy());
  raw.once('finish', () => socket.destroySoon?.());
}

/** A public document adds to the host's CORS, which may allow an origin its credentials. */
function mergeWithHost(own: OutgoingHttpHeaders, host: OutgoingHttpHeaders): void {
  if (host.vary) own.vary = [host.vary, own.vary].flat().join(', ');
  if (host['access-control-allow-origin']) delete own['access-control-allow-origin'];
}
