import { readdirSync, readFileSync } from 'node:fs';
import { queryOnce, startPostgres } from '../support/postgres-server.js';
import { startRedis } from '../support/redis-server.js';
import type { StoreConfig } from './processes/control.js';

/** A database server that syncs each write to disk before it answers, and what it has spent so far. */
export interface Database {
  store: Extract<StoreConfig, { location: string }>;
  /** The bytes of PostgreSQL's WAL, or of Redis's append-only file. */
  loggedBytes(): Promise<number>;
  cpuUs(): number;
  stop(): Promise<void>;
}

export async function startDatabase(kind: 'postgres' | 'redis'): Promise<Database> {
  const { server, loggedBytes } = await (kind === 'redis' ? redis() : postgres());
  return {
    store: { kind, location: server.url },
    loggedBytes,
    cpuUs: () => cpuUsOfFamily(server.pid),
    stop: () => server.stop(),
  };
}

async function postgres() {
  const server = await startPostgres();
  const position = "select pg_current_wal_lsn() - '0/0' as bytes";
  const loggedBytes = async () => Number((await queryOnce(server.url, position))[0].bytes);
  return { server, loggedBytes };
}

async function redis() {
  const server = await startRedis({ persistent: true });
  async function loggedBytes() {
    // A rewrite would shrink the file between two readings.
    await server.call('CONFIG', 'SET', 'auto-aof-rewrite-percentage', 0);
    return Number(/aof_current_size:(\d+)/.exec(String(await server.call('INFO')))[1]);
  }
  return { server, loggedBytes };
}

/** Linux gives CPU time in hundredths of a second. */
const TICK_US = 10_000;

/** The user and system time of a process and of its children, whether they still run or not. */
function cpuUsOfFamily(pid: number): number {
  let ticks = 0;
  for (const name of readdirSync('/proc').filter((entry) => Number(entry) > 0)) {
    const fields = statOf(name);
    if (Number(name) !== pid && fields[1] !== pid) continue;
    ticks += fields[11] + fields[12] + fields[13] + fields[14];
  }
  return ticks * TICK_US;
}

/** The fields of /proc/<pid>/stat that follow the program's name, or none if the process has ended. */
function statOf(pid: string): number[] {
  try {
    return readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ').map(Number);
  } catch {
    return [];
  }
}
