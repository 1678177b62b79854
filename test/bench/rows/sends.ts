import type { Bench, Row } from '../bench.js';
import type { Child } from '../child.js';
import { advantage } from '../lines.js';
import { runSends } from '../load/requests.js';
import { JSON_RPC, OTHER_WIRES } from '../load/wires.js';

/**
 * Rounds of blocking sends. Each server first gets one caller, as in a rollout. Under full load from
 * its first moment, V8 may by chance take a request's objects for long-lived, and stay slow for good.
 */
export async function alternateSends(bench: Bench, servers: Child[], wire = JSON_RPC) {
  for (const server of servers) {
    await runSends(server, { seconds: bench.settings.seconds, wire, connections: 1 });
  }
  return bench.alternateTimed(servers, (server, seconds) => runSends(server, { seconds, wire }));
}

export const sendRows: Row[] = [
  {
    name: 'send/json-rpc',
    async run(bench) {
      const [express, fastify, sdk, bareExpress, bareFastify] = await alternateSends(bench, [
        await bench.start('ours', { platform: 'express' }),
        await bench.start('ours', { platform: 'fastify' }),
        await bench.start('sdk'),
        await bench.start('floor', { platform: 'express' }),
        await bench.start('floor', { platform: 'fastify' }),
      ]);
      return [
        advantage('Send, Express', 'rate', [express, sdk], 3),
        advantage('Send, Express: p99', 'p99Ms', [express, sdk], 1),
        advantage('Send, Fastify', 'rate', [fastify, sdk], 4),
        advantage(
          'Send, Express: share of the floor',
          'rate',
          [express, bareExpress],
          undefined,
          'Bare controller',
        ),
        advantage(
          'Send, Fastify: share of the floor',
          'rate',
          [fastify, bareFastify],
          undefined,
          'Bare controller',
        ),
      ];
    },
  },

  ...OTHER_WIRES.map((wire): Row => ({
    name: `send/${wire.name}`,
    async run(bench) {
      const servers = [
        await bench.start('ours', wire.config),
        await bench.start('sdk', wire.config),
      ];
      const samples = await alternateSends(bench, servers, wire);
      return [advantage(`Send, ${wire.title}`, 'rate', samples, 1.5)];
    },
  })),
];
