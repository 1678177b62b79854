import { TaskState } from '../../protocol/task-state.js';
import { splitScope } from '../../stores/store-keys.js';
import type { ListPosition, TaskSearch } from '../../stores/task-store.js';
import {
  commit,
  head,
  OTHER,
  same,
  T0,
  times,
  type Cases,
  type StoreDriver,
} from './store-driver.js';

const STATES = [TaskState.Working, TaskState.Completed, TaskState.InputRequired];
// Some names are both a tenant and an owner, and some differ only as a pattern would not see.
const SCOPES = ['.', '.a', 'a.', 'a.a', 'a.b', 'b.a', 'A.ba', 'a_.a_', 'ab.ab', '.A', 'a.~b'];

/** Tasks in a mix of scopes, skills and states, many set at the same time, in the listed order. */
async function populate(t: StoreDriver) {
  await t.create({}, t.key({ agent: `${t.agent}-other`, scope: 'a.a' }));
  const tasks = times(66, (at) => {
    const key = t.key({ scope: SCOPES[at % 11]! });
    const { tenant, owner } = splitScope(key.scope);
    const skill = at % 2 ? 'skill' : 'Skill';
    return { key, tenant, owner, skill, state: STATES[at % 3]!, updatedAt: T0 + ((at * 5) % 7) };
  });
  await t.store.append(
    tasks.map(({ key, skill }, at) =>
      commit(key, 0, { head: head(TaskState.Submitted, T0 + 99 - at, 'context', skill) }),
    ),
  );
  await t.store.append(
    tasks.map(({ key, skill, state, updatedAt }) =>
      commit(key, 1, { head: head(state, updatedAt, 'context', skill) }),
    ),
  );
  return tasks.sort((a, b) => b.updatedAt - a.updatedAt || (a.key.id < b.key.id ? 1 : -1));
}

export const searchCases: Cases = {
  async 'finds a task by its id alone, if every other field matches too'(t) {
    await t.create();
    const key = await t.create();
    const { id } = key;
    await t.create({}, { ...key, agent: `${t.agent}-other` });
    same(await t.search({ id }), [{ key, state: TaskState.Working, updatedAt: T0, version: 1 }]);
    const before = { updatedAt: T0 + 1, id: '' };
    const all = {
      id,
      tenant: 'tenant',
      owner: 'owner',
      skill: 'skill',
      state: TaskState.Working,
      before,
    };
    same(await t.found(all), [key]);
    const misses: Partial<TaskSearch>[] = [
      { id: t.key().id },
      { agent: `${t.agent}-unknown` },
      { tenant: '' },
      { owner: 'other' },
      { skill: 'other' },
      { state: TaskState.Failed },
      { before: { updatedAt: T0, id } },
    ];
    for (const miss of misses) {
      same({ miss, found: await t.found({ id, ...miss }) }, { miss, found: [] });
      same({ miss, found: await t.found({ ...all, ...miss }) }, { miss, found: [] });
    }
  },

  async 'pages across owners through every mix of filters, newest first and then by id'(t) {
    const all = await populate(t);
    const scopes = [undefined, '', 'a'].flatMap((tenant) =>
      [undefined, '', 'a'].map((owner) => ({ tenant, owner })),
    );
    for (const scope of [...scopes, { tenant: 'a_' }, { owner: 'a_' }, { owner: 'unknown' }]) {
      for (const skill of [undefined, 'skill']) {
        for (const state of [undefined, TaskState.Completed]) {
          const filters = { ...scope, skill, state };
          const given = Object.entries(filters).filter(([, value]) => value !== undefined);
          const expected = all
            .filter((task) =>
              given.every(([name, value]) => task[name as keyof typeof task] === value),
            )
            .map(({ key, state, updatedAt }) => ({ key, state, updatedAt, version: 2 }));
          let before: ListPosition | undefined;
          for (let from = 0; from < expected.length + 5; from += 5) {
            const tasks = await t.search({ ...filters, before, limit: 5 });
            same({ filters, tasks }, { filters, tasks: expected.slice(from, from + 5) });
            const last = tasks.at(-1);
            before = last && { updatedAt: last.updatedAt, id: last.key.id };
          }
        }
      }
    }
  },

  async 'finds the tasks that are older than a time'(t) {
    const all = await populate(t);
    for (const updatedAt of [T0, T0 + 3, T0 + 7]) {
      const older = all.filter((task) => task.updatedAt < updatedAt).map(({ key }) => key);
      same(await t.found({ before: { updatedAt, id: '' } }), older);
    }
    same(await t.found({ state: TaskState.Submitted }), []);
    same(await t.found({ skill: 'unknown' }), []);
  },

  async 'finds an id under each owner that has it'(t) {
    const key = await t.create();
    const twin = await t.create(
      { head: head(TaskState.Working, T0 + 1) },
      { ...key, scope: OTHER },
    );
    same(await t.found({ id: key.id }), [twin, key]);
    await t.store.delete([twin]);
    same(await t.found({ id: key.id }), [key]);
  },
};
