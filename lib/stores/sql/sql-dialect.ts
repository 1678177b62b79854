/**
 * What differs between the SQL of SQLite and that of PostgreSQL. Statements name their arguments
 * as `:name`. Each database also supplies `:now`, its clock in milliseconds since 1970, and
 * `:keep_ms`, the store's retention.
 */
export interface SqlDialect {
  /** A text type that sorts by bytes, as the engine's cursors do, whatever the locale. */
  readonly keyType: string;
  /** The type of an integer that numbers rows by itself. */
  readonly serial: string;
  /** The function that gives the place of one text in another, from 1. */
  readonly find: string;
  /** A line feed. */
  readonly newline: string;
  /** Turns a JSON list of strings into rows with the column `value`. */
  readonly each: (list: string) => string;
  /** Follows a column to say that it is one of a query's values, each of which is looked up in its index. */
  readonly among: (query: string) => string;
  /** Follows the SET of an UPDATE, and selects the task `:task_key`. Further conditions may follow. */
  readonly taskOfCommit: string;
  /** Ends a SELECT that locks its rows. */
  readonly lock: string;
  /**
   * Joins, as `task`, the rows of `a2a_tasks` that `clauses` select for each row on the left. The
   * clauses are a WHERE, an ORDER BY and a LIMIT.
   */
  readonly joinTasks: (clauses: string) => string;
}
