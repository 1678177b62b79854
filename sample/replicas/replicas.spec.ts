import { describeWithRedis } from '../../test/support/redis-server.js';
import { artifactText, chunksOf } from '../../test/support/skills.js';
import { spawnScript } from '../../test/support/spawn-script.js';
import { clientOf, message } from '../../test/support/start-agent.js';

describeWithRedis('the replicas sample', () => {
  it('finishes on B, for the holder of the token, a countdown that A died in', async () => {
    const sample = spawnScript('sample/replicas/main.ts', {
      env: { PORT: '0', REDIS_URL: undefined },
    });
    try {
      const [, originA, pid, originB] = await sample.waitFor(
        /A is at (\S+) \(process (\d+)\).* B at (\S+)\.\n/,
      );
      const [, authorization] = await sample.waitFor(/Authorization: (Bearer [^']+)/);
      const [a, b] = [originA, originB].map((origin) => clientOf(`${origin}/a2a`));
      const headers = { authorization };
      const configuration = { returnImmediately: true };
      const { task } = await a.call(
        'SendMessage',
        { message: message('12'), configuration },
        headers,
      );
      expect(
        (await b.post({ jsonrpc: '2.0', id: 1, method: 'GetTask', params: task })).status,
      ).toBe(401);

      let killed = false;
      for await (const event of b.stream('SubscribeToTask', { id: task.id }, headers)) {
        if (!killed && chunksOf([event]).length > 0) killed = process.kill(Number(pid), 'SIGKILL');
      }
      const lines = artifactText(await b.call('GetTask', { id: task.id }, headers))
        .trim()
        .split('\n');
      expect(lines.map((line) => parseInt(line))).toEqual([12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1]);
      expect([lines[0], lines[11]].map((line) => line.includes(`process ${pid})`))).toEqual([
        true,
        false,
      ]);
    } finally {
      await sample.stop('SIGTERM');
    }
  }, 90_000);
});
