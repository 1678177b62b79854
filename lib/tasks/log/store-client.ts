import { Logger } from '@nestjs/common';
import { A2AError, shuttingDown, unavailable } from '../../protocol/errors.js';
import type { Part } from '../../protocol/types.js';
import {
  StoreFormatError,
  type AppendResult,
  type Commit,
  type DueLane,
  type ListedTask,
  type TaskSearch,
  type LogCursor,
  type LogPage,
  type TaskKey,
  type TaskPage,
  type TaskQuery,
  type TaskStore,
} from '../../stores/task-store.js';
import { outsideRequests } from '../async-context.js';
import { Batcher } from './batcher.js';
import { BlobGone, type BlobRef } from './blobs.js';
import { ChunkPace } from './chunk-pace.js';
import { Clock } from './clock.js';
import { Deadlines } from './deadlines.js';

/** The most that one call reads, unless a single commit or blob is larger. */
const READ_BYTES = 4 * 1024 * 1024;

/** What a store says of one cursor. */
export type ReadResult = LogPage | Error | undefined;

/** The store as the engine uses it: calls are batched across tasks, and fail fast as a 503. */
export class StoreClient {
  readonly clock = new Clock();
  readonly pace = new ChunkPace();
  readonly appends: Batcher<Commit, AppendResult>;
  /** When a call last failed, on the `performance.now()` clock. */
  failedAt = -Infinity;
  private readonly reads: Batcher<LogCursor, ReadResult>;
  private readonly deadlines: Deadlines;
  private down = false;
  private isClosed = false;
  private readonly logger = new Logger('A2A');

  constructor(
    readonly store: TaskStore,
    timeoutMs: number,
  ) {
    this.deadlines = new Deadlines(timeoutMs);
    this.appends = new Batcher((commits) => this.append(commits), sizeOf);
    this.reads = new Batcher(
      (cursors) => this.call(() => store.read(cursors, READ_BYTES)),
      () => 0,
    );
  }

  /**
   * The next page of a log, which has a commit unless the reader is up to date. `makeRoom` is told
   * the size of a large commit before it is fetched, and may throw.
   */
  async read(cursor: LogCursor, makeRoom: (bytes: number) => void): Promise<ReadResult> {
    let page = await this.reads.add(() => cursor);
    while (page && 'commits' in page && !page.commits.length && page.first <= page.version) {
      const bytes = page.nextBytes ?? 0;
      if (bytes > READ_BYTES / 4) {
        makeRoom(bytes);
        [page] = await this.call(() => this.store.read([cursor], bytes), false);
      } else page = await this.reads.add(() => cursor);
    }
    return page;
  }

  /** The start of each task's log, from its latest snapshot, as far as one call goes. */
  readStarts(keys: readonly TaskKey[]): Promise<ReadResult[]> {
    const cursors = keys.map((key) => ({ key, from: 'snapshot' as const }));
    return this.call(() => this.store.read(cursors, READ_BYTES), false);
  }

  /** The parts that `refs` stand for, by name. */
  async readBlobs(key: TaskKey, refs: readonly BlobRef[]): Promise<Map<string, Part>> {
    const parts = new Map<string, Part>();
    for (let at = 0; at < refs.length;) {
      const names: string[] = [];
      for (let bytes = 0; at < refs.length && bytes < READ_BYTES; at++) {
        names.push(refs[at]!.blob);
        bytes += refs[at]!.bytes;
      }
      const blobs = await this.call(() => this.store.readBlobs(key, names), false);
      names.forEach((name, index) => {
        const json = blobs[index];
        if (json === undefined) throw new BlobGone();
        parts.set(name, JSON.parse(json) as Part);
      });
    }
    return parts;
  }

  list(query: TaskQuery): Promise<TaskPage> {
    return this.call(() => this.store.list(query), false);
  }

  search(search: TaskSearch): Promise<ListedTask[]> {
    return this.call(() => this.store.search(search), false);
  }

  delete(keys: readonly TaskKey[]): Promise<void> {
    return this.call(() => this.store.delete(keys), false);
  }

  due(agent: string, lane: DueLane, limit: number): ReturnType<TaskStore['due']> {
    return this.call(() => this.store.due(agent, lane, limit));
  }

  checkWritable(): Promise<void> {
    return this.call(() => this.store.checkWritable(), false);
  }

  /** Sets {@link clock} by the store's, if it has one. */
  async syncClock(): Promise<void> {
    const { store } = this;
    if (!store.now) return;
    const askedAt = performance.now();
    const microseconds = await this.call(() => store.now!(), false);
    this.clock.observe(microseconds / 1000, askedAt, performance.now());
  }

  /** Closes the store. Work that has outlasted the shutdown is refused from then on. */
  async close(): Promise<void> {
    this.isClosed = true;
    await this.store.close?.();
  }

  private async append(commits: Commit[]): Promise<AppendResult[]> {
    const start = performance.now();
    const results = await this.call(() => this.store.append(commits));
    this.pace.stored(commits.length, performance.now() - start);
    return results;
  }

  /** A call that can fail by its own size says nothing of whether leases could be renewed. */
  private async call<T>(operation: () => Promise<T>, meansOutage = true): Promise<T> {
    if (this.isClosed) throw shuttingDown();
    const { deadlines } = this;
    let lift!: () => void;
    try {
      const result = await new Promise<T>((resolve, reject) => {
        lift = deadlines.set(() => reject(new Error(`No answer within ${deadlines.ms} ms`)));
        outsideRequests(operation).then(resolve, reject);
      });
      if (this.down) this.logger.log('The task store is back');
      this.down = false;
      return result;
    } catch (error) {
      if (error instanceof StoreFormatError) throw new A2AError('INTERNAL_ERROR', error.message);
      if (!this.down) this.logger.error(`The task store failed: ${String(error)}`);
      this.down = true;
      if (meansOutage) this.failedAt = performance.now();
      throw unavailable('The task store is unavailable', error);
    } finally {
      lift();
    }
  }
}

function sizeOf({ data, blobs }: Commit): number {
  return blobs ? blobs.reduce((sum, blob) => sum + blob.data.length, data.length) : data.length;
}

/** Whether a call failed because the store did not answer, and not because of a limit. */
export function isOutage(error: unknown): boolean {
  return error instanceof A2AError && error.reason === 'UNAVAILABLE' && !error.metadata;
}
