import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { taskNotFound } from '../../protocol/errors.js';
import { isTaskId, storeKey } from '../../stores/store-keys.js';
import type { TaskKey } from '../../stores/task-store.js';
import type { A2AEventBus } from '../api/event-bus.js';
import { renewalMs, type EngineSettings } from '../engine-settings.js';
import type { MemoryBudget } from '../memory-budget.js';
import { LogReader } from './log-reader.js';
import type { StoreClient } from './store-client.js';
import { TaskLog, type SharedByLogs } from './task-log.js';

/** A smaller task is folded again as quickly as it would be found. */
const CACHE_FROM_BYTES = 20 * 1024;
const CACHE_BYTES = 32 * 1024 * 1024;
const SUSPENDED_KEYS = 10_000;

/** The logs that this process has open: one for each task, however many calls use it. */
export class TaskLogs implements SharedByLogs {
  /** The agent's key in the store. */
  readonly agent: string;
  readonly reader: LogReader;
  private readonly listeners: ((log: TaskLog) => void)[] = [];
  /**
   * Each log is in a box that is emptied when it closes. A Map's outgrown tables keep their entries
   * until a full collection, which would carry every finished call into the old generation
   * (benchmark: sends).
   */
  private readonly inUse = new Map<string, { log: TaskLog | undefined }>();
  /** Folds of large tasks and of suspended ones. The store still has the last word on each use. */
  private readonly recent: LRUCache<string, TaskLog>;
  /** The keys of the latest tasks that were suspended here, by id, which is all that a signal has. */
  readonly suspended = new LRUCache<string, TaskKey>({ max: SUSPENDED_KEYS });

  constructor(
    readonly client: StoreClient,
    readonly settings: EngineSettings,
    readonly memory: MemoryBudget,
    readonly bus: A2AEventBus,
  ) {
    this.agent = storeKey(settings.name);
    this.reader = new LogReader(client);
    this.recent = new LRUCache({
      maxSize: Math.ceil(Math.min(CACHE_BYTES, memory.limit / 4)),
      // Another process may have erased the task, so an unused fold soon goes.
      ttl: Math.ceil(renewalMs(settings)),
      ttlResolution: 0,
    });
  }

  all(): TaskLog[] {
    return Array.from(this.inUse.values(), ({ log }) => log!);
  }

  /** The key of a task that does not exist yet. */
  newKey(scope: string): TaskKey {
    return { agent: this.agent, scope, id: randomUUID() };
  }

  /** The log of a key, which may be out of date. The caller must close it. */
  open(key: TaskKey): TaskLog {
    const name = nameOf(key);
    let log = this.inUse.get(name)?.log;
    if (!log) {
      log = this.recent.get(name);
      if (log) this.recent.delete(name);
      // A cached fold is not counted in the budget, and is read again if there is no room for it.
      if (!log || log.reserve(0)) log = new TaskLog(key, name, this);
      this.inUse.set(name, { log });
    }
    return log.open();
  }

  /** Runs `use` on a task as the store holds it now. Throws TaskNotFound outside the scope. */
  async with<T>(scope: string, id: string, use: (log: TaskLog) => T | Promise<T>): Promise<T> {
    if (!isTaskId(id)) throw taskNotFound(id);
    const log = this.open({ agent: this.agent, scope, id });
    try {
      await log.refresh();
      return await use(log);
    } finally {
      log.close();
    }
  }

  /** The key of a task of any owner, if it exists. */
  async find(id: string): Promise<TaskKey | undefined> {
    if (typeof id !== 'string' || !isTaskId(id)) return undefined;
    const [found] = await this.client.search({ agent: this.agent, id, limit: 1 });
    return found?.key;
  }

  /** Like {@link with}, for trusted code, which names a task of any owner by its id alone. */
  async withAny<T>(id: string, use: (log: TaskLog) => T | Promise<T>): Promise<T> {
    const key = await this.find(id);
    if (!key) throw taskNotFound(String(id));
    return this.with(key.scope, id, use);
  }

  /** Deletes tasks from the store, and forgets their folds. Those of other processes expire. */
  async delete(keys: readonly TaskKey[]): Promise<void> {
    if (keys.length > 0) await this.client.delete(keys);
    for (const key of keys) {
      this.recent.delete(nameOf(key));
      this.suspended.delete(key.id);
    }
  }

  /** Lets go of the folds that have gone unused. */
  tick(): void {
    this.recent.purgeStale();
  }

  /** Calls `listener` after each commit of this process. */
  onCommit(listener: (log: TaskLog) => void): void {
    this.listeners.push(listener);
  }

  committed(log: TaskLog): void {
    if (log.fold.isSuspended) this.suspended.set(log.key.id, log.key);
    for (const listener of this.listeners) listener(log);
  }

  closed(log: TaskLog): void {
    const { name, memoryBytes } = log;
    this.inUse.get(name)!.log = undefined;
    this.inUse.delete(name);
    if (log.isSound && (memoryBytes >= CACHE_FROM_BYTES || log.fold.isSuspended)) {
      // A task that has outgrown the cache would read all its files again in every turn. So it counts
      // as half of the cache, if two such tasks stay within a quarter of the memory budget.
      const mayOutgrow = memoryBytes <= this.memory.limit / 8;
      const size = mayOutgrow ? Math.min(memoryBytes, CACHE_BYTES / 2) : memoryBytes;
      this.recent.set(name, log, { size });
    }
  }
}

function nameOf({ id, scope }: TaskKey): string {
  return id + scope;
}
