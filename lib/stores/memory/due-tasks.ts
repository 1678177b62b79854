import type { LogCursor } from '../task-store.js';
import type { TaskFacts } from './task-entry.js';

/** One agent's tasks that have a due time. */
export class DueTasks {
  private readonly tasks = new Set<TaskFacts>();
  /** Nothing is due before this. So a commit sorts nothing, and most polls scan nothing. */
  private notBefore = Infinity;

  update(task: TaskFacts): void {
    if (task.dueAt === null) {
      this.remove(task);
    } else {
      this.tasks.add(task);
      this.notBefore = Math.min(this.notBefore, task.dueAt);
    }
  }

  remove(task: TaskFacts): void {
    this.tasks.delete(task);
  }

  overdue(now: number, limit: number): LogCursor[] {
    const found: LogCursor[] = [];
    if (now < this.notBefore) return found;
    let earliest = Infinity;
    for (const { agent, scope, id, version, dueAt } of this.tasks) {
      if (found.length >= limit) return found;
      if (dueAt! <= now) found.push({ key: { agent, scope, id }, after: version });
      earliest = Math.min(earliest, dueAt!);
    }
    this.notBefore = earliest;
    return found;
  }
}
