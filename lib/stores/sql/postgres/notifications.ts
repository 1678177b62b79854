import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import type { Client, ClientConfig, Pool } from 'pg';
import type { Watchers } from '../../watchers.js';
import { keyOf } from '../commit-rows.js';

const CHANNEL = 'a2a_tasks';
/** PostgreSQL refuses a payload of 8,000 bytes. */
const MAX_PAYLOAD = 7_900;
/** The least time between two announcements, so that a busy replica makes few large ones. */
const PACE_MS = 5;
const CHECK_EVERY_MS = 500;
const PING_AFTER_MS = 10_000;
const TIMEOUT_MS = 5_000;

/**
 * Tells other replicas of this one's writes, and hears of theirs, on one connection outside the
 * pool. NOTIFY inside a write would make all commits of the server queue for one lock, so it
 * follows the write. If a crash loses it, the engine's polling finds the events.
 */
export class Notifications {
  private readonly sender = randomUUID();
  private readonly unsent = new Map<string, number>();
  private client?: Client;
  private connecting?: Promise<void>;
  private sending?: Promise<void>;
  private usedAt = 0;
  private warned = false;
  private readonly timer = setInterval(() => this.check(), CHECK_EVERY_MS).unref();

  static async start(pool: Pool, watchers: Watchers): Promise<Notifications> {
    const notifications = new Notifications(pool, watchers);
    notifications.check();
    await notifications.connecting;
    return notifications;
  }

  private constructor(
    private readonly pool: Pool,
    private readonly watchers: Watchers,
  ) {}

  announce(name: string, version: number): void {
    if (!this.client) return;
    this.unsent.set(name, Math.max(version, this.unsent.get(name) ?? 0));
    this.sending ??= this.send(this.client);
  }

  async stop(): Promise<void> {
    clearInterval(this.timer);
    await Promise.all([this.connecting, this.sending]);
    if (this.client) await this.drop(this.client);
  }

  /** Reconnects, or pings: a connection that only listens never learns that it was cut off. */
  private check(): void {
    if (!this.client) {
      this.connecting ??= this.connect().finally(() => (this.connecting = undefined));
    } else if (performance.now() - this.usedAt > PING_AFTER_MS) {
      this.sending ??= this.send(this.client);
    }
  }

  private async connect(): Promise<void> {
    const { Client, options } = this.pool as Pool & { Client: new (c: ClientConfig) => Client };
    // The pool hides its password from a spread.
    const client = new Client({
      ...options,
      password: options.password,
      connectionTimeoutMillis: TIMEOUT_MS,
      query_timeout: TIMEOUT_MS,
    });
    client.on('error', () => void this.drop(client));
    client.on('notification', ({ payload = '' }) => this.hear(payload));
    try {
      await client.connect();
      await client.query(`listen ${CHANNEL}`);
    } catch (error) {
      const warning = `Cannot LISTEN, so other replicas' events arrive late: ${String(error)}`;
      if (!this.warned) new Logger('PostgresTaskStore').warn(warning);
      this.warned = true;
      return void this.drop(client);
    }
    this.warned = false;
    this.client = client;
    this.usedAt = performance.now();
    this.watchers.notifyAll();
  }

  private async drop(client: Client): Promise<void> {
    if (this.client === client) this.client = undefined;
    // A peer that has vanished never answers the goodbye.
    const cutOff = setTimeout(() => client.connection.stream.destroy(), TIMEOUT_MS).unref();
    await client.end();
    clearTimeout(cutOff);
  }

  private async send(client: Client): Promise<void> {
    try {
      // Lets the rest of the batch be announced first.
      await Promise.resolve();
      do {
        this.usedAt = performance.now();
        await client.query(`select pg_notify('${CHANNEL}', unnest($1::text[]))`, [
          this.takeUnsent(),
        ]);
        await sleep(PACE_MS);
      } while (this.unsent.size > 0);
    } catch {
      void this.drop(client);
    }
    this.sending = undefined;
  }

  /** Payloads of the form `sender name=version name=version`. */
  private takeUnsent(): string[] {
    const payloads: string[] = [];
    for (const [name, version] of this.unsent) {
      const entry = ` ${name}=${version}`;
      if ((payloads.at(-1)?.length ?? Infinity) + entry.length > MAX_PAYLOAD) {
        payloads.push(this.sender);
      }
      payloads[payloads.length - 1] += entry;
    }
    this.unsent.clear();
    return payloads;
  }

  private hear(payload: string): void {
    if (payload.startsWith(this.sender)) return;
    for (const entry of payload.split(' ').slice(1)) {
      const [name = '', version] = entry.split('=');
      this.watchers.notify(keyOf(name), Number(version));
    }
  }
}
