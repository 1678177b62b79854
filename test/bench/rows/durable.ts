import type { Bench, Row } from '../bench.js';
import type { Child } from '../child.js';
import { advantage, count } from '../lines.js';
import type { Config } from '../processes/control.js';
import { percentile, type Sample } from '../statistics.js';

const PEER = 'DBOS';

/** Both runtimes, on one PostgreSQL. */
async function startBoth(bench: Bench, ours: Config = {}): Promise<Child[]> {
  const store = await bench.store('postgres');
  return [
    await bench.start('durable-ours', { ...ours, store }),
    await bench.start('durable-dbos', { store }),
  ];
}

async function runTasks(runtime: Child, seconds: number): Promise<Sample> {
  let done: number;
  const { ms, cpuUs } = await runtime.measure(async () => {
    done = await runtime.ask('tasks', { steps: 10, atOnce: 32, seconds });
  });
  return { rate: (done / ms) * 1000, cpuUs: cpuUs / done };
}

/** A row whose round is one task of `full` steps or tokens. */
function oneTaskRow(command: string, full: number, title: string, target: number): Row {
  return {
    name: `durable/${command}`,
    async run(bench) {
      const size = bench.size(full);
      async function round(runtime: Child) {
        const { ms, cpuUs } = await runtime.measure(() => runtime.ask(command, size));
        return { ms, cpuUs: cpuUs / size };
      }
      async function warmUp(runtime: Child) {
        const end = performance.now() + bench.settings.seconds * 2000;
        while (performance.now() < end) await round(runtime);
        return {};
      }
      const samples = await bench.alternate(await startBoth(bench), round, { warmUp });
      return [advantage(`${count(size)} ${title}`, 'ms', samples, target, PEER)];
    },
  };
}

function wakeUpRow(name: string, title: string, ours?: Config): Row {
  return {
    name: `durable/${name}`,
    async run(bench) {
      const samples = await bench.alternate(await startBoth(bench, ours), async (runtime) => {
        const delays = await runtime.ask('wakeUps', bench.size(40));
        return { ms: percentile(delays, 0.5), p99Ms: percentile(delays, 0.99) };
      });
      return [advantage(title, 'ms', samples, 2, PEER)];
    },
  };
}

export const durableRows: Row[] = [
  {
    name: 'durable/tasks',
    async run(bench) {
      const samples = await bench.alternateTimed(await startBoth(bench), runTasks, { length: 2 });
      return [advantage('Tasks of 10 steps, 32 at once', 'rate', samples, 12, PEER)];
    },
  },
  oneTaskRow('steps', 200, 'steps in a row', 3),
  oneTaskRow('tokens', 1000, 'tokens written and read', 150),
  wakeUpRow('wake-ups', 'From a signal until the skill goes on'),
  wakeUpRow('wake-ups-elsewhere', 'From a signal until the skill goes on, on another replica', {
    signalsElsewhere: true,
  }),
];
