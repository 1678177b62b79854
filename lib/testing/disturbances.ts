import { TaskState } from '../protocol/task-state.js';
import type { StepInfo, StepOptions } from '../tasks/api/journal-types.js';
import { withCallsOwed } from '../tasks/runs/open-calls.js';
import { LEASE_LAPSED } from '../tasks/sweep.js';
import type { TaskEngine } from '../tasks/task-engine.js';
import type { Scheduler } from '../tasks/turns/scheduler.js';
import type { TaskAttempt } from '../tasks/turns/task-attempt.js';
import { abandonEntries, statusEntry } from '../tasks/turns/transitions.js';

const known = new WeakMap<TaskEngine, Disturbances>();

/** The disturbances of an agent, which all its test callers share. */
export function disturbancesOf(engine: TaskEngine): Disturbances {
  const disturbances = known.get(engine) ?? new Disturbances(engine.scheduler);
  known.set(engine, disturbances);
  return disturbances;
}

/** Crashes and replays that a test stages. It wraps the journal's calls on each attempt's context. */
class Disturbances {
  private replays = false;
  private readonly crashes: { name: string; isStored: boolean }[] = [];

  constructor(private readonly scheduler: Scheduler) {
    scheduler.onAttempt((attempt) => this.wrap(attempt));
  }

  replayAlways(): void {
    this.replays = true;
  }

  crashAt(name: string, isStored: boolean): void {
    this.crashes.push({ name, isStored });
  }

  private wrap(attempt: TaskAttempt): void {
    const { context } = attempt;
    const step = context.step.bind(context);
    const stream = context.stream.bind(context);
    const wrapped: Record<string, unknown> = {
      step: (name: string, work: (step: StepInfo) => unknown, options?: StepOptions) => {
        const { worked, stored } = this.momentsOf(attempt, name);
        const watched = async (info: StepInfo) => {
          const result = await work(info);
          await worked();
          return result;
        };
        return followedBy(step(name, watched, options), stored);
      },
      stream: (name: string, source: (step: StepInfo) => AsyncIterable<unknown>) => {
        const { worked, stored } = this.momentsOf(attempt, name);
        const items = stream(name, async function* (info) {
          yield* source(info);
          await worked();
        });
        return (async function* () {
          try {
            yield* items;
          } finally {
            await stored();
          }
        })();
      },
    };
    for (const kind of ['ask', 'waitFor', 'sleep'] as const) {
      const wait = context[kind].bind(context) as (...args: unknown[]) => Promise<unknown>;
      wrapped[kind] = (name: string, ...rest: unknown[]) =>
        followedBy(wait(name, ...rest), this.momentsOf(attempt, name).stored);
    }
    Object.assign(context, wrapped);
  }

  /** What is to happen when a call's work is done, and when its outcome is in the journal. */
  private momentsOf(attempt: TaskAttempt, name: string) {
    // A step cannot be suspended halfway, so the calls inside it are replayed with it.
    const replays = this.replays && !attempt.driver.journal.step;
    let crashesOnceStored = false;
    return {
      worked: async () => {
        const index = this.crashes.findIndex((crash) => crash.name === name);
        if (index < 0) return;
        crashesOnceStored = this.crashes.splice(index, 1)[0]!.isStored;
        if (!crashesOnceStored) await this.crash(attempt);
      },
      stored: async () => {
        if (crashesOnceStored) await this.crash(attempt);
        if (replays && !attempt.isClosed) await attempt.driver.waits.checkpoint(name);
      },
    };
  }

  /**
   * Stores what the sweep would store for a lapsed lease, and throws the reason that stops the
   * attempt.
   */
  private async crash({ log, runner, skill, signal }: TaskAttempt): Promise<void> {
    const { scheduler } = this;
    const { fold } = log.open();
    try {
      const cleaner = scheduler.newRunner();
      const entries = () =>
        fold.losses < skill.retries
          ? abandonEntries(log, true)
          : withCallsOwed(fold, cleaner, [statusEntry(log, TaskState.Failed, LEASE_LAPSED)]);
      const options = { exact: true, alone: true, essential: true };
      await log.decide(() => (fold.runner === runner ? entries() : undefined), options);
      void scheduler.cleanUp(log, cleaner);
      if (fold.needsRunner && !scheduler.queue) await scheduler.takeUp(log);
    } finally {
      log.close();
    }
    signal.throwIfAborted();
  }
}

/** Like the context's own promises, the result may reject before the skill has awaited it. */
function followedBy<T>(call: Promise<T>, next: () => Promise<void>): Promise<T> {
  const outcome = call.then(
    (value) => next().then(() => value),
    (error: unknown) => next().then(() => Promise.reject(error as Error)),
  );
  outcome.catch(() => undefined);
  return outcome;
}
