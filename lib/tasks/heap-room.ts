import { getHeapSpaceStatistics, getHeapStatistics } from 'node:v8';
import { A2AError, unavailable } from '../protocol/errors.js';
import { countJsonValues } from '../protocol/json.js';

const SMALL_BYTES = 16 * 1024;
/** A request is held as text, parsed, and serialised for the store and for the answer. */
const COPIES = 5;
/** What a parsed JSON value takes beside its text, if it is an object or has a key of its own. */
const VALUE_BYTES = 40;
/** The heap's limit includes the young generation, which can keep nothing for long. */
const USABLE_SHARE = 0.82;

/** What work that has been let in is about to allocate. */
let promised = 0;

/**
 * Refuses large work that the heap has no room for. Each limit bounds one request, task or stream,
 * but their products are larger than any heap.
 */
export function assertHeapRoom(bytes: number): void {
  if (bytes < SMALL_BYTES) return;
  assertFree(bytes * COPIES);
  // Its copies are made by the store's next batch, so the heap does not show them yet.
  const copies = bytes * (COPIES - 1);
  promised += copies;
  setImmediate(() => setImmediate(() => (promised -= copies)));
}

/** Small young objects are left out: they are mostly garbage, and are collected in moments. */
function assertFree(bytes: number): void {
  let free = getHeapStatistics().heap_size_limit * USABLE_SHARE - promised;
  for (const { space_name: name, space_used_size: used } of getHeapSpaceStatistics()) {
    if (name !== 'new_space') free -= used;
  }
  if (bytes > free)
    throw unavailable('The agent has too little free memory for a call of this size');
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

/**
 * Refuses a request before it is parsed, since parsed JSON can take 60 times its bytes. With no
 * `bytes`, it checks the values read so far of one that has been let in.
 */
export function assertParsable(bytes: number, values: number, maxJsonValues: number): void {
  if (values > maxJsonValues) {
    const limit = 'limits.maxJsonValues';
    const message = `The request holds more than ${maxJsonValues} JSON values (${limit})`;
    throw new A2AError('PAYLOAD_TOO_LARGE', message, { metadata: { limit } });
  }
  if (bytes > 0) assertHeapRoom(bytes + values * VALUE_BYTES);
  else if (values > 0) assertFree(values * VALUE_BYTES * (COPIES - 1));
}
