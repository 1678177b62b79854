import type { Row } from '../bench.js';
import { advantage } from '../lines.js';
import { resultOf, runLoad } from '../load/requests.js';
import { JSON_RPC, message, rpc } from '../load/wires.js';

const getTaskRow = (name: string, title: string, bytes: number): Row => ({
  name: `get/${name}`,
  async run(bench) {
    const contenders = [];
    for (const server of [
      await bench.start('ours', { platform: 'express' }),
      await bench.start('ours', { platform: 'fastify' }),
      await bench.start('sdk'),
    ]) {
      const params = { message: message({ text: `bytes ${bytes}` }) };
      const { task } = await resultOf(server, 'SendMessage', params);
      const call = {
        request: rpc('GetTask', { id: task.id }),
        isRight: (body: string) =>
          body.length > bytes && body.includes(task.id) && JSON_RPC.completed.test(body),
      };
      contenders.push({ server, call });
    }

    const [express, fastify, sdk] = await bench.alternate(contenders, ({ server, call }) =>
      runLoad(server, () => call, { seconds: bench.settings.seconds }),
    );
    return [
      advantage(`GetTask, ${title}, Express`, 'rate', [express, sdk], 1.5),
      advantage(`GetTask, ${title}, Fastify`, 'rate', [fastify, sdk], 3),
    ];
  },
});

export const readRows = [
  getTaskRow('small', 'small', 20),
  getTaskRow('large', '1 MB artifact', 1_000_000),
];
