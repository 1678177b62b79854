import type { Commit } from '../../task-store.js';
import type { CommitRow, CursorRow, Verdict } from '../commit-rows.js';
import type { DatabaseSettings, FoundLog, SqlDatabase } from '../sql-database.js';
import type { StatementName, Step } from '../table-statements.js';
import { VersionPoller } from '../version-poller.js';
import { callFor } from './append-function.js';
import { Connections, isFaultOfData, type Priority } from './connections.js';
import { Notifications } from './notifications.js';
import type { PostgresAddress } from './own-pool.js';
import { qualify } from './postgres-dialect.js';
import { FUNCTIONS } from './postgres-functions.js';
import { setUp } from './postgres-set-up.js';

/** How often watched tasks are asked for while LISTEN does not work. */
const POLL_MS = 50;
const URGENT: readonly (StatementName | undefined)[] = ['due', 'versions'];

interface Settings extends DatabaseSettings {
  readonly address: PostgresAddress;
  readonly listen: PostgresAddress;
  readonly schema: string | undefined;
}

/** Functions give only text and small integers, whose parsers an app has no reason to replace. */
interface ReadRow {
  readonly _version: number | null;
  readonly _snapshot: number;
  readonly _start: number | null;
  readonly _next_bytes: number | null;
  readonly _lines: string | null;
}

export class PostgresDatabase implements SqlDatabase {
  readonly probeBytes = 1;
  private readonly notifications: Notifications;
  private readonly poller: VersionPoller;

  static async open(settings: Settings): Promise<PostgresDatabase> {
    const connections = new Connections(settings.address, () => settings.watchers.notifyAll());
    try {
      await setUp(connections, settings.schema, settings.migrate);
    } catch (error) {
      await connections.close();
      throw error;
    }
    const database = new PostgresDatabase(connections, settings);
    await database.notifications.check();
    return database;
  }

  private constructor(
    private readonly connections: Connections,
    private readonly settings: Settings,
  ) {
    const { listen, watchers } = settings;
    this.notifications = new Notifications(listen, connections, watchers);
    this.poller = new VersionPoller(this, watchers, POLL_MS, () => !this.notifications.isListening);
  }

  async append(rows: CommitRow[], commits: readonly Commit[]): Promise<Verdict[]> {
    const [purpose, values] = callFor(rows, commits);
    const [row] = await this.call<{ value: string | null }>('urgent', purpose, values);
    const results = JSON.parse(row!.value ?? '[]') as Verdict[];
    if (purpose === 'append') return results;
    const stored = new Set(results);
    return rows.map(({ after }, at) => (stored.has(at) ? after! + 1 : 'stale'));
  }

  faultOfCommit(error: unknown): string | undefined {
    if (!isFaultOfData(error)) return undefined;
    // The message and the detail may quote the commit. The server's log has them.
    const { code, constraint } = error as { code: string; constraint?: string };
    return `PostgreSQL answered ${code}${constraint ? ` for the constraint ${constraint}` : ''}`;
  }

  async read(cursors: CursorRow[], maxBytes: number): Promise<(FoundLog | undefined)[]> {
    const rows = await this.call<ReadRow>('urgent', 'read', [JSON.stringify(cursors), maxBytes]);
    return rows.map((row) => {
      if (row._version === null) return undefined;
      return {
        version: row._version,
        snapshot: row._snapshot,
        start: row._start,
        commits: row._lines ? row._lines.split('\n') : [],
        nextBytes: row._next_bytes,
      };
    });
  }

  async readBlobs(taskKey: string, names: readonly string[]): Promise<(string | undefined)[]> {
    const rows = await this.call<{ value: string | null }>('bulk', 'readBlobs', [taskKey, names]);
    return rows.map(({ value }) => value ?? undefined);
  }

  async run(steps: Step[]): Promise<unknown[][]> {
    const priority = URGENT.includes(steps[0]?.statement) ? 'urgent' : 'bulk';
    const rows = await this.call<{ value: string }>(priority, 'run', [JSON.stringify(steps)]);
    return rows.map(({ value }) => JSON.parse(value) as unknown[]);
  }

  announce(taskKey: string, version: number): void {
    this.notifications.announce(taskKey, version);
  }

  async now(): Promise<number> {
    const [row] = await this.connections.query<{ now: unknown }>(
      'urgent',
      "select cast(date_part('epoch', clock_timestamp()) * 1000000 as bigint) as now",
    );
    return Number(row!.now);
  }

  async close(): Promise<void> {
    this.poller.stop();
    await this.notifications.stop();
    await this.connections.close();
  }

  /** Calls a function, whose last argument is the retention. A plain result is the column `value`. */
  private call<Row extends object>(
    priority: Priority,
    purpose: keyof typeof FUNCTIONS,
    given: unknown[],
  ): Promise<Row[]> {
    const name = qualify(this.settings.schema, FUNCTIONS[purpose].name);
    const values = [...given, this.settings.keepMs];
    const places = values.map((_, at) => `$${at + 1}`).join(', ');
    const columns = purpose === 'read' ? '* from ' : '';
    return this.connections.query(priority, `select ${columns}${name}(${places}) as value`, values);
  }
}
