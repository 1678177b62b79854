import type { Logger } from '@nestjs/common';
import { TaskCatalog } from '../memory/task-catalog.js';
import { keyOf } from '../memory/task-facts.js';
import type { Commit, TaskKey } from '../task-store.js';
import type { Watchers } from '../watchers.js';
import { inGroups } from './in-groups.js';
import { KeyedLock } from './keyed-lock.js';
import { nextRecords } from './next-records.js';
import { RecordStorage, type Backend } from './record-storage.js';
import { RecordedTask } from './recorded-task.js';
import {
  partNames,
  readRecord,
  RecordError,
  taskName,
  type PartRecord,
  type TaskRecord,
} from './task-record.js';

/** What is left to do for a task, after a write or a crash. */
interface LooseEnds {
  readonly key: TaskKey;
  /** Whether its record may differ from the catalog, because a write has had no clear outcome. */
  unsure: boolean;
  /** Parts that may exist, and are to be removed unless its record names them. */
  readonly parts: Set<string>;
  reported?: boolean;
}

/**
 * Keeps the catalog in step with the records, through failed writes and crashes. `load` and `save`
 * are for work that runs in `with`.
 */
export class TaskRecords {
  readonly catalog = new TaskCatalog<RecordedTask>();
  readonly storage: RecordStorage;
  private readonly lock = new KeyedLock();
  private readonly looseEnds = new Map<string, LooseEnds>();

  constructor(
    private readonly backend: Backend,
    private readonly watchers: Watchers,
    private readonly logger: Logger,
  ) {
    this.storage = new RecordStorage(backend);
  }

  /** Fills the catalog from every record, one at a time. It writes nothing. */
  async open(): Promise<this> {
    const tasks: RecordedTask[] = [];
    for await (const text of await this.backend.loadAll()) {
      try {
        const record = readRecord(text);
        if (record.kind === 'task') tasks.push(new RecordedTask(record));
        if (record.kind === 'part') this.looseEndsOf(record.key).parts.add(record.part);
      } catch (error) {
        if (!(error instanceof RecordError)) throw error;
        const id = /"id":"([0-9a-f-]{36})"/.exec(text)?.[1];
        this.logger.error(
          `${error.message} It is left alone${id ? `, and names task ${id}` : ''}.`,
        );
      }
    }
    for (const task of tasks.sort((a, b) => (a.retainedAt ?? 0) - (b.retainedAt ?? 0))) {
      if (!this.catalog.find(task)) this.catalog.add(task);
    }
    for (const [name, ends] of this.looseEnds) {
      if (this.orphansOf(ends).length === 0) this.looseEnds.delete(name);
      // The parts of a task whose record is damaged are no orphans, so that record is loaded first.
      else ends.unsure = true;
    }
    return this;
  }

  /**
   * Runs work on a task, alone and once the catalog is sure of it. A fault of the task's own records
   * is returned, and logged the first time. Any other error rejects.
   */
  with<Result>(key: TaskKey, work: () => Promise<Result>): Promise<Result | RecordError> {
    return this.exclusively(key, async () => {
      if (this.looseEnds.get(taskName(key))?.unsure) await this.load(key);
      return work();
    });
  }

  /**
   * Runs work that creates a task, after any such work in its scope. An earlier task whose save
   * failed may exist all the same, and is looked for first: it may hold the claim.
   */
  withNew<Result>(key: TaskKey, work: () => Promise<Result>): Promise<Result | RecordError> {
    return this.lock.run(`${key.agent}:${key.scope}`, async () => {
      for (const { key: other, unsure } of [...this.looseEnds.values()]) {
        const isRival = other.agent === key.agent && other.scope === key.scope;
        if (unsure && isRival && !this.catalog.find(other)) await this.with(other, async () => {});
      }
      return this.with(key, work);
    });
  }

  /** Loads a task's record, and makes the catalog agree with it. */
  async load(key: TaskKey): Promise<TaskRecord | undefined> {
    const record = await this.storage.loadTask(key);
    const known = this.catalog.find(key);
    if (known && !(record && known.isAt(record))) this.forget(known);
    if (record && !this.catalog.find(key)) {
      this.catalog.add(new RecordedTask(record));
      this.watchers.notify(key, Infinity);
    }
    const ends = this.looseEnds.get(taskName(key));
    if (ends) ends.unsure = false;
    return record;
  }

