import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { findProgram, needsProgram } from './needs-program.js';
import { ServerProcess } from './server-process.js';
import { startRelay, type TcpRelay } from './tcp-relay.js';

const HOST = '127.0.0.1';
const SLOTS = 16_384;
const CLUSTER_ARGS = ['--cluster-enabled', 'yes', '--cluster-announce-ip', HOST];

const redisProgram = {
  name: 'redis-server',
  path: findProgram('redis-server'),
  install: 'apt-get install redis-server, or brew install redis',
};

/** A `describe` for suites that start Redis. */
export const describeWithRedis = needsProgram(redisProgram);

export interface RedisServerOptions {
  /** Keeps an append-only file, synced before each reply, so that data outlives `kill`. */
  persistent?: boolean;
  /** Makes it a node of a cluster, with no slots yet. */
  cluster?: boolean;
  /** More arguments for redis-server. */
  args?: string[];
}

/** A redis-server process of its own, on a free loopback port. */
export class RedisServer extends ServerProcess {
  readonly host = HOST;
  readonly url: string;
  /** The port on which the nodes of a cluster talk. */
  busPort?: number;

  constructor(
    readonly port: number,
    folder: string,
    private readonly args: string[],
    /** What redis-server takes only as its first arguments. */
    private readonly leadingArgs: string[] = [],
  ) {
    super(folder, 'SIGKILL');
    this.url = `redis://${HOST}:${port}`;
  }

  async start(): Promise<void> {
    if (!redisProgram.path) throw new Error(`No redis-server. To get it: ${redisProgram.install}`);
    const place = ['--bind', HOST, '--port', `${this.port}`, '--dir', this.folder];
    const child = spawn(redisProgram.path, [...this.leadingArgs, ...place, ...this.args], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    await this.supervise(child, child.stdout, /ready to accept connections|\+monitor master/i);
  }

  /** Runs one command on a connection of its own. */
  async call(command: string, ...args: (string | number)[]): Promise<unknown> {
    const redis = new Redis(this.url, { retryStrategy: null });
    try {
      return await redis.call(command, ...args);
    } finally {
      redis.disconnect();
    }
  }

  /** Repeats a command until its reply, as text, matches. An error counts as its message. */
  async untilItSays(expected: RegExp, command: string, ...args: (string | number)[]) {
    for (const deadline = Date.now() + 25_000; ; await sleep(50)) {
      const reply = String(await this.call(command, ...args).catch((error: Error) => error));
      if (expected.test(reply)) return;
      if (Date.now() > deadline) throw new Error(`${command} never gave ${expected}: ${reply}`);
    }
  }
}

export async function startRedis(options: RedisServerOptions = {}): Promise<RedisServer> {
  const persistence = options.persistent ? ['--appendonly', 'yes', '--appendfsync', 'always'] : [];
  const folder = await mkdtemp(join(tmpdir(), 'a2a-redis-'));
  const busPort = options.cluster ? await freePort() : undefined;
  const server = new RedisServer(await freePort(), folder, [
    ...(busPort ? [...CLUSTER_ARGS, '--cluster-port', `${busPort}`] : []),
    ...['--save', '', '--repl-diskless-sync-delay', '0'],
    ...persistence,
    ...(options.args ?? []),
  ]);
  server.busPort = busPort;
  await server.start();
  return server;
}

export interface RedisCluster {
  servers: RedisServer[];
  /** For ioredis's `new Cluster(nodes)`. */
  nodes: { host: string; port: number }[];
  stop(): Promise<void>;
}

/** Three masters that share the slots evenly. */
export async function startRedisCluster(options: RedisServerOptions = {}): Promise<RedisCluster> {
  const servers: RedisServer[] = [];
  const stop = async () => void (await Promise.all(servers.map((server) => server.stop())));
  try {
    for (const index of [0, 1, 2]) {
      const server = await startRedis({ ...options, cluster: true });
      const edge = (at: number) => Math.floor((SLOTS * at) / 3);
      servers.push(server);
      await server.call('CLUSTER', 'ADDSLOTSRANGE', edge(index), edge(index + 1) - 1);
      await server.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
      for (const earlier of servers.slice(0, -1)) {
        await earlier.call('CLUSTER', 'MEET', HOST, server.port, server.busPort!);
      }
    }
    for (const server of servers) await server.untilItSays(/cluster_state:ok/, 'CLUSTER', 'INFO');
  } catch (error) {
    await stop();
    throw error;
  }
  return { servers, nodes: servers.map(({ host, port }) => ({ host, port })), stop };
}

const MASTER_NAME = 'tasks';

/** A master, one replica whose link to it can lag, and sentinels that fail over when asked to. */
export class RedisWithSentinels {
  constructor(
    /** The two change places at each failover. */
    public master: RedisServer,
    public replica: RedisServer,
    readonly sentinels: RedisServer[],
    private readonly relay: TcpRelay,
  ) {}

