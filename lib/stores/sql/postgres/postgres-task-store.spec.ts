import { randomBytes } from 'node:crypto';
import { Logger } from '@nestjs/common';
import { PostgresTaskStore } from 'a2a-nest/postgres';
import pg from 'pg';
import { describeWithPostgres, queryOnce } from '../../../../test/support/postgres-server.js';
import { usePostgres } from '../../../../test/support/postgres-stores.js';
import { TaskState } from '../../../protocol/task-state.js';
import { describeTaskStore } from '../../../testing/store-contract.js';
import {
  commit,
  compaction,
  dueIn,
  finished,
  head,
  HOUR,
  StoreDriver,
  T0,
  times,
  until,
} from '../../../testing/store-contract/store-driver.js';
import { StoreFormatError } from '../../task-store.js';
import { FUNCTIONS } from './postgres-functions.js';

Logger.overrideLogger(false);

const drive = (store, replica = store) => new StoreDriver(store, replica);
const noise = (length: number) => randomBytes(length).toString('base64').slice(0, length);

describeWithPostgres('PostgresTaskStore', () => {
  const postgres = usePostgres({ autovacuum: 'off', wal_level: 'logical' });
  const { open } = postgres;
  let sharedUrl: string;

  beforeAll(async () => {
    // A locale that sorts unlike bytes, as most production databases have.
    sharedUrl = await postgres.server.createDatabase(
      "template template0 locale_provider icu icu_locale 'en-u-kn-ka-shifted'",
    );
    // It makes PostgreSQL refuse an update of any table that has no primary key.
    await queryOnce(sharedUrl, 'create publication p for all tables');
  });

  /** A counter of the database. Connections report theirs when they end, so `store` is reopened. */
  async function counted(url: string, store: PostgresTaskStore, query: string) {
    await store.close();
    const others =
      'select from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()';
    await until('they have ended', async () => (await queryOnce(url, others)).length === 0);
    const [{ total }] = await queryOnce(url, `select (${query}) as total`);
    await store.open();
    return Number(total);
  }

  describeTaskStore('PostgresTaskStore', {
    create: () => new PostgresTaskStore(sharedUrl),
    expiring: (ttlSeconds) => new PostgresTaskStore(sharedUrl, { ttlSeconds }),
    replica: () => new PostgresTaskStore(new pg.Pool({ connectionString: sharedUrl, max: 1 })),
    async spoil(spoiled) {
      await queryOnce(
        sharedUrl,
        `alter table a2a_commits drop constraint if exists sound,
         add constraint sound check (data not like '%spoiled') not valid`,
      );
      return { ...spoiled, data: `${spoiled.data} spoiled` };
    },
    damage: ({ id }) =>
      queryOnce(
        sharedUrl,
        'delete from a2a_commits where task = (select number from a2a_tasks where id = $1)',
        [id],
      ),
  });

  it.each([
    ['P0001', 'refused'],
    ['A2A01', 'refused'],
    ['54000', 'refused'],
    ['53100', 'rejected'],
    ['57014', 'rejected'],
  ])('takes the error %s of one commit in a batch as %s', async (code, expected) => {
    const url = await postgres.server.createDatabase();
    const driver = drive(await open(url));
    await queryOnce(
      url,
      `create function fail() returns trigger language plpgsql as
       $$ begin raise 'Not %', new.data using errcode = '${code}'; end $$;
       create trigger fail before insert on a2a_commits for each row
       when (new.data like '%secret') execute function fail()`,
    );
    const commits = times(9, (at) => commit(driver.key(), 0, { data: at === 5 ? 'secret' : 'x' }));
    const appending = driver.store.append(commits);
    if (expected === 'rejected') return expect(appending).rejects.toMatchObject({ code });
    const refused = { outcome: 'refused', reason: `PostgreSQL answered ${code}` };
    expect(await appending).toEqual(
      times(9, (at) => (at === 5 ? refused : { outcome: 'stored', version: 1 })),
    );
  });

  it('gives every table a primary key', async () => {
    await open(sharedUrl);
    const tables = await queryOnce(
      sharedUrl,
      `select exists (select from pg_index where indrelid = pg_class.oid and indisprimary) as keyed
       from pg_class where relkind = 'r' and relname like 'a2a%'`,
    );
    expect(tables).toEqual(times(6, () => ({ keyed: true })));
  });

  it('keeps the tables of each schema apart', async () => {
    const url = await postgres.server.createDatabase();
    const driver = drive(await open(url, { schema: 'Agent-Tasks' }), await open(url));
    const key = await driver.create();
    expect(await driver.log(key)).toBeUndefined();
    await driver.replica.append([commit(key, 0)]);
    await queryOnce(url, 'delete from "Agent-Tasks".a2a_tasks');
    expect(await driver.log(key)).toEqual(['1']);
    expect(await queryOnce(url, 'table "Agent-Tasks".a2a_commits')).toEqual([]);
  });

  it("adds a function that it lacks, and leaves another release's", async () => {
    const url = await postgres.server.createDatabase();
    const driver = drive(await open(url));
    const key = await driver.create();
    await queryOnce(url, `alter function ${FUNCTIONS.append.name} rename to a2a_append_00000000`);
    await expect(open(url, { migrate: false })).rejects.toThrow(/functions.*migrationSql\(\)/);
    await open(url);
    await driver.put(key, 1);
    const names = "select from pg_proc where proname like 'a2a_append%'";
    expect(await queryOnce(url, names)).toHaveLength(2);
  });

  it('refuses a newer format, and adds nothing to it', async () => {
    const url = await postgres.server.createDatabase();
    await queryOnce(url, 'create table a2a_format as select 3 as version');
    await expect(open(url)).rejects.toThrow(StoreFormatError);
    const sql = new PostgresTaskStore(url).migrationSql();
    await expect(queryOnce(url, sql)).rejects.toThrow(/have format 3/);
    const tables = "select tablename from pg_tables where schemaname = 'public'";
    expect(await queryOnce(url, tables)).toEqual([{ tablename: 'a2a_format' }]);
  });

  it('refuses at boot what would fail under load', async () => {
    const latin = await postgres.server.createDatabase("template template0 encoding 'LATIN1'");
    await expect(open(latin)).rejects.toThrow(/UTF8.*LATIN1/);
    const serial = `${sharedUrl}?options=-c%20default_transaction_isolation%3Dserializable`;
    await expect(open(serial)).rejects.toThrow(/read committed.*serializable/);
  });

  it.each([
    [new pg.Client(), {}, /needs a postgres:\/\/ URL, or a Pool/],
    ['mysql://db/app', {}, /needs a postgres:\/\/ URL, or a Pool/],
    ['postgres://db/app', { schema: 'a"b' }, /option schema is wrong/],
    ['postgres://db/app', { listen: 'db' }, /option listen is wrong/],
    ['postgres://db/app', { ttl: 1 }, /no option ttl/],
  ])('refuses wrong arguments (%#)', (address, options, message) => {
    expect(() => new PostgresTaskStore(address as never, options)).toThrow(message);
  });

  it('tells the time in microseconds', async () => {
    const store = await open(sharedUrl);
    const clock = await Promise.all(times(10, () => store.now()));
    expect(clock.every(Number.isInteger)).toBe(true);
    expect(clock.some((time) => time % 1000 !== 0)).toBe(true);
  });

  it('announces a batch that is too large for one notification', async () => {
    const driver = drive(await open(sharedUrl), await open(sharedUrl));
    const unheard = new Set(times(500, () => driver.key({ scope: `.${'s'.repeat(199)}` })));
    const commits = [...unheard].map((key) => commit(key, 0));
    for (const key of unheard) driver.replica.watch(key, () => unheard.delete(key));
    await driver.store.append(commits);
    await until('every watcher has heard', () => unheard.size === 0);
  });

  it('lets replicas write and delete the same tasks in opposite orders, with no deadlock', async () => {
    const url = await postgres.server.createDatabase();
    const driver = drive(await open(url), await open(url));
    const newKeys = () => times(60, (at) => driver.key({ scope: `t${at % 2}.o${at % 3}` }));
    for (let round = 0; round < 10; round++) {
      const [old, doomed] = [newKeys(), newKeys()];
      await driver.store.append([...old, ...doomed].map((key) => commit(key, 0)));
      const commits = [
        ...old.map((key) => commit(key, 1, finished())),
        ...newKeys().map((key) => commit(key, 0, { claim: { key: key.id, ttlMs: HOUR } })),
      ];
      const late = doomed.map((key) => commit(key, 1));
      const [one, other] = await Promise.all([
        driver.store.append([...commits, ...late]),
        driver.replica.append(commits.toReversed()),
        driver.replica.delete(doomed),
      ]);
      const results = [...one.slice(0, commits.length), ...other];
      expect(results.filter(({ outcome }) => outcome === 'stored')).toHaveLength(120);
    }
    await (driver.replica as PostgresTaskStore).close();
    const deadlocks = 'select deadlocks from pg_stat_database where datname = current_database()';
    expect(await counted(url, driver.store, deadlocks)).toBe(0);
    expect(await counted(url, driver.store, 'select sum(unfinished) from a2a_counts')).toBe(600);
  });

  it('refuses a commit with a line break, and stores the rest of its batch', async () => {
    const driver = drive(await open(await postgres.server.createDatabase()));
    const keys = times(3, () => driver.key());
    const results = await driver.store.append(
      keys.map((key, at) => commit(key, 0, { summary: at === 1 ? 'one\ntwo' : 'one' })),
    );
    expect(results.map(({ outcome }) => outcome)).toEqual(['stored', 'refused', 'stored']);
    expect(await driver.log(keys[2])).toEqual(['1']);
  });

  it('leaves no row of a task that expired or was deleted', async () => {
    const url = await postgres.server.createDatabase();
    const driver = drive(await open(url, { ttlSeconds: 0.05 }));
    const extras = { summary: 'summary', blobs: [{ name: 'file', data: 'bytes' }] };
    const anyRow = ['tasks', 'commits', 'summaries', 'blobs', 'counts']
      .map((table) => `select from a2a_${table}`)
      .join(' union all ');
    await driver.store.delete([await driver.create(extras)]);
    await driver.store.checkWritable();
    expect(await queryOnce(url, anyRow)).toEqual([]);

    await driver.store.append(
      times(1_200, () => commit(driver.key(), 0, { ...finished(), ...extras })),
    );
    await until('the rows are gone', async () => {
      await driver.due();
      return (await queryOnce(url, anyRow)).length === 0;
    });
  });

  it('reads no more rows than it needs, though the statistics say the tables are empty', async () => {
    const url = await postgres.server.createDatabase();
    const store = await open(url);
    const driver = drive(store);
    await queryOnce(url, 'vacuum analyze');
    const send = async (count: number, from: number) => {
      const keys = times(count, () => driver.key());
      const start = (key) =>
        commit(key, 0, {
          due: dueIn(HOUR),
          maxUnfinished: 1e6,
          claim: { key: key.id, ttlMs: HOUR },
        });
      const finish = (key, at) => commit(key, 1, { due: null, ...finished(T0 + from + at) });
      await store.append(keys.map(start));
      await store.append(keys.map(finish));
      return keys[0]!;
    };
    const rare = { head: head(TaskState.Failed, T0 - 1, 'context', 'rare') };
    await driver.create(rare, driver.key({ scope: 'tenant.rare' }));
    const early = await send(3_000, 0);
    const streamed = await driver.create({ head: head(TaskState.Working, T0 + 4_000) });
    for (let after = 1; after < 600; after++) await driver.put(streamed, after, { control: false });
    // The first scan to pass the entry of a replaced row marks it, and later ones skip it.
    await Promise.all([driver.list({ count: false }), driver.search()]);

    const rowsRead = `select sum(idx_tup_read) + (select sum(seq_tup_read) from pg_stat_user_tables)
                      from pg_stat_user_indexes`;
    const before = await counted(url, store, rowsRead);
    await driver.log(await send(10, 3_000));
    await driver.page(streamed, 'oldest', 20);
    await driver.due();
    const place = { before: { updatedAt: T0 + 100, id: 'a' } };
    const states = [{ state: TaskState.Completed }, { state: TaskState.Failed }];
    for (const filter of [{}, place, ...states, { context: 'context' }, { context: 'other' }]) {
      await driver.list({ ...filter, limit: 5, count: false });
    }
    expect((await driver.list({ limit: 5 })).total).toBe(3_011);
    await driver.list({ updatedSince: T0 + 3_005, limit: 5 });
    const owners = [{ owner: 'owner' }, { owner: 'rare' }, { owner: 'rare', tenant: 'tenant' }];
    for (const filter of [{}, place, ...states, ...owners, { skill: 'rare' }, { id: early.id }]) {
      expect(await driver.search({ ...filter, limit: 5 })).not.toEqual([]);
    }
    await store.delete([early]);
    const read = (await counted(url, store, rowsRead)) - before;
    expect(read).toBeGreaterThan(0);
    expect(read).toBeLessThan(500);
  });

  it('loads no blob and no large commit that it does not give out', async () => {
    const url = await postgres.server.createDatabase();
    const store = await open(url);
    const driver = drive(store);
    const blobs = [{ name: 'file', data: noise(1e6) }];
    const key = await driver.create({ data: noise(1e6), blobs });
    const loaded = 'select sum(toast_blks_read + toast_blks_hit) from pg_statio_user_tables';
    const before = await counted(url, store, loaded);
    expect(await driver.page(key, 'oldest', 1000)).toMatchObject({ nextBytes: 1e6 + 8 });
    await driver.list();
    await driver.put(key, 1, { control: false });
    expect(await driver.append(key, 1, { overtakes: true })).toMatchObject({ version: 3 });
    expect(await counted(url, store, loaded)).toBe(before);
    await store.readBlobs(key, ['file']);
    expect(await counted(url, store, loaded)).toBeGreaterThan(before);
  });

  it('writes little for a token, whatever the summary holds', async () => {
    const url = await postgres.server.createDatabase();
    const store = await open(url);
    const driver = drive(store);
    const key = await driver.create({ summary: noise(1_500), due: dueIn(HOUR) });
    const wal = "select pg_current_wal_insert_lsn() - '0/0'";
    const before = await counted(url, store, wal);
    for (let after = 1; after <= 300; after++) await driver.put(key, after, { control: false });
    expect(((await counted(url, store, wal)) - before) / 300).toBeLessThan(1_000);
    const inPage = "select n_tup_hot_upd from pg_stat_user_tables where relname = 'a2a_tasks'";
    expect(await counted(url, store, inPage)).toBe(300);
    await driver.put(key, 301, compaction(302));
    expect(await queryOnce(url, 'select version from a2a_commits')).toEqual([{ version: 302 }]);
  });
});
