import type { CompiledQuery } from 'kysely';
import type { Pool } from 'pg';
import type { Commit, LogCursor } from '../../task-store.js';
import type { Watchers } from '../../watchers.js';
import { taskName, type CommitRow, type Verdict } from '../commit-rows.js';
import { needsMigration } from '../format.js';
import type { SqlDatabase } from '../sql-database.js';
import { Notifications } from './notifications.js';
import { PLANNER_SETTINGS, type PostgresDialect } from './postgres-dialect.js';
import { postgresMigration } from './postgres-migration.js';

/** A connection that is silent for this long is dropped, or a failover would use up the pool. */
const QUERY_TIMEOUT_MS = 30_000;

const BEGIN = [
  'begin',
  // A replica that freezes inside the transaction must not keep its locks.
  "set local idle_in_transaction_session_timeout = '5s'",
  ...PLANNER_SETTINGS.map((setting) => `set local ${setting}`),
].join('; ');

/** pg drops a connection that has failed, and a query that it cuts short rejects by itself. */
function ignoreLostConnection(): void {}

export class PostgresDatabase implements SqlDatabase {
  static async open(pool: Pool, dialect: PostgresDialect, migrate: boolean, watchers: Watchers) {
    // Unheard, an idle connection's error would end the process. The listener stays after `close`,
    // as those connections do.
    pool.off('error', ignoreLostConnection).on('error', ignoreLostConnection);
    const isBehind = async () =>
      needsMigration('The PostgreSQL database', await formatOf(pool, dialect), migrate);
    await checkSettings(pool);
    if (await isBehind()) {
      await pool.query(postgresMigration(dialect));
      // A newer release may have got there first.
      await isBehind();
    }
    return new PostgresDatabase(pool, dialect, await Notifications.start(pool, watchers));
  }

  private constructor(
    private readonly pool: Pool,
    readonly dialect: PostgresDialect,
    private readonly notifications: Notifications,
  ) {}

  async append(rows: CommitRow[], commits: readonly Commit[], keepMs: number): Promise<Verdict[]> {
    // Data has no line breaks, so it can travel beside the JSON and need no escaping.
    const lines = rows.map((row) => commits[row.place]!.data).join('\n');
    const result = await this.pool.query<{ verdicts: string }>(
      timed(`select ${this.dialect.qualify('a2a_append')}($1, $2, $3) as verdicts`, [
        JSON.stringify(rows),
        lines,
        keepMs,
      ]),
    );
    const verdicts = JSON.parse(result.rows[0]!.verdicts) as Verdict[];
    verdicts.forEach((verdict, at) => {
      if (typeof verdict === 'number') this.notifications.announce(rows[at]!.name, verdict);
    });
    return verdicts;
  }

  async read(cursors: readonly LogCursor[], keepMs: number): Promise<(string | null)[]> {
    const { rows } = await this.pool.query<{ log: string | null }>(
      timed(`select ${this.dialect.qualify('a2a_read')}($1, $2, $3) as log`, [
        cursors.map(({ key }) => taskName(key)),
        cursors.map(({ after }) => after),
        keepMs,
      ]),
    );
    return rows.map(({ log }) => log);
  }

  async run(queries: CompiledQuery[]): Promise<unknown[][]> {
    const client = await this.pool.connect();
    client.on('error', ignoreLostConnection);
    try {
      await client.query(timed(BEGIN));
      const results: unknown[][] = [];
      for (const { sql, parameters } of queries) {
        results.push((await client.query(timed(sql, [...parameters]))).rows);
      }
      await client.query(timed('commit'));
      client.off('error', ignoreLostConnection).release();
      return results;
    } catch (error) {
      // Closing the connection rolls back, whatever state it is in.
      client.release(true);
      throw error;
    }
  }

  close(): Promise<void> {
    return this.notifications.stop();
  }
}

function timed(text: string, values?: unknown[]) {
  return { text, values, query_timeout: QUERY_TIMEOUT_MS };
}

async function formatOf(pool: Pool, { qualify }: PostgresDialect): Promise<number> {
  const table = qualify('a2a_format');
  const found = await pool.query('select where to_regclass($1) is not null', [table]);
  if (found.rowCount === 0) return 0;
  const { rows } = await pool.query<{ version: number }>(`select version from ${table}`);
  return rows[0]?.version ?? 0;
}

/** These settings would pass every test, and then fail whole batches in production. */
async function checkSettings(pool: Pool): Promise<void> {
  const { rows } = await pool.query<{ encoding: string; isolation: string }>(
    `select current_setting('server_encoding') as encoding,
            current_setting('transaction_isolation') as isolation`,
  );
  const { encoding, isolation } = rows[0]!;
  if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
    throw new Error(`PostgresTaskStore needs a UTF8 database, and this one is ${encoding}.`);
  }
  if (isolation !== 'read committed') {
    throw new Error(
      `PostgresTaskStore needs the isolation level read committed, and this pool's is ${isolation}. ` +
        'Give it a pool or a role whose default_transaction_isolation is read committed.',
    );
  }
}
