import { randomUUID } from 'node:crypto';
import { setImmediate as yieldTurn, setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import type { Notification, Pool, PoolClient } from 'pg';
import type { Watchers } from '../../watchers.js';
import { parseTaskKey } from '../row-keys.js';
import { timed, type Connections } from './connections.js';
import { cutOff, ownPool, type PostgresAddress } from './own-pool.js';

const CHANNEL = 'a2a_commits';
/** PostgreSQL refuses a payload of 8,000 bytes. */
const MAX_PAYLOAD = 7_900;
/** The least time between two announcements, so that a busy replica makes few large ones. */
const PACE_MS = 5;
const CHECK_EVERY_MS = 500;
const PING_AFTER_MS = 10_000;
const TIMEOUT_MS = 5_000;
/** How long a notification may take before a pooler counts as not passing them on. */
const TRIAL_MS = 1_000;

/** What a replica says when it starts to listen, and how each that hears it answers. */
const JOINED = 'joined';
const PRESENT = 'present';
/** Says that the sender has left writes unannounced. */
const WAS_ALONE = 'was-alone';

const logger = new Logger('PostgresTaskStore');

/**
 * Tells other replicas of this one's writes, and hears of theirs, on a connection of its own.
 * NOTIFY inside a write would make all commits of the server queue for one lock, so it follows the
 * write. If a crash loses it, the engine's polling finds the events.
 *
 * A replica that has never heard another announces nothing (benchmark: durable/steps). It says so
 * once it hears one, and all that listen then read their watched tasks again.
 */
export class Notifications {
  private readonly sender = randomUUID();
  private readonly unsent = new Map<string, number>();
  private readonly pool: Pool;
  private client?: PoolClient;
  private listens = false;
  private hasCompany = false;
  private hasWithheld = false;
  private readonly greetings = new Set<string>();
  private connecting?: Promise<void>;
  private sending?: Promise<void>;
  private usedAt = 0;
  private warning?: string;
  private readonly timer = setInterval(() => void this.check(), CHECK_EVERY_MS).unref();

  constructor(
    address: PostgresAddress,
    private readonly connections: Connections,
    private readonly watchers: Watchers,
  ) {
    this.pool = ownPool(address, { max: 1, maxUses: 1 });
  }

  /** Whether other replicas' writes are being heard of. */
  get isListening(): boolean {
    return this.client !== undefined && this.listens;
  }

  /** Connects, or pings: a connection that only listens never learns that it was cut off. */
  async check(): Promise<void> {
    if (!this.client) {
      await (this.connecting ??= this.connect().finally(() => (this.connecting = undefined)));
    } else if (performance.now() - this.usedAt > PING_AFTER_MS) {
      this.sending ??= this.send(this.client);
    }
  }

  announce(taskKey: string, version: number): void {
    if (!this.client) return;
    if (this.listens && !this.hasCompany) return void (this.hasWithheld = true);
    this.unsent.set(taskKey, Math.max(version, this.unsent.get(taskKey) ?? 0));
    this.sending ??= this.send(this.client);
  }

  async stop(): Promise<void> {
    clearInterval(this.timer);
    await Promise.all([this.connecting, this.sending]);
    if (this.client) this.drop(this.client);
    await this.pool.end();
  }

  private async connect(): Promise<void> {
    let client: PoolClient | undefined;
    try {
      client = await this.pool.connect();
      await this.connections.adopt(client);
      this.listens = await this.canListen(client);
      if (this.listens) await timed(client, `listen ${CHANNEL}`, undefined, TIMEOUT_MS);
    } catch (error) {
      client?.release(true);
      return this.warn('failed', `Cannot LISTEN (${String(error)}).`);
    }
    this.client = client;
    client.on('error', () => this.drop(client));
    client.on('notification', ({ payload = '' }) => this.hear(payload));
    this.usedAt = performance.now();
    this.watchers.notifyAll();
    if (this.listens) {
      this.warning = undefined;
      return this.greet(JOINED);
    }
    this.warn(
      'pooler',
      'LISTEN does not work on this address, as with PgBouncer in transaction mode. Set the ' +
        'option `listen` to a URL that leads straight to PostgreSQL, or to a pooler in session mode.',
    );
  }

  private greet(greeting: string): void {
    this.greetings.add(greeting);
    if (this.client) this.sending ??= this.send(this.client);
  }

  private warn(kind: string, problem: string): void {
    if (this.warning !== kind) {
      logger.warn(`${problem} Until then the store polls for other replicas' events.`);
    }
    this.warning = kind;
  }

  /**
   * A pooler in transaction mode accepts LISTEN, drops what then arrives, and logs a warning each
   * time. So behind any pooler LISTEN is first tried on a channel that is used this once.
   */
  private async canListen(client: PoolClient): Promise<boolean> {
    const ask = (text: string) => timed<{ pid: unknown }>(client, text, undefined, TIMEOUT_MS);
    // A pooler makes up the process id that it greets a client with.
    const [backend] = await ask('select pg_backend_pid() as pid');
    if (Number(backend?.pid) === (client as { processID?: number }).processID) return true;

    const channel = `a2a_trial_${randomUUID().slice(0, 8)}`;
    const heard = new Promise<boolean>((resolve) =>
      client.on('notification', (each: Notification) => each.channel === channel && resolve(true)),
    );
    await ask(`listen ${channel}`);
    await this.connections.query('bulk', `notify ${channel}`);
    // After a stall of the event loop, the timer is due before the socket has been read.
    const silence = sleep(TRIAL_MS).then(() => yieldTurn(false));
    const works = await Promise.race([heard, silence]);
    await ask(`unlisten ${channel}`);
    return works;
  }

  private drop(client: PoolClient): void {
    if (this.client !== client) return;
    this.client = undefined;
    client.release(true);
    setTimeout(() => cutOff(client), TIMEOUT_MS).unref();
  }

  private async send(client: PoolClient): Promise<void> {
    try {
      // Lets the rest of the batch be announced first.
      await Promise.resolve();
      do {
        this.usedAt = performance.now();
        const notify = `select pg_notify('${CHANNEL}', unnest($1::text[]))`;
        await timed(client, notify, [this.takeUnsent()], TIMEOUT_MS);
        await sleep(PACE_MS);
      } while (this.unsent.size + this.greetings.size > 0);
    } catch {
      this.drop(client);
    }
    this.sending = undefined;
  }

  /** Payloads of the form `sender greeting`, or `sender key=version key=version`. */
  private takeUnsent(): string[] {
    const payloads: string[] = [];
    for (const [taskKey, version] of this.unsent) {
      const entry = ` ${taskKey}=${version}`;
      if ((payloads.at(-1)?.length ?? Infinity) + entry.length > MAX_PAYLOAD) {
        payloads.push(this.sender);
      }
      payloads[payloads.length - 1] += entry;
    }
    for (const greeting of this.greetings) payloads.push(`${this.sender} ${greeting}`);
    this.unsent.clear();
    this.greetings.clear();
    return payloads;
  }

  private hear(payload: string): void {
    if (payload.startsWith(this.sender)) return;
    const entries = payload.split(' ').slice(1);
    if (this.hasWithheld) this.greet(WAS_ALONE);
    else if (entries[0] === JOINED) this.greet(PRESENT);
    if (entries[0] === WAS_ALONE) this.watchers.notifyAll();
    this.hasCompany = true;
    this.hasWithheld = false;
    for (const entry of entries) {
      const [taskKey = '', version] = entry.split('=');
      if (version) this.watchers.notify(parseTaskKey(taskKey), Number(version));
    }
  }
}
