import { exec } from 'node:child_process';
import { promisify } from 'node:util';
import { TaskState } from 'a2a-nest';
import { restartableApp } from '../../test/support/restartable-app.js';
import { artifactText, statusText } from '../../test/support/skills.js';
import { spawnScript } from '../../test/support/spawn-script.js';
import { clientOf, gate, until } from '../../test/support/start-agent.js';
import { RefundModule } from './refund.module.js';
import { Shop } from './shop.js';

const KEY = 'the-key-of-a-manager';
const run = restartableApp((folder) => RefundModule.register(folder, KEY));

const approve = async (id, key = KEY) =>
  fetch(`${await run.app.getUrl()}/approvals/${id}`, {
    method: 'POST',
    headers: { 'x-manager-key': key },
  });

describe('the refund agent', () => {
  beforeEach(run.restart);
  const requested = async () => (await run.agent.send('Order 1')).answer('yes');

  it.each(['findOrder', 'askManagers', 'payBack'])(
    'survives a restart after %s has taken effect, and before that is stored',
    async (method) => {
      const payBack = jest.spyOn(Shop.prototype, 'payBack');
      const shop = run.app.get(Shop);
      const reached = gate();
      shop[method] = (...args) => {
        Shop.prototype[method].apply(shop, args);
        reached.open();
        return new Promise(() => undefined);
      };
      const goesOnFrom = async (point) => {
        if (point === method) await reached.then(run.restart);
        return (await run.agent.settled(id)).text;
      };

      const { id } = await run.agent.start('Order 2');
      expect(await goesOnFrom('findOrder')).toBe('Refund 125 EUR?');
      await run.agent.start('yes', { taskId: id });
      expect(await goesOnFrom('askManagers')).toBe('Waiting for a manager');
      expect(run.app.get(Shop).requests()).toEqual([{ taskId: id, orderId: 2, total: '125 EUR' }]);
      expect((await approve(id)).status).toBe(204);
      expect(await goesOnFrom('payBack')).toBe('Refunded');

      const keys = payBack.mock.calls.map(([, key]) => key);
      expect([keys.length, new Set(keys).size]).toEqual([method === 'payBack' ? 2 : 1, 1]);
    },
  );

  it('refunds nothing on a no, or if no manager answers in three days', async () => {
    expect((await (await run.agent.send('Order 1')).answer('no')).text).toBe(
      'Nothing was refunded',
    );
    const { task } = await requested();
    await run.restart();
    await run.agent.advance(3 * 86_400_000);
    expect((await run.agent.settled(task.id)).text).toBe('No manager answered');
    expect((await approve(task.id)).status).toBe(400);
  });

  it('takes an approval only from a manager, and only once the caller has confirmed', async () => {
    const question = await run.agent.send('Order 1');
    expect((await approve(question.task.id)).status).toBe(404);
    const { task } = await question.answer('yes');
    expect((await approve(task.id, 'a guess')).status).toBe(403);
    expect((await run.agent.settled(task.id)).state).toBe(TaskState.AuthRequired);
  });

  it('refunds an order once, though two tasks ask', async () => {
    const [first, second] = [await requested(), await requested()];
    expect((await first.signal('approval')).text).toBe('Refunded');
    expect((await second.signal('approval')).text).toBe('The order has been refunded already');
  });
});

it('goes on after its process is killed at each wait, with the curl lines that it prints', async () => {
  let sample;
  const killAndStart = async () => {
    await sample?.stop('SIGKILL');
    sample = spawnScript('sample/refund/main.ts', { env: { PORT: '0', DATA_FOLDER: run.folder } });
    const [, endpoint] = await sample.waitFor(/(http:\S+\/a2a)\/playground[^]*Its data/);
    return clientOf(endpoint);
  };
  const curl = async (line) =>
    (await promisify(exec)(line, { env: { ...process.env, no_proxy: '*' } })).stdout;

  const { id } = await (await killAndStart()).send('Order 1');
  const waiting = await (await killAndStart()).send('yes', { taskId: id });
  expect(statusText(waiting)).toBe('Waiting for a manager');

  const client = await killAndStart();
  const [list, post] = sample.output().match(/^curl .*$/gm);
  expect(JSON.parse(await curl(list))).toMatchObject([{ taskId: id }]);
  await curl(post.replace('TASK_ID', id));
  expect(await until(async () => artifactText(await client.call('GetTask', { id })))).toBe(
    'Refunded',
  );
  await sample.stop();
}, 120_000);
