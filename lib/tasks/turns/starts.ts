import { setTimeout as sleep } from 'node:timers/promises';
import { A2AError } from '../../protocol/errors.js';
import type { AppendResult, TaskKey } from '../../stores/task-store.js';
import type { Entry } from '../log/entries.js';
import type { TaskLog } from '../log/task-log.js';
import type { TaskLogs } from '../log/task-logs.js';
import type { DecisionOptions } from '../log/write-queue.js';
import type { Admitted, Turns } from './turns.js';

const ADOPT_EVERY_MS = 100;

/** A write that may begin a turn. */
export interface Start extends DecisionOptions {
  /** `runner` is for the turn's entry. There is none if a worker is to claim the turn. */
  decide(runner: string | undefined): Entry[] | undefined;
  /** Called once the turn is stored, if it runs here. */
  admitted(log: TaskLog): Admitted;
  /** The turn must run in this process, even where there are workers. */
  readonly here?: boolean;
  /** A caller whose write failed cannot find the task again, and will start another. */
  readonly untraceable?: boolean;
}

/** Stores the beginning of a turn, and sees that it runs: here, or on a worker. */
export class Starts {
  constructor(
    private readonly logs: TaskLogs,
    private readonly turns: Turns,
  ) {}

  async write(log: TaskLog, start: Start): Promise<AppendResult | undefined> {
    const { turns } = this;
    turns.assertOpen();
    const runner = turns.queue && !start.here ? undefined : turns.token();
    if (runner) turns.reserve();
    try {
      const result = await log.decide(() => start.decide(runner), start);
      if (result?.outcome === 'stored') this.begin(log, runner, start);
      return result;
    } catch (error) {
      if (runner && !start.untraceable) void this.adopt(error, log.key, runner, start);
      throw error;
    } finally {
      if (runner) turns.free();
    }
  }

  private begin(log: TaskLog, runner: string | undefined, start: Start): void {
    if (!runner) this.turns.dispatch(log);
    else if (log.record.turn?.runner === runner)
      void this.turns.run(log, runner, start.admitted(log));
  }

  /** A write that failed may be stored all the same, and then its turn waits for this process. */
  private async adopt(
    fault: unknown,
    { scope, id }: TaskKey,
    runner: string,
    start: Start,
  ): Promise<void> {
    const { turns, logs } = this;
    if (!isOutage(fault) || !turns.hasRoom) return;
    turns.reserve();
    const giveUpAt = performance.now() + logs.settings.leaseMs;
    while (isOutage(fault) && !turns.draining && performance.now() < giveUpAt) {
      await sleep(ADOPT_EVERY_MS);
      fault = await logs
        .with(scope, id, (log) => this.begin(log, runner, start))
        .catch((error: unknown) => error);
    }
    turns.free();
  }
}

function isOutage(error: unknown): boolean {
  return error instanceof A2AError && error.reason === 'UNAVAILABLE';
}
