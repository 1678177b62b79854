import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Logger } from '@nestjs/common';
import { PostgresTaskStore } from 'a2a-nest/postgres';
import { SqliteTaskStore } from 'a2a-nest/sqlite';
import Database from 'better-sqlite3';
import pg from 'pg';
import { describeWithPostgres, queryOnce } from '../../../test/support/postgres-server.js';
import { usePostgres } from '../../../test/support/postgres-stores.js';
import { startRelay } from '../../../test/support/tcp-relay.js';
import { TaskState } from '../../protocol/task-state.js';
import { commit, HOUR, position, times, until } from '../../testing/store-contract/store-driver.js';
import { storeKey } from '../store-keys.js';
import type { LogPage, TaskKey } from '../task-store.js';
import type { SqlTaskStore, SqlTaskStoreOptions } from './sql-task-store.js';

/** A database, with one connection that stays open as another process's would. */
interface Subject {
  store(options?: SqlTaskStoreOptions): SqlTaskStore;
  /** Runs one statement with values, or a script without. */
  run(sql: string, values?: unknown[]): Promise<Record<string, unknown>[]>;
}

const fixture = (name: string) => readFileSync(`test/fixtures/format-1/${name}`, 'utf8');
const agent = 'default';
const SKILLS = [
  'orders.refund',
  'a"b\\',
  '\0\ud800 ü',
  'x'.repeat(48),
  'x'.repeat(49),
  'y'.repeat(2000),
];

const opened: { close(): unknown }[] = [];
const closeAll = () => Promise.all(opened.splice(0).map((each) => each.close()));

async function open(subject: Subject, options?: SqlTaskStoreOptions) {
  const store = subject.store(options);
  await store.open();
  opened.push(store);
  return store;
}

/** Adds to the fixture's three tasks one for each awkward skill, as release 0.1 wrote them. */
async function addTasks({ run }: Subject, identity: string) {
  for (const [at, skill] of SKILLS.entries()) {
    const [number, id] = [10 + at, randomUUID()];
    const data = JSON.stringify([
      { t: 'task', format: 1, contextId: `,"skill":"decoy"${'c'.repeat(at * 400)}`, skill },
      { t: 'input', data: { a: 1, skill: 'decoy' }, text: '\0\ud800'.repeat(at === 0 ? 1e6 : 1) },
    ]);
    await run(`insert into a2a_log values (${number}, 1, 'control', '${data}');
      insert into a2a_tasks ${identity} values (${number}, 'default/t.bob/${id}', 'default', 'default/t.bob', '${id}',
        'context', 'TASK_STATE_FAILED', ${at}, 1, 1, 1, 1, null, ${Date.now() - at * HOUR})`);
  }
  await run(`update a2a_claims set expires_at = ${Date.now() + HOUR}`);
}

/** Notes what a database of format 1 holds, and gives the check that a store has all of it. */
async function remember(subject: Subject) {
  const tasks = await subject.run('select * from a2a_tasks order by number');
  const log = await subject.run('select * from a2a_log order by task, version');
  const claims = await subject.run('select * from a2a_claims');
  const keyOf = (name): TaskKey => ({ agent, scope: name.split('/')[1], id: name.split('/')[2] });
  const [, paused, running] = tasks.map(({ name }) => keyOf(name)) as [TaskKey, TaskKey, TaskKey];

  return async (store: SqlTaskStore) => {
    for (const task of tasks) {
      const { version, state } = task;
      const key = keyOf(task.name);
      const commits = log
        .filter((row) => row.task === task.number)
        .map(({ data }) => data as string);
      const [page] = (await store.read([{ key, from: 'snapshot' }], 1e8)) as [LogPage];
      expect([page.version, page.first]).toEqual([version, 1]);
      expect(page.commits.join('\n') === commits.join('\n')).toBe(true);
      const listed = { key, state, version, updatedAt: Number(task.updated_at) };
      const skill = storeKey(JSON.parse(commits[0]!)[0].skill);
      const [tenant, owner] = key.scope.split('.');
      expect(await store.search({ agent, skill, limit: 9 })).toEqual([listed]);
      expect(await store.search({ agent, tenant, owner, limit: 9 })).toContainEqual(listed);
      const query = { ...key, context: task.context as string, limit: 9, count: false };
      expect((await store.list(query)).tasks).toContainEqual(listed);
    }
    expect(await store.due(agent, 'urgent', 9)).toEqual([{ key: running, version: 4 }]);

    const fresh = (more) => commit({ ...paused, id: randomUUID() }, 0, more);
    const repeats = claims.map(({ name }) =>
      fresh({ claim: { key: keyOf(name).id, ttlMs: HOUR } }),
    );
    expect(await store.append(repeats)).toEqual(
      claims.map(({ task }) => ({ outcome: 'duplicate', id: keyOf(task).id })),
    );
    const added = fresh({ maxUnfinished: 3 });
    expect(await store.append([fresh({ maxUnfinished: 2 }), added])).toEqual([
      { outcome: 'full', limit: 'scope' },
      { outcome: 'stored', version: 1 },
    ]);
    expect(await store.read([{ key: added.key, from: 'oldest' }], 99)).toMatchObject([
      { commits: [added.data] },
    ]);
    const overtaking = [paused, running].map((key) =>
      commit(key, position(1, ''), { overtakes: true }),
    );
    expect(await store.append(overtaking)).toEqual([
      { outcome: 'stale' },
      { outcome: 'stored', version: 5 },
    ]);
  };
}

