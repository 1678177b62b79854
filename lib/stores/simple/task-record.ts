import { hash } from 'node:crypto';
import { isFinal, TaskState } from '../../protocol/task-state.js';
import type { TaskFacts } from '../memory/task-facts.js';
import { skillOfFormat1 } from '../store-keys.js';
import { StoreFormatError, type TaskKey } from '../task-store.js';

const FORMAT = 2;

/** The parts of a task, each of which is in a record of its own. */
export interface TaskParts {
  /** The earlier stretches of its log: the number of each one's first commit, and its characters. */
  readonly stretches: readonly { readonly first: number; readonly size: number }[];
  readonly blobs: readonly string[];
  /** The number of the commit that gave its summary. */
  readonly summary: number | null;
}

/**
 * The record that makes a task exist. Its parts are saved before it and removed after it, so a
 * crash can leave only parts that no task names.
 */
export interface TaskRecord {
  readonly kind: 'task';
  readonly facts: TaskFacts;
  readonly parts: TaskParts;
  /** The latest commits, of which there is at least one. */
  readonly tail: readonly string[];
}

/** A stretch of a log, or the one text of a blob or a summary. */
export interface PartRecord {
  readonly kind: 'part';
  readonly key: TaskKey;
  readonly part: string;
  readonly texts: readonly string[];
}

export type StoredRecord = TaskRecord | PartRecord | { readonly kind: 'probe' };

/** One record is damaged, or the backend fails on it alone. The message holds none of its data. */
export class RecordError extends Error {
  override readonly name = 'RecordError';
}

export const stretchPart = (first: number) => `log:${first}`;
export const blobPart = (name: string) => `blob:${name}`;
export const summaryPart = (version: number) => `summary:${version}`;

export function partNames({ stretches, blobs, summary }: TaskParts): string[] {
  return [
    ...stretches.map(({ first }) => stretchPart(first)),
    ...blobs.map(blobPart),
    ...(summary === null ? [] : [summaryPart(summary)]),
  ];
}

/** A key as one text. No key holds a colon. */
export function taskName({ agent, scope, id }: TaskKey): string {
  return `${agent}:${scope}:${id}`;
}

/** A key has up to 600 characters, and case matters in it. This fits any file system or column. */
export function recordName(key: TaskKey, part?: string): string {
  return hash('sha256', part === undefined ? taskName(key) : `${taskName(key)}:${part}`);
}

/** Every record is JSON with a `format`, by which an earlier release knows to leave it alone. */
export function writeRecord(record: StoredRecord): string {
  return JSON.stringify({ format: FORMAT, ...record });
}

/** Throws a `StoreFormatError` for a later format, and a `RecordError` for a damaged record. */
export function readRecord(text: string): StoredRecord {
  try {
    const json = JSON.parse(text) as StoredRecord & Format1 & { format: number };
    if (json.format > FORMAT) throw new StoreFormatError('A stored task', json.format, FORMAT);
    const record = json.format === 1 ? fromFormat1(json) : json;
    if (isWhole(record)) return record;
  } catch (error) {
    // Any other error comes of the damage, and JSON.parse quotes the text in its own.
    if (error instanceof StoreFormatError) throw error;
  }
  throw new RecordError('A record is damaged, or was not made by SimpleTaskStore.');
}

/** Whether a record has all that the indexes, which other tasks share, rely on. */
function isWhole(record: StoredRecord): boolean {
  const areTexts = (values: readonly unknown[]) => values.every((one) => typeof one === 'string');
  if (record.kind === 'probe') return true;
  if (record.kind === 'part') {
    const { key, part, texts } = record;
    return texts.length > 0 && areTexts([key.agent, key.scope, key.id, part]) && areTexts(texts);
  }
  const { facts, parts, tail } = record;
  const { version, retainedAt, due } = facts;
  return (
    areTexts([facts.agent, facts.scope, facts.id, facts.context, facts.skill]) &&
    Object.values(TaskState).includes(facts.state) &&
    [version, facts.controlVersion, facts.snapshotVersion, facts.updatedAt].every(
      Number.isFinite,
    ) &&
    (retainedAt === null || Number.isFinite(retainedAt)) &&
    (due === null ||
      (Number.isFinite(due.at) && ['urgent', 'wakes', 'background'].includes(due.lane))) &&
    areTexts(partNames(parts)) &&
    areTexts(tail) &&
    tail.length > 0 &&
    tail.length <= version
  );
}

/** A record of format 1 is a whole task. It is saved in format 2 with the task's next commit. */
type Format1 = Omit<TaskFacts, 'skill' | 'snapshotVersion' | 'retainedAt' | 'due'> & {
  readonly committedAt: number;
  readonly dueAt: number | null;
  readonly log: string[];
};

function fromFormat1({ committedAt, dueAt, log, ...rest }: Format1): TaskRecord {
  const facts: TaskFacts = {
    ...rest,
    skill: skillOfFormat1(log[0]!),
    snapshotVersion: 1,
    retainedAt: dueAt === null && isFinal(rest.state) ? committedAt : null,
    due: dueAt === null ? null : { at: dueAt, lane: 'urgent' },
  };
  return { kind: 'task', facts, parts: NO_PARTS, tail: log };
}

export const NO_PARTS: TaskParts = { stretches: [], blobs: [], summary: null };

export function sizeOf(texts: readonly string[]): number {
  return texts.reduce((size, text) => size + text.length, 0);
}
