import { randomUUID } from 'node:crypto';
import { PostgresTaskStore } from 'a2a-nest/postgres';
import { SqliteTaskStore } from 'a2a-nest/sqlite';
import fc from 'fast-check';
import pg from 'pg';
import { describeWithPostgres, startPostgres } from '../../../test/support/postgres-server.js';
import { TaskState } from '../../protocol/task-state.js';
import { head, HOUR, same, T0 } from '../../testing/store-contract/store-driver.js';
import { InMemoryTaskStore } from '../memory/in-memory-task-store.js';
import type { Commit, TaskStore } from '../task-store.js';

const SCOPES = ['a', 'a.b', 'B'];
const IDS = ['0', '1', '2', '3', '4'];
const maybe = <T>(...values: T[]) => fc.constantFrom<T | undefined>(undefined, ...values);

const batch = fc.uniqueArray(
  fc.record({
    scope: fc.constantFrom(...SCOPES),
    id: fc.constantFrom(...IDS),
    after: fc.constantFrom(0, 0, 1, 1, 2, 3),
    data: fc.constantFrom('', '[]', '"\\n"', "ü'😀"),
    kind: fc.constantFrom('artifacts', 'progress', 'control'),
    overtakes: maybe(true),
    state: maybe(TaskState.Working, TaskState.InputRequired, TaskState.Completed),
    time: fc.nat(3),
    dueInMs: maybe(null, HOUR),
    claim: maybe({ key: 'x', ttlMs: HOUR }, { key: 'y', ttlMs: HOUR }),
    maxUnfinished: maybe(1, 2, 3),
  }),
  { selector: ({ scope, id }) => `${scope}/${id}`, maxLength: 12, size: 'max' },
);

function toCommit(agent, { scope, id, state, time, claim, maxUnfinished, ...rest }): Commit {
  const commit = { ...rest, key: { agent, scope, id } } as Commit;
  if (commit.after > 0) return { ...commit, head: state && head(state, T0 + time) };
  return { ...commit, head: head(state ?? TaskState.Submitted, T0 + time), claim, maxUnfinished };
}

async function outcome(store: TaskStore, agent: string, batches: Commit[][]) {
  const results: unknown[] = [];
  for (const commits of batches) results.push(await store.append(commits));
  for (const scope of SCOPES) {
    results.push(await store.list({ agent, scope, limit: 9, artifacts: true, count: true }));
    results.push(await store.read(IDS.map((id) => ({ key: { agent, scope, id }, after: 1 }))));
  }
  return results;
}

// Each database runs the shared statements from a loop of its own, and the two must not drift.
describeWithPostgres('the SQL stores', () => {
  it('answer any batches as the memory store does', async () => {
    const server = await startPostgres({ settings: { fsync: 'off' } });
    const pool = new pg.Pool({ connectionString: server.url });
    const stores = [new SqliteTaskStore({ path: ':memory:' }), new PostgresTaskStore(pool)];
    try {
      await Promise.all(stores.map((store) => store.open()));
      const property = fc.asyncProperty(fc.array(batch, { minLength: 6 }), async (drafts) => {
        const agent = randomUUID();
        // The contract leaves the order within a batch open, and SQL takes new tasks last.
        const batches = drafts.map((each) =>
          each.map((draft) => toCommit(agent, draft)).sort((a, b) => b.after - a.after),
        );
        const expected = await outcome(new InMemoryTaskStore(), agent, batches);
        for (const store of stores) same(await outcome(store, agent, batches), expected);
      });
      await fc.assert(property, { seed: 4, numRuns: 60 });
    } finally {
      await Promise.all(stores.map((store) => store.close()));
      await pool.end();
      await server.stop();
    }
  });
});
