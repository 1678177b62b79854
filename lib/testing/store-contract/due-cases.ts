import assert from 'node:assert/strict';
import { TaskState } from '../../protocol/task-state.js';
import type { TaskKey } from '../../stores/task-store.js';
import { commit, head, HOUR, same, until, type Cases, type StoreDriver } from './store-driver.js';

const becomesDue = (t: StoreDriver, { id }: TaskKey) =>
  until('the task is due', async () => (await t.due()).some(({ key }) => key.id === id));

export const dueCases: Cases = {
  async 'names a task once its time has passed, at its version, until that changes'(t) {
    await t.create();
    await t.create({ dueInMs: null });
    await t.create({ dueInMs: 30 * 24 * HOUR });
    const start = Date.now();
    const key = await t.create({ dueInMs: 200 });
    await t.put(key, 1, { kind: 'artifacts' });
    await becomesDue(t, key);
    assert.ok(Date.now() - start >= 190, 'The task was due too early.');
    same(await t.due(), [{ key, after: 2 }]);
    await t.put(key, 2, { head: head(TaskState.InputRequired) });
    same(await t.due(), [{ key, after: 3 }]);
  },

  async 'moves a due time either way, and clears it with null'(t) {
    const key = await t.create({ dueInMs: 0 });
    await becomesDue(t, key);
    await t.put(key, 1, { kind: 'progress', dueInMs: HOUR });
    same(await t.due(), []);
    await t.put(key, 2, { dueInMs: 1 });
    await becomesDue(t, key);
    await t.put(key, 3, { dueInMs: null });
    same(await t.due(), []);
    await t.put(key, 4, { dueInMs: 0 });
    await becomesDue(t, key);
  },

  async 'names finished tasks too'(t) {
    const key = await t.create({ dueInMs: 0 });
    await t.put(key, 1, { head: head(TaskState.Completed) });
    await becomesDue(t, key);
  },

  async 'names the tasks of every scope of one agent, up to the limit'(t) {
    await t.create({ dueInMs: 0 }, t.key({ agent: `${t.agent}-other` }));
    const keys = Array.from({ length: 20 }, (_, at) => t.key({ scope: `scope-${at % 10}` }));
    await t.store.append(keys.map((key) => commit(key, 0, { dueInMs: 0 })));
    await until('all are due', async () => (await t.due()).length === keys.length);

    const named: TaskKey[] = [];
    for (const expected of [8, 8, 4, 0]) {
      const cursors = await t.due(8);
      same(cursors.length, expected);
      named.push(...cursors.map(({ key }) => key));
      await t.store.append(cursors.map(({ key, after }) => commit(key, after, { dueInMs: null })));
    }
    const byId = (a: TaskKey, b: TaskKey) => (a.id < b.id ? -1 : 1);
    same(named.sort(byId), keys.sort(byId));
  },

  async 'lets either a late worker or the replica that takes over win, never both'(t) {
    const key = await t.create({ dueInMs: 0 });
    await becomesDue(t, key);
    const results = await t.race([
      commit(key, 1, { kind: 'progress', dueInMs: HOUR }),
      commit(key, 1, { head: head(TaskState.Failed), dueInMs: null }),
    ]);
    same(results.map(({ outcome }) => outcome).sort(), ['stale', 'stored']);
    same(await t.due(), []);
  },
};
