import { Logger } from '@nestjs/common';
import { A2AError, unavailable } from '../../protocol/errors.js';
import {
  StoreFormatError,
  type AppendResult,
  type Commit,
  type LogCursor,
  type TaskPage,
  type TaskQuery,
  type TaskStore,
} from '../../stores/task-store.js';
import { Batcher } from './batcher.js';

/** The store as the engine uses it: calls are batched across tasks, and fail fast as a 503. */
export class StoreClient {
  readonly appends: Batcher<Commit, AppendResult>;
  readonly reads: Batcher<LogCursor, string[] | undefined>;
  /** When a call last failed, on the `performance.now()` clock. */
  failedAt = -Infinity;
  private down = false;
  private readonly logger = new Logger('A2A');

  constructor(
    readonly store: TaskStore,
    private readonly timeoutMs: number,
  ) {
    this.appends = new Batcher(
      (commits) => this.call(() => store.append(commits)),
      (commit) => commit.data.length,
    );
    this.reads = new Batcher(
      (cursors) => this.call(() => store.read(cursors)),
      () => 0,
    );
  }

  list(query: TaskQuery): Promise<TaskPage> {
    return this.call(() => this.store.list(query), false);
  }

  due(agent: string, limit: number): Promise<LogCursor[]> {
    return this.call(() => this.store.due(agent, limit));
  }

  /** A listing can fail by its own size, which says nothing of whether leases could be renewed. */
  private async call<T>(operation: () => Promise<T>, meansOutage = true): Promise<T> {
    let timer: NodeJS.Timeout | undefined;
    try {
      const result = await new Promise<T>((resolve, reject) => {
        // After a stalled event loop the answer may be waiting in its socket, so I/O gets a turn.
        const giveUp = () => reject(new Error(`No answer within ${this.timeoutMs} ms`));
        timer = setTimeout(() => setImmediate(giveUp), this.timeoutMs);
        operation().then(resolve, reject);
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
      clearTimeout(timer);
    }
  }
}
