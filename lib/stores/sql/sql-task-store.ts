import { randomUUID } from 'node:crypto';
import { setImmediate as yieldTurn } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { flag, type Rules } from '../../protocol/option-rules.js';
import { TTL_SECONDS_RULE, ttlMs } from '../commit-rules.js';
import { checkSearch } from '../search-rules.js';
import type {
  AppendResult,
  Commit,
  DueLane,
  ListedTask,
  LogCursor,
  LogPage,
  TaskKey,
  TaskPage,
  TaskQuery,
  TaskSearch,
} from '../task-store.js';
import { TaskStore } from '../task-store.js';
import { Watchers } from '../watchers.js';
import { toCursorRow, toResult, toRows, whole } from './commit-rows.js';
import { listSteps, searchStep, toListedTask } from './listing-steps.js';
import { parseTaskKey, scopeColumn, taskKey } from './row-keys.js';
import type { DatabaseSettings, SqlDatabase } from './sql-database.js';
import type { ListedRow, Step } from './table-statements.js';

const SWEEP_EVERY_MS = 10_000;
/** How many rows one statement deletes, so that it holds no lock for long. */
const SWEEP_SIZE = 500;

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

export const SQL_RULES: Rules<SqlTaskStoreOptions> = {
  ttlSeconds: TTL_SECONDS_RULE,
  migrate: flag,
};

/** A task store on SQL tables. */
export abstract class SqlTaskStore extends TaskStore {
  private readonly watchers = new Watchers();
  private readonly settings: DatabaseSettings;
  private readonly nextSweeps = new Map<string, number>();
  private sweeps: Promise<void> = Promise.resolve();
  private opening?: Promise<SqlDatabase>;
  private opened?: SqlDatabase;
  private users = 0;

  protected constructor(
    private readonly openDatabase: (settings: DatabaseSettings) => Promise<SqlDatabase>,
    { ttlSeconds = 0, migrate = true }: SqlTaskStoreOptions,
  ) {
    super();
    this.settings = { migrate, keepMs: whole(ttlMs(ttlSeconds)), watchers: this.watchers };
  }

  /**
   * The SQL that makes the store's tables, or upgrades those of an earlier release, for a migration
   * tool of your own. It opens no connection.
   */
  abstract migrationSql(): string;

