import { readFileSync, writeFileSync } from 'node:fs';
import { Logger } from '@nestjs/common';
import pg from 'pg';
import {
  describeWithPgBouncer,
  startPgBouncer,
  type PgBouncerServer,
} from '../../../../test/support/pgbouncer-server.js';
import {
  describeWithPostgres,
  queryOnce,
  startPostgres,
} from '../../../../test/support/postgres-server.js';
import { usePostgres } from '../../../../test/support/postgres-stores.js';
import { startRelay } from '../../../../test/support/tcp-relay.js';
import {
  commit,
  position,
  StoreDriver,
  times,
  until,
} from '../../../testing/store-contract/store-driver.js';

const warnings: string[] = [];
Logger.overrideLogger({ log() {}, error() {}, warn: (text) => warnings.push(text) });
beforeEach(() => void (warnings.length = 0));

const drive = (store, replica = store) => new StoreDriver(store, replica);
const succeeds = (call: Promise<unknown>) =>
  call.then(
    () => true,
    () => false,
  );

/** Shows that the replica's watchers hear of a task that is created, extended and deleted. */
async function expectToHear(driver: StoreDriver) {
  const key = await driver.create();
  const heard: number[] = [];
  const stop = driver.replica.watch(key, (version) => heard.push(version));
  for (let after = 1; after < 10; after++) {
    heard.length = 0;
    await driver.put(key, after);
    await until('the commit is heard of', () => heard.some((version) => version > after));
  }
  await driver.store.delete([key]);
  await until('the deletion is heard of', () => heard.at(-1) === Infinity);
  stop();
}

