import { randomUUID } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { SqliteTaskStore } from 'a2a-nest/sqlite';
import Database from 'better-sqlite3';
import { TaskState } from '../../../protocol/task-state.js';
import { describeTaskStore } from '../../../testing/store-contract.js';
import { head, StoreDriver, until } from '../../../testing/store-contract/store-driver.js';
import { StoreFormatError } from '../../task-store.js';
import { listQueries } from '../search-queries.js';
import { SQLITE, sqliteMigration } from './sqlite-dialect.js';

const folder = mkdtempSync(join(tmpdir(), 'a2a-sqlite-'));
const newPath = () => join(folder, `${randomUUID()}.db`);
const shared = newPath();
afterAll(() => rmSync(folder, { recursive: true }));

describeTaskStore('SqliteTaskStore', {
  create: () => new SqliteTaskStore({ path: shared }),
  expiring: (ttlSeconds) => new SqliteTaskStore({ path: shared, ttlSeconds }),
  replica: () => new SqliteTaskStore({ path: shared }),
});

describe('SqliteTaskStore', () => {
  const opened: { close(): unknown }[] = [];
  afterEach(() => Promise.all(opened.splice(0).map((each) => each.close())));

  async function open(options) {
    const store = new SqliteTaskStore(options);
    await store.open();
    opened.push(store);
    return new StoreDriver(store, store);
  }

  function inspect(path) {
    const file = new Database(path);
    opened.push(file);
    return file;
  }

  it('refuses a newer format and leaves the file as it was', async () => {
    const path = newPath();
    new Database(path).exec('create table a2a_format as select 2 as version').close();
    const before = readFileSync(path);
    await expect(open({ path })).rejects.toThrow(StoreFormatError);
    await expect(open({ path })).rejects.toThrow(/has format 2.*up to format 1/);
    expect(readFileSync(path)).toEqual(before);
  });

  it('makes no tables with migrate: false, and runs on those of migrationSql()', async () => {
    const path = newPath();
    await expect(open({ path, migrate: false })).rejects.toThrow(/migrationSql\(\)/);
    inspect(path).exec(new SqliteTaskStore({ path }).migrationSql());
    const driver = await open({ path, migrate: false });
    expect(await driver.log(await driver.create())).toEqual(['1']);
  });

  it("waits for another process's lock without stopping the event loop", async () => {
    const path = newPath();
    const driver = await open({ path });
    const other = inspect(path).exec('begin immediate');
    const creating = driver.create();
    setImmediate(() => other.exec('commit'));
    expect(await driver.log(await creating)).toEqual(['1']);
  });

  it("deletes expired tasks, logs and claims, and leaves another agent's tasks", async () => {
    const path = newPath();
    const [brief, lasting] = [await open({ path, ttlSeconds: 0.05 }), await open({ path })];
    const finished = { head: head(TaskState.Completed), claim: { key: 'claim', ttlMs: 1 } };
    const kept = await lasting.create(finished);
    await brief.create(finished);
    const counts = inspect(path)
      .prepare(
        `select (select count(*) from a2a_tasks), (select count(*) from a2a_log),
                (select count(*) from a2a_claims), (select count(*) from a2a_scopes)`,
      )
      .raw();
    await until('the rows are gone', async () => {
      await brief.due();
      return String(counts.get()) === '1,1,0,0';
    });
    expect(await lasting.log(kept)).toEqual(['1']);
  });

  it.each([
    [{}, 'a2a_tasks_by_time (scope=?)'],
    [
      { before: { updatedAt: 1, id: 'a' } },
      'a2a_tasks_by_time (scope=? AND (updated_at,id)<(?,?))',
    ],
    [{ state: TaskState.Failed }, 'a2a_tasks_by_state (scope=? AND state=?)'],
    [{ context: 'c', state: TaskState.Failed }, 'a2a_tasks_by_context (scope=? AND context=?)'],
  ])('lists %j from an index, without sorting tasks or reading chunks', (filter, search) => {
    const file = inspect(':memory:').exec(sqliteMigration());
    const query = { agent: 'a', scope: 's', limit: 10, artifacts: false, count: false, ...filter };
    const { sql, parameters } = listQueries(SQLITE, query, 1000)[0]!.compile();
    const steps = file.prepare(`explain query plan ${sql}`).all(parameters);
    const plan = steps.map((step) => step['detail']).join('\n');
    expect(plan).toContain(search);
    expect(plan).toContain('a2a_log_without_artifacts');
    expect(plan).not.toMatch(/SCAN|FOR ORDER BY/);
  });

  it('names the path that it cannot open', async () => {
    const text = newPath();
    writeFileSync(text, 'This is not a database, though it is long enough to be read as one.');
    await expect(open({ path: text })).rejects.toThrow(`${text}: file is not a database`);
    const lost = join(folder, 'missing', 'tasks.db');
    await expect(open({ path: lost })).rejects.toThrow(/missing.*directory does not exist/);
  });

  it.each([
    [undefined, /needs the path/],
    [{ path: '' }, /needs the path/],
    [{ path: 'tasks.db', synchronous: 'off' }, /synchronous/],
    [{ path: 'tasks.db', ttlSeconds: -1 }, /ttlSeconds/],
  ])('refuses the options %j', (options, message) => {
    expect(() => new SqliteTaskStore(options as never)).toThrow(message);
  });
});
