import { setImmediate as tick } from 'node:timers/promises';
import { Test } from '@nestjs/testing';
import { A2AModule, A2AService, InMemoryTaskStore, isFinal, isPaused, TaskState } from 'a2a-nest';
import fc from 'fast-check';
import { skill } from '../support/skills.js';
import { CARD, message, until } from '../support/start-agent.js';

/** A store whose answers come late by a drawn schedule, whose notices get lost, and that can fail. */
class MoodyStore extends InMemoryTaskStore {
  moods = [0];
  faulty = false;
  stored = new Map();
  private draws = 0;
  private draw = () => this.moods[this.draws++ % this.moods.length];

  private async dawdle() {
    const mood = this.draw();
    for (let n = mood % 4; n > 0; n--) await tick();
    // Both before and after the work, so a write may be stored though its writer is told otherwise.
    if (this.faulty && mood === 9) throw new Error('The connection dropped');
  }
  async append(commits) {
    await this.dawdle();
    const results = await super.append(commits);
    commits.forEach(({ key, data }, index) => {
      if (results[index].outcome === 'stored')
        this.stored.set(key.id, (this.stored.get(key.id) ?? '') + data);
    });
    await this.dawdle();
    return results;
  }
  async read(cursors) {
    const results = await super.read(cursors);
    await this.dawdle();
    return results;
  }
  watch(key, listener) {
    return super.watch(key, (version) => this.draw() === 7 || listener(version));
  }
}

const store = new MoodyStore();
/** The skill's turns, which the test drives by hand. */
let turns = [];
let replicas;
const caller = { user: { id: 'ann' } };

beforeAll(async () => {
  const handler = (context, response) =>
    new Promise((resolve, reject) => {
      turns.push({ name: context.textContent, response, resolve, reject, emitted: 0, live: true });
    });
  const providers = [
    skill(handler, { id: 'reject', default: true }),
    skill(handler, { id: 'queue', whileRunning: 'queue' }),
  ];
  replicas = [];
  for (let n = 0; n < 2; n++) {
    const imports = [
      A2AModule.forRoot({ card: CARD, auth: 'none', store, leaseMs: 1500, shutdownTimeoutMs: 0 }),
    ];
    const module = await Test.createTestingModule({ imports, providers }).compile();
    module.useLogger(false);
    replicas.push(await module.init());
  }
});
afterAll(() => Promise.all(replicas.map((replica) => replica.close())));

const on = fc.nat(1);
const step = fc.oneof(
  {
    weight: 5,
    arbitrary: fc.record({ do: fc.constant('emit'), count: fc.integer({ min: 1, max: 4 }) }),
  },
  { weight: 3, arbitrary: fc.record({ do: fc.constant('send'), on }) },
  {
    weight: 3,
    arbitrary: fc.record({ do: fc.constant('subscribe'), on, from: fc.option(fc.nat(12)) }),
  },
  { weight: 5, arbitrary: fc.record({ do: fc.constant('wait'), ticks: fc.nat(12) }) },
  { weight: 3, arbitrary: fc.record({ do: fc.constant('pause') }) },
  { weight: 1, arbitrary: fc.record({ do: fc.constantFrom('return', 'throw', 'cancel'), on }) },
);

/** Reads a stream in the background, as `[snapshot, events]`, and checks rule 2 as it goes. */
function read(stream, id, violations) {
  const reader = { events: [], done: false };
  reader.ended = (async () => {
    for await (const event of stream) {
      const text = event.artifactUpdate?.artifact.parts[0].text;
      if (text && !store.stored.get(id).includes(text))
        violations.push(`${text} was seen before it was stored`);
      reader.events.push(event);
    }
  })()
    .catch((error) => (reader.error = error))
    .finally(() => (reader.done = true));
  return reader;
}

const textOf = (task) => task.artifacts?.[0].parts[0].text ?? '';
const fold = ([{ task }, ...events]) =>
  textOf(task) + events.map((event) => event.artifactUpdate?.artifact.parts[0].text ?? '').join('');

