import { AsyncResource } from 'node:async_hooks';
import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import type { A2AError } from '../../protocol/errors.js';
import type { Limits } from '../../protocol/limits.js';
import { type Hold, isOutOfRoom } from '../../tasks/memory-budget.js';
import { parseJson, type RequestBody } from '../core/json-body.js';
import { bodyTooLarge, decompress, receive, unreadable, unsupportedBody } from '../core/receive.js';

/** Gets the body, or the reason why reading it was given up. */
export type BodyCallback = (body: RequestBody | A2AError) => void;

const JSON_TYPE = /^application\/([\w.-]+\+)?json(-rpc)?\s*(;|$)/i;
const CHARSET = /;\s*charset="?([^";\s]+)/i;
const UTF8 = new TextDecoder();

/** Reads a JSON body up to the limit, which holds after decompression, and charges it to `hold`. */
export function readBody(
  source: Readable,
  headers: IncomingHttpHeaders,
  hold: Hold,
  limits: Limits,
  done: BodyCallback,
): void {
  const declared = Number(headers['content-length']);
  if (declared > limits.maxBodyBytes) return done(bodyTooLarge(limits));
  // A stream's events come in the connection's async context, and not in the request's.
  const context = new AsyncResource('A2A body');
  receive(source, declared || limits.maxBodyBytes, hold, limits, (received) => {
    const body = Buffer.isBuffer(received) ? unpack(received, headers, hold, limits) : received;
    context.runInAsyncScope(done, undefined, body);
  });
}

function unpack(
  received: Buffer,
  headers: IncomingHttpHeaders,
  hold: Hold,
  limits: Limits,
): RequestBody | A2AError {
  if (received.length < Number(headers['content-length'])) return unreadable('it was cut short');
  if (received.length === 0) return { rawBody: received };
  const encoding = headers['content-encoding'];
  let rawBody = received;
  try {
    if (encoding && !/^identity$/i.test(encoding))
      rawBody = decompress(received, encoding, hold, limits);
  } catch (refusal) {
    return refusal as A2AError;
  }
  const body = decode(rawBody, headers['content-type'], hold, limits);
  if (body.fault && isOutOfRoom(body.fault)) {
    // The next body may end before this one's reply has gone, and needs the room.
    hold.free();
    return body.fault;
  }
  body.rawBody = rawBody;
  return body;
}

function decode(bytes: Buffer, type: string | undefined, hold: Hold, limits: Limits): RequestBody {
  // Any page can make a browser post the other types, cookies included, with no preflight.
  if (!type || !JSON_TYPE.test(type)) {
    const cause = `Content-Type must be application/json, but is ${type?.slice(0, 200) ?? 'missing'}`;
    return { fault: unsupportedBody(cause) };
  }
  const charset = CHARSET.exec(type)?.[1];
  let decoder = UTF8;
  try {
    if (charset) decoder = new TextDecoder(charset);
  } catch {
    const cause = `The body has an unsupported charset "${charset?.slice(0, 200)}"`;
    return { fault: unsupportedBody(cause) };
  }
  return parseJson(decoder.decode(bytes), hold, limits);
}
