import type { TaskStore } from 'a2a-nest';

/** The store on a backend's URL. Only its driver is loaded, since the tests start many processes. */
export async function storeAt(url: string, options: { ttlSeconds?: number }): Promise<TaskStore> {
  if (url.startsWith('redis:')) {
    const { RedisTaskStore } = await import('a2a-nest/redis');
    const { Redis } = await import('ioredis');
    return new RedisTaskStore(new Redis(url, { lazyConnect: true }), options);
  }
  if (url.startsWith('postgres:')) {
    const { PostgresTaskStore } = await import('a2a-nest/postgres');
    const { Pool } = await import('pg');
    const pool = new Pool({ connectionString: url, allowExitOnIdle: true });
    return new PostgresTaskStore(pool, options);
  }
  const { SqliteTaskStore } = await import('a2a-nest/sqlite');
  return new SqliteTaskStore({ path: url.slice('sqlite:'.length), ...options });
}
