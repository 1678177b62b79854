import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { renewalMs } from '../tasks/engine-settings.js';
import type { Entry, Webhook } from '../tasks/log/entries.js';
import { COPIES } from '../tasks/log/log-reader.js';
import { replay } from '../tasks/log/replay.js';
import type { Follower } from '../tasks/log/log-mirror.js';
import type { TaskLog } from '../tasks/log/task-log.js';
import type { TaskLogs } from '../tasks/log/task-logs.js';
import { payerOf } from '../tasks/memory-budget.js';
import type { DecisionOptions } from '../tasks/log/pending-writes.js';
import type { Shortages } from '../tasks/shortages.js';
import type { StreamEvent } from '../tasks/streams/stream-event.js';
import type { Connections } from './connections.js';
import { Outbox, type Notification } from './outbox.js';
import type { PushSettings } from './push-options.js';
import type { Failure, Payload, WebhookClient } from './webhook-client.js';

const MAX_BACKOFF_MS = 60_000;
const MAX_RETRY_AFTER_MS = 15 * 60_000;

/** What the couriers of an agent share. */
export interface SharedByCouriers {
  readonly logs: TaskLogs;
  readonly client: WebhookClient;
  readonly connections: Connections;
  readonly shortages: Shortages;
  readonly settings: PushSettings;
  /** Set at shutdown: what can be sent at once still is, and nothing is waited for. */
  readonly closing: boolean;
  /** Set late in a shutdown: the calls that are under way end, and no other begins. */
  readonly isOutOfTime: boolean;
  failed(log: TaskLog, configId: string, failure: Failure, final: boolean): void;
}

interface Lane {
  webhook: Webhook;
  readonly outbox: Outbox;
  /** Ends the call or the wait that is under way. */
  readonly stop: AbortController;
  /** `parked` is left to the next process, at shutdown. */
  state: 'reading' | 'idle' | 'sending' | 'backing off' | 'parked';
}

/** Whether another process is delivering a task's events. */
export function hasCourier({ fold, clock }: TaskLog): boolean {
  return fold.courier !== undefined && fold.courier.until > clock.now();
}

function isSameReceiver(a: Webhook, b: Webhook): boolean {
  return a.config.url === b.config.url && a.version === b.version;
}

/**
 * Delivers one task's events to its webhooks. It holds a lease in the task's log, and notes there
 * how far each webhook has got, so one process delivers at a time and the next goes on from there.
 */
export class Courier implements Follower {
  private readonly runner = randomUUID().slice(-12);
  private readonly lanes = new Map<string, Lane>();
  private timer: NodeJS.Timeout | undefined;
  /** The last of the calls that take turns, since memory had no room for their bodies. */
  private lastInLine: Promise<unknown> = Promise.resolve();
  private holding = false;
  private leaving = false;
  private gone = false;

  constructor(
    private readonly shared: SharedByCouriers,
    private readonly log: TaskLog,
    private readonly onGone: () => void,
  ) {}

  async start(): Promise<void> {
    const { log } = this;
    log.open();
    try {
      await log.loadAll();
      if (!this.gone) log.follow(this);
    } catch {
      return this.lost(); // The task stays due, and the sweep starts another courier.
    } finally {
      log.close();
    }
    const won = await this.write(() => (hasCourier(log) ? undefined : [this.lease()]), {});
    if (!won || this.gone) return this.lost();
    this.holding = true;
    const renew = () => void this.write(() => [this.lease()]);
    this.timer = setInterval(renew, renewalMs(log.settings)).unref();
    this.changed();
  }

  event(event: StreamEvent): void {
    for (const { outbox } of this.lanes.values()) outbox.add(event, this.log.fold);
  }

  changed(): void {
    if (!this.holding || this.gone) return;
    const { fold } = this.log;
    if (fold.courier?.runner !== this.runner) return this.lost();
    for (const [id, lane] of this.lanes) {
      const webhook = fold.webhooks?.get(id);
      // One that is set again, as with each message of a task, keeps its place and its order.
      if (webhook && isSameReceiver(webhook, lane.webhook)) lane.webhook = webhook;
      else this.drop(id);
      if (this.shared.closing && lane.state === 'backing off') lane.stop.abort();
    }
    for (const [id, webhook] of fold.webhooks ?? []) {
      const lane = this.lanes.get(id);
      if (!lane) void this.open(id, webhook);
      else if (lane.state === 'idle' && !lane.outbox.isEmpty) void this.send(id, lane);
    }
    if (this.isDone() && !this.leaving) void this.leave();
  }

  /** Each webhook goes on from the cursor that the store holds, once the courier has read it again. */
  restarted(): void {
    for (const id of this.lanes.keys()) this.drop(id);
  }

  lost(): void {
    if (this.gone) return;
    this.gone = true;
    clearInterval(this.timer);
    for (const id of this.lanes.keys()) this.drop(id);
    this.log.unfollow(this);
    this.onGone();
  }

  private drop(id: string): void {
    // Without a reason it would make an error, with its stack (benchmark: growth/webhooks).
    this.lanes.get(id)?.stop.abort('dropped');
    this.lanes.get(id)?.outbox.discard();
    this.lanes.delete(id);
  }

  private isDone(): boolean {
    const { turn, webhooks } = this.log.fold;
    if (this.lanes.size !== (webhooks?.size ?? 0)) return false;
    if (turn && this.lanes.size > 0 && !this.shared.closing) return false;
    return [...this.lanes.values()].every(
      ({ state, outbox }) => state === 'parked' || (state === 'idle' && outbox.isEmpty),
    );
  }

