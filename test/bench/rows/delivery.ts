// Growth of the paths that leave the process: other replicas, webhooks and workers.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Row } from '../bench.js';
import type { Child } from '../child.js';
import { runLoad, runSends } from '../load/requests.js';
import { JSON_RPC, message, rpc } from '../load/wires.js';
import type { Sample } from '../statistics.js';
import { growthRow } from './growth.js';
import { runSubscribers } from './streams.js';

const WEBHOOK_TIMEOUT_MS = 60_000;

/** Sends tasks that each have a webhook, until the receiver has seen every one complete. */
async function runWebhooks(server: Child, tasks: number): Promise<Sample> {
  const completed = new Set<string>();
  const receiver = createServer(async (request, response) => {
    if (JSON_RPC.completed.test(await text(request))) completed.add(request.url);
    response.end();
    if (completed.size === tasks) receiver.emit('all');
  });
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`;

  const next = (index: number) => ({
    request: rpc('SendMessage', {
      message: message({ text: 'hello' }),
      configuration: { taskPushNotificationConfig: { url: `${origin}/${index}` } },
    }),
    isRight: (body: string) => JSON_RPC.completed.test(body),
  });

  try {
    const start = performance.now();
    const cpuBefore = await server.ask('cpuUs');
    await Promise.all([
      once(receiver, 'all', { signal: AbortSignal.timeout(WEBHOOK_TIMEOUT_MS) }),
      runLoad(server, next, { count: tasks }),
    ]);
    const ms = performance.now() - start;
    return { ms, cpuUs: ((await server.ask('cpuUs')) - cpuBefore) / tasks };
  } finally {
    receiver.close();
  }
}

export const deliveryRows: Row[] = [
  growthRow(
    'replicas',
    10_000,
    (size) => `${size} chunks to a subscriber on another replica, Redis`,
    async (bench) => {
      const store = await bench.store('redis');
      const writer = await bench.start('ours', { store });
      const reader = await bench.start('ours', { store });
      return (tokens) => runSubscribers(writer, { reader, tokens });
    },
  ),

  growthRow(
    'webhooks',
    1000,
    (size) => `${size} tasks, each with a webhook`,
    async (bench) => {
      const server = await bench.start('ours', { push: true });
      return (tasks) => runWebhooks(server, tasks);
    },
  ),

  growthRow(
    'bullmq',
    1000,
    (size) => `${size} sends through a BullMQ worker`,
    async (bench) => {
      const store = await bench.store('redis');
      const url = store.location;
      const web = await bench.start('ours', { store, queue: { url, concurrency: 0 } });
      await bench.start('ours', { store, queue: { url, concurrency: 32 } });
      return (sends) => runSends(web, { count: sends });
    },
  ),
];
