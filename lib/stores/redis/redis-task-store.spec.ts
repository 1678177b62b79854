import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { RedisTaskStore } from 'a2a-nest/redis';
import { Redis } from 'ioredis';
import { describeWithRedis, freePort, startRedis } from '../../../test/support/redis-server.js';
import { TaskState } from '../../protocol/task-state.js';
import { describeTaskStore } from '../../testing/store-contract.js';
import {
  commit,
  head,
  HOUR,
  StoreDriver,
  until,
} from '../../testing/store-contract/store-driver.js';
import { StoreFormatError } from '../task-store.js';

const finished = { head: head(TaskState.Completed) };
const answers = (t) => until('the store answers', () => t.due().then(Boolean, () => false));

describeWithRedis('RedisTaskStore', () => {
  let server;
  let redis;
  const cleanups = [];

  beforeAll(async () => {
    server = await startRedis();
    redis = new Redis(server.url);
  });
  afterAll(async () => {
    redis.disconnect();
    await server.stop();
  });
  afterEach(async () => {
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  });

  async function open(options = {}, client = redis) {
    const store = new RedisTaskStore(client, options);
    await store.open();
    cleanups.push(() => store.close());
    return new StoreDriver(store, store);
  }
  const clientOf = (port, options = {}) =>
    new Redis({ host: server.host, port, lazyConnect: true, ...options });
  async function ownServer(options?) {
    const own = await startRedis(options);
    cleanups.push(() => own.stop());
    return own;
  }

  describeTaskStore('RedisTaskStore', {
    create: () => new RedisTaskStore(redis),
    replica: () => new RedisTaskStore(redis),
    expiring: (ttlSeconds) => new RedisTaskStore(redis, { ttlSeconds }),
  });

  describe('keys', () => {
    it("go under the client's keyPrefix and its own prefix, whatever the client's reply options", async () => {
      const options = { db: 3, keyPrefix: 'app:', stringNumbers: true, replyMapping: 'resp3' };
      const t = await open({ prefix: 'tasks' }, clientOf(server.port, options));
      const key = await t.create({ dueInMs: 0, claim: { key: 'claim', ttlMs: HOUR } });
      expect(await t.due()).toEqual([{ key, after: 1 }]);
      expect(await t.listed()).toEqual([key.id]);

      const plain = clientOf(server.port, { db: 3 });
      cleanups.push(() => plain.disconnect());
      const names = await plain.keys('*');
      expect(names.filter((name) => name.startsWith('app:tasks:{'))).toHaveLength(names.length);
      expect(await (await open({ prefix: 'app:tasks' }, plain)).log(key)).toEqual(['1']);
      expect(await (await open({ prefix: 'tasks' }, plain)).log(key)).toBeUndefined();
    });

    it('expire with their tasks while no agent runs', async () => {
      const prefix = randomUUID();
      const t = await open({ prefix, ttlSeconds: 0.1 });
      const key = await t.create({ dueInMs: HOUR, claim: { key: 'claim', ttlMs: HOUR } });
      await t.put(key, 1, { ...finished, dueInMs: null });
      await t.store.close();
      await until('one key is left', async () => (await redis.keys(`${prefix}:*`)).length === 1);
      expect(await redis.keys(`${prefix}:*`)).toEqual([expect.stringMatching(/:format$/)]);
    });

    it('are pruned of expired tasks by writes and by listings, while their scope lives on', async () => {
      const prefix = randomUUID();
      const t = await open({ prefix, ttlSeconds: 0.2 });
      const live = await t.create();
      const keys = Array.from({ length: 1200 }, () => t.key());
      await t.store.append(
        keys.map((key) => commit(key, 0, { ...finished, claim: { key: key.id, ttlMs: HOUR } })),
      );
      await until('they expire', async () => !(await t.log(keys[0])));
      const [tasks] = await redis.keys(`${prefix}:*:tasks:*`);
      const before = await redis.hlen(tasks);
      await t.put(live, 1);
      expect(await redis.hlen(tasks)).toBeLessThan(before);

      expect(await t.list()).toMatchObject({ total: 1, tasks: [{ id: live.id }] });
      expect((await redis.hkeys(tasks)).sort()).toEqual([':counts', live.id].sort());
      expect(await redis.keys(`${prefix}:*:expiry:*`)).toEqual([]);
    });

    it('never expire with ttlSeconds 0, even in a scope that was expiring', async () => {
      const prefix = randomUUID();
      const key = await (await open({ prefix })).create(finished);
      const lifetimes = async () =>
        Promise.all((await redis.keys(`${prefix}:*${key.agent}*`)).map((name) => redis.ttl(name)));
      expect(Math.min(...(await lifetimes()))).toBeGreaterThan(86_000);
      await (await open({ prefix, ttlSeconds: 0 })).put(key, 1);
      expect(await lifetimes()).toEqual([-1, -1, -1]);
    });

    it('of a newer format are refused and left untouched', async () => {
      const prefix = randomUUID();
      const t = await open({ prefix });
      const key = await t.create({ dueInMs: 0 });
      await redis.set((await redis.keys(`${prefix}:*:format`))[0], 2);
      const dump = async () =>
        Promise.all((await redis.keys(`${prefix}:*`)).sort().map((name) => redis.dumpBuffer(name)));
      const before = await dump();

      await expect(open({ prefix })).rejects.toThrow(/has format 2.*up to format 1/);
      for (const call of [
        () => t.append(key, 1),
        () => t.log(key),
        () => t.list(),
        () => t.due(),
      ]) {
        await expect(call()).rejects.toThrow(StoreFormatError);
      }
      expect(await dump()).toEqual(before);
    });
  });

  describe('connections', () => {
    it("are two however much is watched, end with the last close, and are not the app's", async () => {
      const name = randomUUID();
      const client = clientOf(server.port, { connectionName: name });
      cleanups.push(() => client.disconnect());
      const others = async () => (await client.client('LIST')).split(name).length - 2;
      const t = await open({}, client);
      await t.store.open();
      for (let at = 0; at < 50; at++) t.store.watch(await t.create(), () => {});
      await t.store.close();
      expect(await others()).toBe(2);
      await t.store.close();
      await until('they have ended', async () => (await others()) === 0);
      await expect(t.due()).rejects.toThrow('closed');
    });

    it('fail the boot with the cause', async () => {
      await expect(open({}, clientOf(await freePort()))).rejects.toThrow(/reached.*ECONNREFUSED/);
      const guarded = await ownServer({ args: ['--requirepass', 'secret'] });
      await expect(open({}, clientOf(guarded.port, { password: 'no' }))).rejects.toThrow(
        /WRONGPASS/,
      );
      await open({}, clientOf(guarded.port, { password: 'secret' }));
    });

    it('reject calls while Redis is down, send none of them later, and recover', async () => {
      const own = await ownServer({ persistent: true });
      const t = await open({}, clientOf(own.port, { retryStrategy: null }));
      const key = await t.create();
      const heard = [];
      t.store.watch(key, (version) => heard.push(version));

      await own.kill();
      await expect(t.append(key, 1, { data: 'in flight' })).rejects.toThrow(/Redis/);
      await expect(t.append(key, 1, { data: 'offline' })).rejects.toThrow(/Redis/);
      await own.start();
      await until('watchers hear of the gap', () => heard.includes(Infinity));
      await answers(t);
      await t.put(key, 1);
      await until('the commit is announced', () => heard.includes(2));
      expect(await t.log(key)).toEqual(['1', '2']);
    });

    it('reject a commit whose answer is lost, and do not send it again', async () => {
      let cut = false;
      const proxy = createServer((near) => {
        const far = connect(server.port, server.host);
        near.on('error', () => {}).on('close', () => far.destroy());
        near.pipe(far).on('data', (chunk) => (cut ? near.destroy() : near.write(chunk)));
      }).listen(0, server.host);
      await once(proxy, 'listening');
      cleanups.push(() => proxy.close());
      const t = await open({}, clientOf(proxy.address().port));
      const key = await t.create();

      cut = true;
      await expect(t.append(key, 1, { kind: 'progress', overtakes: true })).rejects.toThrow(
        /Redis/,
      );
      cut = false;
      await answers(t);
      expect(await t.log(key)).toEqual(['1', '2']);
    });

    it('load their scripts again after SCRIPT FLUSH', async () => {
      const t = await open();
      const key = await t.create();
      await redis.script('FLUSH');
      await t.put(key, 1);
      expect(await t.log(key)).toEqual(['1', '2']);
    });
  });

  it("writes nothing while Redis is full, and keeps users' data out of the error", async () => {
    const own = await ownServer();
    const t = await open({}, clientOf(own.port));
    const key = await t.create();
    await own.call('CONFIG', 'SET', 'maxmemory', 1);
    const error = await t.append(t.key(), 0, { data: 'private' }).catch((reason) => reason);
    expect(error.message).toMatch(/OOM/);
    expect(JSON.stringify(error, Object.getOwnPropertyNames(error))).not.toContain('private');
    expect(await t.listed()).toEqual([key.id]);
  });

  it('names a wrong argument', () => {
    expect(() => new RedisTaskStore(server.url)).toThrow('takes an ioredis client');
    expect(() => new RedisTaskStore(redis, { prefix: 'a{}' })).toThrow('prefix must');
    expect(() => new RedisTaskStore(redis, { ttlSeconds: -1 })).toThrow('ttlSeconds must');
  });
});