  /** For ioredis's `new Redis(options)`. */
  get options() {
    const sentinels = this.sentinels.map(({ host, port }) => ({ host, port }));
    return { name: MASTER_NAME, sentinels };
  }

  /** Delays what the master sends to the replica from now on. `Infinity` holds it all back. */
  lag(ms: number): void {
    this.relay.lag(ms);
  }

  /**
   * Promotes the replica, and waits until every sentinel names it. What was still on its way to the
   * replica is lost. With `crash` the master is killed first; without, it goes on taking writes
   * until the sentinels demote it, some ten seconds later.
   */
  async failOver({ crash = false, leader = this.sentinels[0]! } = {}): Promise<void> {
    if (crash) await this.master.kill();
    await leader.untilItSays(/^OK$/, 'SENTINEL', 'FAILOVER', MASTER_NAME);
    [this.master, this.replica] = [this.replica, this.master];
    const address = new RegExp(`,${this.master.port}$`);
    for (const sentinel of this.sentinels) {
      await sentinel.untilItSays(address, 'SENTINEL', 'GET-MASTER-ADDR-BY-NAME', MASTER_NAME);
    }
  }

  /** Makes the former master a replica that does not lag, ready for another failover. */
  async rejoin(): Promise<void> {
    await this.replica.restart();
    await follow(this.master, this.replica, this.relay);
  }

  async stop(): Promise<void> {
    await Promise.all([...this.sentinels, this.master, this.replica].map((one) => one.stop()));
    this.relay.close();
  }
}

export async function startRedisWithSentinels(
  options: RedisServerOptions & { sentinels?: number } = {},
): Promise<RedisWithSentinels> {
  const [master, replica] = [await startRedis(options), await startRedis(options)];
  const relay = await startRelay(master.port);
  const group = new RedisWithSentinels(master, replica, [], relay);
  try {
    await follow(master, replica, relay);
    const ports: number[] = [];
    while (ports.length < (options.sentinels ?? 3)) ports.push(await freePort());
    for (const port of ports) group.sentinels.push(await startSentinel(port, ports, master));
  } catch (error) {
    await group.stop();
    throw error;
  }
  return group;
}

async function follow(master: RedisServer, replica: RedisServer, relay: TcpRelay) {
  relay.lag(0);
  relay.pointAt(master.port);
  await replica.call('REPLICAOF', HOST, relay.port);
  await replica.untilItSays(/master_link_status:up/, 'INFO', 'replication');
  // A master streams to a new replica only after its first report, which can take a second.
  await master.call('PUBLISH', 'replication', 'test');
  const [, offset] = /master_repl_offset:(\d+)/.exec(String(await master.call('INFO')))!;
  for (const deadline = Date.now() + 25_000; Date.now() < deadline; await sleep(50)) {
    const [, reached] = /slave_repl_offset:(\d+)/.exec(String(await replica.call('INFO')))!;
    if (Number(reached) >= Number(offset)) return;
  }
  throw new Error('The Redis replica did not catch up.');
}

async function startSentinel(port: number, allPorts: number[], master: RedisServer) {
  const folder = await mkdtemp(join(tmpdir(), 'a2a-sentinel-'));
  const idOf = (its: number) => `${its}`.padStart(40, '0');
  const settings = [
    `myid ${idOf(port)}`,
    `monitor ${MASTER_NAME} ${HOST} ${master.port} ${Math.floor(allPorts.length / 2) + 1}`,
    // A busy machine must not start a failover, and the replica must stay behind the relay.
    `down-after-milliseconds ${MASTER_NAME} 60000`,
    `failover-timeout ${MASTER_NAME} 3600000`,
    ...allPorts
      .filter((other) => other !== port)
      .map((other) => `known-sentinel ${MASTER_NAME} ${HOST} ${other} ${idOf(other)}`),
  ];
  const file = join(folder, 'sentinel.conf');
  await writeFile(file, settings.map((line) => `sentinel ${line}\n`).join(''));
  const sentinel = new RedisServer(port, folder, [], [file, '--sentinel']);
  await sentinel.start();
  return sentinel;
}

/** A loopback port that nothing listens on. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, HOST);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
