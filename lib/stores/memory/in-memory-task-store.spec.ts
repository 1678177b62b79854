import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { TaskState } from '../../protocol/task-state.js';
import { describeTaskStore } from '../../testing/store-contract.js';
import { commit, head, StoreDriver } from '../../testing/store-contract/store-driver.js';
import { InMemoryTaskStore } from './in-memory-task-store.js';

describeTaskStore('InMemoryTaskStore', {
  create: () => new InMemoryTaskStore(),
  expiring: (ttlSeconds) => new InMemoryTaskStore({ ttlSeconds }),
});

describe('InMemoryTaskStore', () => {
  const finished = { head: head(TaskState.Completed) };
  const big = { data: 'x'.repeat(30_000) };
  const drive = (options?) => {
    const store = new InMemoryTaskStore(options);
    return new StoreDriver(store, store);
  };
  const kept = async (t, keys) => Promise.all(keys.map(async (key) => !!(await t.log(key))));

  afterEach(() => jest.useRealTimers());

  it('makes room by dropping the tasks that finished first, and no live one', async () => {
    const t = drive({ maxBytes: 130_000 });
    const running = await t.create(big);
    const delivering = await t.create({ ...big, ...finished, dueInMs: 1000 });
    const slow = await t.create(big);
    const quick = await t.create({ ...big, ...finished });
    await t.put(slow, 1, finished);
    const latest = await t.create(big);
    expect(await kept(t, [running, delivering, slow, latest])).not.toContain(false);
    expect(await t.log(quick)).toBeUndefined();
  });

  it('refuses new tasks while unfinished ones fill it, and lets those go on', async () => {
    const t = drive({ maxBytes: 70_000 });
    const [first, second] = [await t.create(big), await t.create(big)];
    expect(await t.append(t.key(), 0, big)).toEqual({ outcome: 'full', limit: 'store' });
    await t.put(first, 1, big);
    await t.put(first, 2, { ...big, ...finished });
    expect(await t.log(first)).toHaveLength(3);
    await t.create(big);
    expect(await kept(t, [first, second])).toEqual([false, true]);
  });

  it('counts two bytes a character for text beyond Latin-1', async () => {
    const t = drive({ maxBytes: 50_000 });
    expect((await t.append(t.key(), 0, { data: '語'.repeat(30_000) })).outcome).toBe('full');
    await t.create(big);
  });

  it('holds as many tasks after thousands of scopes, contexts and claims have come and gone', async () => {
    const t = drive({ maxBytes: 100_000 });
    const fill = async () => {
      for (let at = 0; at < 300; at++) await t.create(finished);
      return (await t.list()).total;
    };
    const capacity = await fill();
    for (let at = 0; at < 3000; at++) {
      const claim = { key: randomUUID(), ttlMs: 60_000 };
      const more = { claim, head: head(TaskState.Completed, at, `context-${at >> 1}`) };
      await t.create(more, t.key({ scope: `scope-${Math.floor(at / 3)}` }));
    }
    expect(capacity).toBeLessThan(300);
    expect(await fill()).toBe(capacity);
  });

  it('keeps finished tasks for a day, or for ever with ttlSeconds 0', async () => {
    jest.useFakeTimers();
    const [daily, lasting] = [drive(), drive({ ttlSeconds: 0 })];
    const [a, b] = [await daily.create(finished), await lasting.create(finished)];
    expect(jest.getTimerCount()).toBe(0);
    jest.advanceTimersByTime(86_399_999);
    expect(await daily.log(a)).toEqual(['1']);
    jest.advanceTimersByTime(1);
    expect([await daily.log(a), await lasting.log(b)]).toEqual([undefined, ['1']]);
  });

  it('stores a commit although a listener throws', async () => {
    const t = drive();
    const key = await t.create();
    const heard = jest.fn();
    t.store.watch(key, () => {
      throw new Error('a faulty listener');
    });
    t.store.watch(key, heard);
    await t.put(key, 1);
    expect(heard).toHaveBeenCalledWith(2);
  });

  it.each([{ ttlSeconds: -1 }, { ttlSeconds: '60' }, { maxBytes: 0 }, { maxBytes: NaN }])(
    'names the wrong option in %p',
    (options) => expect(() => drive(options)).toThrow(`${Object.keys(options)[0]} must be`),
  );

  it('lists thousands of changing tasks as a plain sort would', async () => {
    const seed = 4;
    const states = fc.constantFrom(...Object.values(TaskState));
    const heads = fc.record({ state: states, updatedAt: fc.integer({ min: 0, max: 999 }) });
    const t = drive();
    const tasks = fc.sample(fc.uuid(), { seed, numRuns: 3000, unbiased: true }).map((id, at) => {
      return { id, context: `context-${at % 2}`, state: TaskState.Working, updatedAt: 0 };
    });
    for (const after of [0, 1, 2]) {
      const next = fc.sample(heads, { seed: seed + after, numRuns: tasks.length, unbiased: true });
      await t.store.append(
        tasks.map((task, at) => {
          return commit(t.key({ id: task.id }), after, { head: Object.assign(task, next[at]) });
        }),
      );
    }
    tasks.sort((a, b) => b.updatedAt - a.updatedAt || (a.id < b.id ? 1 : -1));

    const queries = fc.record(
      {
        context: fc.constantFrom('context-0', 'context-1'),
        state: states,
        updatedSince: fc.nat(1000),
        from: fc.nat(tasks.length - 1),
        limit: fc.integer({ min: 1, max: 700 }),
      },
      { requiredKeys: ['limit'] },
    );
    const property = fc.asyncProperty(queries, async ({ from = -1, ...query }) => {
      const matches = (task) =>
        task.context === (query.context ?? task.context) &&
        task.state === (query.state ?? task.state) &&
        task.updatedAt >= (query.updatedSince ?? 0);
      const page = await t.list({ ...query, before: tasks[from] });
      const expected = tasks.slice(from + 1).filter(matches);
      expect(page.tasks.map(({ id }) => id)).toEqual(
        expected.slice(0, query.limit).map(({ id }) => id),
      );
      expect(page.total).toBe(tasks.filter(matches).length);
    });
    await fc.assert(property, { seed, numRuns: 200 });
  });
});
