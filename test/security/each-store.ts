import { InMemoryTaskStore, type TaskStore } from 'a2a-nest';
import { PostgresTaskStore } from 'a2a-nest/postgres';
import { RedisTaskStore } from 'a2a-nest/redis';
import { SqliteTaskStore } from 'a2a-nest/sqlite';
import { Redis } from 'ioredis';
import { Pool } from 'pg';
import { startSqlite } from '../replicas/backends.js';
import { describeWithPostgres, startPostgres } from '../support/postgres-server.js';
import { describeWithRedis, startRedis } from '../support/redis-server.js';

/** Declares tests. Each call of `connect` gives a store of its own over the same tasks. */
type Suite = (connect: () => TaskStore) => void;

function on(start, open: (url: string) => [TaskStore, (() => unknown)?], suite: Suite) {
  return () => {
    let backend;
    const closers = [];
    beforeAll(async () => (backend = await start()), 90_000);
    describe('store', () => {
      suite(() => {
        const [store, close] = open(backend.url);
        if (close) closers.push(close);
        return store;
      });
    });
    afterAll(async () => {
      await Promise.all(closers.map((close) => close()));
      await backend?.stop();
    });
  };
}

/** Runs a suite on each store that outlives a process. It must close the agents that it starts. */
export function onDurableStores(suite: Suite): void {
  const sqlite = (url) => [new SqliteTaskStore({ path: url.slice('sqlite:'.length) })];
  const redis = (url) => {
    const client = new Redis(url);
    return [new RedisTaskStore(client), () => client.disconnect()];
  };
  const postgres = (url) => {
    const pool = new Pool({ connectionString: url });
    return [new PostgresTaskStore(pool), () => pool.end()];
  };
  const quickPostgres = () => startPostgres({ settings: { fsync: 'off' } });
  describe('on the SQLite', on(startSqlite, sqlite, suite));
  describeWithRedis('on the Redis', on(startRedis, redis, suite));
  describeWithPostgres('on the PostgreSQL', on(quickPostgres, postgres, suite));
}

/** The same, and on the memory store too. */
export function onEveryStore(suite: Suite): void {
  const memory = new InMemoryTaskStore();
  describe('on the memory store', () => suite(() => memory));
  onDurableStores(suite);
}
