import { RedisTaskStore } from 'a2a-nest/redis';
import { Cluster } from 'ioredis';
import { describeWithRedis, startRedisCluster } from '../../../test/support/redis-server.js';
import { describeTaskStore } from '../../testing/store-contract.js';
import { commit, StoreDriver, until } from '../../testing/store-contract/store-driver.js';

describeWithRedis('RedisTaskStore on a cluster', () => {
  let cluster;
  let client;

  beforeAll(async () => {
    cluster = await startRedisCluster({ persistent: true });
    client = new Cluster(cluster.nodes, { lazyConnect: true, redisOptions: { keyPrefix: 'app:' } });
  });
  afterAll(() => cluster?.stop());

  describeTaskStore('RedisTaskStore', {
    create: () => new RedisTaskStore(client),
    replica: () => new RedisTaskStore(client),
    expiring: (ttlSeconds) => new RedisTaskStore(client, { ttlSeconds }),
  });

  describe('with tasks of many scopes', () => {
    let t;
    let keys;
    const logs = () => t.store.read(keys.map((key) => ({ key, after: 0 })));
    const answers = () => until('the store answers', () => logs().then(Boolean, () => false));

    beforeEach(async () => {
      const store = new RedisTaskStore(client);
      await store.open();
      t = new StoreDriver(store, store);
      keys = Array.from({ length: 100 }, (_, at) => t.key({ scope: `owner-${at}` }));
      await store.append(keys.map((key) => commit(key, 0)));
    });
    afterEach(() => t.store.close());

    it('uses every node', async () => {
      for (const server of cluster.servers) {
        const names = await server.call('KEYS', `app:a2a:*:log:${t.agent}:*`);
        expect(names.length).toBeGreaterThan(15);
      }
    });

    it('shows no half of a shard while its slot moves, and follows it', async () => {
      const [from, to] = cluster.servers;
      const [name] = await from.call('KEYS', `*:log:${t.agent}:*`);
      const key = keys.find(({ id }) => name.endsWith(id));
      const slot = await from.call('CLUSTER', 'KEYSLOT', name);
      const [fromId, toId] = [await from.call('CLUSTER', 'MYID'), await to.call('CLUSTER', 'MYID')];
      const move = (names) => from.call('MIGRATE', to.host, to.port, '', 0, 5000, 'KEYS', ...names);
      await to.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', fromId);
      await from.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', toId);
      const names = await from.call('CLUSTER', 'GETKEYSINSLOT', slot, 10_000);
      await move(names.filter((other) => other !== name));
      await expect(t.log(key)).rejects.toThrow(/Redis failed/);

      await move([name]);
      for (const server of [to, from]) await server.call('CLUSTER', 'SETSLOT', slot, 'NODE', toId);
      await t.put(key, 1);
      expect(await t.log(key)).toEqual(['1', '2']);
    });

    it('rejects while a node is down, sends nothing later, and recovers', async () => {
      const [server] = cluster.servers;
      const [name] = await server.call('KEYS', `*:log:${t.agent}:*`);
      const key = keys.find(({ id }) => name.endsWith(id));
      await server.kill();
      await expect(t.append(key, 1, { data: 'in flight' })).rejects.toThrow(/Redis/);
      await expect(t.append(key, 1, { data: 'offline' })).rejects.toThrow(/Redis/);
      await server.start();
      await answers();
      await until('it takes writes', () => t.append(key, 1).then(Boolean, () => false));
      expect(await t.log(key)).toEqual(['1', '2']);
    });

    it('tells watchers of the gap after every node has restarted', async () => {
      const heard = [];
      t.store.watch(keys[0], (version) => heard.push(version));
      await Promise.all(cluster.servers.map((server) => server.restart()));
      await until('watchers hear of the gap', () => heard.includes(Infinity));
      await answers();
      await t.put(keys[0], 1);
      await until('the commit is announced', () => heard.includes(2));
      expect(await logs()).toEqual(keys.map((_, at) => (at === 0 ? ['1', '2'] : ['1'])));
    });
  });
});
