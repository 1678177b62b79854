import { InMemoryTaskStore } from 'a2a-nest';
import { outcomeOf, startWaiting } from './waiting-agent.js';

it('stores parallel steps that end together in a few commits, each before it gives its result', async () => {
  const stored = [];
  class RecordingStore extends InMemoryTaskStore {
    async append(commits) {
      const results = await super.append(commits);
      stored.push(...commits.map(({ data }) => data));
      return results;
    }
  }
  const branch = async (context, n) => {
    const result = await context.step('find', () => `result-${n}`);
    return stored.some((data) => data.includes(`"${result}"`));
  };
  const agent = await startWaiting(
    async (context) => {
      const wereStored = await Promise.all(
        Array.from({ length: 200 }, (_, n) => branch(context, n)),
      );
      return `${wereStored.filter(Boolean).length}`;
    },
    { store: new RecordingStore(), leaseMs: 30_000 },
  );
  expect(outcomeOf(await agent.go())).toEqual(['completed', '200']);
  expect(stored.length).toBeLessThan(20);
});
