import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import { Readable } from 'node:stream';
import { type Departure, standIn } from '../../auth/exchange.js';
import { A2AError } from '../../protocol/errors.js';
import type { Limits } from '../../protocol/limits.js';
import type { CallMemory } from '../core/call-memory.js';
import { onConnectionEnd } from '../core/connection-end.js';
import type { RequestBody } from '../core/json-body.js';
import { type Chunk, Outflow } from '../core/outflow.js';
import { discardRest } from '../core/receive.js';
import { type HttpEndpoint, transportOf } from './http-endpoint.js';
import { lengthOf, type Reply, writeBody } from './reply.js';
import { readBody } from './request-body.js';

const BUFFERED_BYTES = 16 * 1024;

/** Serves all that the agent has over HTTP, on the web's `Request` and `Response`. */
export async function serveFetch(endpoint: HttpEndpoint, request: Request): Promise<Response> {
  const { gateway } = endpoint;
  const { limits } = gateway.settings;
  const { method } = request;
  const { origin, pathname, search } = new URL(request.url);
  const url = pathname + search;
  const headers: IncomingHttpHeaders = Object.fromEntries(request.headers);
  const to = endpoint.routes.find(method, url, headers);
  const transport = transportOf(to);
  const exchange = standIn({
    transport,
    origin: gateway.settings.url ?? origin,
    method,
    url,
    headers,
  });
  const { departure } = exchange;

  const bytes = method === 'POST' && to.kind !== 'unknown' ? request.body : null;
  const source = bytes && Readable.fromWeb(bytes);
  // A Request does not tell its sender's address, so all of them pay as one until they have an owner.
  const memory = gateway.memoryFor(undefined);
  const read = await new Promise<RequestBody | A2AError>((done) => {
    if (!source) return done({});
    // A server may have unpacked or re-encoded the body, so its declared length says nothing.
    readBody(source, { ...headers, 'content-length': undefined }, memory.request, limits, done);
  });

  // The listener names the request: once that is collected, its signal no longer fires.
  const stopListening = onConnectionEnd(request.signal, () => request && departure.settle('gone'));
  const finish = () => {
    departure.settle('answered');
    stopListening();
    memory.free();
  };
  let reply: Reply;
  if (read instanceof A2AError) {
    reply = endpoint.refuse(to, read, headers);
    if (reply.status === 503 && !gateway.closing) reply = outlasting(source!, reply, limits);
  } else {
    memory.carrier = Object.assign(exchange.request, { body: read.body, rawBody: read.rawBody });
    reply = await endpoint.answer(to, exchange, memory, read.body, read.fault);
  }

  const { status, body, live } = reply;
  const init = {
    status,
    headers: toHeaders({ ...exchange.response.getHeaders(), ...reply.headers }),
  };
  const sent = method === 'HEAD' ? undefined : body;
  if (!live && typeof sent !== 'object') {
    finish();
    return new Response(sent, init);
  }
  if (sent) init.headers.set('content-length', `${lengthOf(sent)}`);
  return new Response(toWebStream(reply, memory, limits, departure, finish), init);
}

/** A refusal that is sent at once, and ends after the request does: its end may close the connection. */
function outlasting(source: Readable, { status, headers, body }: Reply, limits: Limits): Reply {
  const start = (flow: Outflow) => {
    flow.write(body as string);
    discardRest(source, limits, () => flow.end());
  };
  headers['content-length'] = lengthOf(body!);
  return { status, headers, live: { start, close: () => undefined } };
}

function toHeaders(given: OutgoingHttpHeaders): Headers {
  const headers = new Headers();
  for (const [name, values] of Object.entries(given)) {
    for (const value of [values ?? []].flat()) headers.append(name, String(value));
  }
  return headers;
}

/** A body that is live or large, as the server pulls it. `finish` is called once. */
function toWebStream(
  { body, live }: Reply,
  memory: CallMemory,
  limits: Limits,
  departure: Departure,
  finish: () => void,
): ReadableStream<Uint8Array> {
  let flow: Outflow;
  let isOpen = true;
  return new ReadableStream<Uint8Array>(
    {
      start(controller) {
        const write = (chunk: Chunk) => {
          // This copies bytes, which may be a cached task's and must not be changed by the reader.
          controller.enqueue(Buffer.from(chunk));
          return (controller.desiredSize ?? 0) > 0;
        };
        const end = (last?: Chunk) => {
          if (last) write(last);
          controller.close();
          finish();
          return true;
        };
        const drop = (cause: A2AError) => {
          isOpen = false;
          controller.error(cause);
          departure.settle('gone');
        };
        flow = new Outflow({ write, end, drop }, memory, limits);
        let isGone = false;
        departure.listen(() => {
          isGone = true;
          flow.close();
          live?.close();
          if (isOpen && live) controller.close();
          else if (isOpen) controller.error(new Error('The request was aborted'));
          finish();
        });
        if (isGone) return;
        if (live) live.start(flow);
        else writeBody(flow, body);
      },
      pull: () => flow.resume(),
      cancel() {
        isOpen = false;
        departure.settle('gone');
      },
    },
    { highWaterMark: BUFFERED_BYTES, size: (chunk) => chunk.byteLength },
  );
}
