import { startCappedAgent } from '../security/capped-agent.js';
import { callMethod, inParallel } from './exchange.js';

const STEPS = 10;
/** What the heap may gain over the second half of a run, when the store has long been full. */
const MAX_GROWTH = 1.1;
const megabytes = (bytes: number) => (bytes / 2 ** 20).toFixed(1);

/** Puts tasks through an agent with default options under a heap cap, and gives the faults. */
export async function finishTasks(count: number): Promise<string[]> {
  const agent = await startCappedAgent();
  const port = Number(new URL(agent.url).port);
  const perStep = Math.ceil(count / STEPS);
  const heaps: number[] = [];
  try {
    for (let step = 1; step <= STEPS; step++) {
      await inParallel(perStep, 64, async (index) => {
        const message = {
          messageId: `${step}-${index}`,
          role: 'ROLE_USER',
          parts: [{ text: 'hi' }],
        };
        const { status } = (await callMethod(port, 'SendMessage', { message })).task;
        if (status.state !== 'TASK_STATE_COMPLETED') throw new Error(JSON.stringify(status));
      });
      const { heapUsed, rss } = await agent.memory();
      heaps.push(heapUsed);
      console.log(
        `${step * perStep} tasks: heap ${megabytes(heapUsed)} MiB, RSS ${megabytes(rss)} MiB`,
      );
    }
  } catch (error) {
    return [`${error.message}\n${agent.output()}`];
  } finally {
    await agent.stop();
  }
  const [half, last] = [heaps[STEPS / 2 - 1], heaps[STEPS - 1]];
  if (last <= half * MAX_GROWTH) return [];
  return [`The heap grew from ${megabytes(half)} to ${megabytes(last)} MiB in the second half`];
}
