import { LISTED_LOG_BYTES, type Commit } from '../task-store.js';
import { detached, IndexedTask } from './task-facts.js';

// Measured on 64-bit V8: a task's objects and its share of the indexes; a commit's array slots; a
// blob's share of its map.
export const TASK_BYTES = 544;
const COMMIT_BYTES = 16;
const BLOB_BYTES = 200;

/** What one owner's tasks take of the store. */
export interface OwnerAccount {
  readonly owner: string;
  bytes: number;
  /** The part of `bytes` that cannot be evicted, because its tasks are held. */
  heldBytes: number;
  /** The ends of the list of the owner's other tasks, in the order in which their retention began. */
  oldest: MemoryTask | undefined;
  newest: MemoryTask | undefined;
}

/** A task with all that it holds. */
export class MemoryTask extends IndexedTask {
  /** The commits that have not been trimmed. */
  commits: string[] = [];
  summary: string | undefined;
  blobs: Map<string, string> | undefined;
  account: OwnerAccount | undefined;
  /** Its neighbours among its owner's tasks whose retention is running. */
  ownOlder: MemoryTask | undefined;
  ownNewer: MemoryTask | undefined;
  /** The heap that the whole task takes. */
  bytes =
    TASK_BYTES + sizeOf(this.scope) + sizeOf(this.id) + sizeOf(this.context) + sizeOf(this.claim);

  get firstVersion(): number {
    return this.version - this.commits.length + 1;
  }

  /** A copy of the whole log, if a listing may give it. */
  get listedLog(): string[] | undefined {
    const isWhole = this.summary === undefined && this.firstVersion === 1;
    return isWhole && this.bytes <= LISTED_LOG_BYTES ? this.commits.slice() : undefined;
  }

  commitAt(version: number): string | undefined {
    return this.commits[version - this.firstVersion];
  }

  /** Keeps the texts of a commit that `version` already counts. `bytes` is their {@link bytesOf}. */
  keep({ data, summary, blobs, trim, retention }: Commit, bytes: number): void {
    this.bytes += bytes;
    if (this.version === 1) this.commits = [data];
    else this.commits.push(data);
    // A copy has no spare capacity, which in a short log is most of the array.
    if (retention === 'restart') this.commits = this.commits.slice();
    if (summary !== undefined) {
      this.bytes -= sizeOf(this.summary);
      this.summary = summary;
    }
    if (blobs) {
      for (const blob of blobs) (this.blobs ??= new Map()).set(blob.name, detached(blob.data));
    }
    if (trim) this.trim(trim.before, trim.blobs);
  }

  private trim(before: number, blobs: readonly string[]): void {
    const count = Math.max(0, before - this.firstVersion);
    for (let at = 0; at < count; at++) this.bytes -= COMMIT_BYTES + sizeOf(this.commits[at]);
    this.commits = this.commits.slice(count);
    for (const name of blobs) {
      const data = this.blobs?.get(name);
      if (this.blobs?.delete(name)) this.bytes -= BLOB_BYTES + sizeOf(name) + sizeOf(data);
    }
  }
}

/** The heap that a commit's texts take. */
export function bytesOf({ data, summary, blobs }: Commit): number {
  let bytes = COMMIT_BYTES + sizeOf(data) + sizeOf(summary);
  if (blobs) for (const blob of blobs) bytes += BLOB_BYTES + sizeOf(blob.name) + sizeOf(blob.data);
  return bytes;
}

/**
 * The heap that a string takes. V8 answers the test at once for a one-byte string, and flattens
 * one made by concatenation, which would otherwise keep all of its pieces alive.
 */
function sizeOf(text: string | null | undefined): number {
  return text ? 24 + (/[\u0100-\uffff]/.test(text) ? 2 : 1) * text.length : 0;
}
