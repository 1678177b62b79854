import { A2AAdmin, InMemoryTaskStore } from 'a2a-nest';
import { gate, until } from '../support/start-agent.js';
import { startWaiting, waitIdOf } from './waiting-agent.js';

/** Lists the calls that concern single tasks, and can hold back the commits that match a text. */
class ObservedStore extends InMemoryTaskStore {
  calls: string[] = [];
  isHolding = false;
  held: { text: string; until: Promise<unknown> } | undefined;

  async append(commits) {
    const { held } = this;
    if (held && commits.some(({ data }) => data.includes(held.text))) {
      this.isHolding = true;
      await held.until;
    }
    this.calls.push('append');
    return super.append(commits);
  }

  read(cursors, maxBytes) {
    this.calls.push('read');
    return super.read(cursors, maxBytes);
  }

  search(search) {
    if (search.id) this.calls.push('search');
    return super.search(search);
  }
}

const END_OF_WAIT = '"kind":"waitFor","from"';
const LONG_LEASE = { leaseMs: 600_000 };

describe('a run that a signal wakes', () => {
  it('goes on after one commit, in the process that suspended it', async () => {
    const store = new ObservedStore();
    let callsBefore;
    const agent = await startWaiting(
      async (context) => {
        const value = await context.waitFor('go');
        callsBefore = [...store.calls];
        return value;
      },
      { store, ...LONG_LEASE },
    );
    const task = await agent.waiting();
    store.calls = [];
    await agent.signal(task, 'go', 'now');
    await until(() => callsBefore);
    expect(callsBefore).toEqual(['append']);
    expect(await agent.ended(task)).toEqual(['completed', 'now']);
  });

  it('takes the same signal again if its process dies before the end of the wait is stored', async () => {
    const store = new ObservedStore();
    const charges = [];
    const handler = async (context) => {
      const amount = await context.waitFor('pay');
      await context.step('charge', ({ idempotencyKey }) => charges.push([amount, idempotencyKey]));
      return `${amount} then ${await context.waitFor('pay')}`;
    };
    const options = { store, skill: { retry: true }, leaseMs: 500, storeTimeoutMs: 200 };
    const first = await startWaiting(handler, options);
    const task = await first.waiting();
    store.held = { text: END_OF_WAIT, until: new Promise(() => undefined) };
    await first.signal(task, 'pay', 10);
    await until(() => charges.length > 0);
    await first.close();

    store.held = undefined;
    const second = await startWaiting(handler, { ...options, leaseMs: 5000 });
    await second.signal(task, 'pay', 20);
    expect(await second.ended(task)).toEqual(['completed', '10 then 20']);
    expect(charges.length).toBeGreaterThan(1);
    expect(new Set(charges.map(String)).size).toBe(1);
  });

  it('waits for the journal when its signal races another', async () => {
    const store = new ObservedStore();
    const stored = gate();
    let wasStored = false;
    const agent = await startWaiting(
      async (context) => {
        const { key } = await context.race('first', {
          yes: () => context.waitFor('yes'),
          no: () => context.waitFor('no'),
        });
        return `${key} ${wasStored}`;
      },
      { store, ...LONG_LEASE },
    );
    const task = await agent.waiting();
    store.held = { text: END_OF_WAIT, until: stored.opened };
    await agent.signal(task, 'no');
    await until(() => store.isHolding);
    wasStored = true;
    stored.open();
    expect(await agent.ended(task)).toEqual(['completed', 'no true']);
  });
});

describe('a signal from the process that suspended the run, after another has moved it on,', () => {
  async function startTwo(handler) {
    const options = { store: new InMemoryTaskStore(), skill: { retry: true }, ...LONG_LEASE };
    const [here, there] = [
      await startWaiting(handler, options),
      await startWaiting(handler, options),
    ];
    return { here, there, task: await here.waiting() };
  }
  const twice = async (context) => `${await context.waitFor('a')} ${await context.waitFor('b')}`;

  it('wakes the next wait', async () => {
    const { here, there, task } = await startTwo(twice);
    await there.signal(task, 'a', 'one');
    await there.when(task, (now) => waitIdOf(now) && waitIdOf(now) !== waitIdOf(task));
    await here.signal(task, 'b', 'two');
    expect(await there.ended(task)).toEqual(['completed', 'one two']);
  });

  it('is refused if the task was canceled, or erased', async () => {
    const { here, there, task } = await startTwo(twice);
    const other = await here.waiting();
    await there.service.cancelTask({ id: task.id });
    await there.app.get(A2AAdmin).delete(other.id);
    await expect(here.signal(task, 'a')).rejects.toThrow('takes no more signals');
    await expect(here.signal(other, 'a')).rejects.toMatchObject({ reason: 'TASK_NOT_FOUND' });
  });

  it('goes to the retry if the task has failed', async () => {
    let isBroken = true;
    const { here, there, task } = await startTwo(async (context) => {
      await context.waitFor('a');
      if (isBroken) throw new Error('Broken');
      return context.waitFor('b');
    });
    await there.signal(task, 'a');
    expect((await there.ended(task))[0]).toBe('failed');
    isBroken = false;
    const retry = await there.app.get(A2AAdmin).retry(task.id);
    await here.signal(task, 'b', 'late');
    expect(await there.ended(retry)).toEqual(['completed', 'late']);
  });
});
