import type { CompiledQuery } from 'kysely';
import type { Commit, LogCursor } from '../task-store.js';
import type { Watchers } from '../watchers.js';
import type { CommitRow, Verdict } from './commit-rows.js';
import type { SqlDialect } from './sql-dialect.js';

/** An open database with the tables of this release's format. */
export interface SqlDatabase {
  readonly dialect: SqlDialect;

  /** Applies `rows` in one transaction. Verdicts are in the order of `rows`. */
  append(rows: CommitRow[], commits: readonly Commit[], keepMs: number): Promise<Verdict[]>;

  /** For each cursor the later commits, each ended by a line feed; null for no such task. */
  read(cursors: readonly LogCursor[], keepMs: number): Promise<(string | null)[]>;

  /** Runs queries in one transaction, and returns the rows of each. */
  run(queries: CompiledQuery[]): Promise<unknown[][]>;

  close(): Promise<void>;
}

/** Opens a database, which tells `watchers` of what other processes append. */
export type OpenDatabase = (watchers: Watchers) => Promise<SqlDatabase>;