function migrates<S extends Subject>(name: string, empty: () => Promise<S>) {
  const format1 = async () => {
    const subject = await empty();
    await subject.run(`${fixture(`${name}.sql`)}${name === 'postgres' ? 'reset all' : ''}`);
    await addTasks(subject, name === 'postgres' ? 'overriding system value' : '');
    return Object.assign(subject, { expectAllIn: await remember(subject) });
  };

  it('opens format 1 whole when replicas boot together', async () => {
    const subject = await format1();
    const replicas = await Promise.all(times(4, () => open(subject)));
    await subject.expectAllIn(replicas[3]!);
  });

  it('makes the tables once when replicas boot together on an empty database', async () => {
    const subject = await empty();
    const [one, other] = await Promise.all(times(4, () => open(subject)));
    await one!.append([commit({ agent, scope: '.', id: randomUUID() }, 0)]);
    expect(await other!.search({ agent, limit: 9 })).toHaveLength(1);
  });

  it('counts retention from when it began', async () => {
    const store = await open(await format1(), { ttlSeconds: 2.5 * 3600 });
    expect((await store.list({ agent, scope: 't.bob', limit: 9, count: true })).total).toBe(3);
    expect(await store.search({ agent, state: TaskState.InputRequired, limit: 9 })).toHaveLength(1);
  });

  it('boots with migrate: false once migrationSql() has been applied', async () => {
    const [old, blank] = [await format1(), await empty()];
    for (const subject of [old, blank]) {
      await expect(open(subject, { migrate: false })).rejects.toThrow(/migrationSql\(\)/);
      await subject.run(`begin; ${subject.store().migrationSql()} commit`);
    }
    await old.expectAllIn(await open(old, { migrate: false }));
    await (await open(blank, { migrate: false })).checkWritable();
  });

  it('names a view that is in its way, and goes on once that is dropped', async () => {
    const subject = await format1();
    await subject.run('create view report as select id from a2a_tasks');
    await expect(open(subject)).rejects.toThrow(/depend on \(view report.*Drop those objects/);
    await subject.run('drop view report');
    await subject.expectAllIn(await open(subject));
  });

  it('fails every statement of a release 0.1 that is still running', async () => {
    const subject = await format1();
    const statements = JSON.parse(fixture(`${name}.statements.json`));
    await subject.run('begin');
    for (const { sql, values } of statements) await subject.run(sql, values);
    await subject.run('rollback');

    const store = await open(subject);
    for (const { sql, values } of statements) {
      await expect(subject.run(sql, values)).rejects.toMatchObject({
        message: expect.stringMatching(/does not exist|no such|has no column/),
      });
    }
    await subject.expectAllIn(store);
  });

  return format1;
}

describe('The migration of SQLite', () => {
  const folder = mkdtempSync(join(tmpdir(), 'a2a-sqlite-'));
  afterEach(closeAll);
  afterAll(() => rmSync(folder, { recursive: true }));

  const format1 = migrates('sqlite', async () => {
    const path = join(folder, `${randomUUID()}.db`);
    const file = new Database(path).exec('pragma journal_mode = wal');
    const prepared = new Map<string, Database.Statement>();
    opened.push(file);
    return {
      path,
      store: (options) => new SqliteTaskStore({ path, ...options }),
      async run(sql, values) {
        if (!values && !sql.startsWith('select')) return (file.exec(sql), []);
        if (!prepared.has(sql)) prepared.set(sql, file.prepare(sql));
        const statement = prepared.get(sql)!;
        return statement.reader ? statement.all(...(values ?? [])) : (statement.run(...values), []);
      },
    } as Subject & { path: string };
  });
  const statementsOf = (subject: Subject) =>
    subject
      .store()
      .migrationSql()
      .split(/;\n(?! |end)/);

  it('starts again after a kill at any point', async () => {
    const subject = await format1();
    const statements = statementsOf(subject).slice(0, -2);
    // With so small a cache, the unfinished transaction reaches the disk.
    const dying = `new (require('better-sqlite3'))(process.argv[1])
      .exec('pragma cache_size = 1;' + process.argv[2]); process.kill(process.pid, 'SIGKILL')`;
    for (let count = statements.length; count > 0; count -= 6) {
      const sql = statements.slice(0, count).join(';\n');
      expect(spawnSync(process.execPath, ['-e', dying, subject.path, sql]).signal).toBe('SIGKILL');
    }
    await subject.expectAllIn(await open(subject));
  });

  it('does no harm when it is applied again, by a tool that goes on after errors', async () => {
    const subject = await format1();
    await (await open(subject)).close();
    for (const sql of statementsOf(subject)) await subject.run(sql).catch(() => undefined);
    await subject.expectAllIn(await open(subject));
  });
});

describeWithPostgres('The migration of PostgreSQL', () => {
  afterEach(closeAll);
  const postgres = usePostgres({ wal_level: 'logical', deadlock_timeout: '100ms' });
  const waiting = "select pid from pg_stat_activity where wait_event = 'relation'";

  const format1 = migrates('postgres', async () => {
    const url = await postgres.server.createDatabase();
    const client = new pg.Client(url);
    await client.connect();
    opened.push({ close: () => client.end() });
    return {
      url,
      store: (options) => new PostgresTaskStore(url, options),
      run: async (sql, values) => (await client.query(sql, values)).rows,
    } as Subject & { url: string };
  });

  it('starts again after a kill just before its end', async () => {
    const subject = await format1();
    await subject.run('begin; table a2a_format');
    const booting = open(subject).catch((error) => error);
    const kill = `select pg_terminate_backend(pid) from (${waiting}) as migration`;
    await until('it is killed', async () => (await queryOnce(subject.url, kill)).length > 0);
    await subject.run('commit');
    expect(await booting).toMatchObject({ code: '57P01' });
    await subject.expectAllIn(await open(subject));
  });

  it('is rolled back if its process dies while the server is at work', async () => {
    const subject = await format1();
    const url = new URL(subject.url);
    const relay = await startRelay(Number(url.port));
    url.port = String(relay.port);
    await subject.run('begin; table a2a_format');
    const booting = postgres.open(url.href).catch((error) => error);
    await until('it waits', async () => (await queryOnce(subject.url, waiting)).length > 0);
    relay.close();
    expect(await booting).toHaveProperty('message');
    await subject.run('commit');
    await subject.run("select pg_advisory_xact_lock(hashtext('a2a-nest migration'))");
    expect(await subject.run('table a2a_format')).toEqual([{ version: 1 }]);
  });

  describe('during a backup', () => {
    afterEach(() => jest.restoreAllMocks());

    async function bootBehindBackup() {
      const subject = await format1();
      const warn = jest.spyOn(Logger.prototype, 'warn').mockImplementation(() => undefined);
      await subject.run("set application_name = 'backup'; begin; table a2a_tasks");
      const booting = open(subject).catch((error) => error);
      await until('it says that it waits', async () => warn.mock.calls.length > 0);
      expect(warn.mock.calls[0]![0]).toMatch(/waits up to 30 s .*\(pid \d+, backup\)/);
      return { subject, booting };
    }

    it('lets release 0.1 write, and goes on when the backup ends', async () => {
      const { subject, booting } = await bootBehindBackup();
      await until('it tries again', async () => (await queryOnce(subject.url, waiting)).length > 0);
      await queryOnce(subject.url, 'update a2a_tasks set version = version');
      await subject.run('commit');
      await subject.expectAllIn(await booting);
    });

    it('ends in an error that names the backup', async () => {
      const { subject, booting } = await bootBehindBackup();
      const now = performance.now.bind(performance);
      jest.spyOn(performance, 'now').mockImplementation(() => now() + HOUR);
      expect((await booting).message).toMatch(/not migrated.*backup\).*Boot again/);
      expect(await subject.run('table a2a_format')).toEqual([{ version: 1 }]);
    });
  });

  it('outlasts a write of release 0.1 that takes its locks in another order', async () => {
    const subject = await format1();
    await subject.run(
      "begin; set local deadlock_timeout = '1h'; update a2a_scopes set unfinished = 2",
    );
    await subject.run('lock table a2a_log in row exclusive mode');
    const sql = `set deadlock_timeout = '1s'; ${subject.store().migrationSql()}`;
    const migrating = queryOnce(subject.url, sql);
    await until('it waits', async () => (await queryOnce(subject.url, waiting)).length > 0);
    await subject.run('update a2a_tasks set version = version; commit');
    await migrating;
    await subject.expectAllIn(await open(subject, { migrate: false }));
  });

  it('works under a publication of all tables, and under the time limits of an app', async () => {
    const subject = await format1();
    await subject.run('create publication p for all tables');
    await subject.run('begin; lock table a2a_log in share update exclusive mode');
    const booting = postgres.open(
      `${subject.url}?statement_timeout=500&lock_timeout=1&query_timeout=500`,
    );
    const longWait = `${waiting} and query_start < now() - interval '600 ms'`;
    await until('it has waited', async () => (await queryOnce(subject.url, longWait)).length > 0);
    await subject.run('commit');
    await booting;
    await subject.expectAllIn(await open(subject));
  });

  it('keeps the rights of a role that may only use the tables, later in its search_path', async () => {
    const subject = await format1();
    await subject.run(`create role "an agent" login; create schema postgres;
      grant select, insert, update, delete on all tables in schema public to "an agent"`);
    await queryOnce(subject.url, subject.store().migrationSql());
    await queryOnce(subject.url, subject.store().migrationSql());
    const url = subject.url.replace('postgres@', 'an%20agent@');
    const store = await postgres.open(url, { migrate: false });
    await store.checkWritable();
    await subject.expectAllIn(store);
    expect(await store.deleteAll({ agent, owner: 'alice' })).toBe(4);
  });
});
