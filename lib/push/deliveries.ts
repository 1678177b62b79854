import { setMaxListeners } from 'node:events';
import { Logger } from '@nestjs/common';
import { sourceOf } from '../tasks/announce.js';
import type { A2AEventBus } from '../tasks/event-bus.js';
import { within } from '../tasks/lifecycle.js';
import type { TaskLog } from '../tasks/log/task-log.js';
import type { TaskLogs } from '../tasks/log/task-logs.js';
import type { TaskRecord } from '../tasks/log/task-record.js';
import type { AddressPolicy } from './address-policy.js';
import { Courier, hasCourier, type CourierHost } from './courier.js';
import type { PushSettings } from './push-options.js';
import { WebhookClient, type Failure } from './webhook-client.js';

/** Starts a courier whenever this process writes to a task whose webhooks are behind. */
export class Deliveries implements CourierHost {
  readonly client: WebhookClient;
  private readonly shutdown = new AbortController();
  readonly closing = this.shutdown.signal;
  private readonly couriers = new Map<TaskLog, Courier>();
  private onIdle: (() => void) | undefined;

  constructor(
    readonly logs: TaskLogs,
    readonly settings: PushSettings,
    policy: AddressPolicy,
    private readonly bus: A2AEventBus,
    private readonly count: (final: boolean) => void,
  ) {
    this.client = new WebhookClient(policy, settings.timeoutMs);
    setMaxListeners(0, this.closing);
    logs.committed = (log) => log.record.webhooks && this.consider(log);
  }

  failed(record: TaskRecord, configId: string, { reason }: Failure, final: boolean): void {
    this.count(final);
    if (!final) return;
    new Logger('A2A').warn(`A notification of task ${record.id} was given up. ${reason}.`);
    this.bus.publish({ type: 'push.failed', configId, reason, ...sourceOf(record) });
  }

  /** Sends what can be sent within `ms`. The rest stays in the store for another process. */
  async stop(ms: number): Promise<void> {
    this.shutdown.abort();
    const idle = new Promise<void>((resolve) => (this.onIdle = resolve));
    for (const courier of this.couriers.values()) courier.changed();
    if (this.couriers.size > 0) await within(ms, idle);
    for (const courier of this.couriers.values()) courier.lost();
    this.client.close();
  }

  private consider(log: TaskLog): void {
    const { record } = log;
    if (this.closing.aborted || this.couriers.has(log) || hasCourier(record)) return;
    if (![...record.webhooks!.values()].some(({ delivered }) => delivered < record.seq)) return;
    // Past this the task stays due in the store, and the sweep comes back to it.
    if (this.couriers.size >= this.logs.settings.limits.maxRunningTurns) return;
    const courier = new Courier(this, log, () => {
      this.couriers.delete(log);
      if (this.couriers.size === 0) this.onIdle?.();
    });
    this.couriers.set(log, courier);
    courier.start();
  }
}
