import { setTimeout as sleep } from 'node:timers/promises';
import { InMemoryTaskStore } from 'a2a-nest';
import { artifactText, skill } from '../support/skills.js';
import { gate, startAgent, until } from '../support/start-agent.js';

/** The result of a skill whose first attempt is cut off where it awaits `cut`. */
async function retried(handler) {
  const options = { store: new InMemoryTaskStore(), shutdownTimeoutMs: 0, leaseMs: 500 };
  const reached = gate();
  const replica = (cut) =>
    startAgent({
      options,
      providers: [skill((context) => handler(context, cut), { retry: true })],
    });
  const first = await replica(() => (reached.open(), gate()));
  const { id } = await first.start('go');
  await reached;
  await first.close();
  const second = await replica(() => undefined);
  return until(async () => artifactText(await second.call('GetTask', { id })));
}

describe('a retried turn gets the right results', () => {
  it('of a name that is used both inside and outside another step', async () => {
    const asked = [];
    const result = await retried(async (context, cut) => {
      const ask = (prompt) => context.step('model', () => (asked.push(prompt), `about ${prompt}`));
      await context.step('research', () => ask('research'));
      const summary = await ask('summary');
      await cut();
      return summary;
    });
    expect([result, asked]).toEqual(['about summary', ['research', 'summary']]);
  });

  it('of a name that parallel branches share', async () => {
    const result = await retried(async (context, cut) => {
      const romeFetched = gate();
      const branch = async (city, fetch) => {
        await context.step('fetch', fetch);
        return context.step('summarise', () => (romeFetched.open(), city));
      };
      const summaries = await Promise.all([
        branch('Oslo', () => romeFetched),
        branch('Rome', () => 1),
      ]);
      await cut();
      return summaries.join();
    });
    expect(result).toBe('Oslo,Rome');
  });
});

it('leaves no unhandled rejection when a task with two steps under way is canceled', async () => {
  const [started, work] = [gate(), gate()];
  let second;
  const agent = await startAgent({
    providers: [
      skill(async (context) => {
        const flights = context.step('flights', () => work);
        const hotels = (second = context.step('hotels', () => work));
        started.open();
        return [await flights, await hotels];
      }),
    ],
  });
  const { id } = await agent.start('go');
  await started;
  await agent.call('CancelTask', { id });
  work.open();
  await sleep(50); // jest fails the test on an unhandled rejection.
  await expect(second).rejects.toThrow('canceled');
});
