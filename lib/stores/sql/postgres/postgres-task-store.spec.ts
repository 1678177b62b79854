import { readFileSync, writeFileSync } from 'node:fs';
import { Logger } from '@nestjs/common';
import { PostgresTaskStore } from 'a2a-nest/postgres';
import pg from 'pg';
import {
  describeWithPostgres,
  queryOnce,
  startPostgres,
  type PostgresServer,
} from '../../../../test/support/postgres-server.js';
import { TaskState } from '../../../protocol/task-state.js';
import { describeTaskStore } from '../../../testing/store-contract.js';
import {
  commit,
  head,
  HOUR,
  StoreDriver,
  T0,
  until,
} from '../../../testing/store-contract/store-driver.js';
import { StoreFormatError } from '../../task-store.js';

Logger.overrideLogger(false);

describeWithPostgres('PostgresTaskStore', () => {
  let server: PostgresServer;
  let sharedUrl: string;
  const stores: PostgresTaskStore[] = [];
  const pools: pg.Pool[] = [];

  beforeAll(async () => {
    server = await startPostgres({ settings: { autovacuum: 'off' } });
    // A locale that sorts unlike bytes, as most production databases have.
    sharedUrl = await server.createDatabase(
      "template template0 locale_provider icu icu_locale 'en-u-kn-ka-shifted'",
    );
  });
  afterEach(async () => {
    await Promise.all(stores.splice(0).map((store) => store.close()));
    await Promise.all(pools.splice(0).map((each) => each.end()));
  });
  afterAll(() => server?.stop());

  function pool(connectionString = sharedUrl, max = 4) {
    pools.push(new pg.Pool({ connectionString, max }));
    return pools.at(-1)!;
  }

  async function open(on = pool(), options = {}) {
    const store = new PostgresTaskStore(on, options);
    await store.open();
    stores.push(store);
    return store;
  }

  const drive = (store, replica = store) => new StoreDriver(store, replica);
  const times = <T>(length: number, make: (at: number) => T) =>
    Array.from({ length }, (_, at) => make(at));

  describeTaskStore('PostgresTaskStore', {
    create: () => new PostgresTaskStore(pool()),
    expiring: (ttlSeconds) => new PostgresTaskStore(pool(), { ttlSeconds }),
    replica: () => new PostgresTaskStore(pool(sharedUrl, 1)),
  });

  it.each([{}, { schema: 'Agent-Tasks' }])(
    'migrates once when replicas boot together with %j',
    async (options) => {
      const url = await server.createDatabase();
      const replicas = await Promise.all(times(6, () => open(pool(url), options)));
      const driver = drive(replicas[0], replicas[5]);
      expect(await driver.log(await driver.create())).toEqual(['1']);
      const table = `"${options.schema ?? 'public'}".a2a_format`;
      expect(await queryOnce(url, `table ${table}`)).toEqual([{ version: 1 }]);
    },
  );

  it('runs with migrate: false, as a role that may only use the tables', async () => {
    const url = await server.createDatabase();
    await expect(open(pool(url), { migrate: false })).rejects.toThrow(/migrationSql\(\)/);
    await queryOnce(url, new PostgresTaskStore(pool(url)).migrationSql());
    await queryOnce(
      url,
      `create role agent login;
       grant select, insert, update, delete on all tables in schema public to agent`,
    );
    const driver = drive(await open(pool(url.replace('postgres@', 'agent@')), { migrate: false }));
    expect(await driver.log(await driver.create())).toEqual(['1']);
  });

  it('refuses a newer format, and adds nothing to it', async () => {
    const url = await server.createDatabase();
    await queryOnce(url, 'create table a2a_format as select 2 as version');
    await expect(open(pool(url))).rejects.toThrow(StoreFormatError);
    const tables = "select tablename from pg_tables where schemaname = 'public'";
    expect(await queryOnce(url, tables)).toEqual([{ tablename: 'a2a_format' }]);
  });

  it('refuses at boot what would fail under load', async () => {
    const latin = await server.createDatabase("template template0 encoding 'LATIN1'");
    await expect(open(pool(latin))).rejects.toThrow(/UTF8.*LATIN1/);
    const serial = `${sharedUrl}?options=-c%20default_transaction_isolation%3Dserializable`;
    await expect(open(pool(serial))).rejects.toThrow(/read committed.*serializable/);
    expect(() => new PostgresTaskStore(new pg.Client() as never)).toThrow(/needs a Pool/);
    expect(() => new PostgresTaskStore(pool(), { schema: 'a"b' })).toThrow(/schema/);
  });

  it('rejects while the server is down, and then stores and hears again', async () => {
    const driver = drive(await open(), await open());
    const key = await driver.create();
    const heard: number[] = [];
    driver.replica.watch(key, (version) => heard.push(version));

    await server.kill();
    try {
      await expect(driver.append(key, 1)).rejects.toThrow();
      await expect(driver.log(key)).rejects.toThrow();
      await expect(driver.list()).rejects.toThrow();
      await expect(driver.due()).rejects.toThrow();
    } finally {
      await server.start();
    }

    await until('the watcher is told of the gap', () => heard.includes(Infinity));
    let version = 1;
    await until('it hears of a commit', async () => {
      await driver.put(key, version++);
      return heard.some((each) => each > 1 && each < Infinity);
    });
    expect(await driver.log(key)).toHaveLength(version);
  });

  it('listens with the password of its pool', async () => {
    const [{ hba_file: rules }] = await queryOnce(sharedUrl, 'show hba_file');
    await queryOnce(sharedUrl, "create role guarded login superuser password 'secret'");
    writeFileSync(rules, `host all guarded all scram-sha-256\n${readFileSync(rules)}`);
    await server.restart();
    const database = new URL(sharedUrl).pathname.slice(1);
    const { host, port } = server;
    pools.push(new pg.Pool({ host, port, database, user: 'guarded', password: 'secret' }));
    const listening = await open(pools.at(-1));
    const driver = drive(await open());
    const key = driver.key();
    const heard = new Promise((resolve) => listening.watch(key, resolve));
    await driver.create({}, key);
    expect(await heard).toBe(1);
  });

  it('announces a batch that is too large for one notification', async () => {
    const driver = drive(await open(), await open());
    const unheard = new Set(times(500, () => driver.key({ scope: 's'.repeat(200) })));
    const commits = [...unheard].map((key) => commit(key, 0));
    for (const key of unheard) driver.replica.watch(key, () => unheard.delete(key));
    await driver.store.append(commits);
    await until('every watcher has heard', () => unheard.size === 0);
  });

  it('lets replicas write the same tasks and scopes in opposite orders', async () => {
    const driver = drive(await open(), await open());
    const newKeys = () => times(60, (at) => driver.key({ scope: `scope${at % 6}` }));
    for (let round = 0; round < 10; round++) {
      const old = newKeys();
      await driver.store.append(old.map((key) => commit(key, 0)));
      const commits = [
        ...old.map((key) => commit(key, 1, { head: head(TaskState.Completed) })),
        ...newKeys().map((key) => commit(key, 0, { claim: { key: key.id, ttlMs: HOUR } })),
      ];
      const results = await Promise.all([
        driver.store.append(commits),
        driver.replica.append(commits.toReversed()),
      ]);
      expect(results.flat().filter(({ outcome }) => outcome === 'stored')).toHaveLength(120);
    }
  });

  it('deletes expired tasks, logs and claims', async () => {
    const url = await server.createDatabase();
    const driver = drive(await open(pool(url), { ttlSeconds: 0.05 }));
    const finished = (key) =>
      commit(key, 0, { head: head(TaskState.Completed), claim: { key: key.id, ttlMs: 1 } });
    await driver.store.append(times(1_200, () => finished(driver.key())));
    const anyRow = ['tasks', 'log', 'claims', 'scopes'].map((table) => `select from a2a_${table}`);
    await until('the rows are gone', async () => {
      await driver.due();
      return (await queryOnce(url, anyRow.join(' union all '))).length === 0;
    });
  });

  it('reads no more rows than it needs, though the statistics say the tables are empty', async () => {
    const connection = pool(await server.createDatabase(), 1);
    const driver = drive(await open(connection));
    await connection.query('vacuum analyze');
    const rowsRead = async () => {
      await connection.query('select pg_stat_force_next_flush()');
      const { rows } = await connection.query(
        `select (select sum(idx_tup_read) from pg_stat_user_indexes)
              + (select sum(seq_tup_read) from pg_stat_user_tables) as total`,
      );
      return Number(rows[0].total);
    };
    const send = async (count: number, from: number) => {
      const keys = times(count, () => driver.key());
      const start = (key) =>
        commit(key, 0, { dueInMs: HOUR, maxUnfinished: 1e6, claim: { key: key.id, ttlMs: HOUR } });
      const finish = (key, at) =>
        commit(key, 1, { dueInMs: null, head: head(TaskState.Completed, T0 + from + at) });
      await driver.store.append(keys.map(start));
      await driver.store.append(keys.map(finish));
      return keys[0]!;
    };
    await send(3_000, 0);
    const streamed = await driver.create({ head: head(TaskState.Working, T0 + 4_000) });
    for (let after = 1; after < 200; after++)
      await driver.put(streamed, after, { kind: 'artifacts' });

    const before = await rowsRead();
    await driver.log(await send(10, 3_000));
    await driver.due();
    for (const filter of [
      {},
      { before: { updatedAt: T0 + 100, id: 'a' } },
      { state: TaskState.Completed },
      { state: TaskState.Failed },
      { context: 'context' },
      { context: 'other', state: TaskState.Completed },
      { updatedSince: T0 + 3_005 },
    ]) {
      await driver.list({ ...filter, limit: 10, count: false, artifacts: false });
    }
    const read = (await rowsRead()) - before;
    expect(read).toBeGreaterThan(0);
    expect(read).toBeLessThan(500);
  });
});
