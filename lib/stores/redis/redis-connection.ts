import type { Cluster, Redis } from 'ioredis';
import { StoreFormatError } from '../task-store.js';
import type { Watchers } from '../watchers.js';
import { CommitFeed } from './commit-feed.js';
import { FORMAT, type Layout } from './layout.js';
import { isCluster, ownClient } from './own-client.js';
import { FORMAT_ERROR, SCRIPTS } from './scripts.js';

type ScriptName = keyof typeof SCRIPTS;
type Scripted = Record<ScriptName, (...args: (string | number | string[])[]) => Promise<unknown[]>>;

/** A store's connections, from its first `open` to its last `close`. */
export class RedisConnection {
  /** Settles when the store can be used, or cannot. Either way it has to be closed. */
  readonly ready: Promise<void>;
  private readonly client: Redis | Cluster;
  private readonly feed: CommitFeed;
  private lastError: Error | undefined;

  constructor(
    template: Redis | Cluster,
    private readonly layout: Layout,
    watchers: Watchers,
  ) {
    this.client = ownClient(template);
    for (const [name, lua] of Object.entries(SCRIPTS)) this.client.defineCommand(name, { lua });
    this.client.on('error', (error: Error) => (this.lastError = error));
    this.client.on('ready', () => (this.lastError = undefined));
    this.feed = new CommitFeed(this.client, layout.channel, watchers);
    this.ready = this.connect();
  }

  close(): void {
    this.feed.stop();
    this.client.disconnect();
  }

  /**
   * Runs a script on items and gives a result for each, in one round trip: as one call, or on a
   * cluster as one for each shard. `args` gives a call's further arguments from its items' indexes.
   */
  async run<Result>(
    script: ScriptName,
    items: readonly { readonly shard: string }[],
    args: (indexes: number[]) => string[] = () => [],
  ): Promise<Result[]> {
    const groups = new Map<string, number[]>();
    items.forEach(({ shard }, index) => {
      const name = this.client.isCluster ? shard : '';
      const group = groups.get(name);
      if (group) group.push(index);
      else groups.set(name, [index]);
    });

    const results = new Array<Result>(items.length);
    const calls = [...groups.values()].map(async (indexes) => {
      const group = indexes.map((index) => items[index]!);
      const keys = [...new Set(group.map(({ shard }) => shard))].map((shard) => `${shard}format`);
      // Redis runs no command on two keys, one of them missing, while their slot moves to another
      // node. So this key, which never exists, keeps a script from seeing half of a shard.
      keys.push(`${group[0]!.shard}whole`);
      const scripts = this.client as unknown as Scripted;
      const reply = await scripts[script](keys.length, keys, JSON.stringify(group), args(indexes));
      indexes.forEach((index, at) => (results[index] = reply[at] as Result));
    });
    // When a caller hears of a failure, no part of its batch is still on the way.
    for (const call of await Promise.allSettled(calls)) {
      if (call.status === 'rejected') throw this.explain(call.reason as Error);
    }
    return results;
  }

  private async connect(): Promise<void> {
    const { client } = this;
    try {
      await client.connect();
      // A cluster client connects to a node on first use, and refuses calls to it meanwhile.
      if (isCluster(client)) await Promise.all(client.nodes('master').map((node) => node.ping()));
      await this.feed.start();
    } catch (error) {
      throw this.explain(error as Error);
    }
    await this.run(
      'checkFormat',
      this.layout.shards.map((shard) => ({ shard })),
    );
  }

  /** Keeps only the message: an ioredis error holds its command's arguments, which are users' data. */
  private explain({ message }: Error): Error {
    const [code, format] = message.split(' ');
    if (code === FORMAT_ERROR) {
      const what = `The data under "${this.layout.prefix}" in Redis`;
      return new StoreFormatError(what, Number(format), FORMAT);
    }
    // Without retries, nothing else looks for the replica that has taken over from a lost master.
    if (isCluster(this.client) && this.client.status === 'ready') this.client.refreshSlotsCache();
    if (this.client.status === 'ready') return new Error(`A call to Redis failed: ${message}`);
    return new Error(`Redis cannot be reached: ${this.lastError?.message || 'no connection'}`);
  }
}
