import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { TaskState } from '../../protocol/task-state.js';
import type { TaskKey } from '../../stores/task-store.js';
import { head, HOUR, same, STALE, until, type Cases, type StoreDriver } from './store-driver.js';

export const TTL_SECONDS = 1;

const finished = { head: head(TaskState.Completed) };
const claim = { key: 'claim', ttlMs: HOUR };

/** Polls `due` meanwhile, as a running agent does, so a store may tidy up in that call. */
async function expires(t: StoreDriver, key: TaskKey, lastCommitAt: number): Promise<void> {
  await until('the task expires', async () => {
    await t.due();
    return (await t.log(key)) === undefined;
  });
  assert.ok(Date.now() - lastCommitAt >= TTL_SECONDS * 1000 - 10, 'The task expired too early.');
}

export const retentionCases: Cases = {
  async 'forgets a finished task, with its place in lists and its claim'(t) {
    const kept = await t.create();
    const key = await t.create({ claim, dueInMs: HOUR });
    const start = Date.now();
    await t.put(key, 1, { ...finished, dueInMs: null });
    await expires(t, key, start);

    for (const context of [undefined, 'context']) {
      const { tasks, total } = await t.list({ context });
      same([tasks.map(({ id }) => id), total], [[kept.id], 1]);
      same((await t.list({ context, state: TaskState.Completed })).total, 0);
    }
    same(await t.append(key, 2), STALE);
    same(await t.append(key, 1, { overtakes: true }), STALE);
    await t.create({ claim });
    await t.create({ data: 'again' }, key);
    same(await t.log(key), ['again']);
  },

  async 'keeps a task while it is unfinished or has a due time'(t) {
    const paused = await t.create({ head: head(TaskState.InputRequired), dueInMs: null });
    const overdue = await t.create({ ...finished, dueInMs: 0 });
    const finishedLater = await t.create({ dueInMs: HOUR });
    await t.put(finishedLater, 1, finished);
    const dueLater = await t.create(finished);
    await t.put(dueLater, 1, { dueInMs: HOUR });
    const kept = [paused, overdue, finishedLater, dueLater];

    let start = Date.now();
    await expires(t, await t.create(finished), start);
    same((await t.listed()).sort(), kept.map(({ id }) => id).sort());
    same((await t.list({ context: 'context' })).total, kept.length);
    for (const key of kept) assert.ok(await t.log(key));

    start = Date.now();
    await t.put(overdue, 1, { dueInMs: null });
    await expires(t, overdue, start);
  },

  async 'counts retention from the last commit'(t) {
    const key = await t.create(finished);
    await sleep(TTL_SECONDS * 300);
    const start = Date.now();
    await t.put(key, 1);
    await expires(t, key, start);
  },
};
