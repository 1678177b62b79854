// Rows that look for a difference of a few percent, with many short rounds.
import type { Bench, Row } from '../bench.js';
import type { Child } from '../child.js';
import { cost, count } from '../lines.js';
import { runSends } from '../load/requests.js';

function alternateCalls(bench: Bench, clients: Child[], chunks?: number) {
  async function run(client: Child, seconds: number) {
    let calls: number;
    const { ms, cpuUs } = await client.measure(async () => {
      calls = await client.ask('repeat', { seconds, chunks });
    });
    return { ms: ms / calls, cpuUs: cpuUs / calls };
  }
  return bench.alternateTimed(clients, run, { length: 1 / 4, rounds: bench.settings.rounds * 3 });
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

  {
    name: 'overhead/telemetry',
    async run(bench) {
      // Two processes of one program differ by a percent or two, so each side has several.
      const servers: Child[] = [];
      for (const withoutTelemetry of [false, true, false, true, false, true]) {
        servers.push(await bench.start('ours', { platform: 'fastify', withoutTelemetry }));
      }
      const send = (server: Child, seconds: number) => runSends(server, { seconds });
      const rounds = bench.settings.rounds * 20;
      const samples = await bench.alternateTimed(servers, send, { length: 1 / 8, rounds });
      const sides = [0, 1].map((side) => samples.filter((_, index) => index % 2 === side).flat());
      return [
        cost('Idle telemetry: CPU for a send, Fastify', 'cpuUs', sides, 'No telemetry', 1.02),
      ];
    },
  },
];
