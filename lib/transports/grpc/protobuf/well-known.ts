import type { Reader, Writer } from 'protobufjs/minimal.js';
import { A2AError } from '../../../protocol/errors.js';
import { isIndexKey } from '../../../protocol/json.js';
import {
  countValue,
  DELIMITED,
  enter,
  FIXED_64,
  int32,
  int64,
  message,
  string,
  tag,
  type Type,
  VARINT,
} from './codec.js';

// The types of google.protobuf that ProtoJSON spells in a way of their own.

const NULL = tag(1, VARINT);
const NUMBER = tag(2, FIXED_64);
const STRING = tag(3, DELIMITED);
const BOOL = tag(4, VARINT);
const STRUCT = tag(5, DELIMITED);
const LIST = tag(6, DELIMITED);
const ITEM = tag(1, DELIMITED);
const ENTRY_KEY = tag(1, DELIMITED);
const ENTRY_VALUE = tag(2, DELIMITED);

const LAST_INDEX = String(2 ** 32 - 2);

const secondsAndNanos = message({ seconds: [1, int64], nanos: [2, int32] });

export const Empty = message({});

/** Any JSON value. */
export const Value: Type = {
  wireType: DELIMITED,
  holdsNull: true,
  write: writeValue,
  read: (reader, limits) => readValue(reader, limits.maxJsonDepth),
};

/** Any JSON object. */
export const Struct: Type = {
  wireType: DELIMITED,
  write: writeStruct,
  read: (reader, limits) => readStruct(reader, limits.maxJsonDepth),
};

/** An RFC 3339 string. One that is out of range is read as a string that validation refuses. */
export const Timestamp: Type = {
  wireType: DELIMITED,
  write: (writer, timestamp: string) => writeMilliseconds(writer, Date.parse(timestamp)),
  read(reader, limits) {
    const { seconds = 0, nanos = 0 } = secondsAndNanos.read(reader, limits);
    const whole = String(new Date(Number(seconds) * 1000).toJSON()).slice(0, -'.000Z'.length);
    return `${whole}.${String(nanos).padStart(9, '0')}Z`;
  },
};

/** A string such as `1.5s`. */
export const Duration: Type = {
  wireType: DELIMITED,
  write: (writer, duration: string) => writeMilliseconds(writer, parseFloat(duration) * 1000),
  read(reader, limits) {
    const { seconds = 0, nanos = 0 } = secondsAndNanos.read(reader, limits);
    return `${Number(seconds) + Number(nanos) / 1e9}s`;
  },
};

function writeMilliseconds(writer: Writer, milliseconds: number): void {
  const seconds = Math.floor(milliseconds / 1000);
  const nanos = Math.floor((milliseconds - seconds * 1000) * 1e6);
  secondsAndNanos.write(writer, { seconds, nanos });
}

/** Writes what `JSON.stringify` would, so that every transport shows the same value. */
function writeValue(writer: Writer, source: unknown): void {
  const value = hasToJson(source) ? source.toJSON() : source;
  writer.fork();
  if (typeof value === 'string') string.write(writer.uint32(STRING), value);
  else if (Number.isFinite(value)) writer.uint32(NUMBER).double(value as number);
  else if (typeof value === 'boolean') writer.uint32(BOOL).bool(value);
  else if (typeof value !== 'object' || value === null) writer.uint32(NULL).uint32(0);
  else if (!Array.isArray(value)) writeStruct(writer.uint32(STRUCT), value);
  else {
    writer.uint32(LIST).fork();
    for (const item of value) writeValue(writer.uint32(ITEM), item);
    writer.ldelim();
  }
  writer.ldelim();
}

function hasToJson(value: unknown): value is { toJSON(): unknown } {
  return typeof (value as { toJSON?: unknown } | null)?.toJSON === 'function';
}

function writeStruct(writer: Writer, struct: object): void {
  writer.fork();
  for (const [key, value] of Object.entries(struct)) {
    if (value === undefined || typeof value === 'function') continue;
    string.write(writer.uint32(ITEM).fork().uint32(ENTRY_KEY), key);
    writeValue(writer.uint32(ENTRY_VALUE), value);
    writer.ldelim();
  }
  writer.ldelim();
}

function readValue(reader: Reader, levels: number): unknown {
  const outer = enter(reader);
  let value: unknown = null;
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag === STRING) value = string.read(reader);
    else if (tag === NUMBER) value = readNumber(reader);
    else if (tag === BOOL) value = reader.bool();
    else if (tag === STRUCT) value = readStruct(reader, levels);
    else if (tag === LIST) value = readItems(reader, levels, readValue);
    else reader.skipType(tag & 7);
  }
  reader.len = outer;
  return value;
}

function readNumber(reader: Reader): number {
  const number = reader.double();
  if (Number.isFinite(number)) return number;
  throw new A2AError('INVALID_PARAMS', `Invalid params: JSON data cannot hold ${number}`);
}

/** `fromEntries` defines own properties, so a key such as `__proto__` stays data. */
function readStruct(reader: Reader, levels: number): object {
  const entries = readItems(reader, levels, readEntry);
  if (!entries.some(([key]) => isIndexKey(key))) return Object.fromEntries(entries);
  // V8 would make room for a thousand items to hold the key "1000". The last index keeps it sparse.
  const struct = Object.fromEntries([[LAST_INDEX, null], ...entries]);
  if (!entries.some(([key]) => key === LAST_INDEX)) delete struct[LAST_INDEX];
  return struct;
}

function readEntry(reader: Reader, levels: number): [string, unknown] {
  const outer = enter(reader);
  const entry: [string, unknown] = ['', null];
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag === ENTRY_KEY) entry[0] = string.read(reader);
    else if (tag === ENTRY_VALUE) entry[1] = readValue(reader, levels);
    else reader.skipType(tag & 7);
  }
  reader.len = outer;
  return entry;
}

/** The items of a list or struct. One that lies too deep is left empty. */
function readItems<T>(
  reader: Reader,
  levels: number,
  read: (reader: Reader, levels: number) => T,
): T[] {
  const outer = enter(reader);
  const items: T[] = [];
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    countValue();
    if (tag === ITEM && levels > 0) items.push(read(reader, levels - 1));
    else reader.skipType(tag & 7);
  }
  reader.len = outer;
  return items;
}