  /** Decided on the exact version, so that no event slips in between the check and the leaving. */
  private async leave(): Promise<void> {
    this.leaving = true;
    // What is parked is due at once. During a turn the due time is the runner's lease, and stays.
    const handsOver = () =>
      !this.log.fold.turn && [...this.lanes.values()].some(({ state }) => state === 'parked');
    const isDue = handsOver();
    const left = await this.write(
      () => (this.isDone() && handsOver() === isDue ? [this.lease(0)] : undefined),
      { exact: true, leaseMs: isDue ? 0 : undefined },
    );
    this.leaving = false;
    if (left) this.lost();
    else this.changed();
  }

  /** Puts what a webhook has missed ahead of the events that it now gets. */
  private async open(id: string, webhook: Webhook): Promise<void> {
    const { log } = this;
    const { memory, reader, settings } = this.shared.logs;
    const hold = () => memory.hold(payerOf(log.fold.owner));
    const newOutbox = () =>
      new Outbox(
        webhook.version,
        settings.delivery,
        settings.limits.maxStreamBufferBytes,
        hold(),
        (limit) => this.shared.shortages.note(limit, 'evicted'),
      );
    const outbox = newOutbox();
    const lane: Lane = { webhook, outbox, stop: new AbortController(), state: 'reading' };
    this.lanes.set(id, lane);
    if (webhook.delivered < log.fold.seq) {
      const backlog = newOutbox();
      const replayed = hold();
      backlog.replaceBy(log.fold);
      try {
        const past = await replay(reader, log, webhook.delivered, replayed);
        // If the events are no longer stored, the webhook gets their outcome.
        if (past) backlog.discard();
        for (const event of past?.events ?? []) backlog.add(event, past!.fold);
        if (this.lanes.get(id) === lane) outbox.prepend(backlog);
      } catch {
        return this.lost(); // The lease runs out, and the sweep starts another courier.
      } finally {
        replayed.free();
        backlog.discard();
      }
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
      const seq = outcome === 'done' ? next.seq : outbox.abandon(next.seq);
      const current = () => this.lanes.get(id) === lane;
      await this.write(() => (current() ? [{ t: 'delivered', id, seq }] : undefined));
    }
    lane.state = 'idle';
    this.changed();
  }

  /** Tries one notification. It is also `done` if the webhook objects to it alone. */
  private async deliver(
    id: string,
    lane: Lane,
    notification: Notification,
  ): Promise<'done' | 'given up' | 'stopped'> {
    const { settings, connections } = this.shared;
    const { signal } = lane.stop;
    const post = async () => {
      // After a stall another process may have taken over, and the store would know.
      if (!hasCourier(this.log)) await this.write(() => [this.lease()]);
      if (signal.aborted || this.shared.isOutOfTime) return undefined;
      return { failure: await this.post(lane, notification) };
    };
    for (let attempt = 1; ; attempt++) {
      const posted = await connections.with(payerOf(this.log.fold.owner), signal, post);
      if (!posted) return 'stopped';
      const { failure } = posted;
      if (!failure) return 'done';
      if (signal.aborted) return 'stopped';
      const final = failure.kind !== 'passing' || attempt >= settings.maxAttempts;
      this.shared.failed(this.log, id, failure, final);
      if (final) return failure.kind === 'content' ? 'done' : 'given up';
      if (this.shared.closing) return 'stopped';
      const backoff = Math.min(settings.backoffMs * 2 ** (attempt - 1), MAX_BACKOFF_MS);
      const asked = Math.min(failure.retryAfterMs ?? 0, MAX_RETRY_AFTER_MS);
      const waitMs = Math.max(asked, backoff * (0.75 + Math.random() / 2));
      lane.state = 'backing off';
      if (await sleep(waitMs, false, { signal, ref: false }).catch(() => true)) return 'stopped';
      lane.state = 'sending';
    }
  }

  /**
   * Makes one call, and counts its body until it ends. Calls for which memory has no room go one at
   * a time, since the task's own hold covers one copy on its way out.
   */
  private post(lane: Lane, notification: Notification): Promise<Failure | undefined> {
    const { client, logs } = this.shared;
    const encode = () => lane.outbox.encode(notification);
    const send = (body: Payload) => client.post(lane.webhook.config, body, lane.stop.signal);
    const hold = logs.memory.hold(payerOf(this.log.fold.owner));
    const payload = encode();
    if (hold.resize(COPIES * payload.body.length)) return send(payload).finally(() => hold.free());
    // The body is made anew when its turn comes, so that none is kept while it waits.
    const call = this.lastInLine.then(() => send(encode()));
    this.lastInLine = call;
    return call;
  }

  private lease(ms = this.shared.logs.settings.leaseMs): Entry {
    return {
      t: 'courier',
      runner: this.runner,
      until: ms && Math.floor(this.log.clock.now() + ms),
    };
  }

  /**
   * Whether `entries` were stored. A courier that cannot write has lost its lease. Cursors and
   * renewals are passive, or a busy webhook would starve a cancel from another replica.
   */
  private async write(
    entries: () => Entry[] | undefined,
    options: DecisionOptions = { passive: true },
  ): Promise<boolean> {
    const holds = () => !this.holding || this.log.fold.courier?.runner === this.runner;
    if (this.gone) return false;
    try {
      const decide = () => (!this.gone && holds() ? entries() : undefined);
      return (await this.log.decide(decide, options)) !== undefined;
    } catch {
      this.lost();
      return false;
    }
  }
}