  /** Saves a commit that is not stale, and gives its number, or why the backend refuses it. */
  async save(commit: Commit, previous: TaskRecord | undefined): Promise<number | RecordError> {
    const { key } = commit;
    const now = Date.now();
    const ends = this.looseEndsOf(key);
    for (const part of previous ? partNames(previous.parts) : []) ends.parts.add(part);
    ends.unsure = true;

    let next = nextRecords(previous, commit, now, false);
    if (await this.trySave(next, ends)) {
      // The failure may have passed. Or the record has outgrown the backend, and then a commit that
      // is small enough by itself must still be stored: it may be the one that ends the task.
      next = nextRecords(previous, commit, now, true);
      const refusal = await this.trySave(next, ends);
      if (refusal) {
        await this.load(key);
        await this.tidyOrLeave(ends);
        return this.catalog.find(key)?.isAt(next.record) ? next.record.facts.version : refusal;
      }
    }
    const task = this.catalog.find(key);
    if (task) this.catalog.apply(task, commit, now);
    else this.catalog.add(new RecordedTask(next.record));
    task?.note(next.record);
    ends.unsure = false;
    this.watchers.notify(key, next.record.facts.version);
    await this.tidyOrLeave(ends);
    return next.record.facts.version;
  }

  /**
   * Waits for the task's lock, and removes the task if `when` then holds. That works on a damaged
   * one too.
   */
  remove(
    key: TaskKey,
    when: (task?: RecordedTask) => boolean = () => true,
  ): Promise<void | RecordError> {
    return this.exclusively(key, async () => {
      const task = this.catalog.find(key);
      if (!when(task) || !(task || this.looseEnds.has(taskName(key)))) return;
      const ends = this.looseEndsOf(key);
      ends.unsure = true;
      await this.storage.remove(key);
      ends.unsure = false;
      if (task) this.forget(task);
      await this.tidy(ends);
    });
  }

  /** Removes expired tasks and orphaned parts. Only a backend that is down stops it. */
  async sweep(ttlMs: number): Promise<void> {
    const isExpired = (task?: RecordedTask) => (task?.retainedAt ?? Infinity) + ttlMs <= Date.now();
    const expired: RecordedTask[] = [];
    for (let task = this.catalog.oldest; task && isExpired(task); task = task.newer)
      expired.push(task);
    await inGroups(expired, (task) => this.remove(task, isExpired));
    await inGroups([...this.looseEnds], ([name, { key }]) =>
      this.exclusively(key, async () => {
        const ends = this.looseEnds.get(name);
        if (!ends) return;
        try {
          if (ends.unsure) await this.load(key);
        } catch (error) {
          // There is no telling which parts a damaged record names. The next boot looks again.
          if (!(error instanceof RecordError)) throw error;
          return void this.looseEnds.delete(name);
        }
        await this.tidy(ends);
      }),
    );
  }

  private exclusively<Result>(
    key: TaskKey,
    work: () => Promise<Result>,
  ): Promise<Result | RecordError> {
    return this.lock.run(taskName(key), work).catch((error: unknown) => {
      if (!(error instanceof RecordError)) throw error;
      const subject = this.catalog.find(key) ?? this.looseEnds.get(taskName(key));
      if (!subject?.reported) this.logger.error(`Task ${key.id}: ${error.message}`);
      if (subject) subject.reported = true;
      return error;
    });
  }

  /** Returns the error if the backend works, and refuses one of these records. */
  private async trySave(
    next: { parts: PartRecord[]; record: TaskRecord },
    ends: LooseEnds,
  ): Promise<RecordError | undefined> {
    try {
      for (const part of next.parts) {
        ends.parts.add(part.part);
        await this.storage.save(part);
      }
      await this.storage.save(next.record);
      return undefined;
    } catch (error) {
      if (error instanceof RecordError) return error;
      throw error;
    }
  }

  private forget(task: RecordedTask): void {
    this.catalog.remove(task);
    const { parts } = this.looseEndsOf(task);
    for (const part of partNames(task.parts)) parts.add(part);
    this.watchers.notify(task, Infinity);
  }

  private async tidy(ends: LooseEnds): Promise<void> {
    for (const part of this.orphansOf(ends)) {
      await this.storage.remove(ends.key, part);
      ends.parts.delete(part);
    }
    this.looseEnds.delete(taskName(ends.key));
  }

  /** The outcome of the commit is settled, so a part that will not go is left to the sweep. */
  private tidyOrLeave(ends: LooseEnds): Promise<void> {
    return this.tidy(ends).catch(() => {});
  }

  private orphansOf({ key, parts }: LooseEnds): string[] {
    const task = this.catalog.find(key);
    const named = new Set(task && partNames(task.parts));
    return [...parts].filter((part) => !named.has(part));
  }

  private looseEndsOf(key: TaskKey): LooseEnds {
    const name = taskName(key);
    let ends = this.looseEnds.get(name);
    if (!ends)
      this.looseEnds.set(name, (ends = { key: keyOf(key), unsure: false, parts: new Set() }));
    return ends;
  }
}
