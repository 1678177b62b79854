import { A2AService, InMemoryTaskStore, TaskState } from 'a2a-nest';
import { skill } from '../support/skills.js';
import { startAgent, until } from '../support/start-agent.js';

describe('a task whose snapshot the store refuses', () => {
  class NoSnapshots extends InMemoryTaskStore {
    refusals = 0;

    async append(commits) {
      const refuse = () => (this.refusals++, { outcome: 'refused', reason: 'Too large' });
      const results = await super.append(commits.filter(({ snapshot }) => !snapshot));
      return commits.map(({ snapshot }) => (snapshot ? refuse() : results.shift()));
    }
  }
  const reaches = (agent, id, state) =>
    until(async () => (await agent.call('GetTask', { id })).status.state === state);
  afterEach(() => jest.restoreAllMocks());

  it('still comes to the end of its pause', async () => {
    const store = new NoSnapshots();
    const agent = await startAgent({
      options: { store, leaseMs: 2000, compactAfterMs: 1, limits: { pausedTimeoutMs: 1000 } },
      providers: [
        skill(async (_, response) => {
          await response.working('Thinking');
          return response.inputRequired('Sure?');
        }),
      ],
    });
    await reaches(agent, (await agent.send('go')).id, TaskState.Failed);
    await until(() => store.refusals > 0);
  });

  it('still wakes from its sleep', async () => {
    const DAY = 24 * 3_600_000;
    const agent = await startAgent({
      options: { store: new NoSnapshots(), leaseMs: 2000 },
      providers: [
        skill(async (context) => {
          await context.step('work', () => 'done');
          await context.sleep('nap', DAY);
        }),
      ],
    });
    const { id } = await agent.start('go');
    await until(() => agent.app.get(A2AService).engine.logs.suspended.has(id));
    const now = Date.now.bind(Date);
    jest.spyOn(Date, 'now').mockImplementation(() => now() + 2 * DAY);
    await reaches(agent, id, TaskState.Completed);
  });
});
