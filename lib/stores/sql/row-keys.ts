import { splitScope } from '../store-keys.js';
import type { TaskKey } from '../task-store.js';

// The indexed columns of `a2a_tasks` join several keys with a slash, which no key holds. So no two
// indexes start with the same column, and a query has only one index that the planner can choose.

type Scope = Omit<TaskKey, 'id'>;

/** The `task_key` column. It starts with the id, so that a task can be found by its id alone. */
export function taskKey({ agent, scope, id }: TaskKey): string {
  return `${id}/${agent}/${scope}`;
}

export function parseTaskKey(column: string): TaskKey {
  const [id = '', agent = '', scope = ''] = column.split('/');
  return { agent, scope, id };
}

/** The `scope` column. The owner comes before the tenant, so that all its scopes lie together. */
export function scopeColumn({ agent, scope }: Scope): string {
  const { tenant, owner } = splitScope(scope);
  return `${agent}/${owner}.${tenant}`;
}

/** The `context` and `claim` columns, whose keys mean something only within a scope. */
export function scopedColumn({ agent, scope }: Scope, key: string): string {
  return `${agent}/${scope}/${key}`;
}

export function skillColumn(agent: string, skill: string): string {
  return `${agent}/${skill}`;
}

/** The bounds, both included, of the columns that start with `prefix`. */
export function startingWith(prefix: string): { low: string; high: string } {
  return { low: prefix, high: `${prefix}\x7f` };
}
