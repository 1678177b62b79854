import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startPostgres } from '../support/postgres-server.js';
import { startRedis } from '../support/redis-server.js';

/** Where replicas keep their tasks. */
export interface Backend {
  /** For `storeAt`. */
  readonly url: string;
  /** Ends it and removes its files. */
  stop(): Promise<void>;
}

/** A backend that can crash, and come back with all that it had acknowledged. */
export interface ServerBackend extends Backend {
  readonly pid: number | undefined;
  kill(): Promise<void>;
  start(): Promise<void>;
}

export const SERVERS = {
  redis: (): Promise<ServerBackend> => startRedis({ persistent: true }),
  postgres: (): Promise<ServerBackend> => startPostgres(),
};

export async function startSqlite(): Promise<Backend> {
  const folder = await mkdtemp(join(tmpdir(), 'a2a-sqlite-'));
  return { url: `sqlite:${join(folder, 'tasks.db')}`, stop: () => rm(folder, { recursive: true }) };
}
