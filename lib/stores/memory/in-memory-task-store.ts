import { getHeapStatistics } from 'node:v8';
import { checkNames } from '../../protocol/option-rules.js';
import { isFinal } from '../../protocol/task-state.js';
import { ttlMs } from '../commit-rules.js';
import {
  TaskStore,
  type AppendResult,
  type Commit,
  type LogCursor,
  type TaskKey,
  type TaskPage,
  type TaskQuery,
} from '../task-store.js';
import { Watchers } from '../watchers.js';
import { TaskCatalog } from './task-catalog.js';
import { createEntry, isLive, type TaskEntry } from './task-entry.js';

/** Options of {@link InMemoryTaskStore}. */
export interface InMemoryTaskStoreOptions {
  /** How long a finished task is kept: 24 hours by default, and for ever with 0. */
  ttlSeconds?: number;
  /**
   * The heap that tasks may take, indexes included: by default a fifth of the process's limit.
   * Past it the oldest finished tasks go. If unfinished ones fill it, new tasks are refused.
   */
  maxBytes?: number;
}

interface Log {
  commits: string[];
  /** The commits that are not `artifacts`, once there is a difference. */
  brief: string[] | undefined;
  /** The heap that the whole task takes. */
  bytes: number;
}

// Measured on 64-bit V8: a task's objects and its entries in the indexes; a commit's array slots.
const TASK_BYTES = 520;
const COMMIT_BYTES = 16;

/** The default store: tasks live in the process, and end with it. */
export class InMemoryTaskStore extends TaskStore {
  private readonly catalog = new TaskCatalog<Log>();
  private readonly watchers = new Watchers();
  private readonly ttlMs: number;
  private readonly maxBytes: number;
  private taskBytes = 0;
  private liveBytes = 0;

  constructor(options: InMemoryTaskStoreOptions = {}) {
    super();
    checkNames('InMemoryTaskStore', options, ['ttlSeconds', 'maxBytes']);
    const { maxBytes = Math.floor(getHeapStatistics().heap_size_limit / 5) } = options;
    if (typeof maxBytes !== 'number' || !(maxBytes > 0)) {
      throw new RangeError(
        `maxBytes must be a number above 0. It is ${typeof maxBytes} ${maxBytes}.`,
      );
    }
    this.maxBytes = maxBytes;
    this.ttlMs = ttlMs(options.ttlSeconds);
  }

  async append(commits: readonly Commit[]): Promise<AppendResult[]> {
    const now = this.expire();
    return commits.map((commit) => this.commit(commit, now));
  }

  async read(cursors: readonly LogCursor[]): Promise<(string[] | undefined)[]> {
    this.expire();
    return cursors.map(({ key, after }) => this.catalog.find(key)?.log.commits.slice(after));
  }

  async list(query: TaskQuery): Promise<TaskPage> {
    this.expire();
    const { tasks, total } = this.catalog.select(query);
    return {
      tasks: tasks.map(({ id, updatedAt, log }) => ({
        id,
        updatedAt,
        log: (query.artifacts ? log.commits : (log.brief ?? log.commits)).slice(),
      })),
      total,
    };
  }

  async due(agent: string, limit: number): Promise<LogCursor[]> {
    return this.catalog.due(agent, limit, this.expire());
  }

  watch(key: TaskKey, listener: (version: number) => void): () => void {
    return this.watchers.add(key, listener);
  }

  private commit(commit: Commit, now: number): AppendResult {
    let task = this.catalog.find(commit.key);
    const refusal = this.catalog.refuse(commit, task, now);
    if (refusal) return refusal;

    let bytes = COMMIT_BYTES + sizeOf(commit.data);
    if (task) {
      if (commit.refusable && this.liveBytes + bytes > this.maxBytes) {
        return { outcome: 'full', limit: 'store' };
      }
      if (isLive(task)) this.liveBytes -= task.log.bytes;
      this.catalog.apply(task, commit, now);
      extend(task.log, commit);
    } else {
      const brief = commit.kind === 'artifacts' ? [] : undefined;
      task = createEntry<Log>(commit, now, { commits: [commit.data], brief, bytes: 0 });
      bytes += TASK_BYTES + sizeOf(task.scope) + sizeOf(task.id) + sizeOf(task.context);
      if (task.claim !== null) bytes += sizeOf(task.claim);
      if (this.liveBytes + bytes > this.maxBytes) return { outcome: 'full', limit: 'store' };
      this.catalog.add(task);
    }
    task.log.bytes += bytes;
    this.taskBytes += bytes;
    if (isLive(task)) this.liveBytes += task.log.bytes;

    this.makeRoom(task);
    const { version } = task;
    this.watchers.notify(commit.key, version);
    return { outcome: 'stored', version };
  }

  /** The task just written is spared, so that even one above the cap can be read. */
  private makeRoom(written: TaskEntry<Log>): void {
    const { catalog } = this;
    while (this.taskBytes + catalog.indexBytes > this.maxBytes) {
      if (!catalog.oldest || catalog.oldest === written) return;
      this.drop(catalog.oldest);
    }
  }

  /** Returns the time. No timer is needed: an idle agent still polls `due`. */
  private expire(): number {
    const { catalog } = this;
    const now = Date.now();
    while (catalog.oldest && catalog.oldest.committedAt + this.ttlMs <= now) {
      this.drop(catalog.oldest);
    }
    return now;
  }

  private drop(task: TaskEntry<Log>): void {
    this.catalog.remove(task);
    this.taskBytes -= task.log.bytes;
  }
}

function extend(log: Log, { data, kind, head }: Commit): void {
  if (kind === 'artifacts') log.brief ??= log.commits.slice();
  else log.brief?.push(data);
  log.commits.push(data);
  if (head && isFinal(head.state)) {
    // A copy has no spare capacity, which in a short log is most of the array.
    log.commits = log.commits.slice();
    log.brief = log.brief?.slice();
  }
}

/**
 * The heap that a string takes. V8 answers the test at once for a one-byte string, and flattens
 * one made by concatenation, which would otherwise keep all of its pieces alive.
 */
function sizeOf(text: string): number {
  return 24 + (/[\u0100-\uffff]/.test(text) ? 2 : 1) * text.length;
}
