import { setImmediate, setTimeout } from 'node:timers/promises';
import { InMemoryTaskStore } from 'a2a-nest';
import { as, HEADER_AUTH } from '../support/skills.js';
import { gate, message, until } from '../support/start-agent.js';
import { outcomeOf, startWaiting } from './waiting-agent.js';

const HOUR = 3_600_000;

/** Suspends `count` runs, one after the other. Once woken, each works until `work` is opened. */
async function suspendRuns(count, { wait, owners = 0, bytes = 0, ...options }) {
  const work = gate();
  const runs = { working: 0 };
  const handler = async (context) => {
    if (context.textContent === 'hello') return 'served';
    await context.step('find', () => 'x'.repeat(bytes));
    await wait(context);
    await context.step('work', () => (runs.working++, work.opened));
    return `done ${context.textContent}`;
  };
  const auth = owners > 0 ? { auth: HEADER_AUTH } : {};
  const agent = await startWaiting(handler, { leaseMs: 5000, ...auth, ...options });
  const callerOf = (n) => (owners > 0 ? { user: { id: `owner-${n % owners}` } } : {});
  const get = (id, n) => agent.service.getTask({ id }, callerOf(n));
  const ids = [];
  for (let n = 0; n < count; n++) {
    const request = { message: message(`${n}`), configuration: { returnImmediately: true } };
    const { id } = (await agent.service.sendMessage(request, callerOf(n))).task;
    while (!(await get(id, n)).status.message?.metadata?.waitId) await setImmediate();
    ids.push(id);
  }
  // As in a process that has started since.
  agent.service.engine.logs.suspended.clear();
  return {
    ...agent,
    runs,
    ids,
    signalAll: (name = 'go') => Promise.allSettled(ids.map((id) => agent.service.signal(id, name))),
    /** Handles all that is due, so that every run that can get a place has one. */
    sweep: () => agent.service.engine.lifecycle.sweep(),
    async expectServed() {
      const task = await agent.send('hello', {}, as('owner-0'));
      expect(outcomeOf(task)).toEqual(['completed', 'served']);
    },
    async expectAllToEnd() {
      work.open();
      for (const [n, id] of ids.entries()) {
        await until(async () => {
          await this.sweep();
          return outcomeOf(await get(id, n))[0] !== 'working';
        });
        expect(outcomeOf(await get(id, n))).toEqual(['completed', `done ${n}`]);
      }
      expect(runs.working).toBe(count);
      await agent.close();
    },
  };
}

const waitFor = (context) => context.waitFor('go');
const statusesOf = (results) => [...new Set(results.map(({ status }) => status))];

/** Runs `work` with the clock moved on. */
async function later(ms, work) {
  const now = Date.now.bind(Date);
  const clock = jest.spyOn(Date, 'now').mockImplementation(() => now() + ms);
  await work().finally(() => clock.mockRestore());
}

describe.each([
  ['anonymous callers', { owners: 0 }],
  ['many owners', { owners: 40 }],
])('the runs of %s, signalled at once,', (_, who) => {
  it('leave places for callers', async () => {
    const agent = await suspendRuns(40, { wait: waitFor, limits: { maxRunningTurns: 16 }, ...who });
    expect(statusesOf(await agent.signalAll())).toEqual(['fulfilled']);
    await agent.sweep();
    await until(() => agent.runs.working >= 8);
    await agent.expectServed();
    await agent.expectAllToEnd();
  });

  it('leave memory for callers, and for their own output', async () => {
    const limits = { maxMemoryBytes: 16_000_000 };
    const agent = await suspendRuns(400, { wait: waitFor, bytes: 20_000, limits, ...who });
    expect(statusesOf(await agent.signalAll())).toEqual(['fulfilled']);
    await agent.sweep();
    await until(() => agent.runs.working >= 100);
    await agent.expectServed();
    await agent.expectAllToEnd();
  });
});

