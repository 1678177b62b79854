import type { DueLane, TaskKey } from '../stores/task-store.js';
import type { TaskLog } from './log/task-log.js';

const AGAIN_MS = 1000;
const MAX_TRIES = 60;

/** A task that is due, and the version at which it became so. */
export interface DueTask {
  readonly key: TaskKey;
  readonly version: number;
}

/**
 * The due times that this process has set. A process that takes over no one's tasks, such as a
 * script, sweeps these in place of the store's, so that the tasks it began still come to rest.
 */
export class OwnTasks {
  private readonly tasks = new Map<
    string,
    DueTask & NonNullable<TaskLog['due']> & { tries: number }
  >();

  /** Called after each commit of this process. */
  note({ key, fold, due }: TaskLog): void {
    if (due) this.tasks.set(key.id, { key, version: fold.version, ...due, tries: 0 });
    else this.tasks.delete(key.id);
  }

  /**
   * The tasks that are due. One that is still due after `MAX_TRIES` is forgotten, since another
   * process has likely taken it.
   */
  takeDue(lane: DueLane, limit: number): DueTask[] {
    const found: DueTask[] = [];
    const now = performance.now();
    for (const [id, task] of this.tasks) {
      if (task.lane !== lane || task.at > now) continue;
      task.at = now + AGAIN_MS;
      if (++task.tries === MAX_TRIES) this.tasks.delete(id);
      if (found.push(task) === limit) break;
    }
    return found;
  }
}
