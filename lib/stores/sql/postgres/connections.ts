import type { Pool, PoolClient, QueryResultRow } from 'pg';
import { CONNECT_TIMEOUT_MS, cutOff, ownPool, type PostgresAddress } from './own-pool.js';

/** A connection that is silent for this long is dropped. */
const QUERY_TIMEOUT_MS = 30_000;
const CHECK_EVERY_MS = 10_000;
const POOL_SIZE = 3;
const DEADLOCK = '40P01';
const LOCK_TIMEOUT = '55P03';
const ATTEMPTS = 3;

/** Leases depend on `urgent` queries, so those never wait behind a listing or a large file. */
export type Priority = 'urgent' | 'bulk';

/** Runs a query that fails if the server stays silent. */
export async function timed<Row extends QueryResultRow>(
  client: PoolClient,
  text: string,
  values?: unknown[],
  timeoutMs = QUERY_TIMEOUT_MS,
): Promise<Row[]> {
  const query = { text, values, query_timeout: timeoutMs };
  return (await client.query<Row>(query)).rows;
}

/**
 * The store's connections. It keeps them all on one server: the primary that the address leads to
 * now. A failover does not always close the connections to the server before, so each new
 * connection asks which server it has reached, and one is made every ten seconds just to ask.
 */
export class Connections {
  private readonly pools: Record<Priority | 'fresh', Pool>;
  /** The open connections that have said which server they lead to. */
  private readonly known = new Set<PoolClient>();
  private server?: string;
  private checking?: Promise<void>;
  private readonly timer = setInterval(() => void this.check(), CHECK_EVERY_MS).unref();

  /** `onNewServer` is called when another server has taken over, or the same one has restarted. */
  constructor(
    address: PostgresAddress,
    private readonly onNewServer: () => void,
  ) {
    this.pools = {
      urgent: ownPool(address, { max: POOL_SIZE }),
      bulk: ownPool(address, { max: POOL_SIZE }),
      fresh: ownPool(address, { max: 1, maxUses: 1 }),
    };
  }

  /** Runs a statement as a transaction of its own. */
  async query<Row extends QueryResultRow>(
    priority: Priority,
    text: string,
    values?: unknown[],
  ): Promise<Row[]> {
    for (let attempt = 1; ; attempt++) {
      const client = await this.connect(this.pools[priority]);
      try {
        const rows = await timed<Row>(client, text, values);
        client.release();
        return rows;
      } catch (error) {
        // After any other error the connection may be lost, or lead to a server that is read-only.
        client.release(!isFaultOfData(error));
        if (sqlState(error) !== DEADLOCK || attempt === ATTEMPTS) throw error;
      }
    }
  }

  /**
   * Runs a long script as a transaction. The commit is sent only once the script has answered, so
   * the server rolls it back if this process has died meanwhile.
   */
  async transact(script: string, timeoutMs: number): Promise<void> {
    const client = await this.connect(this.pools.bulk);
    try {
      await timed(client, `begin; ${script}`, undefined, timeoutMs);
      await timed(client, 'commit', undefined, timeoutMs);
      client.release();
    } catch (error) {
      // Closing the connection rolls the transaction back.
      client.release(true);
      throw error;
    }
  }

  /** Takes in a connection that was made elsewhere, which is then dropped along with the rest. */
  async adopt(client: PoolClient): Promise<void> {
    const server = await serverOf(client);
    if (server !== this.server) await this.check();
    if (server !== this.server) throw new Error('It leads to another server or database');
    this.remember(client);
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    setTimeout(() => this.known.forEach(cutOff), CONNECT_TIMEOUT_MS).unref();
    await Promise.all(Object.values(this.pools).map((pool) => pool.end()));
  }

  private check(): Promise<void> {
    return (this.checking ??= this.connect(this.pools.fresh)
      .then((client) => client.release())
      // Calls to the store report the cause.
      .catch(() => undefined)
      .finally(() => (this.checking = undefined)));
  }

  private async connect(pool: Pool): Promise<PoolClient> {
    const client = await pool.connect();
    if (this.known.has(client)) return client;
    try {
      const server = await serverOf(client);
      const isNew = this.server !== undefined && this.server !== server;
      this.server = server;
      if (isNew) this.known.forEach(cutOff);
      this.remember(client);
      if (isNew) this.onNewServer();
      return client;
    } catch (error) {
      client.release(true);
      throw error;
    }
  }

  private remember(client: PoolClient): void {
    this.known.add(client);
    client.once('end', () => this.known.delete(client));
  }
}

/** Names a database by when its server started. A standby is refused: its data is behind. */
async function serverOf(client: PoolClient): Promise<string> {
  const [row] = await timed<{ server: string | null }>(
    client,
    `select case when not pg_is_in_recovery()
       then concat(cast(date_part('epoch', pg_postmaster_start_time()) * 1000000 as bigint), current_database()) end as server`,
    undefined,
    CONNECT_TIMEOUT_MS,
  );
  if (row?.server) return row.server;
  throw new Error('The PostgreSQL server is a read-only standby, and the store needs the primary.');
}

/** The code of an error that the server sent. The system's errors have codes too, but no severity. */
function sqlState(error: unknown): string | undefined {
  const { severity, code } = error as { severity?: string; code?: string };
  return severity === undefined ? undefined : code;
}

/** Whether a statement failed only because another session had a lock that it needed. */
export function isLockedOut(error: unknown): boolean {
  const code = sqlState(error);
  return code === LOCK_TIMEOUT || code === DEADLOCK;
}

/**
 * Whether the data of a statement can have caused its error, as with a constraint, a trigger (which
 * may raise any code) or a damaged row. The codes here concern the connection, a read-only server,
 * rights, the schema, rollbacks, resources, locks, shutdowns and the system.
 */
export function isFaultOfData(error: unknown): boolean {
  const code = sqlState(error);
  return code !== undefined && !/^(0[38A]|2[58]|3[DF]|4[02]|5[3578]|72|F0|XX000)/.test(code);
}
