import { setImmediate as yieldTurn } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { ttlMs } from '../commit-rules.js';
import type {
  AppendResult,
  Commit,
  LogCursor,
  TaskKey,
  TaskPage,
  TaskQuery,
} from '../task-store.js';
import { TaskStore } from '../task-store.js';
import { Watchers } from '../watchers.js';
import { keyOf, toResult, toRows } from './commit-rows.js';
import { dueQuery, listQueries, SWEEP_SIZE, sweepQueries } from './search-queries.js';
import type { OpenDatabase, SqlDatabase } from './sql-database.js';
import { splitLog } from './task-statements.js';

const SWEEP_EVERY_MS = 10_000;

/** What the SQL stores have in common. */
export interface SqlTaskStoreOptions {
  /** How long a finished task is kept. By default, and with 0, for ever. */
  ttlSeconds?: number;
  /**
   * Whether the store makes and upgrades its tables at boot. Default true. With false, apply the
   * store's `migrationSql()` yourself.
   */
  migrate?: boolean;
}

/** A task store on SQL tables. */
export abstract class SqlTaskStore extends TaskStore {
  private readonly watchers = new Watchers();
  private readonly ttlMs: number;
  private readonly keepMs: number;
  private readonly nextSweeps = new Map<string, number>();
  private sweeps: Promise<void> = Promise.resolve();
  private opening?: Promise<SqlDatabase>;
  private opened?: SqlDatabase;
  private users = 0;

  protected constructor(
    private readonly openDatabase: OpenDatabase,
    { ttlSeconds = 0 }: SqlTaskStoreOptions,
  ) {
    super();
    this.ttlMs = ttlMs(ttlSeconds);
    this.keepMs = Math.min(this.ttlMs, Number.MAX_SAFE_INTEGER);
  }

  /** The SQL that makes the store's tables, for a migration tool of your own. */
  abstract migrationSql(): string;

  override async open(): Promise<void> {
    try {
      this.opened = await (this.opening ??= this.openDatabase(this.watchers));
      this.users++;
    } catch (error) {
      this.opening = undefined;
      throw error;
    }
  }

  override async close(): Promise<void> {
    const database = this.opened;
    if (!database || --this.users > 0) return;
    this.opened = this.opening = undefined;
    await this.sweeps;
    await database.close();
  }

  async append(commits: readonly Commit[]): Promise<AppendResult[]> {
    const rows = toRows(commits);
    const verdicts = await this.database.append(rows, commits, this.keepMs);
    const results = new Array<AppendResult>(commits.length);
    verdicts.forEach((verdict, at) => {
      const { place } = rows[at]!;
      results[place] = toResult(verdict);
      if (typeof verdict === 'number') this.watchers.notify(commits[place]!.key, verdict);
    });
    return results;
  }

  async read(cursors: readonly LogCursor[]): Promise<(string[] | undefined)[]> {
    const logs = await this.database.read(cursors, this.keepMs);
    return logs.map((log) => (log === null ? undefined : splitLog(log)));
  }

  async list(query: TaskQuery): Promise<TaskPage> {
    const { database } = this;
    const queries = listQueries(database.dialect, query, this.ttlMs);
    const [page, count] = (await database.run(queries.map((each) => each.compile()))) as [
      { id: string; updated_at: unknown; log: string }[],
      [{ total: unknown }]?,
    ];
    return {
      tasks: page.map((row) => ({
        id: row.id,
        updatedAt: Number(row.updated_at),
        log: splitLog(row.log),
      })),
      total: Number(count?.[0].total ?? 0),
    };
  }

  async due(agent: string, limit: number): Promise<LogCursor[]> {
    const { database } = this;
    const [rows] = (await database.run([dueQuery(database.dialect, agent, limit).compile()])) as [
      { name: string; version: number }[],
    ];
    // Every agent asks this regularly, so clean-up needs no timer and no list of agents.
    if (performance.now() >= (this.nextSweeps.get(agent) ?? 0)) {
      this.nextSweeps.set(agent, Infinity);
      this.sweeps = this.sweeps.then(() => this.sweep(database, agent));
    }
    return rows.map(({ name, version }) => ({ key: keyOf(name), after: version }));
  }

  watch(key: TaskKey, listener: (version: number) => void): () => void {
    return this.watchers.add(key, listener);
  }

  private get database(): SqlDatabase {
    if (this.opened) return this.opened;
    throw new Error(`${this.constructor.name} is not open: pass it to A2AModule, or call open().`);
  }

  private async sweep(database: SqlDatabase, agent: string): Promise<void> {
    try {
      for (const query of sweepQueries(database.dialect, agent, this.ttlMs)) {
        let deleted = SWEEP_SIZE;
        while (deleted === SWEEP_SIZE && this.opened === database) {
          deleted = (await database.run([query.compile()]))[0]!.length;
          await yieldTurn();
        }
      }
    } catch (error) {
      new Logger(this.constructor.name).warn(`Could not delete expired data: ${String(error)}`);
    }
    this.nextSweeps.set(agent, performance.now() + Math.min(this.ttlMs, SWEEP_EVERY_MS));
  }
}
