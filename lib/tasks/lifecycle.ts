import { Logger } from '@nestjs/common';
import { A2AError, shuttingDown } from '../protocol/errors.js';
import type { TaskKey } from '../stores/task-store.js';
import { outsideRequests } from './async-context.js';
import type { EngineParts } from './engine-parts.js';
import { renewalMs, tickMs } from './engine-settings.js';
import { OwnTasks } from './own-tasks.js';
import { warnOfStrandedTasks } from './stranded-tasks.js';
import type { Streams } from './streams/streams.js';
import { Sweep } from './sweep.js';
import type { Scheduler } from './turns/scheduler.js';
import { waitAtMost } from './wait-at-most.js';

/** How long readers get, at shutdown, to take the events that they are still owed. */
const LAST_WRITES_MS = 1000;
const SYNC_CLOCK_EVERY_MS = 10_000;

/** Starts the engine, keeps its time, and shuts it down. One timer serves every task. */
export class Lifecycle {
  private timer: NodeJS.Timeout | undefined;
  private readonly sweeps: Sweep[];
  /** Set until the process takes over the tasks of others. */
  private own: OwnTasks | undefined = new OwnTasks();
  private beginTakingOver!: () => void;
  private readonly takingOver = new Promise<void>((resolve) => (this.beginTakingOver = resolve));
  private counting: Promise<void> | undefined;
  private polledAt = 0;
  private syncedAt = 0;
  private opened = false;
  private unwatchEvictions: (() => void) | undefined;

  constructor(
    private readonly parts: EngineParts,
    private readonly scheduler: Scheduler,
    private readonly streams: Streams,
  ) {
    const { logs } = parts;
    logs.onCommit((log) => this.own?.note(log));
    this.sweeps = (['urgent', 'wakes', 'background'] as const).map((lane) => {
      const findDue = async (limit: number) =>
        this.own?.takeDue(lane, limit) ?? logs.client.due(logs.agent, lane, limit);
      return new Sweep(parts, scheduler, lane, findDue);
    });
  }

  /** Whether shutdown has begun. */
  get closing(): boolean {
    return this.scheduler.closing;
  }

  async open(): Promise<void> {
    const { client } = this.parts.logs;
    await outsideRequests(() => client.store.open?.());
    this.opened = true;
    this.unwatchEvictions = client.store.watchEvictions?.(({ agent }) => {
      if (agent === this.parts.logs.agent) this.parts.shortages.note('maxBytes', 'evicted');
    });
    // The clock is read twice, since the first call is slow and so gives a poor estimate.
    await client.syncClock();
    await client.syncClock();
  }

  /** From here on skills may run, and the process looks after the tasks that it begins. */
  async start(): Promise<void> {
    const { logs, settings, shortages } = this.parts;
    this.timer = outsideRequests(() => setInterval(() => this.tick(), tickMs(settings)).unref());
    const work = (job: TaskKey, decline?: () => void) =>
      this.takingOver.then(() => this.work(job, decline));
    const sharing = {
      isOpen: settings.auth === 'none',
      delayed: () => shortages.note('queue.concurrency', 'delayed'),
    };
    await outsideRequests(() => this.scheduler.queue?.start(logs.agent, work, sharing));
  }

  /** From here on the process also recovers the tasks of others, and runs the queue's jobs. */
  takeOverOthers(): void {
    if (this.own) {
      this.counting = outsideRequests(() => warnOfStrandedTasks(this.parts, () => this.closing));
    }
    this.own = undefined;
    this.beginTakingOver();
  }

  /** Handles all that is due now, without waiting for the timer. */
  async sweep(): Promise<void> {
    for (const sweep of this.sweeps) {
      await sweep.passing;
      sweep.tick();
      await sweep.passing;
    }
  }

  /** Whether the store takes writes. */
  async reachesStore(): Promise<boolean> {
    return this.parts.logs.client.checkWritable().then(
      () => true,
      () => false,
    );
  }

  /**
   * Refuses new work, lets running turns and signals finish, aborts the rest, and ends the streams.
   * `finishUp` runs once the last events are stored, and is told how much time is left.
   */
  async drain(finishUp: (ms: number) => Promise<void> | undefined): Promise<void> {
    const { scheduler, streams } = this;
    const { queue, lines, places, signals } = scheduler;
    const { shutdownTimeoutMs, storeTimeoutMs } = this.parts.settings;
    const deadline = performance.now() + shutdownTimeoutMs;
    scheduler.closing = true;
    if (scheduler.count > 0) {
      new Logger('A2A').log(
        `Shutting down: ${scheduler.count} running turns get ${shutdownTimeoutMs} ms to finish`,
      );
    }
    await waitAtMost(
      shutdownTimeoutMs,
      Promise.all([queue?.pause(), lines.close(), places.idle(), signals.idle()]),
    );
    scheduler.stop();
    const passes = this.sweeps.flatMap(({ passing }) => passing ?? []);
    await waitAtMost(storeTimeoutMs, Promise.all([...passes, this.counting, places.idle()]));
    await finishUp(Math.max(deadline - performance.now(), LAST_WRITES_MS));
    clearInterval(this.timer);
    const error = shuttingDown();
    const logs = this.parts.logs.all();
    // A snapshot may still be on its way, and the store is about to be closed.
    const written = logs.map((log) => log.flushed().catch(() => undefined));
    for (const log of logs) if (log.followers.size > 0) log.lose(error);
    await waitAtMost(LAST_WRITES_MS, Promise.all([streams.idle(), ...written]));
    streams.abortAll(error);
    await waitAtMost(storeTimeoutMs, queue?.stop());
  }

  async close(): Promise<void> {
    this.unwatchEvictions?.();
    if (this.opened) await this.parts.logs.client.close();
    this.opened = false;
  }

  /** Runs the turn that a job points at, if it still has no runner. Resolves when it has ended. */
  private async work({ scope, id }: TaskKey, decline?: () => void): Promise<void> {
    try {
      let ended: Promise<void> | undefined;
      await this.parts.logs.with(scope, id, async (log) => {
        await this.scheduler.takeUp(log, (running) => void (ended = running));
        if (log.fold.needsRunner && !this.scheduler.hasHandler(log)) decline?.();
      });
      await ended;
    } catch (error) {
      // The turn stays without a runner, and the sweep offers it again.
      if (!(error instanceof A2AError)) throw error;
    }
  }

  private tick(): void {
    const { logs, settings } = this.parts;
    const now = performance.now();
    this.scheduler.tick(now);
    this.scheduler.lines.tick(now, !this.own && !this.closing);
    this.parts.shortages.tick(now);
    logs.tick();
    // A notification may be lost. A runner learns of other writers when it renews its lease.
    if (now - this.polledAt >= renewalMs(settings)) {
      this.polledAt = now;
      for (const log of logs.all()) if (log.followers.size > 0 && !log.runsHere) log.poll();
    }
    if (now - this.syncedAt >= SYNC_CLOCK_EVERY_MS) {
      this.syncedAt = now;
      logs.client.syncClock().catch(() => undefined);
    }
    for (const sweep of this.sweeps) sweep.tick();
  }
}
