import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { TaskState } from '../../protocol/task-state.js';
import type { TaskKey } from '../../stores/task-store.js';
import {
  compaction,
  dueIn,
  finished,
  head,
  HOUR,
  same,
  STALE,
  until,
  type Cases,
  type StoreDriver,
} from './store-driver.js';

export const TTL_SECONDS = 1;

const claim = { key: 'claim', ttlMs: HOUR };

/** Polls `due` as a running agent does, so a store may tidy up in that call. */
async function isGone(t: StoreDriver, key: TaskKey): Promise<boolean> {
  await t.due('urgent');
  await t.due('wakes');
  await t.due('background');
  return (await t.log(key)) === undefined;
}

async function expires(t: StoreDriver, key: TaskKey, restartedAt: number): Promise<void> {
  await until('the task expires', () => isGone(t, key));
  assert.ok(Date.now() - restartedAt >= TTL_SECONDS * 1000 - 10, 'The task expired too early.');
}

export const retentionCases: Cases = {
  async 'forgets a task, with its blobs, its claim and its place in lists, though it is due'(t) {
    const kept = await t.create();
    const later = await t.create({ ...finished(), due: dueIn(HOUR) });
    const key = await t.create({ claim, summary: 'old', blobs: [{ name: 'file', data: 'old' }] });
    const start = Date.now();
    await t.put(key, 1, { ...finished(), due: dueIn(0, 'background') });
    await expires(t, key, start);
    await until('the task that is due later expires', () => isGone(t, later));

    for (const context of [undefined, 'context']) {
      same([await t.listed({ context }), (await t.list({ context })).total], [[kept.id], 1]);
      same((await t.list({ context, state: TaskState.Completed })).total, 0);
    }
    same([await t.found(), await t.found({ id: key.id })], [[kept], []]);
    same([await t.due('background'), await t.store.readBlobs(key, ['file'])], [[], [undefined]]);
    same(await t.append(key, 2), STALE);
    same(await t.append(key, 1, { overtakes: true }), STALE);
    await t.create({ claim });
    await t.create({ data: 'again' }, key);
    same([await t.log(key), await t.store.readBlobs(key, ['file'])], [['again'], [undefined]]);
    same((await t.search({ id: key.id }))[0]?.summary, undefined);
  },

  async 'keeps a held task whole, in any state, until its retention is restarted'(t) {
    const blobs = [{ name: 'file', data: 'bytes' }];
    const paused = await t.create({ head: head(TaskState.InputRequired), due: null, blobs });
    const compacted = await t.create({ blobs });
    await t.put(compacted, 1, { head: head(TaskState.Completed) });
    await t.put(compacted, 2, { ...compaction(3), due: null });
    const heldAgain = await t.create({ ...finished(), blobs, claim });
    await t.put(heldAgain, 1, { retention: 'hold' });
    const kept = [paused, compacted, heldAgain];

    let start = Date.now();
    await expires(t, await t.create(finished()), start);
    same((await t.listed()).sort(), kept.map(({ id }) => id).sort());
    same([(await t.list({ context: 'context' })).total, (await t.found()).length], [3, 3]);
    same(await t.logs(kept), [['1'], ['3'], ['1', '2']]);
    for (const key of kept) same(await t.store.readBlobs(key, ['file']), ['bytes']);
    same(await t.append(t.key(), 0, { claim }), { outcome: 'duplicate', id: heldAgain.id });

    start = Date.now();
    await t.put(heldAgain, 2, { retention: 'restart' });
    await expires(t, heldAgain, start);
  },

  async 'counts retention from the last restart'(t) {
    const key = await t.create(finished());
    await sleep(TTL_SECONDS * 300);
    const start = Date.now();
    await t.put(key, 1, { retention: 'restart' });
    await expires(t, key, start);
  },

  async 'lets retention run on through snapshots, trims and other commits'(t) {
    const start = Date.now();
    const key = await t.create(finished());
    let version = 1;
    await until('the task expires', async () => {
      await isGone(t, key);
      const more = version % 2 ? { ...compaction(version + 1), due: null } : { due: dueIn(HOUR) };
      return (await t.append(key, version++, more)).outcome === 'stale';
    });
    await expires(t, key, start);
  },
};
