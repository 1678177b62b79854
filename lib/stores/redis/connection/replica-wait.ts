import type { Cluster, Redis } from 'ioredis';
import { isCluster } from './own-client.js';

/** How long Redis waits for the replicas. Its connection does nothing else meanwhile. */
const TIMEOUT_MS = 1000;

/**
 * WAIT covers only what precedes its own connection's last write, so this makes one, and gives the
 * time. It deletes first, because a full Redis lets a script go on that has already written.
 */
const MARK = `
redis.call('UNLINK', KEYS[1])
redis.call('SET', KEYS[1], 1)
redis.call('UNLINK', KEYS[1])
local clock = redis.call('TIME')
return clock[1] * 1000 + math.floor(clock[2] / 1000)`;

/** What is known of the replicas of the master at the other end of one socket. */
interface Progress {
  /** The replicas have all that was written before this time, on that master's clock. */
  confirmedUntil: number;
  /** The WAIT that was last sent, or is about to be. */
  latest: Promise<unknown>;
  /** The WAIT that will be sent once the one before it is answered. Callers share it. */
  next?: Promise<void>;
}

/**
 * Holds a reply back until enough replicas have what it depends on. That goes for reads too: a
 * writer that was not confirmed reads the log to learn the outcome, and would otherwise find its
 * commit there and acknowledge it.
 */
export class ReplicaWait {
  private readonly progress = new WeakMap<object, Progress>();
  private readonly slots = new Map<string, number>();

  constructor(
    private readonly client: Redis | Cluster,
    private readonly replicas: number,
  ) {}

  /** Makes a call to a shard's master. The last item of its reply is the scripts' `writtenAt`. */
  async confirmed(shard: string, call: () => Promise<unknown[]>): Promise<unknown[]> {
    const key = `${shard}probe`;
    const slot = this.client.isCluster ? await this.slotOf(key) : 0;
    const master = this.masterOf(slot);
    const socket = master?.stream;
    const reply = await call();
    const writtenAt = Number(reply.at(-1));
    if (writtenAt === 0) return reply;
    if (!socket || this.masterOf(slot)?.stream !== socket) throw masterChanged();

    const progress = this.progress.get(socket) ?? { confirmedUntil: 0, latest: Promise.resolve() };
    this.progress.set(socket, progress);
    if (writtenAt < progress.confirmedUntil) return reply;
    if (!progress.next) {
      progress.next = progress.latest.then(async () => {
        progress.next = undefined;
        // On a new connection, WAIT could be answered by a master that never had the write.
        if (master.stream !== socket) throw masterChanged();
        progress.confirmedUntil = await this.wait(master, key);
      });
      progress.latest = progress.next.catch(() => {});
    }
    await progress.next;
    return reply;
  }

  private async wait(master: Redis, key: string): Promise<number> {
    const [time, count] = await Promise.all([
      master.eval(MARK, 1, key),
      master.wait(this.replicas, TIMEOUT_MS),
    ]);
    if (count >= this.replicas) return time as number;
    throw new Error(
      `${count} of the ${this.replicas} replicas that waitForReplicas asks for confirmed a write within ${TIMEOUT_MS} ms.`,
    );
  }

  private masterOf(slot: number): Redis | undefined {
    const { client } = this;
    if (!isCluster(client)) return client;
    const address = client.slots[slot]?.[0];
    return client.nodes().find(({ options }) => `${options.host}:${options.port}` === address);
  }

  private async slotOf(key: string): Promise<number> {
    if (!this.slots.has(key)) {
      const { Command } = await import('ioredis');
      this.slots.set(key, new Command('get', [key]).getSlot());
    }
    return this.slots.get(key)!;
  }
}

function masterChanged(): Error {
  return new Error('The master changed before its replicas confirmed a write.');
}
