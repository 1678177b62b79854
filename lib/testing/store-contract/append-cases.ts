import assert from 'node:assert/strict';
import { TaskState } from '../../protocol/task-state.js';
import { commit, head, same, STALE, stored, T0, type Cases } from './store-driver.js';

const times = <T>(length: number, make: (at: number) => T) =>
  Array.from({ length }, (_, at) => make(at));

export const appendCases: Cases = {
  async 'numbers commits from 1, and reads those after a cursor'(t) {
    const key = await t.create();
    for (let after = 1; after < 12; after++) await t.put(key, after);
    const log = times(12, (at) => `${at + 1}`);
    for (const after of [0, 1, 9, 11, 12, 99]) same(await t.log(key, after), log.slice(after));
  },

  async 'answers several cursors in order, with undefined for a task that it lacks'(t) {
    const a = await t.create({ data: 'a' });
    const b = await t.create({ data: 'b' }, t.key({ scope: 'other' }));
    await t.put(a, 1);
    const logs = await t.store.read([
      { key: b, after: 0 },
      { key: t.key(), after: 0 },
      { key: a, after: 1 },
      { key: t.key(), after: 3 },
      { key: a, after: 0 },
      { key: b, after: 1 },
    ]);
    same(logs, [['b'], undefined, ['2'], undefined, ['a', '2'], []]);
  },

  async 'takes empty batches'(t) {
    same(await t.store.append([]), []);
    same(await t.store.read([]), []);
  },

  async 'gives data back exactly'(t) {
    const texts = [
      String.raw`{"z":1.0, "a":"\u0000\ud800\n", "z":1e400}`,
      `'; DROP TABLE tasks; -- $1 ? %s {a,b} "\\" \t\u0001\u007f`,
      '\ufeff é e\u0301 日本語 😀 \uffff ',
      'NULL',
      '007',
      'é😀x'.repeat(300_000),
    ];
    const key = await t.create({ data: texts[0]! });
    for (let at = 1; at < texts.length; at++) await t.put(key, at, { data: texts[at]! });
    same(await t.log(key), texts);
    same((await t.list()).tasks[0]?.log, texts);
  },

  async 'hands out logs that the caller may keep or change'(t) {
    const key = await t.create();
    const logs = [await t.log(key), (await t.list()).tasks[0]?.log];
    await t.put(key, 1);
    same(logs, [['1'], ['1']]);
    (await t.log(key))?.fill('changed');
    (await t.list()).tasks[0]?.log.fill('changed');
    same(await t.log(key), ['1', '2']);
  },

  async 'tells tasks apart by agent, scope and id, to the letter'(t) {
    const { agent, id } = t.key();
    const keys = [
      ...['a', 'A', 'a_b', 'a-b', 'a.b', 'a~b', '.', '..', '__proto__', '1', '01'],
      ...['x'.repeat(200), `${'x'.repeat(199)}y`],
    ].map((scope) => ({ agent, scope, id }));
    keys.push(
      { agent: `${agent}.a`, scope: 'b', id },
      { agent: agent.toUpperCase(), scope: 'a', id },
      { agent: agent.padEnd(200, 'x'), scope: 'x'.repeat(200), id },
    );
    for (const [at, key] of keys.entries()) {
      same(await t.log(key), undefined);
      same(await t.append(key, 1), STALE);
      await t.put(key, 0, { data: `${at}` });
    }
    for (const [at, key] of keys.entries()) {
      same(await t.log(key), [`${at}`]);
      const page = await t.list({ agent: key.agent, scope: key.scope });
      same([page.total, page.tasks.map(({ log }) => log)], [1, [[`${at}`]]]);
    }
  },

  async 'writes nothing of a stale commit'(t) {
    const key = await t.create();
    await t.put(key, 1, { kind: 'progress' });
    for (const after of [0, 1, 3]) {
      const more = { head: head(TaskState.Failed, T0 + 1), dueInMs: 0 };
      same(await t.append(key, after, more), STALE);
    }
    same((await t.list({ state: TaskState.Working })).tasks, [
      { id: key.id, updatedAt: T0, log: ['1', '2'] },
    ]);
    same(await t.due(), []);
  },

  async 'applies each commit of a batch on its own, and answers in order'(t) {
    const [a, b] = [await t.create(), await t.create({}, t.key({ scope: 'other' }))];
    const [fresh, missing] = [t.key(), t.key({ scope: 'third' })];
    const batch = [commit(a, 5), commit(b, 1), commit(missing, 1), commit(fresh, 0)];
    same(await t.store.append(batch), [STALE, stored(2), STALE, stored(1)]);
    const logs = await t.store.read(batch.map(({ key }) => ({ key, after: 0 })));
    same(logs, [['1'], ['1', '2'], undefined, ['1']]);
  },

  async 'takes large batches, several at once and in any order'(t) {
    const keys = times(300, (at) => t.key({ scope: `scope-${at % 7}` }));
    const created = await t.store.append(keys.map((key) => commit(key, 0, { data: key.id })));
    same(created, Array(300).fill(stored(1)));
    const batch = keys.map((key) => commit(key, 1, { head: head(TaskState.Completed) }));
    const [up, down] = await Promise.all([
      t.store.append(batch),
      t.replica.append(batch.toReversed()),
    ]);
    const outcomes = up.map((result, at) => [result.outcome, down[299 - at]?.outcome].sort());
    same(outcomes, Array(300).fill(['stale', 'stored']));
    same(
      await t.store.read(keys.map((key) => ({ key, after: 0 }))),
      keys.map(({ id }) => [id, '2']),
    );
  },

  async 'lets one of several racing writers win'(t) {
    const key = t.key();
    const winners: string[] = [];
    for (const after of [0, 1, 2]) {
      const results = await t.race(times(8, (at) => commit(key, after, { data: `${at}` })));
      const winner = results.findIndex(({ outcome }) => outcome === 'stored');
      same(
        results,
        times(8, (at) => (at === winner ? stored(after + 1) : STALE)),
      );
      winners.push(`${winner}`);
    }
    same(await t.log(key), winners);
  },

  async 'lets a commit overtake output, and puts it at the end'(t) {
    const key = await t.create();
    await t.put(key, 1, { kind: 'artifacts' });
    await t.put(key, 2, { kind: 'progress', head: head(TaskState.Working, T0 + 1) });
    const cancel = { overtakes: true, data: 'cancel', head: head(TaskState.Canceled, T0 + 2) };
    same(await t.append(key, 1, cancel), stored(4));
    same(await t.append(key, 3, { kind: 'artifacts' }), STALE);
    same(await t.log(key), ['1', '2', '3', 'cancel']);
    same(await t.listed({ state: TaskState.Canceled }), [key.id]);
  },

  async 'lets no commit overtake a control commit, or revive a task'(t) {
    const key = await t.create();
    await t.put(key, 1);
    await t.put(key, 2, { kind: 'artifacts' });
    same(await t.append(key, 0, { overtakes: true }), STALE);
    same(await t.append(key, 1, { overtakes: true }), STALE);
    same(await t.append(t.key(), 1, { overtakes: true }), STALE);
    same(await t.append(key, 2, { overtakes: true }), stored(4));
    same(await t.append(key, 3, { overtakes: true }), STALE);
  },

  async 'lets one of several racing cancels stop a writer that never pauses'(t) {
    const key = await t.create();
    await t.put(key, 1, { kind: 'artifacts' });
    const cancels = t.race(times(4, () => commit(key, 1, { overtakes: true, data: 'cancel' })));
    let version = 2;
    while ((await t.append(key, version, { kind: 'artifacts' })).outcome === 'stored') {
      assert.ok(++version < 1000, 'The cancels are starved.');
    }
    const winners = (await cancels).filter(({ outcome }) => outcome !== 'stale');
    same(winners, [stored(version + 1)]);
    same(await t.log(key), [...times(version, (at) => `${at + 1}`), 'cancel']);
  },

  async 'takes commits to a finished task'(t) {
    const key = await t.create({ head: head(TaskState.Completed) });
    await t.put(key, 1);
    same(await t.log(key), ['1', '2']);
  },

  async 'serves one agent after another that shared it has closed it'(t) {
    const key = await t.create();
    await t.store.open?.();
    await t.store.close?.();
    await t.put(key, 1);
    same(await t.log(key), ['1', '2']);
  },
};
