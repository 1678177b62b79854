import { readFileSync } from 'node:fs';
import { TaskState } from 'a2a-nest';
import { startReceiver } from '../push/receiver.js';
import { artifactText, as, HEADER_AUTH } from '../support/skills.js';
import { startAgent, until } from '../support/start-agent.js';
import { fixtureSkills } from './fixture-skills.js';
import { MapStore } from './map-store.js';

// Release 0.1 wrote these records. Their claims were then lengthened to a century.
const fixture = JSON.parse(readFileSync('test/fixtures/format-1/simple.json', 'utf8'));
const { finished, paused, undelivered, running } = fixture.tasks;
const alice = as('alice');

describe("an agent on a SimpleTaskStore's records of format 1", () => {
  const records = new Map<string, string>();
  const pay = jest.fn(() => 'paid twice');
  let agent, receiver;

  const boot = () =>
    startAgent({
      providers: fixtureSkills({ pay, ship: () => 'done' }),
      options: {
        store: new MapStore(records, { ttlSeconds: 0 }),
        auth: HEADER_AUTH,
        push: { allowHosts: ['127.0.0.1'] },
        limits: { pausedTimeoutMs: 100 * 365 * 86_400_000 },
      },
    });
  const get = ({ id }) => agent.call('GetTask', { id }, alice);

  beforeAll(async () => {
    receiver = await startReceiver();
    for (const [name, text] of Object.entries<string>(fixture.records)) {
      records.set(name, text.replaceAll(fixture.webhookOrigin, new URL(receiver.url).origin));
    }
    agent = await boot();
  });

  it('has the finished task with its file, lists it, and knows a repeat of its send', async () => {
    expect(await get(finished)).toEqual(finished);
    const filter = { contextId: finished.contextId, includeArtifacts: true };
    const listed = await agent.call('ListTasks', filter, alice);
    expect(listed).toMatchObject({
      tasks: [{ id: finished.id, artifacts: finished.artifacts }],
      totalSize: 1,
    });
    expect((await agent.call('SendMessage', fixture.claimed, alice)).task).toEqual(finished);
  });

  it('goes on with the paused task, its state and its webhook', async () => {
    expect(await get(paused)).toEqual(paused);
    const task = await agent.send('second', { taskId: paused.id }, alice);
    expect(artifactText(task)).toBe('first \0 \ud800 ü, second');
    expect((await receiver.completionAt('/paused')).headers['x-a2a-notification-token']).toBe(
      'hook-token',
    );
  });

  it("retries the running task, with its step's stored result", async () => {
    await until(async () => (await get(running)).status.state === TaskState.Completed);
    expect(artifactText(await get(running))).toBe('paid once, shipped');
    expect(pay).not.toHaveBeenCalled();
  });

  it('delivers what a webhook had yet to get', async () => {
    expect(JSON.stringify((await receiver.completionAt('/down')).body)).toContain(undelivered.id);
  });

  it('takes new tasks beside them, and has them all after a restart', async () => {
    const added = await agent.send('go', {}, alice);
    const all = () => Promise.all([finished, paused, undelivered, running, added].map(get));
    const before = await all();
    await agent.close();
    expect(agent.logs.filter((line) => /damaged|could not|refused/i.test(line))).toEqual([]);
    agent = await boot();
    expect(await all()).toEqual(before);
    expect((await agent.call('ListTasks', {}, alice)).totalSize).toBe(5);
  });
});
