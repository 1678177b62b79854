// Many answers at a model's pace, and what they cost the database.
import { setTimeout } from 'node:timers/promises';
import type { Row } from '../bench.js';
import type { Child } from '../child.js';
import type { Database } from '../database.js';
import { advantage, cost, count, withAtMost, withP99Under } from '../lines.js';
import { readWords } from '../load/words.js';
import { percentile, type Sample } from '../statistics.js';
import { STORE_TITLES } from './stores.js';

const STAGGER_MS = 2;
/** Shorter than the default, so that a round can wait for it. The writes are the same. */
const COMPACT_AFTER_MS = 2000;
const BASELINE = 'Not gathered';

interface Agent {
  server: Child;
  database: Database;
}

const totalsOf = async ({ server, database }: Agent) => ({
  commits: await server.ask('countCommits'),
  loggedBytes: await database.loggedBytes(),
  databaseCpuUs: database.cpuUs(),
  cpuUs: await server.ask('cpuUs'),
});

const delayOf = (delays: number[]): Sample => ({
  ms: percentile(delays, 0.5),
  p99Ms: percentile(delays, 0.99),
});

/** Runs the streams, and counts the cost of each token until their tasks are compacted. */
async function runStreams(agent: Agent, streams: number, tokens: number) {
  const before = await totalsOf(agent);
  const delays = await Promise.all(
    Array.from({ length: streams }, async (_, index) => {
      await setTimeout(index * STAGGER_MS);
      return readWords(agent.server, tokens);
    }),
  );
  await agent.server.ask('untilCompacted');
  const costs = Object.entries(await totalsOf(agent)).map(([metric, total]) => [
    metric,
    (total - before[metric]) / (streams * tokens),
  ]);
  return {
    ...Object.fromEntries(costs),
    ...delayOf(delays.flat()),
    // The later streams are the ones that begin on a busy agent.
    first: delayOf(delays.slice(streams / 2).map(([first]) => first)),
  };
}

export const tokenRows = (['postgres', 'redis'] as const).map((kind): Row => ({
  name: `tokens/${kind}`,
  async run(bench) {
    const [streams, tokens] = [bench.size(1000), bench.size(300)];
    const agents: Agent[] = [];
    for (const withoutGathering of [false, true]) {
      const database = await bench.database(kind);
      const config = { store: database.store, compactAfterMs: COMPACT_AFTER_MS, withoutGathering };
      agents.push({ server: await bench.start('ours', config), database });
    }
    const busy = await bench.alternate(agents, (agent) => runStreams(agent, streams, tokens), {
      warmUp: (agent) => runStreams(agent, Math.ceil(streams / 4), Math.ceil(tokens / 10)),
    });
    const first = busy.map((rounds) => rounds.map((round) => round['first']));
    // This comes second, to show that the agent stops gathering when the load has gone.
    const idle = await bench.alternate(
      agents,
      async ({ server }) => delayOf(await readWords(server, bench.size(30))),
      { warmUp: async () => ({}), rounds: Math.min(3, bench.settings.rounds) },
    );

    const store = STORE_TITLES[kind];
    const work = `${count(streams)} streams of 30 tokens a second, ${store}`;
    const log = kind === 'redis' ? 'AOF' : 'WAL';
    const bytes = advantage(
      `${work}: ${log} for a token`,
      'loggedBytes',
      busy,
      undefined,
      BASELINE,
    );
    return [
      withAtMost(bytes, 110, 'bytes'),
      advantage(`${work}: the database's CPU for a token`, 'databaseCpuUs', busy, 3, BASELINE),
      withP99Under(cost(`${work}: delay`, 'p99Ms', busy, BASELINE), 150),
      cost(`${work}: delay of the first token`, 'ms', first, BASELINE, 1.5),
      cost(`One such stream on an idle agent, ${store}: delay`, 'ms', idle, BASELINE, 1.5),
    ];
  },
}));
