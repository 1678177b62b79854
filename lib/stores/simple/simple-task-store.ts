import { Logger } from '@nestjs/common';
import { ttlMs } from '../commit-rules.js';
import { TaskCatalog } from '../memory/task-catalog.js';
import { advance, createEntry, type TaskEntry } from '../memory/task-entry.js';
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
import { KeyedLock } from './keyed-lock.js';
import { readRecord, recordName, writeRecord } from './task-record.js';

/** Its entries hold no log: that is in the record. */
type Catalog = TaskCatalog<undefined>;

/** Options of {@link SimpleTaskStore}. */
export interface SimpleTaskStoreOptions {
  /** How long a finished task is kept: 24 hours by default, and for ever with 0. */
  ttlSeconds?: number;
}

/**
 * Makes a task store for one process out of anything that keeps text under a name. It reads every
 * record at boot, and from then on holds the indexes in memory.
 */
export abstract class SimpleTaskStore extends TaskStore {
  // Private to the language, so that a subclass may call its own members what it likes.
  readonly #ttlMs: number;
  readonly #watchers = new Watchers();
  readonly #lock = new KeyedLock();
  #catalog: Promise<Catalog> | undefined;
  #sweep: Promise<void> | undefined;

  constructor(options: SimpleTaskStoreOptions = {}) {
    super();
    this.#ttlMs = ttlMs(options.ttlSeconds);
  }

  /** The record that was last saved under `name`, which is 64 hexadecimal digits. */
  protected abstract load(name: string): Promise<string | null | undefined>;

  /** Keeps or replaces a record, wholly or not at all. No two calls for one name overlap. */
  protected abstract save(name: string, record: string): Promise<unknown>;

  /** Deletes an expired record. */
  protected abstract remove(name: string): Promise<unknown>;

  /** Every record, in any order. */
  protected abstract loadAll(): AsyncIterable<string> | Promise<Iterable<string>>;

  override async open(): Promise<void> {
    await this.#opened();
  }

  override async close(): Promise<void> {
    await this.#sweep;
  }

  async append(commits: readonly Commit[]): Promise<AppendResult[]> {
    const catalog = await this.#opened();
    return Promise.all(
      commits.map((commit) => {
        const { key, after } = commit;
        const write = () => this.#lock.run(recordName(key), () => this.#write(catalog, commit));
        // A new task must see the claim of the one before it, and count it.
        return after === 0 ? this.#lock.run(`${key.agent}:${key.scope}`, write) : write();
      }),
    );
  }

  async read(cursors: readonly LogCursor[]): Promise<(string[] | undefined)[]> {
    const catalog = await this.#opened();
    return Promise.all(
      cursors.map(async ({ key, after }) => {
        const task = catalog.find(key);
        if (!task) return undefined;
        return after >= task.version ? [] : (await this.#readLog(catalog, key))?.slice(after);
      }),
    );
  }

  async list(query: TaskQuery): Promise<TaskPage> {
    const catalog = await this.#opened();
    const { tasks, total } = catalog.select(query);
    const page = await Promise.all(
      tasks.map(async (task) => {
        const { id, updatedAt, version } = task;
        const log = await this.#readLog(catalog, task);
        return log ? [{ id, updatedAt, log: log.slice(0, version) }] : [];
      }),
    );
    return { tasks: page.flat(), total };
  }

  async due(agent: string, limit: number): Promise<LogCursor[]> {
    const catalog = await this.#opened();
    this.#sweep ??= this.#removeExpired(catalog)
      .catch((error: unknown) => {
        new Logger(this.constructor.name).warn(
          `Could not remove an expired task: ${String(error)}`,
        );
      })
      .finally(() => (this.#sweep = undefined));
    return catalog.due(agent, limit, Date.now());
  }

  watch(key: TaskKey, listener: (version: number) => void): () => void {
    return this.#watchers.add(key, listener);
  }

  #opened(): Promise<Catalog> {
    return (this.#catalog ??= this.#loadCatalog().catch((error: unknown) => {
      this.#catalog = undefined;
      throw error;
    }));
  }

  async #loadCatalog(): Promise<Catalog> {
    const tasks: TaskEntry<undefined>[] = [];
    for await (const text of await this.loadAll()) {
      tasks.push({ ...readRecord(text), log: undefined, older: undefined, newer: undefined });
    }
    const catalog = new TaskCatalog<undefined>();
    for (const task of tasks.sort((a, b) => a.committedAt - b.committedAt)) catalog.add(task);
    return catalog;
  }

  /** Waits for the task's writer, so that `load` never meets a `save` of the same record. */
  #readLog(catalog: Catalog, key: TaskKey): Promise<string[] | undefined> {
    return this.#lock.run(recordName(key), () => this.#loadLog(catalog, key));
  }

  async #loadLog(catalog: Catalog, key: TaskKey): Promise<string[] | undefined> {
    const task = catalog.find(key);
    if (!task) return undefined;
    const text = await this.load(recordName(key));
    // After a save that failed, the record may hold a commit that was never confirmed.
    if (text) return readRecord(text).log.slice(0, task.version);
    catalog.remove(task);
    return undefined;
  }

  async #write(catalog: Catalog, commit: Commit): Promise<AppendResult> {
    const now = Date.now();
    let task = catalog.find(commit.key);
    const refusal = catalog.refuse(commit, task, now);
    if (refusal) return refusal;

    const name = recordName(commit.key);
    if (task) {
      const log = await this.#loadLog(catalog, task);
      if (!log) return { outcome: 'stale' };
      const next = { ...task };
      advance(next, commit, now);
      await this.save(name, writeRecord(next, [...log, commit.data]));
      catalog.apply(task, commit, now);
    } else {
      task = createEntry(commit, now, undefined);
      await this.save(name, writeRecord(task, [commit.data]));
      catalog.add(task);
    }
    this.#watchers.notify(commit.key, task.version);
    return { outcome: 'stored', version: task.version };
  }

  async #removeExpired(catalog: Catalog): Promise<void> {
    const expired = () => {
      const { oldest } = catalog;
      return oldest && oldest.committedAt + this.#ttlMs <= Date.now() ? oldest : undefined;
    };
    for (let task = expired(); task; task = expired()) {
      const name = recordName(task);
      await this.#lock.run(name, async () => {
        if (expired() !== task) return;
        await this.remove(name);
        catalog.remove(task);
      });
    }
  }
}
