import type { TaskStore } from 'a2a-nest';

/**
 * The store on a backend's URL, where `sentinel:` is followed by ioredis's options as JSON. Only
 * its driver is loaded, since the tests start many processes.
 */
export async function storeAt(url: string, options: { ttlSeconds?: number }): Promise<TaskStore> {
  if (/^(redis|sentinel):/.test(url)) {
    const { RedisTaskStore } = await import('a2a-nest/redis');
    const { Redis } = await import('ioredis');
    const client = url.startsWith('redis:')
      ? new Redis(url, { lazyConnect: true })
      : new Redis({ ...JSON.parse(url.slice('sentinel:'.length)), lazyConnect: true });
    return new RedisTaskStore(client, options);
  }
  if (url.startsWith('postgres:')) {
    const { PostgresTaskStore } = await import('a2a-nest/postgres');
    const { Pool } = await import('pg');
    const pool = new Pool({ connectionString: url, allowExitOnIdle: true });
    return new PostgresTaskStore(pool, options);
  }
  if (url.startsWith('files:')) {
    const { FileTaskStore } = await import('../../sample/custom-store/file-task-store.js');
    return new FileTaskStore({ folder: url.slice('files:'.length), ttlSeconds: 0, ...options });
  }
  const { SqliteTaskStore } = await import('a2a-nest/sqlite');
  return new SqliteTaskStore({ path: url.slice('sqlite:'.length), ...options });
}
