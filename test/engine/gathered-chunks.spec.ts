import { artifactText } from '../support/skills.js';
import { gate, until } from '../support/start-agent.js';
import { startWaiting } from '../waits/waiting-agent.js';

/** Starts a task on an agent so busy that a chunk which may wait does so for ever. */
async function startBusy(handler) {
  const agent = await startWaiting(handler, { leaseMs: 600_000 });
  const { pace } = agent.service.engine.logs.client;
  pace.holdMs = () => Infinity;
  const hold = (pace.hold = jest.fn());
  const task = await agent.start('go');
  const shows = (text) => agent.when(task, (now) => artifactText(now) === text);
  return { agent, task, shows, isHeld: () => until(() => hold.mock.calls.length > 0) };
}

describe('on a busy store', () => {
  const neverEnds = new Promise(() => undefined);

  it("an answer's first token goes at once, also after a step and after another answer", async () => {
    const next = gate();
    const { shows } = await startBusy(async (context, response) => {
      await context.step('think', () => 1);
      await response.chunks().write('One');
      await next.opened;
      await response.chunks().write('Two');
      await neverEnds;
    });
    await shows('One');
    next.open();
    await shows('One|Two');
  });

  it.each([
    ['the end of the answer', (_context, _response, writer) => writer.close()],
    ['a status', (_context, response) => response.working('Looking it up')],
    ['a step', (context) => context.step('tool', () => 1)],
    ['a wait', (context) => context.waitFor('approval')],
  ])('later tokens wait, and go with %s', async (_, then) => {
    const [more, last] = [gate(), gate()];
    const { shows, isHeld } = await startBusy(async (context, response) => {
      const writer = response.chunks();
      await writer.write('One');
      await more.opened;
      await writer.write(' two');
      await last.opened;
      await then(context, response, writer);
      await neverEnds;
    });
    await shows('One');
    more.open();
    await isHeld();
    last.open();
    await shows('One two');
  });

  it('a cancel does not wait for held tokens, and loses none', async () => {
    const more = gate();
    const { agent, task, shows, isHeld } = await startBusy(async function* () {
      yield 'One';
      await more.opened;
      yield ' two';
      await neverEnds;
    });
    await shows('One');
    more.open();
    await isHeld();
    const canceled = await agent.service.cancelTask({ id: task.id });
    expect([canceled.status.state, artifactText(canceled)]).toEqual([
      'TASK_STATE_CANCELED',
      'One two',
    ]);
  });
});
