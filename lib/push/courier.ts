import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { renewalMs } from '../tasks/engine-settings.js';
import type { Entry } from '../tasks/log/entries.js';
import { replay } from '../tasks/log/replay.js';
import type { Follower, TaskLog } from '../tasks/log/task-log.js';
import type { TaskLogs } from '../tasks/log/task-logs.js';
import type { TaskRecord, WebhookRecord } from '../tasks/log/task-record.js';
import type { StreamEvent } from '../tasks/stream-event.js';
import { Outbox, type Notification } from './outbox.js';
import type { PushSettings } from './push-options.js';
import type { Failure, WebhookClient } from './webhook-client.js';

const MAX_BACKOFF_MS = 60_000;
const MAX_RETRY_AFTER_MS = 15 * 60_000;

/** What the couriers of an agent share. */
export interface CourierHost {
  readonly logs: TaskLogs;
  readonly client: WebhookClient;
  readonly settings: PushSettings;
  /** Aborts at shutdown: what can be sent at once still is, and nothing is waited for. */
  readonly closing: AbortSignal;
  failed(record: TaskRecord, configId: string, failure: Failure, final: boolean): void;
}

interface Lane {
  readonly webhook: WebhookRecord;
  readonly outbox: Outbox;
  /** `parked` is left to the next process, at shutdown. */
  state: 'reading' | 'idle' | 'sending' | 'parked';
}

/** Whether another process is delivering a task's events. */
export function hasCourier({ courier }: TaskRecord): boolean {
  return courier !== undefined && courier.until > Date.now();
}

/**
 * Delivers one task's events to its webhooks. It holds a lease in the task's log, and notes there
 * how far each webhook has got, so one process delivers at a time and the next goes on from there.
 */
export class Courier implements Follower {
  private readonly runner = randomUUID().slice(-12);
  private readonly lanes = new Map<string, Lane>();
  private timer: NodeJS.Timeout | undefined;
  private holding = false;
  private leaving = false;
  private gone = false;

  constructor(
    private readonly host: CourierHost,
    private readonly log: TaskLog,
    private readonly onGone: () => void,
  ) {}

  start(): void {
    const { log } = this;
    log.follow(this);
    void this.write(() => (hasCourier(log.record) ? undefined : [this.lease()]), false).then(
      (won) => {
        if (!won) return this.lost();
        this.holding = true;
        const renew = () => void this.write(() => [this.lease()]);
        this.timer = setInterval(renew, renewalMs(this.host.logs.settings)).unref();
        this.changed();
      },
    );
  }

  event(event: StreamEvent): void {
    for (const { outbox } of this.lanes.values()) outbox.add(event, this.log.record);
  }

  changed(): void {
    if (!this.holding || this.gone) return;
    const { record } = this.log;
    if (record.courier?.runner !== this.runner) return this.lost();
    for (const [id, lane] of this.lanes) {
      if (record.webhooks?.get(id) !== lane.webhook) this.lanes.delete(id);
    }
    for (const [id, webhook] of record.webhooks ?? []) {
      const lane = this.lanes.get(id);
      if (!lane) void this.open(id, webhook);
      else if (lane.state === 'idle' && !lane.outbox.isEmpty) void this.send(id, lane);
    }
    if (this.isDone() && !this.leaving) void this.leave();
  }

  lost(): void {
    if (this.gone) return;
    this.gone = true;
    clearInterval(this.timer);
    this.lanes.clear();
    this.log.unfollow(this);
    this.onGone();
  }

  private isDone(): boolean {
    const { turn, webhooks } = this.log.record;
    if (this.lanes.size !== webhooks?.size) return false;
    const closing = this.host.closing.aborted;
    if (turn && this.lanes.size > 0 && !closing) return false;
    return [...this.lanes.values()].every(
      ({ state, outbox }) => state === 'parked' || (state === 'idle' && outbox.isEmpty),
    );
  }

  /** Decided on the exact version, so that no event slips in between the check and the leaving. */
  private async leave(): Promise<void> {
    this.leaving = true;
    const left = await this.write(() => (this.isDone() ? [this.lease(0)] : undefined), true, true);
    this.leaving = false;
    if (left) this.lost();
    else this.changed();
  }

  /** Puts what a webhook has missed ahead of the events that it now gets. */
  private async open(id: string, webhook: WebhookRecord): Promise<void> {
    const { log } = this;
    const lane: Lane = { webhook, outbox: new Outbox(webhook.version), state: 'reading' };
    this.lanes.set(id, lane);
    try {
      const through = log.record.seq;
      if (webhook.delivered < through) {
        const past = await replay(this.host.logs.client, log.key, webhook.delivered, through);
        const backlog = new Outbox(webhook.version);
        for (const event of past.events) backlog.add(event, past.record);
        lane.outbox.prepend(backlog);
      }
    } catch {
      return this.lost(); // The lease runs out, and the sweep starts another courier.
    }
    lane.state = 'idle';
    queueMicrotask(() => this.changed());
  }

  private async send(id: string, lane: Lane): Promise<void> {
    const { outbox } = lane;
    lane.state = 'sending';
    for (let next = outbox.take(); next; next = outbox.take()) {
      const outcome = await this.deliver(id, lane, next);
      if (outcome === 'stopped') {
        lane.state = 'parked';
        return this.changed();
      }
      const seq = outcome === 'delivered' ? next.seq : outbox.abandon(next.seq);
      const current = () => this.lanes.get(id) === lane;
      await this.write(() => (current() ? [{ t: 'delivered', id, seq }] : undefined));
    }
    lane.state = 'idle';
    this.changed();
  }

  private async deliver(
    id: string,
    lane: Lane,
    notification: Notification,
  ): Promise<'delivered' | 'given up' | 'stopped'> {
    const { client, settings, closing } = this.host;
    const { contentType, body } = lane.outbox.encode(notification);
    for (let attempt = 1; ; attempt++) {
      // After a stall another process may have taken over, and the store would know.
      if (!hasCourier(this.log.record)) await this.write(() => [this.lease()]);
      if (this.lanes.get(id) !== lane) return 'stopped';
      const failure = await client.post(lane.webhook.config, contentType, body);
      if (!failure) return 'delivered';
      if (this.gone) return 'stopped';
      const final = !failure.retryable || attempt >= settings.maxAttempts;
      this.host.failed(this.log.record, id, failure, final);
      if (final) return 'given up';
      const backoff = Math.min(settings.backoffMs * 2 ** (attempt - 1), MAX_BACKOFF_MS);
      const asked = Math.min(failure.retryAfterMs ?? 0, MAX_RETRY_AFTER_MS);
      const waitMs = Math.max(asked, backoff * (0.75 + Math.random() / 2));
      if (await sleep(waitMs, false, { signal: closing, ref: false }).catch(() => true))
        return 'stopped';
    }
  }

  private lease(ms = this.host.logs.settings.leaseMs): Entry {
    return { t: 'courier', runner: this.runner, until: ms && Date.now() + ms };
  }

  /** Whether `entries` were stored. A courier that cannot write has lost its lease. */
  private async write(
    entries: () => Entry[] | undefined,
    asHolder = true,
    exact = false,
  ): Promise<boolean> {
    const holds = () => !asHolder || this.log.record.courier?.runner === this.runner;
    if (this.gone) return false;
    try {
      return !!(await this.log.decide(() => (!this.gone && holds() ? entries() : undefined), {
        exact,
      }));
    } catch {
      this.lost();
      return false;
    }
  }
}
