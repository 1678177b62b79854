import { restartableApp } from '../../test/support/restartable-app.js';
import { artifactText, statusText } from '../../test/support/skills.js';
import { spawnScript } from '../../test/support/spawn-script.js';
import { clientOf, gate } from '../../test/support/start-agent.js';
import { TravelDesk } from './trip-graph.js';
import { TripModule } from './trip.module.js';
import { TripSkill } from './trip.skill.js';

const NO_TRACING = { LANGSMITH_TRACING: 'false', LANGCHAIN_TRACING_V2: 'false' };
Object.assign(process.env, NO_TRACING);

const BOOKED = 'A trip to Oslo is booked for Monday';
const run = restartableApp((folder) => TripModule.register(folder));

async function messagesOf(id) {
  const { values } = await run.app
    .get(TripSkill)
    .graph.getState({ configurable: { thread_id: id } });
  return values.messages.map(({ text }) => text);
}

describe('the LangGraph agent', () => {
  beforeEach(run.restart);

  it('puts each interrupt to the caller, and books nothing on a no', async () => {
    const first = await run.agent.send('Oslo');
    expect(first.text).toBe('A trip to Oslo: on which day?');
    const second = await first.answer('Monday');
    expect(second.text).toBe('Book it for Monday?');
    expect((await second.answer('no')).text).toBe('Nothing was booked');
  });

  it('tells the graph nothing twice when a turn dies after the graph has moved on', async () => {
    const plan = jest.spyOn(TravelDesk.prototype, 'plan');
    const book = jest.spyOn(TravelDesk.prototype, 'book');
    const invoke = jest.spyOn(run.app.get(TripSkill).graph, 'invoke');
    run.agent.crashAt('graph');
    const first = await run.agent.send('Oslo');
    run.agent.crashAt('graph');
    const second = await first.answer('Monday');
    expect(second.text).toBe('Book it for Monday?');
    run.agent.crashAt('graph');
    expect((await second.answer('yes')).text).toBe(BOOKED);

    expect([invoke, plan, book].map(({ mock }) => mock.calls.length)).toEqual([6, 1, 1]);
    expect(await messagesOf(first.task.id)).toEqual(['Oslo', 'A trip to Oslo', BOOKED]);
  });

  it.each(['plan', 'book'])('resumes the graph after a restart inside %s', async (node) => {
    const reached = gate();
    run.app.get(TravelDesk)[node] = () => {
      reached.open();
      return new Promise(() => undefined);
    };
    const { id } = await run.agent.start('Oslo');
    if (node === 'plan') await reached.then(run.restart);
    await (await run.agent.settled(id)).answer('Monday');
    await run.agent.start('yes', { taskId: id });
    if (node === 'book') await reached.then(run.restart);

    expect((await run.agent.settled(id)).text).toBe(BOOKED);
    expect(await messagesOf(id)).toEqual(['Oslo', 'A trip to Oslo', BOOKED]);
  });
});

it('goes on after its process is killed at a question', async () => {
  const env = { PORT: '0', DATA_FOLDER: run.folder, ...NO_TRACING };
  let sample;
  const killAndStart = async () => {
    await sample?.stop('SIGKILL');
    sample = spawnScript('sample/langgraph/main.ts', { env });
    return clientOf((await sample.waitFor(/(http:\S+\/a2a)\/playground/))[1]);
  };
  const { id } = await (await killAndStart()).send('Oslo');
  const client = await killAndStart();
  expect(statusText(await client.send('Monday', { taskId: id }))).toBe('Book it for Monday?');
  expect(artifactText(await client.send('yes', { taskId: id }))).toBe(BOOKED);
  await sample.stop();
}, 120_000);
