import { randomUUID } from 'node:crypto';
import { PostgresTaskStore } from 'a2a-nest/postgres';
import { SqliteTaskStore } from 'a2a-nest/sqlite';
import fc from 'fast-check';
import { describeWithPostgres, startPostgres } from '../../../test/support/postgres-server.js';
import { TaskState } from '../../protocol/task-state.js';
import {
  commit,
  compaction,
  dueIn,
  head,
  HOUR,
  position,
  same,
  T0,
} from '../../testing/store-contract/store-driver.js';
import { InMemoryTaskStore } from '../memory/in-memory-task-store.js';
import type { Commit, TaskStore } from '../task-store.js';

const SCOPES = ['.a', 'a.b', 'b.a', 'a.'];
const IDS = ['0', '1', '2'];
const maybe = <T>(...values: T[]) => fc.constantFrom<T | undefined>(undefined, ...values);

const batch = fc.uniqueArray(
  fc.record({
    scope: fc.constantFrom(...SCOPES),
    id: fc.constantFrom(...IDS),
    after: fc.constantFrom(0, 0, 1, 1, 2, 3),
    data: fc.constantFrom('', '[]', '"\\n"', "ü'😀"),
    tag: fc.constantFrom(undefined, undefined, undefined, 'anotherT'),
    control: fc.boolean(),
    way: maybe('overtakes', 'snapshot', 'trim'),
    state: maybe(TaskState.Working, TaskState.InputRequired, TaskState.Completed),
    time: fc.nat(3),
    summary: maybe('one', '"two"'),
    hasBlobs: fc.boolean(),
    due: maybe(null, dueIn(HOUR), dueIn(-HOUR), dueIn(-HOUR, 'wakes'), dueIn(-HOUR, 'background')),
    claim: maybe({ key: 'x', ttlMs: HOUR }, { key: 'y', ttlMs: HOUR }),
    maxUnfinished: maybe(1, 2, 3),
  }),
  { selector: ({ scope, id }) => `${scope}/${id}`, maxLength: 12, size: 'max' },
);

function toCommit(agent: string, round: number, draft): Commit {
  const { scope, id, after, way, state, time, hasBlobs, claim, maxUnfinished, ...rest } = draft;
  const key = { agent, scope, id };
  const blobs = hasBlobs ? [{ name: `blob${round}`, data: `${scope} ${id} ${round}` }] : undefined;
  const status = head(
    state ?? TaskState.Submitted,
    T0 + time * 10 + SCOPES.indexOf(scope),
    'context',
    id === '0' ? 's' : 's-2',
  );
  if (after === 0) return commit(key, 0, { ...rest, blobs, head: status, claim, maxUnfinished });
  const ways = {
    overtakes: { overtakes: true },
    snapshot: { snapshot: true },
    trim: compaction(after + 1, [`blob${round - 1}`]),
  };
  return commit(key, after, { ...rest, blobs, head: state && status, ...ways[way] });
}

async function outcome(store: TaskStore, agent: string, batches: Commit[][]) {
  const results: unknown[] = [];
  for (const commits of batches) results.push(await store.append(commits));
  await store.delete([{ agent, scope: SCOPES[0]!, id: IDS[0]! }]);
  for (const scope of SCOPES) {
    const keys = IDS.map((id) => ({ agent, scope, id }));
    results.push(await store.list({ agent, scope, limit: 9, count: true }));
    for (const from of ['oldest', 'snapshot', position(1), position(2)] as const) {
      results.push(
        await store.read(
          keys.map((key) => ({ key, from })),
          1000,
        ),
      );
    }
    const names = batches.map((_, round) => `blob${round}`);
    for (const key of keys) results.push(await store.readBlobs(key, names));
  }
  for (const filter of [
    {},
    { id: '1' },
    { owner: 'a' },
    { owner: '' },
    { tenant: 'a' },
    { skill: 's' },
  ]) {
    results.push(await store.search({ agent, limit: 5, ...filter }));
  }
  for (const lane of ['urgent', 'wakes', 'background'] as const) {
    results.push(
      (await store.due(agent, lane, 99))
        .map((task) => `${task.key.scope}/${task.key.id}=${task.version}`)
        .sort(),
    );
  }
  return results;
}

// Each database runs the shared statements from a loop of its own, and the two must not drift.
describeWithPostgres('the SQL stores', () => {
  it('answer any batches as the memory store does', async () => {
    const server = await startPostgres({ settings: { fsync: 'off' } });
    const stores = [new SqliteTaskStore({ path: ':memory:' }), new PostgresTaskStore(server.url)];
    try {
      await Promise.all(stores.map((store) => store.open()));
      const property = fc.asyncProperty(fc.array(batch, { minLength: 6 }), async (drafts) => {
        const agent = randomUUID();
        // The contract leaves the order within a batch open, and SQL takes new tasks last.
        const batches = drafts.map((each, round) =>
          each.toSorted((a, b) => b.after - a.after).map((draft) => toCommit(agent, round, draft)),
        );
        const expected = await outcome(new InMemoryTaskStore(), agent, batches);
        for (const store of stores) same(await outcome(store, agent, batches), expected);
      });
      await fc.assert(property, { seed: 4, numRuns: 60 });
    } finally {
      await Promise.all(stores.map((store) => store.close()));
      await server.stop();
    }
  }, 120_000);
});
