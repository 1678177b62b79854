import type { A2AError } from '../protocol/errors.js';
import type { TaskLog } from './log/task-log.js';
import { isOutOfRoom } from './memory-budget.js';
import { Turnstile } from './turnstile.js';

const MOST_AT_ONCE = 100;
/** The part of the memory budget for one pacer's tasks. Signals and the three lanes take a quarter. */
const MEMORY_PART = 1 / 16;
/**
 * The least that a task is taken to weigh. The budget lets a hold up to this size use the room that
 * it keeps for callers, so only their number keeps such tasks out of it.
 */
const LEAST_BYTES = 128 * 1024;
/** How much of the estimate is left after each lighter task. */
const DECAY = 15 / 16;

/**
 * Bounds the tasks that the engine has open for one kind of its own work, which comes in bursts:
 * signals, or a lane of the sweep. A task's size is unknown until it is read, so each is taken to
 * weigh as much as the heaviest of the latest ones.
 */
export class Pacer {
  private readonly turnstile: Turnstile;
  private bytesEach = LEAST_BYTES;

  /** `shared` has no limit, and is passed by the operations of all the agent's pacers. */
  constructor(
    maxMemoryBytes: number,
    private readonly shared: Turnstile,
  ) {
    const bytes = maxMemoryBytes * MEMORY_PART;
    this.turnstile = new Turnstile(() =>
      Math.min(MOST_AT_ONCE, Math.floor(bytes / this.bytesEach)),
    );
  }

  /** Runs an operation that opens one task, when its turn comes. It must {@link weigh} the task. */
  pass<T>(operation: () => Promise<T>): Promise<T> {
    return this.turnstile.pass(() => this.shared.pass(operation));
  }

  /**
   * Like {@link pass}, for an operation that is safe to repeat. The estimate may be too low, so if
   * memory has no room, it runs once more while no pacer has another task open.
   */
  insist<T>(operation: () => Promise<T>): Promise<T> {
    const again = (error: unknown) => {
      if (!isOutOfRoom(error) || (error as A2AError).httpStatus === 413) throw error;
      return this.shared.pass(operation, true);
    };
    return this.turnstile.pass(() => this.shared.pass(operation).catch(again));
  }

  /** Notes the size of a task, once its operation has loaded what it needs. */
  weigh({ memoryBytes }: TaskLog): void {
    this.bytesEach = Math.max(LEAST_BYTES, memoryBytes, this.bytesEach * DECAY);
  }

  /** Resolves when no operation runs or waits. */
  idle(): Promise<void> {
    return this.turnstile.idle();
  }
}
