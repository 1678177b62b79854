import { randomUUID } from 'node:crypto';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { TaskState } from '../../protocol/task-state.js';
import { describeTaskStore } from '../../testing/store-contract.js';
import {
  commit,
  compaction,
  dueIn,
  finished as finish,
  head,
  stored,
  StoreDriver,
  times,
} from '../../testing/store-contract/store-driver.js';
import { InMemoryTaskStore } from './in-memory-task-store.js';

describeTaskStore('InMemoryTaskStore', {
  create: () => new InMemoryTaskStore(),
  expiring: (ttlSeconds) => new InMemoryTaskStore({ ttlSeconds }),
});

describe('InMemoryTaskStore', () => {
  const finished = finish();
  const big = { data: 'x'.repeat(30_000) };
  const drive = (options?) => {
    const store = new InMemoryTaskStore(options);
    return new StoreDriver(store, store);
  };
  const kept = async (t, keys) => Promise.all(keys.map(async (key) => !!(await t.log(key))));

  afterEach(() => jest.useRealTimers());

  it('makes room by dropping the tasks that finished first, and no held one', async () => {
    const t = drive({ maxBytes: 150_000 });
    const running = await t.create(big, t.key({ scope: '.other' }));
    const delivering = await t.create(
      { ...big, ...finished, retention: 'hold' },
      t.key({ scope: '.third' }),
    );
    const slow = await t.create(big);
    const quick = await t.create({ ...big, ...finished, due: dueIn(0, 'background') });
    await t.put(slow, 1, finished);
    const latest = await t.create(big);
    expect(await kept(t, [running, delivering, slow, latest])).not.toContain(false);
    expect([await t.log(quick), await t.due('background')]).toEqual([undefined, []]);
  });

  it("refuses new tasks while an owner's unfinished ones fill their share, and lets those go on", async () => {
    const t = drive({ maxBytes: 90_000 });
    const [first, second] = [await t.create(big), await t.create(big)];
    expect(await t.append(t.key(), 0, big)).toEqual({ outcome: 'full', limit: 'store' });
    await t.put(first, 1, big);
    await t.put(first, 2, { ...big, ...finished });
    expect(await t.log(first)).toHaveLength(3);
    await t.create(big);
    expect(await kept(t, [first, second])).toEqual([false, true]);
  });

  it("refuses more of a caller's data while it is full, and is not writable until there is room", async () => {
    const t = drive({ maxBytes: 50_000 });
    const key = await t.create(big);
    const input = await t.append(key, 1, { ...big, refusable: true });
    expect(input).toEqual({ outcome: 'full', limit: 'store' });
    await t.store.checkWritable();
    const other = await t.create({}, t.key({ scope: '.other' }));
    await t.put(key, 1, big);
    // One owner's excess is no reason to turn others away.
    await t.store.checkWritable();
    await t.put(other, 1, big);
    await expect(t.store.checkWritable()).rejects.toThrow('maxBytes of 50000');
    await t.store.delete([key, other]);
    await t.store.checkWritable();
    await t.create(big);
  });

  it('counts blobs and summaries, until they are trimmed or replaced', async () => {
    // One owner may hold 50,000 of it.
    const t = drive({ maxBytes: 66_700 });
    const fits = async (length) => {
      const key = t.key();
      const { outcome } = await t.append(key, 0, { data: 'x'.repeat(length) });
      await t.store.delete([key]);
      return outcome === 'stored';
    };
    const key = await t.create({ blobs: [{ name: 'file', data: big.data }] });
    expect([await fits(15_000), await fits(25_000)]).toEqual([true, false]);
    for (const after of [1, 2, 3]) await t.put(key, after, { summary: 'x'.repeat(10_000) });
    expect([await fits(5000), await fits(15_000)]).toEqual([true, false]);
    await t.put(key, 4, big);
    await t.put(key, 5, { ...compaction(6, ['file']), summary: 'short' });
    expect(await fits(48_000)).toBe(true);
  });

  it('asks held tasks to compact while they take more than half of it', async () => {
    const t = drive({ maxBytes: 100_000 });
    await t.create({ ...big, ...finished });
    const key = await t.create();
    expect(await t.append(key, 1, big)).toEqual(stored(2));
    expect(await t.append(key, 2, big)).toEqual({ ...stored(3), crowded: true });
    expect(await t.append(t.key(), 0, finished)).toEqual(stored(1));
    expect(await t.append(key, 3, compaction(4))).toEqual(stored(4));
    expect(await t.append(key, 4, big)).toEqual(stored(5));
  });

  it('keeps no request alive through a text that was cut from it', async () => {
    setFlagsFromString('--expose-gc');
    const collect = runInNewContext('gc');
    const heap = () => (collect(), process.memoryUsage().heapUsed);
    const t = drive();
    const before = heap();
    for (let at = 0; at < 50; at++) {
      const cut = `${at}`.padEnd(1_000_000, 'x').slice(0, 40);
      const blobs = [{ name: 'file', data: cut }];
      await t.create({ head: head(TaskState.Working, at, cut), blobs });
    }
    expect(heap() - before).toBeLessThan(10_000_000);
    expect((await t.list()).total).toBe(50);
  });

  it('names just the overdue among thousands of due times that keep changing', async () => {
    jest.useFakeTimers();
    const t = drive();
    const lanes = fc.constantFrom('urgent', 'wakes', 'background');
    const dues = fc.option(fc.record({ inMs: fc.nat(1000), lane: lanes }));
    const keys = times(2000, () => t.key());
    for (const after of [0, 1, 2]) {
      const next = fc.sample(dues, { seed: after, numRuns: keys.length, unbiased: true });
      await t.store.append(keys.map((key, at) => commit(key, after, { due: next[at] })));
      for (let passed = 200; passed <= 600; passed += 200) {
        jest.advanceTimersByTime(200);
        for (const lane of ['urgent', 'wakes', 'background'] as const) {
          const overdue = keys.filter(
            (_, at) => next[at]?.lane === lane && next[at].inMs <= passed,
          );
          const named = await t.due(lane, keys.length);
          expect(named.map(({ key }) => key.id).sort()).toEqual(overdue.map(({ id }) => id).sort());
        }
      }
    }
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
      const more = {
        ...finished,
        claim,
        head: head(TaskState.Completed, at, `context-${at >> 1}`),
      };
      await t.create(more, t.key({ scope: `.owner-${Math.floor(at / 3)}` }));
    }
    await t.store.deleteAll({ agent: t.agent });
    expect(capacity).toBeLessThan(300);
    expect(await fill()).toBe(capacity);
  });

  it("evicts a heavy owner's tasks before others' recent ones, and leaves others a quarter for good", async () => {
    jest.useFakeTimers();
    const t = drive({ maxBytes: 400_000 });
    const task = { ...finished, data: 'x'.repeat(3000) };
    const others = [];
    for (let at = 0; at < 80; at++) others.push(await t.create(task, t.key({ scope: `.o${at}` })));
    const flood = async () => {
      for (let at = 0; at < 200; at++) await t.create(task);
      return (await kept(t, others)).filter(Boolean).length;
    };
    expect(await flood()).toBe(80);
    jest.advanceTimersByTime(2 * 3_600_000);
    const left = await flood();
    expect(left).toBeGreaterThan(20);
    expect(left).toBeLessThan(30);
    expect(await kept(t, [others[0], others[79]])).toEqual([false, true]);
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
    (options) => expect(() => drive(options)).toThrow(`${Object.keys(options)[0]} is wrong`),
  );

  it('lists and finds thousands of changing tasks as a plain sort would', async () => {
    const seed = 4;
    const states = fc.constantFrom(...Object.values(TaskState));
    const heads = fc.record({ state: states, updatedAt: fc.integer({ min: 0, max: 999 }) });
    const t = drive();
    const tasks = fc.sample(fc.uuid(), { seed, numRuns: 3000, unbiased: true }).map((id, at) => {
      return {
        id,
        context: `context-${at % 2}`,
        skill: `skill-${at % 3}`,
        state: TaskState.Working,
        updatedAt: 0,
      };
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
      expect(page.tasks.map(({ key }) => key.id)).toEqual(
        expected.slice(0, query.limit).map(({ id }) => id),
      );
      expect(page.total).toBe(tasks.filter(matches).length);

      const { state, limit } = query;
      const found = await t.found({ state, limit, tenant: 'tenant', before: tasks[from] });
      const inState = tasks.slice(from + 1).filter((task) => task.state === (state ?? task.state));
      expect(found.map(({ id }) => id)).toEqual(inState.slice(0, limit).map(({ id }) => id));
    });
    await fc.assert(property, { seed, numRuns: 200 });
  });
});
