import { invalidParams } from '../errors.js';
import { isObject } from '../json.js';
import type { Part } from '../types.js';
import { Fields } from './fields.js';

const CONTENTS = ['text', 'raw', 'url', 'data'] as const;

/** Reads a list of at least one part, each with `read`. */
export function readParts(
  value: unknown,
  field: string,
  read: (part: Fields) => Part,
  maxJsonDepth?: number,
): Part[] {
  if (!Array.isArray(value) || value.length === 0) {
    throw invalidParams(field, 'must be an array of at least one part');
  }
  const parts: Part[] = [];
  for (let index = 0; index < value.length; index++) {
    parts.push(read(new Fields(value[index], `${field}[${index}]`, maxJsonDepth)));
  }
  return parts;
}

/** Nearly every part is only a text, which needs no further check (benchmark: sends). */
export function isBareText(part: unknown): part is { text: string } {
  return isObject(part) && typeof part.text === 'string' && Object.keys(part).length === 1;
}

/** Reads one 1.0 part. */
export function readPart(fields: Fields): Part {
  const { source } = fields;
  if (isBareText(source)) return { text: source.text };
  const part = readContent(fields);
  const filename = fields.string('filename');
  if (filename) part.filename = filename;
  const mediaType = fields.string('mediaType');
  if (mediaType) part.mediaType = mediaType;
  const metadata = fields.struct('metadata');
  if (metadata) part.metadata = metadata;
  return part;
}

function readContent(fields: Fields): Part {
  // Some clients write every unset field as null, so null is data only where nothing else is set.
  switch (fields.oneOf(CONTENTS, fields.source.data === null ? 'data' : undefined)) {
    case 'text':
      return { text: fields.text('text') };
    case 'raw':
      return { raw: fields.bytes('raw') };
    case 'url':
      return { url: fields.requiredString('url') };
    case 'data':
      return { data: fields.json('data') ?? null };
  }
}

/** Checks a list of at least one part, and gives clean copies. No limits apply. */
export function parseParts(value: unknown, field: string): Part[] {
  return readParts(value, field, readPart);
}
