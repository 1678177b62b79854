// Rows about an agent that holds a lot: how quickly it lists, and how much memory it needs.
import type { Bench, Row } from '../bench.js';
import type { Child } from '../child.js';
import { advantage, cost, count, type Line } from '../lines.js';
import { resultOf, runLoad, runSends } from '../load/requests.js';
import { type Reading, subscribe } from '../load/streams.js';
import { message, rpc } from '../load/wires.js';
import type { StoreConfig } from '../processes/control.js';
import type { Sample } from '../statistics.js';
import { STORE_TITLES } from './stores.js';

const PAGE_SIZE = 20;
const PAGES = ['first', 'deep'] as const;

interface Filled {
  server: Child;
  /** The parameters that ask for each page. */
  pages: Record<(typeof PAGES)[number], object>;
  memory: Sample;
}

/** Fills a server with finished tasks, through real sends. */
async function fill(server: Child, tasks: number): Promise<Filled> {
  const first = { pageSize: PAGE_SIZE };
  const early = tasks / 10;
  let pageToken: string;
  const memory = await server.measureMemory(async () => {
    await runSends(server, { count: early, connections: 128 });
    // What is the second page now lies nine tenths down once the other tasks are in.
    pageToken = (await resultOf(server, 'ListTasks', first)).nextPageToken;
    await runSends(server, { count: tasks - early, connections: 128 });
  });
  const { totalSize } = await resultOf(server, 'ListTasks', first);
  if (totalSize !== tasks) throw new Error(`The server kept ${totalSize} of ${tasks} tasks.`);
  return { server, memory, pages: { first, deep: { ...first, pageToken } } };
}

async function fillOurs(bench: Bench, kind: StoreConfig['kind'], tasks: number) {
  const store = await bench.store(kind);
  // The SDK's agent has only Express. The other stores meet only themselves, and fill sooner so.
  const platform = kind === 'memory' ? 'express' : 'fastify';
  return fill(await bench.start('ours', { store, platform, auth: 'owner' }), tasks);
}

function alternateLists(bench: Bench, contenders: Filled[], page: (typeof PAGES)[number]) {
  const isRight = (body: string) => body.split('TASK_STATE_COMPLETED').length === PAGE_SIZE + 1;
  function list({ server, pages }: Filled, seconds: number) {
    const next = () => ({ request: rpc('ListTasks', pages[page]), isRight });
    return runLoad(server, next, { seconds, connections: 1 });
  }
  const { seconds } = bench.settings;
  return bench.alternate(contenders, (filled) => list(filled, seconds / 8), {
    warmUp: (filled) => list(filled, seconds / 2),
  });
}

const listRow = (kind: StoreConfig['kind']): Row => ({
  name: `hold/${kind}`,
  async run(bench) {
    const [many, few] = [bench.size(100_000), bench.size(10_000)];
    const ours = [await fillOurs(bench, kind, many), await fillOurs(bench, kind, few)];
    const title = (page) => `ListTasks, ${page} page of ${count(many)}, ${STORE_TITLES[kind]}`;
    const baseline = `${count(few)} tasks`;
    const lines: Line[] = [];

    if (kind === 'memory') {
      const sdk = await fill(await bench.start('sdk'), many);
      const memory = [[ours[0].memory], [sdk.memory]];
      lines.push(advantage(`Memory for ${count(many)} finished tasks`, 'liveMb', memory, 1));
      for (const page of PAGES) {
        const samples = await alternateLists(bench, [ours[0], sdk], page);
        lines.push(advantage(title(page), 'ms', samples, 20));
      }
    }

    lines.push(cost(title('first'), 'ms', await alternateLists(bench, ours, 'first'), baseline));
    for (const { server } of ours) await server.ask('countTasks', false);
    for (const page of PAGES) {
      const samples = await alternateLists(bench, ours, page);
      lines.push(cost(`${title(page)}, totalSize aside`, 'ms', samples, baseline, 2));
    }
    return lines;
  },
});

/** What idle subscriptions add, each to a paused task of its own. */
async function subscriptionMemory(server: Child, subscriptions: number): Promise<Sample> {
  const ids: string[] = [];
  const isRight = (body: string) => {
    const { id, status } = JSON.parse(body).result?.task ?? {};
    ids.push(id);
    return status?.state === 'TASK_STATE_INPUT_REQUIRED';
  };
  const ask = () => ({
    request: rpc('SendMessage', { message: message({ text: 'ask' }) }),
    isRight,
  });
  await runLoad(server, ask, { count: subscriptions });

  let readings: Reading[] = [];
  let ended = 0;
  const memory = await server.measureMemory(async () => {
    readings = await subscribe(server, ids, { tokens: 0 });
    for (const { done } of readings) done.catch(() => ended++);
  });
  if (ended > 0) throw new Error(`${ended} subscriptions did not stay open.`);
  for (const reading of readings) reading.close();
  return memory;
}

export const holdingRows: Row[] = [
  ...(['memory', 'sqlite', 'postgres', 'redis'] as const).map(listRow),
  {
    name: 'hold/subscriptions',
    async run(bench) {
      const subscriptions = bench.size(10_000);
      const samples: Sample[][] = [];
      for (const name of ['ours', 'sdk'] as const) {
        const server = await bench.start(name);
        samples.push([await subscriptionMemory(server, subscriptions)]);
        await bench.stop(server);
      }
      const work = `Memory for ${count(subscriptions)} idle subscriptions`;
      return [advantage(work, 'liveMb', samples, 1)];
    },
  },
];