async function play(skillId, steps, moods, faulty) {
  Object.assign(store, { moods, faulty: false });
  turns = [];
  const services = replicas.map((replica) => replica.get(A2AService));
  const configuration = { returnImmediately: true };
  const { task } = await services[0].sendMessage(
    { message: message('t0'), metadata: { skillId }, configuration },
    caller,
  );
  const { id } = task;
  store.faulty = faulty;
  const [subscriptions, sends, cancels, violations] = [[], [], [], []];
  const current = () => turns.findLast((turn) => turn.live && !turn.response.isFinished);
  const end = (how) => {
    const turn = current();
    if (!turn) return;
    turn.live = false;
    how(turn);
  };

  for (const { do: action, on, count, ticks, from } of steps) {
    const service = services[on];
    if (action === 'wait') for (let n = 0; n < ticks; n++) await tick();
    else if (action === 'pause') end((turn) => turn.response.inputRequired('?'));
    else if (action === 'return') end((turn) => turn.resolve());
    else if (action === 'throw') end((turn) => turn.reject(new Error('broken')));
    else if (action === 'cancel')
      cancels.push(service.cancelTask({ id }, caller).catch(() => undefined));
    else if (action === 'send') {
      const name = `t${sends.length + 1}`;
      const stream = service.sendStreamingMessage(
        { message: message(name, { taskId: id }) },
        caller,
      );
      sends.push(Object.assign(read(stream, id, violations), { name }));
    } else if (action === 'subscribe') {
      const headers = from === null ? {} : { 'last-event-id': `${from}` };
      subscriptions.push(
        Object.assign(
          read(service.subscribeToTask({ id }, { ...caller, headers }), id, violations),
          { from },
        ),
      );
    } else {
      for (let n = 0, turn = current(); turn && n < count; n++) {
        turn.response.artifact(
          { artifactId: 'a', parts: [{ text: `${turn.name}.${turn.emitted++};` }] },
          { append: true },
        );
      }
    }
  }

  // Rule 6: whatever happened, the task can be brought to rest, and every stream ends.
  store.faulty = false;
  const final = await until(async () => {
    end((turn) => turn.resolve());
    const now = await services[1].getTask({ id }, caller).catch(() => undefined);
    if (now && isPaused(now.status.state))
      await services[0].cancelTask({ id }, caller).catch(() => undefined);
    return now && isFinal(now.status.state) && now;
  });
  // A read picks up what a lost notice held back, sooner than the poll would.
  await services[0].getTask({ id }, caller).catch(() => undefined);
  await Promise.all([...subscriptions, ...sends].map((reader) => reader.ended));
  const headers = { 'last-event-id': '1' };
  const whole = read(services[0].subscribeToTask({ id }, { ...caller, headers }), id, violations);
  await whole.ended;
  return {
    final,
    log: whole.events,
    subscriptions,
    sends,
    cancels: await Promise.all(cancels),
    violations,
  };
}

function check({ final, log, subscriptions, sends, cancels, violations }, faulty) {
  expect(violations).toEqual([]);
  expect(fold(log)).toBe(textOf(final));

  // Rule 3: one final state, which is the last event, and which every successful cancel agrees with.
  expect(log.filter((event) => isFinal(event.statusUpdate?.status.state))).toEqual([log.at(-1)]);
  for (const task of cancels) if (task) expect(task.status).toEqual(final.status);

  // Rule 4: a snapshot and then every later event, with no gap and no repeat.
  for (const { events, error, from } of subscriptions) {
    if (error) {
      expect(['UNSUPPORTED_OPERATION', 'INVALID_PARAMS', faulty && 'UNAVAILABLE']).toContain(
        error.reason,
      );
      expect(events).toEqual([]);
      continue;
    }
    expect(events.slice(1)).toEqual(log.slice(log.length - events.length + 1));
    expect(fold(events)).toBe(textOf(final));
    if (from !== null) expect(events).toHaveLength(log.length - Math.max(from, 1) + 1);
  }

  // Rule 5: turns do not overlap, each runs once, and each keeps a prefix of its chunks, in order.
  const chunks = textOf(final).split(';').slice(0, -1);
  const kept = (turn) => chunks.filter((chunk) => chunk.startsWith(`${turn.name}.`)).length;
  expect(chunks).toEqual(
    turns.flatMap((turn) => Array.from({ length: kept(turn) }, (_, n) => `${turn.name}.${n}`)),
  );
  expect(new Set(turns.map(({ name }) => name)).size).toBe(turns.length);
  for (const turn of final.status.state === TaskState.Completed ? turns : turns.slice(0, -1)) {
    expect(kept(turn)).toBe(turn.emitted);
  }

  // A message is refused and leaves nothing, or it runs, or the final status names it.
  const unprocessed = final.status.message?.metadata?.unprocessedMessageIds ?? [];
  for (const { name, error, events } of sends) {
    if (error?.reason === 'UNAVAILABLE' && faulty) continue;
    const stored = final.history.find(({ parts }) => parts[0].text === name);
    expect([error?.reason, Boolean(stored)]).toEqual(
      error ? ['UNSUPPORTED_OPERATION', false] : [undefined, true],
    );
    if (error) continue;
    const last = events.at(-1);
    const { state } = (last.statusUpdate ?? last.task).status;
    expect(isFinal(state) || isPaused(state)).toBe(true);
    const ran = turns.some((turn) => turn.name === name);
    if (state === TaskState.Completed)
      expect(ran || unprocessed.includes(stored.messageId)).toBe(true);
  }
}

const scenario = [
  fc.constantFrom('reject', 'queue'),
  fc.array(step, { minLength: 5, maxLength: 40, size: 'max' }),
  fc.array(fc.nat(9), { minLength: 7, maxLength: 23 }),
];

it.each([
  ['a store that is slow and loses notices', false, 200],
  ['a store that also fails', true, 12],
])(
  'keeps rules 2 to 6 however two replicas interleave, on %s',
  async (_title, faulty, runs) => {
    const property = fc.asyncProperty(...scenario, async (skillId, steps, moods) =>
      check(await play(skillId, steps, moods, faulty), faulty),
    );
    const { SEED = 20_270_102, RUNS = runs } = process.env;
    await fc.assert(property, { seed: Number(SEED), numRuns: Number(RUNS), endOnFailure: true });
  },
  300_000,
);
