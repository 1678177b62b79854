import assert from 'node:assert/strict';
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
      const { artifacts } = await resultOf(server, 'GetTask', { id: task.id });
      assert.equal(artifacts[0].parts[0].text, 'x'.repeat(bytes));
      const call = {
        request: { ...rpc('GetTask', { id: task.id }), bulkBytes: bytes },
        isRight: (body: string) => body.includes(task.id) && JSON_RPC.completed.test(body),
      };
      contenders.push({ server, call });
    }

    const [express, fastify, sdk] = await bench.alternateTimed(
      contenders,
      ({ server, call }, seconds) => runLoad(server, () => call, { seconds }),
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
