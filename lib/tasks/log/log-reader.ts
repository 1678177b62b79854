import { Logger } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { A2AError, taskNotFound } from '../../protocol/errors.js';
import type { Part } from '../../protocol/types.js';
import {
  StoreFormatError,
  type LogCursor,
  type LogPage,
  type TaskKey,
} from '../../stores/task-store.js';
import { BlobGone, versionOf, takeFilesOut, type BlobRef } from './blobs.js';
import { isSnapshotAfter, parseCommit, tagOf, UnknownEntryError } from './entries.js';
import type { ReadResult, StoreClient } from './store-client.js';
import { TaskFold } from './task-fold.js';

/** Bytes take about twice their number in memory: as parsed, and again on their way in or out. */
export const COPIES = 2;

/** A skimmed fold keeps files up to about this size in all, which saves reading them again. */
const SKIM_FROM_BYTES = 256 * 1024;

/** Is told what a read is about to add to the memory that its reader holds, and may throw. */
export type MakeRoom = (bytes: number) => void;

/** A stored task cannot be read by this release. It is left as it is. */
export class UnreadableTask extends A2AError {}

/** Whether a call failed because its task does not exist, or no longer does. */
export function isNotFound(error: unknown): boolean {
  return error instanceof A2AError && error.reason === 'TASK_NOT_FOUND';
}

/** Reads logs and blobs, a bounded page at a time. */
export class LogReader {
  /** The unreadable tasks that have been logged. */
  private readonly reported = new LRUCache<string, true>({ max: 10_000 });

  constructor(readonly client: StoreClient) {}

  /** The next page for a cursor. Throws TaskNotFound, and {@link UnreadableTask}. */
  async page(cursor: LogCursor, makeRoom: MakeRoom): Promise<LogPage> {
    return this.checked(cursor, await this.client.read(cursor, makeRoom));
  }

  /**
   * Folds a task from its latest snapshot, for a reader that does not follow it. It stops at the
   * version `upTo` if it passes that. `start` is the first page, if the caller has it.
   */
  fold(key: TaskKey, makeRoom: MakeRoom, upTo = Infinity, start?: ReadResult): Promise<TaskFold> {
    return this.read(key, makeRoom, upTo, start, false);
  }

  /**
   * Like {@link fold}, but the files in a log of format 1 become references, as they are in format
   * 2, so the fold stays small. Only {@link load} knows these references: never write from this fold.
   */
  skim(key: TaskKey, makeRoom: MakeRoom, upTo = Infinity, start?: ReadResult): Promise<TaskFold> {
    return this.read(key, makeRoom, upTo, start, true);
  }

  /** Skims a short log that the caller has from its first commit to its last. */
  skimWhole({ id }: TaskKey, commits: string[]): TaskFold {
    const fold = new TaskFold(id);
    this.apply(fold, { version: commits.length, first: 1, commits }, Infinity, true);
    return fold;
  }

  private async read(
    key: TaskKey,
    makeRoom: MakeRoom,
    upTo: number,
    start: ReadResult,
    skims: boolean,
  ): Promise<TaskFold> {
    let fold = new TaskFold(key.id);
    const cursor: LogCursor = { key, from: 'snapshot' };
    let page = start ? this.checked(cursor, start) : await this.page(cursor, makeRoom);
    for (;;) {
      if (page.restarted) fold = new TaskFold(key.id);
      upTo = Math.min(upTo, page.version);
      this.apply(fold, page, upTo, skims);
      makeRoom(fold.inlineBytes);
      if (fold.version >= upTo) return fold;
      const { version, tag } = fold;
      const from = version > 0 ? { version, tag } : 'snapshot';
      page = await this.page({ key, from }, (bytes) => makeRoom(fold.inlineBytes + bytes));
    }
  }