  override async open(): Promise<void> {
    try {
      this.opened = await (this.opening ??= this.openDatabase(this.settings));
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
    const { database } = this;
    const rows = toRows(commits);
    let verdicts;
    try {
      verdicts = await database.append(rows, commits);
    } catch (error) {
      const reason = database.faultOfCommit(error);
      if (reason === undefined) throw error;
      if (commits.length === 1) return [{ outcome: 'refused', reason }];
      // The batch was rolled back. Halving it finds the commit at fault in a few transactions.
      const half = commits.length >> 1;
      const results = await this.append(commits.slice(0, half));
      return results.concat(await this.append(commits.slice(half)));
    }
    const results = new Array<AppendResult>(commits.length);
    verdicts.forEach((verdict, at) => {
      const { place, task_key } = rows[at]!;
      results[place] = toResult(verdict);
      if (typeof verdict !== 'number') return;
      database.announce?.(task_key, verdict);
      this.watchers.notify(commits[place]!.key, verdict);
    });
    return results;
  }

  async read(
    cursors: readonly LogCursor[],
    maxBytes: number,
  ): Promise<(LogPage | Error | undefined)[]> {
    const logs = await this.database.read(cursors.map(toCursorRow), whole(maxBytes));
    let isFull = false;
    return logs.map((log, at) => {
      if (!log || log instanceof Error) return log;
      const { version, start, commits, nextBytes } = log;
      const { key, from } = cursors[at]!;
      const first = start ?? log.snapshot;
      const next = first + commits.length;
      isFull ||= nextBytes !== null;
      if (next <= version && !isFull) {
        return new Error(`Commit ${next} of task ${key.id} is missing or damaged.`);
      }
      const page: { -readonly [Field in keyof LogPage]: LogPage[Field] } = {
        version,
        first,
        commits,
      };
      if (start === null && from !== 'snapshot') page.restarted = true;
      if (nextBytes !== null) page.nextBytes = nextBytes;
      return page;
    });
  }

  async readBlobs(key: TaskKey, names: readonly string[]): Promise<(string | undefined)[]> {
    return this.database.readBlobs(taskKey(key), names);
  }

  async list(query: TaskQuery): Promise<TaskPage> {
    const { database } = this;
    let rows;
    try {
      rows = await database.run(listSteps(query));
    } catch (error) {
      // One task's damaged log must not fail the page. `read` tells which task it is.
      if (!query.withLogs || database.faultOfCommit(error) === undefined) throw error;
      return this.list({ ...query, withLogs: false });
    }
    const [page, count] = rows as [ListedRow[], [{ total: number }]?];
    return { tasks: page.map(toListedTask), total: count?.[0].total ?? 0 };
  }

  async search(search: TaskSearch): Promise<ListedTask[]> {
    checkSearch(search);
    const [page] = (await this.database.run([searchStep(search)])) as [ListedRow[]];
    return page.map(toListedTask);
  }

  async delete(keys: readonly TaskKey[]): Promise<void> {
    const { database } = this;
    await database.run(deleteSteps(keys, false));
    for (const key of keys) {
      database.announce?.(taskKey(key), Infinity);
      this.watchers.notify(key, Infinity);
    }
  }

  async due(
    agent: string,
    lane: DueLane,
    limit: number,
  ): Promise<{ key: TaskKey; version: number }[]> {
    const { database } = this;
    const [rows] = (await database.run([
      { statement: 'due', agent, lane, limit: whole(limit) },
    ])) as [{ task_key: string; version: number }[]];
    // Every agent asks this regularly, so clean-up needs no timer and no list of agents.
    if (performance.now() >= (this.nextSweeps.get(agent) ?? 0)) {
      this.nextSweeps.set(agent, Infinity);
      this.sweeps = this.sweeps.then(() => this.sweep(database, agent));
    }
    return rows.map(({ task_key, version }) => ({ key: parseTaskKey(task_key), version }));
  }

  watch(key: TaskKey, listener: (version: number) => void): () => void {
    return this.watchers.add(key, listener);
  }

  async checkWritable(): Promise<void> {
    const { database } = this;
    const name = randomUUID();
    await database.run([
      { statement: 'addProbe', name, data: '-'.repeat(database.probeBytes) },
      { statement: 'deleteProbe', name },
    ]);
  }

  protected get database(): SqlDatabase {
    if (this.opened) return this.opened;
    throw new Error(`${this.constructor.name} is not open: pass it to A2AModule, or call open().`);
  }

  private async sweep(database: SqlDatabase, agent: string): Promise<void> {
    try {
      for (let found = SWEEP_SIZE; found === SWEEP_SIZE && this.opened === database;) {
        const [rows] = await database.run([{ statement: 'expired', agent, limit: SWEEP_SIZE }]);
        const keys = (rows as { task_key: string }[]).map((row) => parseTaskKey(row.task_key));
        found = keys.length;
        if (found > 0) await database.run(deleteSteps(keys, true));
        await yieldTurn();
      }
    } catch (error) {
      new Logger(this.constructor.name).warn(`Could not delete expired data: ${String(error)}`);
    }
    this.nextSweeps.set(agent, performance.now() + Math.min(this.settings.keepMs, SWEEP_EVERY_MS));
  }
}

/** Takes its locks as a batch of commits does: on all the tasks, and then on their scopes' counts. */
function deleteSteps(keys: readonly TaskKey[], onlyExpired: boolean): Step[] {
  const byScope = new Map<string, string[]>(keys.map((key) => [scopeColumn(key), []]));
  for (const key of keys) byScope.get(scopeColumn(key))!.push(taskKey(key));
  const lists = [...byScope.keys()].sort().map((scope) => JSON.stringify(byScope.get(scope)));
  return (['lockTasks', 'deleteTasks'] as const).flatMap((statement) =>
    lists.map((task_keys) => ({ statement, task_keys, only_expired: Number(onlyExpired) })),
  );
}
