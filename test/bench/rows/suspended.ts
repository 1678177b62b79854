// Suspended runs must cost nothing while they wait, and no caller anything when they wake.
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { queryOnce } from '../../support/postgres-server.js';
import type { Bench, Row } from '../bench.js';
import type { Child } from '../child.js';
import { cost, count, type Line } from '../lines.js';
import { runSends } from '../load/requests.js';
import {
  type Copies,
  copyRuns,
  countRightResults,
  suspendPattern,
} from '../load/suspended-copies.js';
import type { Sample } from '../statistics.js';

const FEW = 100;
/** Compacting the runs that the timers woke must not fall into the time of the signals. */
const HOUR_MS = 3_600_000;
/** A booting agent looks at some unfinished tasks, and PostgreSQL may count that ten seconds late. */
const BOOT_MS = 13_000;
/** How long the last runs get to store their results. */
const SETTLE_MS = 2000;
/** A wake-up has failed if no run has ended for so long. */
const STALL_MS = 30_000;

/** A store with `size` runs that wait for a signal. */
async function fill(bench: Bench, size: number) {
  const { store } = await bench.database('postgres');
  const url = store.location;
  const maker = await bench.start('suspended', { store, compactAfterMs: 0 });
  const signal = await suspendPattern(url, maker, 'signal');
  const timer = await suspendPattern(url, maker, 'timer');
  await bench.stop(maker);
  await copyRuns(url, signal, { kind: 'signal', from: 0, count: size });
  // Otherwise autovacuum would do this in the midst of a measurement.
  await queryOnce(url, 'vacuum analyze');
  return { store, url, timer };
}

async function rowsRead(url: string): Promise<number> {
  const [{ rows }] = await queryOnce(
    url,
    `select (select sum(seq_tup_read) from pg_stat_user_tables)
      + (select sum(idx_tup_read) from pg_stat_user_indexes) as rows`,
  );
  return Number(rows);
}

/** What an agent holds once it has booted, and asks of its store in a minute with nothing to do. */
async function idle(agent: Child, url: string, seconds: number): Promise<Sample> {
  const totals = async () => [await agent.ask('storeCalls'), await rowsRead(url)];
  await setTimeout(BOOT_MS);
  const before = await totals();
  await setTimeout(seconds * 1000);
  const [storeCalls, rows] = (await totals()).map(
    (total, at) => ((total - before[at]) * 60) / seconds,
  );
  return { storeCalls, rows, liveMb: (await agent.ask('memory')).live / 1e6 };
}

/** Wakes the runs while a caller sends without a break. Any refusal or wrong result throws. */
async function wake(agent: Child, url: string, runs: Copies, begin: () => Promise<void>) {
  const goal = (await agent.ask('worked')) + runs.count;
  const start = performance.now();
  const cpuBefore = await agent.ask('cpuUs');
  async function keepSending() {
    const rounds: Sample[] = [];
    for (let [worked, movedAt] = [0, start]; worked < goal;) {
      rounds.push(await runSends(agent, { seconds: 1, connections: 1 }));
      const now = await agent.ask('worked');
      if (now > worked) [worked, movedAt] = [now, performance.now()];
      assert(performance.now() - movedAt < STALL_MS, `${goal - worked} runs were never woken`);
    }
    return rounds;
  }
  const [rounds] = await Promise.all([keepSending(), begin()]);
  const rate = (runs.count / (performance.now() - start)) * 1000;
  const cpuUs = ((await agent.ask('cpuUs')) - cpuBefore) / runs.count;
  await setTimeout(SETTLE_MS);
  assert.equal(await countRightResults(url, runs), runs.count, 'Some runs lack their result');
  assert.equal(await agent.ask('worked'), goal, 'Some runs did their work twice');
  const sends = rounds.reduce((sum, round) => sum + round.rate, 0);
  const p99Ms = Math.max(...rounds.map((round) => round.p99Ms));
  return { ms: (rounds.length / sends) * 1000, p99Ms, wakeCpuUs: cpuUs, wakeRate: rate };
}

export const suspendedRows: Row[] = [
  {
    name: 'suspended/postgres',
    async run(bench) {
      const [size, woken] = [bench.size(1_000_000), bench.size(100_000)];
      const stores = [await fill(bench, size), await fill(bench, FEW)];
      const agents = await Promise.all(
        stores.map(({ store }) => bench.start('suspended', { store, compactAfterMs: HOUR_MS })),
      );
      const seconds = bench.size(5);
      const idling = await Promise.all(
        agents.map(async (agent, at) => [await idle(agent, stores[at].url, seconds)]),
      );
      const work = `${count(size)} suspended runs on PostgreSQL`;
      const lines: Line[] = [
        cost(`${work}: the process's memory`, 'liveMb', idling, `${FEW} runs`, 1.05),
        cost(`${work}: store calls in an idle minute`, 'storeCalls', idling, `${FEW} runs`, 1.1),
      ];

      const [[agent], [{ url, timer }]] = [agents, stores];
      const send = () => runSends(agent, { seconds: bench.settings.seconds, connections: 1 });
      const [alone] = await bench.alternate([agent], send, { rounds: 2 });
      const timers: Copies = { kind: 'timer', from: size, count: woken };
      await copyRuns(url, timer, timers);
      const byTimers = await wake(agent, url, timers, async () => {});
      const bySignals = await wake(
        agent,
        url,
        { kind: 'signal', from: 0, count: woken },
        async () => {
          const refusals = await agent.ask('signal', woken);
          assert(refusals.length === 0, `${refusals.length} signals were refused: ${refusals[0]}`);
        },
      );
      const beside = (what: string) =>
        `A send while ${count(woken)} ${what} wake their runs at once`;
      return [
        ...lines,
        cost(beside('timers'), 'ms', [[byTimers], alone], 'Alone'),
        cost(beside('signals'), 'ms', [[bySignals], alone], 'Alone'),
      ];
    },
  },
];
