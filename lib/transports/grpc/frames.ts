import type { ServerHttp2Stream } from 'node:http2';
import type { ServerInterceptingCallInterface } from '@grpc/grpc-js';
import { A2AError } from '../../protocol/errors.js';
import type { Limits } from '../../protocol/limits.js';
import type { Hold } from '../../tasks/memory-budget.js';
import { decompress, receive } from '../core/receive.js';

/** Each message follows a byte that tells whether it is compressed, and four of its length. */
const PREFIX_BYTES = 5;

/** A call's HTTP/2 stream, on which its messages are read and written. */
export interface CallStream {
  readonly stream: ServerHttp2Stream;
  /** The `grpc-encoding` of the request. */
  readonly encoding: string;
}

/**
 * Takes the reading of a call away from grpc-js, which buffers and unpacks every message that
 * arrives, and has no hook to count or refuse that. The stream is paused. The two fields are
 * private in grpc-js, and the same from 1.11 on.
 */
export function takeStream(wire: ServerInterceptingCallInterface): CallStream {
  const { stream, incomingEncoding: encoding } = wire as {
    stream?: ServerHttp2Stream;
    incomingEncoding?: string;
  };
  if (!stream || !encoding) throw new Error('This version of @grpc/grpc-js is not supported');
  return { stream: stream.removeAllListeners('data').on('close', forgetListeners), encoding };
}

/** Node keeps a closed stream, and all that listens to it, until a full collection (benchmark: send/grpc). */
function forgetListeners(this: ServerHttp2Stream): void {
  this.removeAllListeners();
}

/** The one message of a request. It is unpacked only when the caller has ended its side. */
export async function readMessage(
  { stream, encoding }: CallStream,
  hold: Hold,
  limits: Limits,
): Promise<Buffer> {
  const framed = await new Promise<Buffer | A2AError>((done) =>
    receive(stream, PREFIX_BYTES + limits.maxBodyBytes, hold, limits, done),
  );
  if (framed instanceof A2AError) throw framed;
  if (framed.length < PREFIX_BYTES || framed.length !== PREFIX_BYTES + framed.readUInt32BE(1)) {
    throw new A2AError('INVALID_REQUEST', 'A call must carry exactly one request message');
  }
  const message = framed.subarray(PREFIX_BYTES);
  if (framed[0] !== 1 || encoding === 'identity') return message;
  return decompress(message, encoding, hold, limits);
}

/** Messages as the bytes of a stream. */
export function frame(messages: readonly Buffer[]): Buffer {
  const length = messages.reduce((sum, message) => sum + PREFIX_BYTES + message.length, 0);
  const framed = Buffer.allocUnsafe(length);
  let at = 0;
  for (const message of messages) {
    at = framed.writeUInt32BE(message.length, framed.writeUInt8(0, at));
    at += message.copy(framed, at);
  }
  return framed;
}
