import { finished, type Readable } from 'node:stream';
import zlib from 'node:zlib';
import { A2AError, tooLarge } from '../../protocol/errors.js';
import type { Limits } from '../../protocol/limits.js';
import type { Hold } from '../../tasks/memory-budget.js';
import { SENDER_STEP_BYTES, tooSlow } from './pace.js';

const NOTHING: Buffer = Buffer.alloc(0);

type Decompress = (bytes: Buffer, options: { maxOutputLength: number }) => Buffer;

const DECOMPRESSORS = new Map<string, Decompress | undefined>([
  ['gzip', zlib.gunzipSync],
  ['deflate', zlib.inflateSync],
  ['br', zlib.brotliDecompressSync],
  // From Node 22.15.
  ['zstd', (zlib as { zstdDecompressSync?: Decompress }).zstdDecompressSync],
]);

/**
 * Reads a request's bytes to their end, at most `most` of them, and charges them to `hold` as they
 * come. After a refusal the source is left paused: destroying it would take the connection along.
 */
export function receive(
  source: Readable,
  most: number,
  hold: Hold,
  limits: Limits,
  done: (received: Buffer | A2AError) => void,
): void {
  if (source.destroyed) return done(unreadable('the request was aborted'));
  let buffer = NOTHING;
  let length = 0;
  let nextStep = SENDER_STEP_BYTES;
  let waiting: typeof done | undefined = done;

  const finish = (received: Buffer | A2AError) => {
    const tell = waiting;
    clearTimeout(timer);
    // The listeners last as long as the request, which for a stream is long, so they keep nothing.
    waiting = timer = undefined;
    buffer = NOTHING;
    tell?.(received);
  };
  const refuse = (refusal: A2AError) => {
    if (!waiting) return;
    source.off('data', take).pause();
    hold.free();
    finish(refusal);
  };
  // Chunks are copied into one buffer, since a list of tiny ones takes far more than their bytes.
  const take = (data: Buffer | string) => {
    const chunk = typeof data === 'string' ? Buffer.from(data) : data;
    const needed = length + chunk.length;
    if (needed > most) return refuse(bodyTooLarge(limits));
    if (needed > buffer.length) {
      const size = Math.min(Math.max(needed, 2 * buffer.length), most);
      if (!hold.resize(size)) return refuse(hold.refusal(size));
      buffer = length === 0 ? chunk : Buffer.concat([buffer.subarray(0, length)], size);
    }
    if (length > 0) buffer.set(chunk, length);
    length = needed;
    if (length < nextStep) return;
    nextStep = length + SENDER_STEP_BYTES;
    timer?.refresh();
  };
  const onTimeout = () => refuse(tooSlow('senderTimeoutMs', limits));
  let timer: NodeJS.Timeout | undefined = setTimeout(onTimeout, limits.senderTimeoutMs).unref();

  source.on('data', take);
  source.on('end', () => finish(length === buffer.length ? buffer : buffer.subarray(0, length)));
  source.on('error', (error) => refuse(unreadable(error.message)));
  source.on('close', () => waiting && refuse(unreadable('the request was aborted')));
  source.resume();
}

/**
 * Throws away the rest of a body that only found no room, since many clients read nothing before
 * they have sent all of it. `done` is called when it ends, or has proved too slow or too large.
 */
export function discardRest(source: Readable, limits: Limits, done: () => void): void {
  let length = 0;
  const count = (chunk: Buffer | string) => {
    if ((length += chunk.length) > limits.maxBodyBytes) stop();
  };
  const stop = () => {
    clearTimeout(timer);
    stopWaiting();
    source.off('data', count).pause();
    done();
  };
  const timer = setTimeout(stop, limits.senderTimeoutMs).unref();
  const stopWaiting = finished(source.on('data', count).resume(), stop);
}

/**
 * Unpacks a whole body, up to the limit, and charges the result to `hold`. Being synchronous, only
 * one decompressor exists at a time, and each can take megabytes that no hold would count.
 */
export function decompress(bytes: Buffer, encoding: string, hold: Hold, limits: Limits): Buffer {
  const unpack = DECOMPRESSORS.get(encoding.toLowerCase());
  if (!unpack)
    throw unsupportedBody(
      `The body has an unsupported content encoding "${encoding.slice(0, 200)}"`,
    );
  let unpacked;
  try {
    unpacked = unpack(bytes, { maxOutputLength: limits.maxBodyBytes });
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw code === 'ERR_BUFFER_TOO_LARGE' ? bodyTooLarge(limits) : unreadable(message);
  }
  hold.require(unpacked.length);
  return unpacked;
}

/** The refusal of a body past the limit. */
export function bodyTooLarge({ maxBodyBytes }: Limits): A2AError {
  return tooLarge('limits.maxBodyBytes', `The request body is larger than ${maxBodyBytes} bytes`);
}

/** The refusal of a body that is broken below the level of its format. */
export function unreadable(cause: string): A2AError {
  return new A2AError('PARSE_ERROR', `Parse error: the body could not be read (${cause})`);
}

/** The refusal of a body's media type, charset or compression. */
export function unsupportedBody(message: string): A2AError {
  return new A2AError('CONTENT_TYPE_NOT_SUPPORTED', message, { httpStatus: 415 });
}