describeWithPostgres("PostgresTaskStore's connections", () => {
  const postgres = usePostgres();
  const { open } = postgres;
  const connectionsTo = async (url: string) => {
    const query = 'select from pg_stat_activity where datname = $1';
    return (await queryOnce(postgres.server.url, query, [new URL(url).pathname.slice(1)])).length;
  };

  it('are few, and end when the store closes', async () => {
    const url = await postgres.server.createDatabase();
    const driver = drive(await open(url));
    await Promise.all(times(50, () => Promise.all([driver.create(), driver.list()])));
    expect(await connectionsTo(url)).toBe(7);
    await driver.store.close();
    await until('they have ended', async () => (await connectionsTo(url)) === 0);
  });

  it('announce nothing until a second replica listens, and then miss nothing', async () => {
    const url = await postgres.server.createDatabase();
    const observer = new pg.Client(url);
    const payloads: string[] = [];
    await observer.connect();
    await observer
      .on('notification', ({ payload }) => payloads.push(payload))
      .query('listen a2a_commits');
    const alone = drive(await open(url));
    const key = await alone.create();
    await alone.put(key, 1);

    const driver = drive(alone.store, await open(url));
    await expectToHear(driver);
    await expectToHear(drive(driver.replica, driver.store));
    await until('the commits are announced', () => payloads.some((text) => text.includes('=')));
    expect(payloads.filter((text) => text.includes(key.id))).toEqual([]);
    await observer.end();
  });

  it('own up to unannounced commits when they first hear a replica that was there before', async () => {
    const url = await postgres.server.createDatabase();
    const slowReplica = new pg.Client(url);
    const payloads: string[] = [];
    await slowReplica.connect();
    await slowReplica
      .on('notification', ({ payload }) => payloads.push(payload))
      .query('listen a2a_commits');
    const says = (word: string) => until(word, () => payloads.some((text) => text.endsWith(word)));
    const joiner = drive(await open(url));
    await says('joined');
    await joiner.create();
    await slowReplica.query(`notify a2a_commits, 'slow present'`);
    await says('was-alone');
    await slowReplica.end();
  });

  it('take commits while listings wait', async () => {
    const url = await postgres.server.createDatabase();
    const driver = drive(await open(url));
    const holder = new pg.Client(url);
    await holder.connect();
    await holder.query('begin; lock table a2a_summaries');
    const listings = Promise.all(times(10, () => driver.list()));
    expect(await driver.log(await driver.create())).toEqual(['1']);
    await holder.end();
    await listings;
  });

  it("are made as the app's pool makes them", async () => {
    const { server } = postgres;
    const url = await server.createDatabase();
    await queryOnce(
      url,
      `create role keeper; create schema kept authorization keeper;
       create role guarded login noinherit password 'secret' in role keeper`,
    );
    const [{ hba_file: rules }] = await queryOnce(url, 'show hba_file');
    writeFileSync(rules, `host all guarded all scram-sha-256\n${readFileSync(rules)}`);
    await server.restart();

    class NamedClient extends pg.Client {
      constructor(config) {
        super(Object.assign(Object.create(config), { application_name: 'named' }));
      }
    }
    const pool = new pg.Pool({
      host: server.host,
      port: server.port,
      database: new URL(url).pathname.slice(1),
      user: 'guarded',
      password: async () => 'secret',
      Client: NamedClient as never,
      onConnect: (client) => client.query('set role keeper'),
    }).on('connect', (client) => void client.query('set search_path = kept'));
    await expectToHear(drive(await open(pool), await open(pool)));

    const owners =
      "select distinct schemaname, tableowner from pg_tables where tablename like 'a2a%'";
    expect(await queryOnce(url, owners)).toEqual([{ schemaname: 'kept', tableowner: 'keeper' }]);
    const names =
      "select distinct application_name from pg_stat_activity where usename = 'guarded'";
    expect(await queryOnce(url, names)).toEqual([{ application_name: 'named' }]);
    expect([pool.totalCount, warnings]).toEqual([0, []]);
  });

  it('fail while the server is down, and then store and hear again', async () => {
    const { server } = postgres;
    const driver = drive(await open(server.url), await open(server.url));
    const key = await driver.create();
    const heard: number[] = [];
    driver.replica.watch(key, (version) => heard.push(version));

    await server.kill();
    try {
      await expect(driver.append(key, 1)).rejects.toThrow();
      await expect(driver.log(key)).rejects.toThrow();
      await expect(driver.list()).rejects.toThrow();
      await expect(driver.due()).rejects.toThrow();
      await expect(driver.store.checkWritable()).rejects.toThrow();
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

  describe('in a failover that loses a commit', () => {
    // Only the store's regular checks are put on a clock that the test moves.
    const real = ['Date', 'hrtime', 'nextTick', 'performance', 'queueMicrotask'] as const;
    const timers = ['setImmediate', 'clearImmediate', 'setTimeout', 'clearTimeout'] as const;
    afterEach(() => jest.useRealTimers());

    it.each(['is gone', 'is read-only', 'still takes writes'])(
      'move to the new server when the old one %s',
      async (fate) => {
        const primary = await startPostgres({ settings: { fsync: 'off' } });
        const standby = await primary.startStandby();
        const proxy = await startRelay(primary.port);
        try {
          jest.useFakeTimers({ doNotFake: [...real, ...timers] });
          const driver = drive(await open(primary.url.replace(`${primary.port}`, `${proxy.port}`)));
          const key = await driver.create();
          await standby.catchUp();
          await expect(open(standby.url)).rejects.toThrow(/read-only standby/);
          standby.lag(60_000);
          await driver.put(key, 1, { tag: 'the-lost' });
          await Promise.all(times(9, () => Promise.all([driver.log(key), driver.list()])));
          const heard: number[] = [];
          driver.store.watch(key, (version) => heard.push(version));

          await standby.promote();
          proxy.pointAt(standby.port);
          if (fate === 'is gone') await primary.kill();
          else if (fate === 'still takes writes') jest.advanceTimersByTime(10_000);
          else {
            await queryOnce(primary.url, 'alter system set default_transaction_read_only = on');
            await queryOnce(primary.url, 'select pg_reload_conf()');
          }
          await until('the watcher is told', async () => {
            // Each of these takes a connection that is open, until one of them fails.
            if (fate !== 'still takes writes') {
              await Promise.all(times(3, () => succeeds(driver.store.checkWritable())));
            }
            return heard.includes(Infinity);
          });
          await until('the store answers', () => succeeds(driver.log(key)));

          const versions = await Promise.all(times(9, () => driver.page(key, 'oldest')));
          expect(versions.map((page) => page!.version)).toEqual(times(9, () => 1));
          await driver.put(key, 1);
          const late = await driver.store.append([commit(key, position(2, 'the-lost'))]);
          expect(late).toEqual([{ outcome: 'stale' }]);
          if (fate === 'is gone') return;
          const clients = "select from pg_stat_activity where backend_type = 'client backend'";
          await until(
            'only this query is connected to the old server',
            async () => (await queryOnce(primary.url, clients)).length === 1,
          );
        } finally {
          proxy.close();
          await Promise.all([primary.stop(), standby.stop()]);
        }
      },
    );
  });

  describeWithPgBouncer('through PgBouncer', () => {
    let pooler: PgBouncerServer;
    afterEach(() => pooler.stop());
    const poolerWarnings = () =>
      pooler.log.split('\n').filter((line) => /WARNING|ERROR/.test(line));

    it('poll in transaction mode, and name the remedy once', async () => {
      pooler = await startPgBouncer(postgres.server, 'transaction');
      const url = pooler.through(await postgres.server.createDatabase());
      const driver = drive(await open(url), await open(url));
      await expectToHear(driver);
      const key = await driver.create({ blobs: [{ name: 'file', data: 'bytes' }] });
      await Promise.all(times(20, () => Promise.all([driver.create(), driver.store.now()])));
      await driver.store.checkWritable();
      expect(await driver.store.readBlobs(key, ['file'])).toEqual(['bytes']);
      expect((await driver.list()).total).toBe(21);
      expect(warnings).toEqual(times(2, () => expect.stringMatching(/PgBouncer.*`listen`/)));
      expect(poolerWarnings()).toEqual([]);
    });

    it('listen at an address of their own', async () => {
      pooler = await startPgBouncer(postgres.server, 'transaction');
      const listen = await postgres.server.createDatabase();
      const url = pooler.through(listen);
      await expectToHear(drive(await open(url, { listen }), await open(url, { listen })));
      expect([warnings, poolerWarnings()]).toEqual([[], []]);
    });

    it('listen in session mode', async () => {
      pooler = await startPgBouncer(postgres.server, 'session');
      const url = pooler.through(await postgres.server.createDatabase());
      await expectToHear(drive(await open(url), await open(url)));
      expect([warnings, poolerWarnings()]).toEqual([[], []]);
    });
  });

  it('poll, and say so, when `listen` leads to another database or nowhere', async () => {
    const [url, elsewhere] = [await postgres.server.createDatabase(), postgres.server.url];
    const driver = drive(
      await open(url, { listen: `${url}_missing` }),
      await open(url, { listen: elsewhere }),
    );
    await expectToHear(driver);
    expect(warnings).toEqual([
      expect.stringMatching(/Cannot LISTEN.*does not exist/),
      expect.stringMatching(/Cannot LISTEN.*another server or database/),
    ]);
  });
});
