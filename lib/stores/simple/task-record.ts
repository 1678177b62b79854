import { createHash } from 'node:crypto';
import type { TaskFacts } from '../memory/task-entry.js';
import { StoreFormatError, type TaskKey } from '../task-store.js';

const FORMAT = 1;

/** A whole task, as a `SimpleTaskStore` saves it. */
export interface TaskRecord extends TaskFacts {
  readonly log: string[];
}

/** A key has up to 600 characters, and case matters in it. This fits any file system or column. */
export function recordName({ agent, scope, id }: TaskKey): string {
  return createHash('sha256').update(`${agent}:${scope}:${id}`).digest('hex');
}

export function writeRecord(task: TaskFacts, log: string[]): string {
  return JSON.stringify({ format: FORMAT, ...task, log, older: undefined, newer: undefined });
}

export function readRecord(text: string): TaskRecord {
  const { format, ...record } = JSON.parse(text) as TaskRecord & { format: unknown };
  if (typeof format !== 'number') {
    throw new TypeError('The store gave a record that was not made by SimpleTaskStore.');
  }
  if (format > FORMAT) throw new StoreFormatError('A stored task', format, FORMAT);
  return record;
}
