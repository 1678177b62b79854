import { isIndexKey } from '../../protocol/json.js';

const VALUE_BYTES = 4;
const OBJECT_BYTES = 24;
/** V8 gives an object such as `{ "34": 0 }` an array or a table of its own. */
const INDEXED_BYTES = 160;
const TOKEN_LENGTH = 40;

/**
 * The size of parsed JSON, for limits on tasks and on memory: the bytes of its texts, and a few for
 * each value. Its length as JSON would not do, since `[{},{},{}]` takes twenty times that.
 */
export function weigh(value: unknown): number {
  if (typeof value === 'string') return VALUE_BYTES + utf8Length(value);
  if (typeof value !== 'object' || value === null) return value === undefined ? 0 : VALUE_BYTES;
  let bytes = OBJECT_BYTES;
  if (Array.isArray(value)) for (const item of value) bytes += weigh(item);
  else {
    for (const key in value) {
      // Such keys come first.
      if (bytes === OBJECT_BYTES && isIndexKey(key)) bytes += INDEXED_BYTES;
      const weight = weigh((value as Record<string, unknown>)[key]);
      if (weight > 0) bytes += key.length + weight;
    }
  }
  return bytes;
}

/** For a token of ASCII, the call into Node would take longer than this look (benchmark: stream/long). */
export function utf8Length(text: string): number {
  if (text.length > TOKEN_LENGTH) return Buffer.byteLength(text);
  for (let at = 0; at < text.length; at++) {
    if (text.charCodeAt(at) > 0x7f) return Buffer.byteLength(text);
  }
  return text.length;
}
