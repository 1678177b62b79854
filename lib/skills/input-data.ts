import { A2AError } from '../protocol/errors.js';
import { countJsonValues } from '../protocol/json.js';
import type { Part } from '../protocol/types.js';
import { assertParsable } from '../tasks/heap-room.js';

/** A handler's data, and the path that errors name it by. */
export interface FoundData {
  readonly value: unknown;
  readonly field: string;
}

/** The first data part, or else the first text part that holds a JSON object. */
export function findData(parts: readonly Part[], maxJsonValues: number): FoundData | undefined {
  const index = parts.findIndex((part) => part.data !== undefined);
  if (index >= 0) return { value: parts[index]!.data, field: `message.parts[${index}].data` };
  for (const [at, { text }] of parts.entries()) {
    const value = jsonObjectIn(text, maxJsonValues);
    if (value) return { value, field: `message.parts[${at}].text` };
  }
  return undefined;
}

function jsonObjectIn(text: string | undefined, maxJsonValues: number): unknown {
  if (text === undefined || !/^\s*\{/.test(text)) return undefined;
  assertParsable(text.length, countJsonValues(text), maxJsonValues);
  try {
    return JSON.parse(text.trim());
  } catch {
    return undefined;
  }
}

/** Refuses a message with a part of a media type that `modes` does not cover. */
export function assertModes(
  parts: readonly Part[],
  modes: readonly string[],
  maxJsonValues: number,
): void {
  const patterns = modes.map((mode) => essence(mode.includes('/') ? mode : `${mode}/*`));
  const covers = (type: string) =>
    patterns.some((p) => p === type || p === '*/*' || p === `${type.split('/')[0]}/*`);
  parts.forEach((part, index) => {
    const type = essence(part.mediaType ?? impliedType(part));
    if (covers(type)) return;
    // Most clients put no type on text, whether it is Markdown or JSON.
    if (part.text !== undefined && part.mediaType === undefined) {
      if (patterns.some((pattern) => pattern.startsWith('text/'))) return;
      if (covers('application/json') && jsonObjectIn(part.text, maxJsonValues)) return;
    }
    const why = `message.parts[${index}] is ${type.slice(0, 100)}, and the skill takes ${modes.join(', ')}`;
    throw new A2AError('CONTENT_TYPE_NOT_SUPPORTED', why);
  });
}

function essence(mediaType: string): string {
  return mediaType.split(';')[0]!.trim().toLowerCase();
}

function impliedType(part: Part): string {
  if (part.text !== undefined) return 'text/plain';
  return part.data !== undefined ? 'application/json' : 'application/octet-stream';
}
