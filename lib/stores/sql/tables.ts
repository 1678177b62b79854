import type { ColumnDefinitionBuilder, Compilable, Generated, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { SqlDialect } from './sql-dialect.js';

/** The format that this release writes. */
export const FORMAT = 1;

/** The tables of format 1. Times are milliseconds on the database's clock, `updated_at` aside. */
export interface Tables {
  a2a_format: { version: number };
  a2a_tasks: {
    /** Rises with each task, so that the log's index grows at its end and not at random. */
    number: Generated<number>;
    /** `agent/scope/id`. As one column, no other index can tempt the planner. */
    name: string;
    agent: string;
    /** `agent/scope`. */
    scope: string;
    id: string;
    context: string;
    state: string;
    updated_at: number;
    version: number;
    /** The version of the last `control` commit. */
    control: number;
    finished: number;
    /** `finished` before the last commit: an UPDATE can return only new values. */
    was_finished: number;
    due_at: number | null;
    /** When retention began to count. */
    rested_at: number | null;
  };
  a2a_log: { task: number; version: number; kind: string; data: string };
  a2a_claims: { name: string; task: string; expires_at: number };
  /** Counting a scope's unfinished tasks in an index would wade through every dead entry. */
  a2a_scopes: { name: string; unfinished: number };
}

/** The commits that every listing needs. */
export const NOT_ARTIFACTS = sql<SqlBool>`kind <> 'artifacts'`;

/** The statements that make the tables and indexes of format 1. */
export function createTables({ db, keyType, serial }: SqlDialect): Compilable[] {
  const required = (column: ColumnDefinitionBuilder) => column.notNull();
  const primary = (column: ColumnDefinitionBuilder) => column.notNull().primaryKey();
  const index = (name: string, ...columns: string[]) =>
    db.schema.createIndex(`a2a_tasks_by_${name}`).on('a2a_tasks').columns(columns);
  return [
    db.schema
      .createTable('a2a_tasks')
      .addColumn('number', serial)
      .addColumn('name', keyType, (column) => column.notNull().unique())
      .addColumn('agent', keyType, required)
      .addColumn('scope', keyType, required)
      .addColumn('id', keyType, required)
      .addColumn('context', keyType, required)
      .addColumn('state', keyType, required)
      .addColumn('updated_at', 'bigint', required)
      .addColumn('version', 'integer', required)
      .addColumn('control', 'integer', required)
      .addColumn('finished', 'integer', required)
      .addColumn('was_finished', 'integer', required)
      .addColumn('due_at', 'bigint')
      .addColumn('rested_at', 'bigint'),
    index('time', 'scope', 'updated_at', 'id'),
    index('state', 'scope', 'state', 'updated_at', 'id'),
    index('context', 'scope', 'context', 'updated_at', 'id'),
    index('due', 'agent', 'due_at').where(sql.ref('due_at'), 'is not', null),
    index('rest', 'agent', 'rested_at').where(sql.ref('rested_at'), 'is not', null),
    db.schema
      .createTable('a2a_log')
      .addColumn('task', 'bigint', required)
      .addColumn('version', 'integer', required)
      .addColumn('kind', 'text', required)
      .addColumn('data', 'text', required)
      .addPrimaryKeyConstraint('a2a_log_pkey', ['task', 'version']),
    // A streamed task has thousands of commits, of which a listing needs a few.
    db.schema
      .createIndex('a2a_log_without_artifacts')
      .on('a2a_log')
      .columns(['task', 'version'])
      .where(NOT_ARTIFACTS),
    db.schema
      .createTable('a2a_claims')
      .addColumn('name', keyType, primary)
      .addColumn('task', keyType, required)
      .addColumn('expires_at', 'bigint', required),
    db.schema.createIndex('a2a_claims_by_expiry').on('a2a_claims').column('expires_at'),
    db.schema
      .createTable('a2a_scopes')
      .addColumn('name', keyType, primary)
      .addColumn('unfinished', 'integer', required),
    db.schema.createTable('a2a_format').addColumn('version', 'integer', required),
    db.insertInto('a2a_format').values({ version: sql.lit(FORMAT) }),
  ];
}

/** The body of the trigger by which a deleted task takes its log with it. */
export function deleteLog({ db }: SqlDialect): Compilable {
  return db.deleteFrom('a2a_log').where('task', '=', sql<number>`old.number`);
}
