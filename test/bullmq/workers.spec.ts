import { TaskState } from 'a2a-nest';
import { BullMqTurnQueue } from 'a2a-nest/bullmq';
import { RedisTaskStore } from 'a2a-nest/redis';
import { Redis } from 'ioredis';
import { describeWithRedis, startRedis } from '../support/redis-server.js';
import { artifactText, as, chunksOf, HEADER_AUTH, skill, statesOf } from '../support/skills.js';
import { spawnScript, stopScripts } from '../support/spawn-script.js';
import { collect, message, startAgent, until } from '../support/start-agent.js';

const ann = as('ann');

describeWithRedis('turns on BullMQ workers', () => {
  let server;
  let redis;
  let web;
  const ranOnWeb = jest.fn();
  const startWorker = async () => {
    const worker = spawnScript('test/bullmq/worker.ts', { env: { REDIS_PORT: `${server.port}` } });
    await worker.waitFor(/ready/);
    return worker;
  };
  const start = async (text) =>
    (
      await web.call(
        'SendMessage',
        { message: message(text), configuration: { returnImmediately: true } },
        ann,
      )
    ).task;
  const get = (id) => web.call('GetTask', { id }, ann);

  beforeAll(async () => {
    server = await startRedis();
    redis = new Redis(server.url);
    web = await startAgent({
      options: {
        auth: { ...HEADER_AUTH, serializeUser: ({ id }) => ({ id, plan: 'pro' }) },
        store: new RedisTaskStore(redis),
        queue: new BullMqTurnQueue({
          connection: { host: server.host, port: server.port },
          concurrency: 0,
        }),
        leaseMs: 2000,
      },
      providers: [skill(ranOnWeb, { retry: true })],
    });
  });
  afterAll(async () => {
    await stopScripts();
    await web.close();
    redis.disconnect();
    await server.stop();
  });

  let worker;

  it('holds a turn, with no credential, until a worker comes, and offers a lost job again', async () => {
    const [kept, lost] = [await start('kept'), await start('lost')];
    const jobs = await until(async () => {
      const ids = await redis.lrange('bull:a2a-default:wait', 0, -1);
      return ids.length === 2 && ids;
    });
    expect((await get(kept.id)).status.state).toBe(TaskState.Submitted);
    const job = `bull:a2a-default:${jobs.find((id) => id.startsWith(lost.id))}`;
    expect(await redis.hget(job, 'data')).toMatch(/^(?!.*token-of).*ann/);
    await redis.multi().del(job).lrem('bull:a2a-default:wait', 0, job.split(':').at(-1)).exec();

    worker = await startWorker();
    await until(async () => (await get(lost.id)).status.state === TaskState.Completed);
    expect(artifactText(await get(kept.id))).toBe('kept for {"id":"ann","plan":"pro"}');
    expect(ranOnWeb).not.toHaveBeenCalled();
  }, 60_000);

  it('streams from the worker, through a question and its answer', async () => {
    const { id, status } = await web.send('ask', {}, ann);
    expect(status.state).toBe(TaskState.InputRequired);
    const events = await collect(
      web.stream('SendStreamingMessage', { message: message('this', { taskId: id }) }, ann),
    );
    expect([statesOf(events), chunksOf(events)[0]]).toEqual([['working', 'completed'], 'this']);
  });

  it('runs no more at once than its concurrency, and hears a cancel', async () => {
    const tasks = [await start('hang'), await start('hang'), await start('third')];
    await until(
      async () =>
        (await Promise.all(tasks.map(({ id }) => get(id)))).filter(artifactText).length === 2,
    );
    expect((await get(tasks[2].id)).status.state).toBe(TaskState.Submitted);
    for (const { id } of tasks.slice(0, 2)) await web.call('CancelTask', { id }, ann);
    await worker.waitFor(new RegExp(`cleaned ${tasks[0].id}`));
    await until(async () => (await get(tasks[2].id)).status.state === TaskState.Completed);
  });

  it("runs a killed worker's turn on the next, without repeating its step", async () => {
    const { id } = await start('hang once');
    await until(async () => artifactText(await get(id)));
    await worker.stop('SIGKILL');
    await startWorker();
    await until(async () => (await get(id)).status.state === TaskState.Completed);
    expect(artifactText(await get(id))).toMatch(
      new RegExp(`^hang once by ${worker.child.pid} for `),
    );
  }, 60_000);
});

it('refuses a queue that does not say whether it runs turns', () => {
  expect(() => new BullMqTurnQueue({ connection: {} })).toThrow(
    /concurrency is missing.*0 on a web replica/,
  );
});
