import type { Cluster, Redis } from 'ioredis';
import type { Watchers } from '../../watchers.js';
import { CommitFeed } from './commit-feed.js';
import { isCluster, ownClient, retryDelay } from './own-client.js';
import { SentinelWatch } from './sentinel-watch.js';

/** Keeps a client connected to whichever servers are masters, and tells watchers when they change. */
export class MasterLink {
  readonly client: Redis | Cluster;
  /** Why the client is not connected, if it has said. */
  lastError: Error | undefined;
  private readonly feed: CommitFeed;
  private readonly sentinels: SentinelWatch | undefined;
  private retry: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    template: Redis | Cluster,
    channel: string,
    private readonly watchers: Watchers,
  ) {
    const client = (this.client = ownClient(template));
    client.on('error', (error: Error) => (this.lastError = error));
    client.on('ready', () => (this.lastError = undefined));
    this.feed = new CommitFeed(client, channel, watchers);
    if (!isCluster(client) && client.options.sentinels) this.sentinels = new SentinelWatch(client);
  }

  get isFailingOver(): boolean {
    return this.sentinels?.isFailingOver ?? false;
  }

  masters(): Redis[] {
    return isCluster(this.client) ? this.client.nodes('master') : [this.client];
  }

  async connect(): Promise<void> {
    const { client } = this;
    // The sentinels are listened to first, so that no failover is missed between learning the
    // address of the master and connecting to it.
    await this.sentinels?.start();
    if (isCluster(client)) {
      await this.connectCluster(client);
      this.followCluster(client);
    } else {
      await client.connect();
      this.followServer(client);
    }
    await this.feed.start();
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.retry);
    this.sentinels?.stop();
    this.feed.stop();
    this.client.disconnect();
  }

  private async connectCluster(client: Cluster): Promise<void> {
    await new Promise<void>((resolve, reject) => {
      client.connect().then(resolve, reject);
      // If the cluster answers and is not ready, ioredis tries for ever and never settles.
      client.once('close', () => {
        reject((this.lastError ??= new Error('the cluster is down, or not all slots are served')));
      });
    });
    // A cluster client connects to a node on first use, and refuses calls to it meanwhile.
    await Promise.all(this.masters().map((node) => node.ping()));
  }

  private followServer(client: Redis): void {
    let attempts = 0;
    client.on('ready', () => {
      attempts = 0;
      this.watchers.notifyAll();
      this.feed.reconnect();
    });
    // ioredis gives up when no sentinel answers, which is right only at boot.
    client.on('end', () => {
      if (this.closed) return;
      this.retry = setTimeout(() => void client.connect().catch(() => {}), retryDelay(++attempts));
    });
  }

  /** The feed listens to one node, and so does not notice that another has lost commits. */
  private followCluster(client: Cluster): void {
    const describeMasters = () => [...new Set(client.slots.map(([master]) => master))].join();
    let known = describeMasters();
    client.on('+node', () => this.watchers.notifyAll());
    client.on('refresh', () => {
      const masters = describeMasters();
      if (masters !== known) this.watchers.notifyAll();
      known = masters;
    });
  }
}
