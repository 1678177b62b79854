import type { SqlDialect } from '../sql-dialect.js';

export const SQLITE: SqlDialect = {
  keyType: 'text',
  serial: 'integer primary key',
  find: 'instr',
  newline: 'char(10)',
  each: (list) => `json_each(${list})`,
  among: (query) => `in (${query})`,
  taskOfCommit: 'where task_key = :task_key',
  // A writer has the whole file to itself.
  lock: '',
  joinTasks: (clauses) =>
    `cross join a2a_tasks as task on task.number in (select number from a2a_tasks ${clauses})`,
};

/**
 * A statement with the arguments that the database supplies filled in. A limit gets a plus sign, or
 * SQLite would plan the statement anew for each call (benchmark: hold/sqlite).
 */
export function forSqlite(statement: string, keepMs: number): string {
  return statement
    .replaceAll(':now', "cast(unixepoch('subsec') * 1000 as integer)")
    .replaceAll(':limit', '+:limit')
    .replaceAll(':keep_ms', String(keepMs));
}
