import { setImmediate as nextTick } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { TaskState } from '../../protocol/task-state.js';
import { describeTaskStore } from '../../testing/store-contract.js';
import { head, HOUR, StoreDriver, until } from '../../testing/store-contract/store-driver.js';
import { StoreFormatError } from '../task-store.js';
import { SimpleTaskStore } from './simple-task-store.js';

class MapStore extends SimpleTaskStore {
  constructor(
    readonly records = new Map(),
    options = {},
  ) {
    super(options);
  }
  async load(name) {
    return nextTick(this.records.get(name));
  }
  async save(name, record) {
    this.records.set(name, await nextTick(record));
  }
  async remove(name) {
    this.records.delete(await nextTick(name));
  }
  async loadAll() {
    return [...this.records.values()].reverse();
  }
}

describeTaskStore('SimpleTaskStore', {
  create: () => new MapStore(),
  expiring: (ttlSeconds) => new MapStore(new Map(), { ttlSeconds }),
});

describe('SimpleTaskStore', () => {
  const finished = { head: head(TaskState.Completed) };
  const drive = (records = new Map(), options = {}) => {
    const store = new MapStore(records, options);
    return new StoreDriver(store, store);
  };
  const restart = (t, options = {}) =>
    Object.assign(drive(t.store.records, options), { agent: t.agent });

  afterEach(() => jest.restoreAllMocks());

  it('knows its logs, heads, claims, counts and due times after a restart', async () => {
    const before = drive();
    const claim = { key: 'claim', ttlMs: HOUR };
    const key = await before.create({ claim, dueInMs: 0 });
    await before.put(key, 1, { head: head(TaskState.InputRequired) });
    await before.create(finished);

    const t = restart(before);
    expect(await t.log(key)).toEqual(['1', '2']);
    expect(await t.listed({ state: TaskState.InputRequired })).toEqual([key.id]);
    expect(await t.due()).toEqual([{ key, after: 2 }]);
    expect(await t.append(t.key(), 0, { claim })).toEqual({ outcome: 'duplicate', id: key.id });
    expect((await t.append(t.key(), 0, { maxUnfinished: 1 })).outcome).toBe('full');
    expect((await t.append(key, 1, { overtakes: true })).outcome).toBe('stale');
    await t.put(key, 2);
  });

  it('removes the records that expired while it was stopped, also after a failure', async () => {
    const before = drive();
    await before.create(finished);
    await before.create();
    const t = restart(before, { ttlSeconds: 0.001 });
    const warn = jest.spyOn(Logger.prototype, 'warn').mockImplementation();
    jest.spyOn(t.store, 'remove').mockRejectedValueOnce(new Error('disk busy'));
    await until('one is left', async () => (await t.due()) && t.store.records.size === 1);
    expect(warn).toHaveBeenCalledWith(expect.stringContaining('disk busy'));
    expect((await t.list()).total).toBe(1);
  });

  it('shows nothing of a commit whose save was not confirmed', async () => {
    const t = drive();
    const key = await t.create();
    jest.spyOn(t.store, 'save').mockImplementationOnce(async (name, record) => {
      t.store.records.set(name, record);
      throw new Error('timed out');
    });
    await expect(t.append(key, 1, { data: 'lost', ...finished })).rejects.toThrow('timed out');
    expect((await t.list({ state: TaskState.Working })).tasks[0].log).toEqual(['1']);
    await t.put(key, 1);
    expect(await restart(t).log(key)).toEqual(['1', '2']);
  });

  it('forgets a task whose record was deleted behind its back', async () => {
    const t = drive();
    const key = await t.create({ dueInMs: 0 });
    t.store.records.clear();
    expect(await t.log(key)).toBeUndefined();
    expect(await t.due()).toEqual([]);
    expect((await t.append(key, 1)).outcome).toBe('stale');
    await t.create({ maxUnfinished: 1 });
  });

  it.each([
    ['{"format":2}', StoreFormatError],
    ['{"id":"other"}', /not made by SimpleTaskStore/],
  ])('does not open on the record %s, and leaves it', async (record, error) => {
    const records = new Map([['name', record]]);
    await expect(new MapStore(records).open()).rejects.toThrow(error);
    expect([...records.values()]).toEqual([record]);
  });
});
