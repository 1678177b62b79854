import { Logger } from '@nestjs/common';
import { checkOptions } from '../../protocol/option-rules.js';
import { isInLog, isStale, TTL_SECONDS_RULE, ttlMs } from '../commit-rules.js';
import { checkSearch } from '../search-rules.js';
import { ReadBudget, startPage, type PageStart } from '../memory/log-pages.js';
import { listed } from '../memory/task-facts.js';
import {
  TaskStore,
  type AppendResult,
  type Commit,
  type DueLane,
  type ListedTask,
  type LogCursor,
  type LogPage,
  type TaskKey,
  type TaskPage,
  type TaskQuery,
  type TaskSearch,
} from '../task-store.js';
import { Watchers } from '../watchers.js';
import { groupsOf, inGroups } from './in-groups.js';
import { LogReader } from './log-reader.js';
import type { Backend } from './record-storage.js';
import type { RecordedTask } from './recorded-task.js';
import { blobPart, RecordError, summaryPart } from './task-record.js';
import { TaskRecords } from './task-records.js';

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
  // These are `#private`, so that a subclass may give its own members any name.
  readonly #ttlMs: number;
  readonly #watchers = new Watchers();
  readonly #logger = new Logger(this.constructor.name);
  #records: Promise<TaskRecords> | undefined;
  #sweep: Promise<void> | undefined;

  constructor(options: SimpleTaskStoreOptions = {}) {
    super();
    // A subclass may pass on options of its own.
    checkOptions(
      'SimpleTaskStore',
      { ttlSeconds: options.ttlSeconds },
      { ttlSeconds: TTL_SECONDS_RULE },
    );
    this.#ttlMs = ttlMs(options.ttlSeconds);
  }

  /** The record that was last saved under `name`, which is 64 hexadecimal digits. */
  protected abstract load(name: string): Promise<string | null | undefined>;

  /** Keeps or replaces a record, wholly or not at all. No two calls for one name overlap. */
  protected abstract save(name: string, record: string): Promise<unknown>;

  /** Deletes a record that is no longer needed. */
  protected abstract remove(name: string): Promise<unknown>;

  /** Every record, in any order. An async iterable keeps only one of them in memory at a time. */
  protected abstract loadAll(): AsyncIterable<string> | Promise<Iterable<string>>;

  override async open(): Promise<void> {
    await this.#opened();
  }

  override async close(): Promise<void> {
    await this.#sweep;
  }

  async append(commits: readonly Commit[]): Promise<AppendResult[]> {
    const records = await this.#opened();
    const append = async (commit: Commit): Promise<AppendResult> => {
      const { key, after } = commit;
      const write = () => writeCommit(records, commit);
      const result = await (after ? records.with(key, write) : records.withNew(key, write));
      return result instanceof RecordError
        ? { outcome: 'refused', reason: result.message }
        : result;
    };
    return inGroups(commits, append, ({ key }) => records.catalog.find(key)?.size ?? 0);
  }

  async read(
    cursors: readonly LogCursor[],
    maxBytes: number,
  ): Promise<(LogPage | Error | undefined)[]> {
    const records = await this.#opened();
    const budget = new ReadBudget(maxBytes);
    const pages: (LogPage | Error | undefined)[] = [];
    for (const group of groupsOf(cursors, ({ key }) => records.catalog.find(key)?.size ?? 0)) {
      const logs = await Promise.all(
        group.map((cursor) =>
          records.with(cursor.key, () => readLog(records, cursor, budget.left)),
        ),
      );
      for (const log of logs) {
        pages.push(!log || log instanceof RecordError ? log : budget.fill(log.start, log.commits));
      }
    }
    return pages;
  }

  async readBlobs(key: TaskKey, names: readonly string[]): Promise<(string | undefined)[]> {
    const records = await this.#opened();
    const blobs = await records.with(key, async () => {
      const known = new Set(records.catalog.find(key)?.parts.blobs);
      const texts: (string | undefined)[] = [];
      for (const name of names) {
        texts.push(
          known.has(name) ? (await records.storage.loadPart(key, blobPart(name)))[0] : undefined,
        );
      }
      return texts;
    });
    if (blobs instanceof RecordError) throw blobs;
    return blobs;
  }

  async list(query: TaskQuery): Promise<TaskPage> {
    const records = await this.#opened();
    const { tasks, total } = records.catalog.select(query);
    return { tasks: await withSummaries(records, tasks), total };
  }

  async search(search: TaskSearch): Promise<ListedTask[]> {
    checkSearch(search);
    const records = await this.#opened();
    return withSummaries(records, records.catalog.search(search));
  }

  async delete(keys: readonly TaskKey[]): Promise<void> {
    const records = await this.#opened();
    const failure = (await inGroups(keys, (key) => records.remove(key))).find(Boolean);
    if (failure) throw failure;
  }

  async due(
    agent: string,
    lane: DueLane,
    limit: number,
  ): Promise<{ key: TaskKey; version: number }[]> {
    const records = await this.#opened();
    this.#sweep ??= records
      .sweep(this.#ttlMs)
      .catch((error: unknown) =>
        this.#logger.warn(`Could not remove old records: ${String(error)}`),
      )
      .finally(() => (this.#sweep = undefined));
    return records.catalog.due(agent, lane, limit, Date.now());
  }

  watch(key: TaskKey, listener: (version: number) => void): () => void {
    return this.#watchers.add(key, listener);
  }

  async checkWritable(): Promise<void> {
    await (await this.#opened()).storage.checkWritable();
  }

  #opened(): Promise<TaskRecords> {
    if (this.#records) return this.#records;
    // They are async so that a method which throws, or returns no promise, is like any other.
    const backend: Backend = {
      load: async (name) => this.load(name),
      save: async (name, record) => this.save(name, record),
      remove: async (name) => this.remove(name),
      loadAll: () => this.loadAll(),
    };
    const records = new TaskRecords(backend, this.#watchers, this.#logger);
    return (this.#records = records.open().catch((error: unknown) => {
      this.#records = undefined;
      throw error;
    }));
  }
}

async function writeCommit(
  records: TaskRecords,
  commit: Commit,
): Promise<AppendResult | RecordError> {
  const { key, after } = commit;
  const record = records.catalog.find(key) && (await records.load(key));
  if (record) {
    const seen = after && (await new LogReader(records.storage, record).commitAt(after.version));
    if (isStale(commit, record.facts, seen)) return { outcome: 'stale' };
  } else {
    const refusal = records.catalog.refuse(commit, Date.now());
    if (refusal) return refusal;
  }
  const version = await records.save(commit, record);
  return version instanceof RecordError ? version : { outcome: 'stored', version };
}

/** Reads a little more than fits in `room`, and loads nothing where the catalog has the answer. */
async function readLog(
  records: TaskRecords,
  { key, from }: LogCursor,
  room: number,
): Promise<{ start: PageStart; commits: string[] } | undefined> {
  const known = records.catalog.find(key);
  if (!known) return undefined;
  const isPosition = typeof from !== 'string';
  if (isPosition ? from.version === known.version && isInLog(from, known.tag) : room < 0) {
    return { start: startPage(known, from, known.tag), commits: [] };
  }
  const record = await records.load(key);
  if (!record) return undefined;
  const reader = new LogReader(records.storage, record);
  const seen = isPosition ? await reader.commitAt(from.version) : undefined;
  const start = startPage(records.catalog.find(key)!, from, seen);
  return { start, commits: await reader.commitsFrom(start.first, room) };
}

/**
 * Lists tasks as they are now. A summary that is damaged, or is replaced while the page is being
 * loaded, is left out, and the agent then reads the task's log.
 */
function withSummaries(records: TaskRecords, tasks: RecordedTask[]): Promise<ListedTask[]> {
  const page = tasks.map((task) => ({ task: listed(task), version: task.parts.summary }));
  return inGroups(page, async ({ task, version }) => {
    if (version === null) return task;
    const summary = await records.with(task.key, async () => {
      if (records.catalog.find(task.key)?.parts.summary !== version) return undefined;
      return (await records.storage.loadPart(task.key, summaryPart(version)))[0];
    });
    return summary instanceof RecordError ? task : { ...task, summary };
  });
}
