import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { needsMigration, notMigrated } from '../format.js';
import { isLockedOut, type Connections } from './connections.js';
import { qualify } from './postgres-dialect.js';
import { FUNCTIONS } from './postgres-functions.js';
import { postgresMigration } from './postgres-migration.js';

const WHAT = 'The PostgreSQL database';
/** How long a boot waits for a migration, its own or another replica's. */
const MIGRATION_TIMEOUT_MS = 24 * 3_600_000;
/** Limits that an app sets for its queries would end the migration of a large database. */
const NO_LIMITS = 'set local statement_timeout = 0; set local lock_timeout = 0;';
/** A process that hangs, or is cut off, before it commits must not keep the tables locked. */
const IDLE_LIMIT = "set local idle_in_transaction_session_timeout = '30s';";
/** How long a boot keeps trying to lock the tables, and how long it leaves them alone in between. */
const LOCKED_OUT_MS = 30_000;
const PAUSE_MS = 1000;

/** Checks the database, and gives it the tables and functions of this release if it may. */
export async function setUp(
  connections: Connections,
  schema: string | undefined,
  migrate: boolean,
): Promise<void> {
  await checkSettings(connections);
  const isBehind = async () => needsMigration(WHAT, await formatOf(connections, schema), migrate);
  if (!(await isBehind())) {
    if (await hasFunctions(connections, schema)) return;
    if (!migrate) throw notMigrated(WHAT, 'the functions of this release');
  }
  try {
    await runMigration(connections, schema);
  } catch (error) {
    // A newer release may have got there first.
    await isBehind();
    throw error;
  }
}

/** Tries again while other sessions use the tables. Release 0.1 is served between the tries. */
async function runMigration(connections: Connections, schema: string | undefined): Promise<void> {
  const sql = NO_LIMITS + IDLE_LIMIT + postgresMigration(schema, { retries: true });
  let giveUpAt: number | undefined;
  for (;;) {
    try {
      return await connections.transact(sql, MIGRATION_TIMEOUT_MS);
    } catch (error) {
      if (!isLockedOut(error)) throw error;
      if (giveUpAt === undefined) {
        giveUpAt = performance.now() + LOCKED_OUT_MS;
        new Logger('PostgresTaskStore').warn(
          `The migration waits up to ${LOCKED_OUT_MS / 1000} s for ${await lockHolder(connections, schema)}.`,
        );
      } else if (performance.now() >= giveUpAt) {
        throw new Error(
          `${WHAT} was not migrated, because of ${await lockHolder(connections, schema)}. ` +
            'Nothing was changed. Boot again once that backup or transaction has ended.',
          { cause: error },
        );
      }
    }
    await sleep(PAUSE_MS);
  }
}

/** Describes the session that has had a lock on the tables for longest, as far as this role can see. */
async function lockHolder(connections: Connections, schema: string | undefined): Promise<string> {
  const tables = ['tasks', 'scopes', 'claims', 'log', 'format'];
  const [holder] = await connections.query<{ name: string }>(
    'bulk',
    `select concat_ws(', ', 'pid ' || pid, nullif(application_name, '')) as name
       from pg_locks join pg_stat_activity using (pid)
      where granted and database = datid and datname = current_database()
        and relation in (select to_regclass(name) from unnest($1::text[]) as name)
      order by xact_start nulls first limit 1`,
    [tables.map((table) => qualify(schema, `a2a_${table}`))],
  );
  return `another session${holder ? ` (${holder.name})` : ''} that holds a lock on the tables of a2a-nest`;
}

async function formatOf(connections: Connections, schema: string | undefined): Promise<number> {
  const table = qualify(schema, 'a2a_format');
  const found = await connections.query('bulk', 'select where to_regclass($1) is not null', [
    table,
  ]);
  if (found.length === 0) return 0;
  const [row] = await connections.query<{ version: unknown }>('bulk', `table ${table}`);
  return Number(row?.version ?? 0);
}

async function hasFunctions(connections: Connections, schema: string | undefined) {
  const missing = await connections.query(
    'bulk',
    'select from unnest($1::text[]) as name where to_regproc(name) is null',
    [Object.values(FUNCTIONS).map(({ name }) => qualify(schema, name))],
  );
  return missing.length === 0;
}

/** These settings would pass every test, and then fail whole batches in production. */
async function checkSettings(connections: Connections): Promise<void> {
  const [settings] = await connections.query<{ encoding: string; isolation: string }>(
    'bulk',
    `select current_setting('server_encoding') as encoding,
            current_setting('transaction_isolation') as isolation`,
  );
  const { encoding, isolation } = settings!;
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
