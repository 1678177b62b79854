import assert from 'node:assert/strict';
import { TaskState } from '../../protocol/task-state.js';
import type { DueLane, TaskKey } from '../../stores/task-store.js';
import {
  commit,
  dueIn,
  finished,
  head,
  HOUR,
  same,
  until,
  type Cases,
  type StoreDriver,
} from './store-driver.js';

const becomesDue = (t: StoreDriver, { id }: TaskKey, lane?: DueLane) =>
  until('the task is due', async () => (await t.due(lane)).some(({ key }) => key.id === id));

export const dueCases: Cases = {
  async 'names a task once its time has passed, at its version, until that changes'(t) {
    await t.create();
    await t.create({ due: null });
    await t.create({ due: dueIn(30 * 24 * HOUR) });
    const start = Date.now();
    const key = await t.create({ due: dueIn(200) });
    await t.put(key, 1, { control: false });
    await becomesDue(t, key);
    assert.ok(Date.now() - start >= 190, 'The task was due too early.');
    same(await t.due(), [{ key, version: 2 }]);
    await t.put(key, 2, { head: head(TaskState.InputRequired) });
    same(await t.due(), [{ key, version: 3 }]);
  },

  async 'moves a due time either way, and clears it with null'(t) {
    const key = await t.create({ due: dueIn(0) });
    await becomesDue(t, key);
    await t.put(key, 1, { control: false, due: dueIn(HOUR) });
    same(await t.due(), []);
    await t.put(key, 2, { due: dueIn(1) });
    await becomesDue(t, key);
    await t.put(key, 3, { due: null });
    same(await t.due(), []);
    await t.put(key, 4, { due: dueIn(0) });
    await becomesDue(t, key);
  },

  async 'keeps one due time for a task, in the lane that was named last'(t) {
    const key = await t.create({ due: dueIn(0, 'background') });
    const lanes = async () => [await t.due('urgent'), await t.due('background')];
    await becomesDue(t, key, 'background');
    await t.put(key, 1);
    same(await lanes(), [[], [{ key, version: 2 }]]);
    await t.put(key, 2, { due: dueIn(0) });
    await becomesDue(t, key);
    same(await lanes(), [[{ key, version: 3 }], []]);
    await t.put(key, 3, { due: dueIn(HOUR, 'background') });
    same(await lanes(), [[], []]);
    await t.put(key, 4, { due: dueIn(0, 'background') });
    await becomesDue(t, key, 'background');
    await t.put(key, 5, { due: null });
    same(await lanes(), [[], []]);
  },

  async 'names an urgent task whatever waits in the background, or for later'(t) {
    const backlog = [dueIn(0, 'background'), dueIn(HOUR)].flatMap((due) =>
      Array.from({ length: 20 }, () => commit(t.key(), 0, { due })),
    );
    await t.store.append(backlog);
    const key = await t.create({ due: dueIn(0) });
    await becomesDue(t, key);
    same(await t.due('urgent', 1), [{ key, version: 1 }]);
    same((await t.due('background', 5)).length, 5);
  },

  async 'keeps wakes in a lane of their own'(t) {
    const key = await t.create({ due: dueIn(0, 'wakes') });
    const lanes = () => Promise.all([t.due('urgent'), t.due('wakes'), t.due('background')]);
    await becomesDue(t, key, 'wakes');
    same(await lanes(), [[], [{ key, version: 1 }], []]);
    await t.put(key, 1, { due: dueIn(0) });
    await becomesDue(t, key);
    same(await lanes(), [[{ key, version: 2 }], [], []]);
  },

  async 'names finished tasks too'(t) {
    const key = await t.create({ due: dueIn(0) });
    await t.put(key, 1, finished());
    await becomesDue(t, key);
  },

  async 'names the tasks of every scope of one agent, up to the limit'(t) {
    await t.create({ due: dueIn(0) }, t.key({ agent: `${t.agent}-other` }));
    const keys = Array.from({ length: 20 }, (_, at) => t.key({ scope: `.owner-${at % 10}` }));
    await t.store.append(keys.map((key) => commit(key, 0, { due: dueIn(0) })));
    await until('all are due', async () => (await t.due()).length === keys.length);

    const named: TaskKey[] = [];
    for (const expected of [8, 8, 4, 0]) {
      const tasks = await t.due('urgent', 8);
      same(tasks.length, expected);
      named.push(...tasks.map(({ key }) => key));
      await t.store.append(tasks.map(({ key, version }) => commit(key, version, { due: null })));
    }
    const byId = (a: TaskKey, b: TaskKey) => (a.id < b.id ? -1 : 1);
    same(named.sort(byId), keys.sort(byId));
  },

  async 'lets either a late worker or the replica that takes over win, never both'(t) {
    const key = await t.create({ due: dueIn(0) });
    await becomesDue(t, key);
    const results = await t.race([
      commit(key, 1, { control: false, due: dueIn(HOUR) }),
      commit(key, 1, { head: head(TaskState.Failed), due: null }),
    ]);
    same(results.map(({ outcome }) => outcome).sort(), ['stale', 'stored']);
    same(await t.due(), []);
  },
};
