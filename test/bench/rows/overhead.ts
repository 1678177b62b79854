// Rows that look for a difference of a few percent, with many short rounds.
import type { Bench, Row } from '../bench.js';
import type { Child } from '../child.js';
import { cost, count } from '../lines.js';

function alternateCalls(bench: Bench, clients: Child[], chunks?: number) {
  const { rounds, seconds } = bench.settings;
  async function run(client: Child, seconds: number) {
    let calls: number;
    const { ms, cpuUs } = await client.measure(async () => {
      calls = await client.ask('repeat', { seconds, chunks });
    });
    return { ms: ms / calls, cpuUs: cpuUs / calls };
  }
  return bench.alternate(clients, (client) => run(client, seconds / 4), {
    warmUp: (client) => run(client, seconds * 2),
    rounds: rounds * 3,
  });
}

export const overheadRows: Row[] = [
  {
    name: 'overhead/client',
    async run(bench) {
      // The quicker the server, the more of the time is the client's.
      const server = await bench.start('ours', { platform: 'fastify' });
      const origin = `http://127.0.0.1:${server.facts.port}`;
      const clients = [
        await bench.start('client', { origin, client: 'ours' }),
        await bench.start('client', { origin, client: 'sdk' }),
      ];
      const chunks = bench.size(1000);
      const sends = await alternateCalls(bench, clients);
      const streams = await alternateCalls(bench, clients, chunks);
      return [
        cost('Client: a send', 'ms', sends, 'SDK client', 1.1),
        cost(`Client: a stream of ${count(chunks)} chunks`, 'ms', streams, 'SDK client', 1.1),
      ];
    },
  },
];
