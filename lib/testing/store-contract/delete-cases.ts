import { TaskState } from '../../protocol/task-state.js';
import {
  commit,
  compaction,
  dueIn,
  finished,
  head,
  HOUR,
  OTHER,
  same,
  STALE,
  T0,
  times,
  until,
  type Cases,
} from './store-driver.js';

const claim = { key: 'claim', ttlMs: HOUR };

export const deleteCases: Cases = {
  async 'deletes tasks in any state, with their logs, blobs, due times and places in lists'(t) {
    const blobs = [{ name: 'file', data: 'bytes' }];
    const kept = await t.create({ blobs, due: dueIn(0) });
    const gone = [
      await t.create({ blobs, due: dueIn(0) }),
      await t.create({ blobs, due: dueIn(0, 'wakes') }),
      await t.create({ blobs, due: dueIn(0, 'background'), ...finished() }),
      await t.create({ blobs, due: dueIn(0) }, { ...kept, scope: OTHER }),
    ];
    await until('they are due', async () => (await t.due()).length === 3);
    await t.store.delete([...gone, t.key(), gone[0]!]);

    same(await t.logs([...gone, kept]), [...gone.map(() => undefined), ['1']]);
    for (const key of gone) {
      same(await t.replica.readBlobs(key, ['file']), [undefined]);
      same(await t.append(key, 1), STALE);
    }
    same(await t.replica.readBlobs(kept, ['file']), ['bytes']);
    same(await t.due(), [{ key: kept, version: 1 }]);
    same([await t.due('wakes'), await t.due('background')], [[], []]);
    for (const filter of [{}, { context: 'context' }, { state: TaskState.Working }]) {
      same([await t.listed(filter), (await t.list(filter)).total], [[kept.id], 1]);
    }
    same(await t.list({ scope: OTHER }), { tasks: [], total: 0 });
    for (const filter of [{}, { skill: 'skill' }, { tenant: 'tenant' }, { id: kept.id }]) {
      same(await t.found(filter), [kept]);
    }
  },

  async 'frees the claim of a deleted task, and its place among the unfinished'(t) {
    const limit = { maxUnfinished: 2 };
    await t.create();
    const [running, done] = [await t.create({ claim }), await t.create(finished())];
    await t.store.delete([done]);
    same((await t.append(t.key(), 0, limit)).outcome, 'full');
    await t.store.delete([running]);
    await t.replica.delete([running]);
    await t.create({ claim, ...limit });
    same((await t.append(t.key(), 0, limit)).outcome, 'full');
  },

  async 'leaves a claim that has passed to another task'(t) {
    const first = await t.create({ claim: { ...claim, ttlMs: 50 } });
    const heir = t.key();
    await until(
      'the claim lapses',
      async () => (await t.append(heir, 0, { claim })).outcome === 'stored',
    );
    await t.store.delete([first]);
    same(await t.append(t.key(), 0, { claim }), { outcome: 'duplicate', id: heir.id });
  },

  async 'leaves nothing for a new task of the same key to inherit'(t) {
    const key = await t.create({ summary: 'old', blobs: [{ name: 'file', data: 'old' }] });
    await t.put(key, 1, { ...compaction(2), due: dueIn(0) });
    await t.store.delete([key]);
    await t.create({ data: 'again' }, key);
    same(await t.page(key, 'snapshot'), { version: 1, first: 1, commits: ['again'] });
    same((await t.list()).tasks, [{ key, state: TaskState.Working, updatedAt: T0, version: 1 }]);
    same([await t.replica.readBlobs(key, ['file']), await t.due()], [[undefined], []]);
  },

  async 'lets no commit that races a deletion leave a part of its task'(t) {
    const keys = times(10, () => t.key());
    await t.store.append(keys.map((key) => commit(key, 0)));
    const more = {
      head: head(TaskState.InputRequired),
      due: dueIn(0),
      blobs: [{ name: 'file', data: 'bytes' }],
    };
    await Promise.all([t.race(keys.map((key) => commit(key, 1, more))), t.replica.delete(keys)]);
    same(
      await t.logs(keys),
      times(10, () => undefined),
    );
    same([await t.listed(), await t.found(), await t.due()], [[], [], []]);
    for (const key of keys) same(await t.replica.readBlobs(key, ['file']), [undefined]);
    await t.create({ maxUnfinished: 1 });
  },

  async 'deletes all that a search selects, however many, and says how many'(t) {
    const { agent } = t;
    const scopes = ['.owner', 'tenant.owner'];
    await t.store.append(
      times(230, (at) => commit(t.key({ scope: scopes[at % 2]! }), 0, { due: dueIn(0) })),
    );
    const kept = await t.create({}, t.key({ scope: 'owner.other' }));
    const foreign = await t.create({}, t.key({ agent: `${agent}-other` }));
    same(await t.store.deleteAll({ agent, owner: 'owner', state: TaskState.Failed }), 0);
    same(await t.store.deleteAll({ agent, owner: 'owner', tenant: '' }), 115);
    same(await t.store.deleteAll({ agent, owner: 'owner' }), 115);
    same([await t.found(), await t.due(), await t.log(foreign)], [[kept], [], ['1']]);
    await t.create({ maxUnfinished: 1 });
  },
};