  /** Puts the parts that `refs` stand for in a fold. `makeRoom` is told the size of the new ones. */
  async load(key: TaskKey, fold: TaskFold, refs: BlobRef[], makeRoom: MakeRoom): Promise<void> {
    const missing = new Map(refs.filter(({ blob }) => !fold.loaded?.has(blob)).map(byName));
    if (missing.size === 0) return;
    const wanted = [...missing.values()];
    const total = wanted.reduce((sum, { bytes }) => sum + bytes, 0);
    makeRoom(total);
    const inLog = wanted.filter((ref) => versionOf(ref) !== undefined);
    const apart = wanted.filter((ref) => versionOf(ref) === undefined);
    const parts = await this.readFiles(key, inLog, (bytes) => makeRoom(Math.max(total, bytes)));
    for (const [name, part] of await this.client.readBlobs(key, apart)) parts.set(name, part);
    fold.loaded ??= new Map<string, Part>();
    for (const [name, part] of parts) fold.loaded.set(name, part);
  }

  /** The error for a task that cannot be read. The cause is logged once for each task. */
  unreadable(id: string, cause: unknown): UnreadableTask {
    const isLater = cause instanceof StoreFormatError || cause instanceof UnknownEntryError;
    if (!this.reported.has(id)) {
      this.reported.set(id, true);
      // The message of a syntax error quotes the data.
      const why = cause instanceof SyntaxError ? 'Its log is not JSON.' : String(cause);
      new Logger('A2A').error(`Task ${id} cannot be read, and is left alone. ${why}`);
    }
    const text = isLater ? cause.message : 'The stored task cannot be read';
    return new UnreadableTask('INTERNAL_ERROR', text, { cause });
  }

  /** Reads the files that {@link skim} has left in the log, by name. */
  private async readFiles(
    key: TaskKey,
    refs: BlobRef[],
    makeRoom: MakeRoom,
  ): Promise<Map<string, Part>> {
    const parts = new Map<string, Part>();
    const names = new Set(refs.map(({ blob }) => blob));
    const versions = [...new Set(refs.map((ref) => versionOf(ref)!))].sort((a, b) => a - b);
    let keptBytes = 0;
    let page: LogPage | undefined;
    for (const version of versions) {
      if (!page || version >= page.first + page.commits.length) {
        const from = version > 1 ? { version: version - 1, tag: '' } : 'oldest';
        page = await this.page({ key, from }, (bytes) => makeRoom(keptBytes + bytes));
        if (page.first !== version || page.restarted) throw new BlobGone();
      }
      const entries = parseCommit(page.commits[version - page.first] ?? '[]');
      for (const { name, part, bytes } of takeFilesOut(entries, version)) {
        if (!names.has(name)) continue;
        parts.set(name, part);
        keptBytes += bytes;
      }
    }
    if (parts.size < names.size) throw new BlobGone();
    return parts;
  }

  private checked({ key, from }: LogCursor, page: ReadResult): LogPage {
    if (!page) throw taskNotFound(key.id);
    if (!('commits' in page)) throw this.unreadable(key.id, page);
    // A trim has deleted the reader's last commit, but the reader has all that the snapshot holds.
    const goesOn =
      page.restarted &&
      typeof from === 'object' &&
      page.first === from.version + 1 &&
      isSnapshotAfter(page.commits[0] ?? '', from.tag);
    return goesOn ? { ...page, restarted: false } : page;
  }

  private apply(fold: TaskFold, { first, commits }: LogPage, upTo: number, skims: boolean): void {
    try {
      for (const data of commits) {
        if (fold.version === 0) fold.version = first - 1;
        else if (fold.version >= upTo) return;
        const entries = parseCommit(data);
        if (skims && fold.inlineBytes + data.length > SKIM_FROM_BYTES && !tagOf(data))
          takeFilesOut(entries, fold.version + 1);
        fold.advance(data, entries, skims);
        for (const entry of entries) fold.apply(entry);
      }
    } catch (error) {
      throw this.unreadable(fold.id, error);
    }
  }
}

function byName(ref: BlobRef): [string, BlobRef] {
  return [ref.blob, ref];
}
