import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp } from 'node:fs/promises';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { findProgram, needsProgram } from './needs-program.js';
import { ServerProcess } from './server-process.js';

const HOST = '127.0.0.1';
const SLOTS = 16_384;

export const redisProgram = {
  name: 'redis-server',
  path: findProgram('redis-server'),
  install: 'apt-get install redis-server, or brew install redis',
};

/** A `describe` for suites that start Redis. */
export const describeWithRedis = needsProgram(redisProgram);

export interface RedisServerOptions {
  /** Keeps an append-only file, synced before each reply, so that data outlives `kill`. */
  persistent?: boolean;
  /** More arguments for redis-server. */
  args?: string[];
}

/** A redis-server process of its own, on a free loopback port. */
export class RedisServer extends ServerProcess {
  readonly host = HOST;
  readonly url: string;

  constructor(
    readonly port: number,
    folder: string,
    private readonly args: string[],
  ) {
    super(folder, 'SIGKILL');
    this.url = `redis://${HOST}:${port}`;
  }

  async start(): Promise<void> {
    if (!redisProgram.path) throw new Error(`No redis-server. To get it: ${redisProgram.install}`);
    const child = spawn(
      redisProgram.path,
      ['--bind', HOST, '--port', `${this.port}`, '--dir', this.folder, '--save', '', ...this.args],
      { stdio: ['ignore', 'pipe', 'inherit'] },
    );
    await this.supervise(child, child.stdout, /ready to accept connections/i);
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
}

export async function startRedis(options: RedisServerOptions = {}): Promise<RedisServer> {
  const persistence = options.persistent ? ['--appendonly', 'yes', '--appendfsync', 'always'] : [];
  const folder = await mkdtemp(join(tmpdir(), 'a2a-redis-'));
  const server = new RedisServer(await freePort(), folder, [
    ...persistence,
    ...(options.args ?? []),
  ]);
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
      const busPort = await freePort();
      const args = ['--cluster-enabled', 'yes', '--cluster-port', `${busPort}`];
      const server = await startRedis({ ...options, args: [...args, ...(options.args ?? [])] });
      const edge = (at: number) => Math.floor((SLOTS * at) / 3);
      servers.push(server);
      await server.call('CLUSTER', 'ADDSLOTSRANGE', edge(index), edge(index + 1) - 1);
      await server.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
      for (const earlier of servers.slice(0, -1)) {
        await earlier.call('CLUSTER', 'MEET', HOST, server.port, busPort);
      }
    }
    const deadline = Date.now() + 20_000;
    for (const server of servers) {
      while (!String(await server.call('CLUSTER', 'INFO')).includes('cluster_state:ok')) {
        if (Date.now() > deadline) throw new Error('The Redis cluster did not form in 20 s.');
        await sleep(50);
      }
    }
  } catch (error) {
    await stop();
    throw error;
  }
  return { servers, nodes: servers.map(({ host, port }) => ({ host, port })), stop };
}

/** A loopback port that nothing listens on. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, HOST);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
