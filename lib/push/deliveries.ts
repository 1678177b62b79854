import { Logger } from '@nestjs/common';
import { sourceOf } from '../tasks/api/announce.js';
import type { EngineParts } from '../tasks/engine-parts.js';
import { payerOf } from '../tasks/memory-budget.js';
import { Shares } from '../tasks/shares.js';
import type { Shortages } from '../tasks/shortages.js';
import { waitAtMost } from '../tasks/wait-at-most.js';
import type { TaskLog } from '../tasks/log/task-log.js';
import type { TaskLogs } from '../tasks/log/task-logs.js';
import { noteUndelivered } from '../tasks/log/undelivered.js';
import type { AddressPolicy } from './address-policy.js';
import { Connections } from './connections.js';
import { Courier, hasCourier, type SharedByCouriers } from './courier.js';
import type { PushSettings } from './push-options.js';
import { WebhookClient, type Failure } from './webhook-client.js';

/** What a courier costs in memory beside its task. */
const COURIER_BYTES = 16 * 1024;

/** At shutdown, how long the calls that are under way may take. One that is cut off is made again. */
const LAST_CALLS_MS = 2000;

/** Starts a courier whenever this process writes to a task whose webhooks are behind. */
export class Deliveries implements SharedByCouriers {
  readonly client: WebhookClient;
  readonly connections: Connections;
  readonly logs: TaskLogs;
  readonly shortages: Shortages;
  closing = false;
  isOutOfTime = false;
  private readonly shares: Shares;
  private readonly couriers = new Map<TaskLog, Courier>();
  /** The memory held by each task whose webhook has failed, and its sum for each owner. */
  private readonly stuck = new Map<TaskLog, number>();
  private readonly stuckBytes = new Map<string | undefined, number>();
  private onIdle: (() => void) | undefined;

  constructor(
    private readonly parts: EngineParts,
    readonly settings: PushSettings,
    policy: AddressPolicy,
    private readonly count: (final: boolean) => void,
  ) {
    const { logs, shortages } = parts;
    this.logs = logs;
    this.shortages = shortages;
    this.client = new WebhookClient(policy, settings.timeoutMs, settings.maxConnections / 2);
    this.shares = new Shares(parts.settings.limits.maxRunningTurns, parts.settings);
    this.connections = new Connections(new Shares(settings.maxConnections, parts.settings), () =>
      shortages.note('push.maxConnections', 'delayed'),
    );
    logs.onCommit((log) => log.fold.owesEvents() && this.consider(log));
  }

  failed(log: TaskLog, configId: string, { reason }: Failure, final: boolean): void {
    const { fold } = log;
    this.count(final);
    noteUndelivered(log, configId, reason, final);
    this.charge(log, final ? 0 : fold.inlineBytes + fold.blobBytes + COURIER_BYTES);
    if (!final) return;
    new Logger('A2A').warn(`A notification of task ${fold.id} was given up. ${reason}.`);
    this.parts.bus.publish({ type: 'push.failed', configId, reason, ...sourceOf(fold) });
  }

  /** Sends what can be sent within `ms`. The rest stays in the store for another process. */
  async stop(ms: number): Promise<void> {
    this.closing = true;
    const idle = new Promise<void>((resolve) => (this.onIdle = resolve));
    for (const courier of this.couriers.values()) courier.changed();
    if (this.couriers.size > 0) await waitAtMost(ms, idle);
    this.isOutOfTime = true;
    if (this.couriers.size > 0) await waitAtMost(LAST_CALLS_MS, idle);
    for (const courier of this.couriers.values()) courier.lost();
    this.client.close();
  }

  private consider(log: TaskLog): void {
    const { fold } = log;
    if (this.closing || this.couriers.has(log) || hasCourier(log)) return;
    // Past these the task stays due in the store, and the sweep comes back to it.
    const payer = payerOf(fold.owner);
    if (!this.shares.hasRoom(payer))
      return this.shortages.note('limits.maxRunningTurns', 'delayed');
    if ((this.stuckBytes.get(fold.owner) ?? 0) > this.logs.settings.limits.maxTaskBytes) {
      return this.shortages.note('limits.maxTaskBytes', 'delayed');
    }
    this.shares.add(payer, 1);
    const courier = new Courier(this, log, () => {
      this.couriers.delete(log);
      this.shares.add(payer, -1);
      this.charge(log, 0);
      if (this.couriers.size === 0) this.onIdle?.();
    });
    this.couriers.set(log, courier);
    void courier.start();
  }

  /** A receiver decides how long its task stays in memory, so each owner has a budget for that. */
  private charge(log: TaskLog, bytes: number): void {
    const { owner } = log.fold;
    const sum = (this.stuckBytes.get(owner) ?? 0) - (this.stuck.get(log) ?? 0) + bytes;
    if (bytes > 0) this.stuck.set(log, bytes);
    else this.stuck.delete(log);
    if (sum > 0) this.stuckBytes.set(owner, sum);
    else this.stuckBytes.delete(owner);
  }
}