describe('a burst of signals that overlaps a sweep', () => {
  /** Holds back writes while it is stalled, so their tasks stay open. */
  class StallingStore extends InMemoryTaskStore {
    stall;
    isHolding = false;
    readIds = new Set();

    async append(commits) {
      this.isHolding = this.stall !== undefined;
      await this.stall?.opened;
      return super.append(commits);
    }

    read(cursors, maxBytes) {
      if (this.stall) for (const { key } of cursors) this.readIds.add(key.id);
      return super.read(cursors, maxBytes);
    }
  }

  it.each([
    ['small', 100, 50_000],
    ['large', 12, 600_000],
  ])('is stored whole, and leaves memory for callers, with %s tasks', async (_, count, bytes) => {
    const store = new StallingStore();
    const wait = (context) =>
      Number(context.textContent) < count ? context.sleep('nap', HOUR) : context.waitFor('go');
    const limits = { maxMemoryBytes: 16_000_000, idleTimeoutMs: 9 * HOUR };
    const options = { limits, store, storeTimeoutMs: 60_000, compactAfterMs: 9 * HOUR };
    const agent = await suspendRuns(2 * count, { wait, bytes, ...options });
    const waiting = agent.ids.slice(count);
    const other = await agent.send('hello', { metadata: { note: 'x'.repeat(50_000) } });

    await later(2 * HOUR, async () => {
      store.stall = gate();
      const swept = agent.sweep();
      await until(() => store.isHolding);
      const signalled = Promise.allSettled(waiting.map((id) => agent.service.signal(id, 'go')));
      await until(() => store.readIds.has(waiting[0]));
      const [read] = await Promise.allSettled([agent.get(other)]);
      store.stall.open();
      await swept;
      expect(statusesOf(await signalled)).toEqual(['fulfilled']);
      expect(read).toEqual({ status: 'fulfilled', value: other });
      await agent.expectAllToEnd();
    });
  });
});

it('keeps a signalled run waiting for a place past idleTimeoutMs', async () => {
  const limits = { maxRunningTurns: 4, idleTimeoutMs: HOUR };
  const agent = await suspendRuns(6, { wait: waitFor, limits });
  await agent.signalAll();
  await later(2 * HOUR, () => agent.expectAllToEnd());
});

describe.each([
  ['half', 9],
  ['seven eighths', 14],
])('while callers hold over %s of the places', (_, busy) => {
  async function startBusy(wait, limits = {}) {
    const handler = (context) =>
      context.textContent === 'busy' ? new Promise(() => undefined) : wait(context);
    const agent = await startWaiting(handler, { limits: { maxRunningTurns: 16, ...limits } });
    const task = await agent.waiting();
    for (let n = 0; n < busy; n++) await agent.start('busy');
    return { agent, task };
  }

  it('a signal still wakes its run', async () => {
    const { agent, task } = await startBusy(waitFor);
    await agent.signal(task, 'go', 'woken');
    expect(await agent.ended(task)).toEqual(['completed', 'woken']);
  });

  it('a wait still runs out', async () => {
    const { agent, task } = await startBusy(waitFor, {
      pausedTimeoutMs: HOUR,
      idleTimeoutMs: 9 * HOUR,
    });
    const { lifecycle } = agent.service.engine;
    await later(2 * HOUR, () => lifecycle.sweep());
    expect(outcomeOf(await agent.get(task))).toEqual([
      'failed',
      expect.stringContaining('No answer'),
    ]);
  });
});

describe('signals that are sent at once', () => {
  class SlowStore extends InMemoryTaskStore {
    searches = { begun: 0, open: 0, most: 0 };
    isDown = false;
    delayMs = 0;

    async search(search) {
      const { searches } = this;
      searches.begun++;
      searches.most = Math.max(searches.most, ++searches.open);
      await setTimeout(this.delayMs);
      searches.open--;
      if (this.isDown) throw new Error('The store is down');
      return super.search(search);
    }
  }

  it('do not all ask the store at once', async () => {
    const store = new SlowStore();
    const agent = await suspendRuns(300, { wait: waitFor, store });
    expect(statusesOf(await agent.signalAll())).toEqual(['fulfilled']);
    expect(store.searches.most).toBeLessThan(150);
    await agent.expectAllToEnd();
  });

  it('are all stored by an agent that then shuts down', async () => {
    const store = new SlowStore();
    store.close = async () => void (store.isDown = true);
    const agent = await suspendRuns(300, { wait: waitFor, store, shutdownTimeoutMs: 60_000 });
    store.delayMs = 50;
    const signalled = agent.signalAll('later');
    await agent.close();
    expect(statusesOf(await signalled)).toEqual(['fulfilled']);
  });

  it('fail together when the store is down, and can be sent again', async () => {
    const store = new SlowStore();
    const agent = await suspendRuns(300, { wait: waitFor, store });
    const before = store.searches.begun;
    store.isDown = true;
    expect(statusesOf(await agent.signalAll())).toEqual(['rejected']);
    expect(store.searches.begun - before).toBeLessThan(150);
    store.isDown = false;
    expect(statusesOf(await agent.signalAll())).toEqual(['fulfilled']);
    await agent.expectAllToEnd();
  });
});
