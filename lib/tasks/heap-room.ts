import { getHeapStatistics } from 'node:v8';
import { A2AError, unavailable } from '../protocol/errors.js';
import { countJsonValues } from '../protocol/json.js';

const SMALL_BYTES = 16 * 1024;
/** A request or a task is held as text, parsed, and serialised again. */
const COPIES = 3;
/** What a parsed JSON value takes beside its text, if it is an object or has a key of its own. */
const VALUE_BYTES = 40;
/** The rest is for the young generation, and for work that has been let in but has not peaked. */
const USABLE_SHARE = 0.55;

/**
 * Refuses large work that the heap has no room for. Each limit bounds one request, task or stream,
 * but their products are larger than any heap.
 */
export function assertHeapRoom(bytes: number): void {
  if (bytes < SMALL_BYTES) return;
  const { used_heap_size: used, heap_size_limit: limit } = getHeapStatistics();
  if (used + bytes * COPIES > limit * USABLE_SHARE) {
    throw unavailable('The agent has too little free memory for a call of this size');
  }
}

/** Roughly the heap that commits take once folded. Only callers' messages are looked into. */
export function foldedBytes(commits: readonly string[]): number {
  let bytes = 0;
  for (const data of commits) {
    bytes += data.length;
    if (data.length > 1024 && data.includes('"t":"input"')) {
      bytes += countJsonValues(data) * VALUE_BYTES;
    }
  }
  return bytes;
}

/** Refuses a request before it is parsed, since parsed JSON can take 60 times its bytes. */
export function assertParsable(bytes: number, values: number, maxJsonValues: number): void {
  if (values > maxJsonValues) {
    const limit = 'limits.maxJsonValues';
    const message = `The request holds more than ${maxJsonValues} JSON values (${limit})`;
    throw new A2AError('PAYLOAD_TOO_LARGE', message, { metadata: { limit } });
  }
  assertHeapRoom(bytes + values * VALUE_BYTES);
}
