import { IndexedTask } from '../memory/task-facts.js';
import { TAG_LENGTH } from '../task-store.js';
import { NO_PARTS, partNames, sizeOf, type TaskParts, type TaskRecord } from './task-record.js';

/** What a `SimpleTaskStore` keeps of a task in memory: its facts, and where its texts are. */
export class RecordedTask extends IndexedTask {
  parts: TaskParts = NO_PARTS;
  /** The number of the oldest commit that has not been trimmed. */
  firstVersion = 1;
  /** The tag of its last commit, so that a reader who has seen that one costs no load. */
  tag = '';
  /** The characters of its log. */
  size = 0;
  /** Whether a fault of its records has been logged. */
  reported = false;

  constructor(record: TaskRecord) {
    super(record.facts);
    this.note(record);
  }

  /** Notes where a record that has been saved puts the task's texts. */
  note({ facts, parts, tail }: TaskRecord): void {
    this.parts = partNames(parts).length > 0 ? parts : NO_PARTS;
    this.firstVersion = parts.stretches[0]?.first ?? facts.version - tail.length + 1;
    this.tag = tagOf(tail);
    this.size = parts.stretches.reduce((sum, { size }) => sum + size, sizeOf(tail));
  }

  /** Whether a record ends with the commit that the catalog has as the last. */
  isAt({ facts, tail }: TaskRecord): boolean {
    return this.version === facts.version && this.tag === tagOf(tail);
  }
}

function tagOf(tail: readonly string[]): string {
  return tail.at(-1)!.slice(0, TAG_LENGTH);
}
