import { sql, SqliteAdapter, SqliteIntrospector, SqliteQueryCompiler } from 'kysely';
import { compilerFor, type SqlDialect } from '../sql-dialect.js';
import { createTables, deleteLog } from '../tables.js';

export const SQLITE: SqlDialect = {
  db: compilerFor(SqliteAdapter, SqliteIntrospector, SqliteQueryCompiler),
  keyType: sql`text`,
  serial: sql`integer primary key`,
  now: sql`cast(unixepoch('subsec') * 1000 as integer)`,
  newline: sql`char(10)`,
  // A writer has the whole file to itself.
  skipLocked: sql``,
  argument: (name) => sql.raw(`:${name}`),
};

/** The statements that take an empty file to format 1. */
export function sqliteMigration(): string {
  return [
    ...createTables(SQLITE).map((statement) => statement.compile().sql),
    `create trigger a2a_delete_log after delete on a2a_tasks begin ${deleteLog(SQLITE).compile().sql}; end`,
  ]
    .map((statement) => `${statement};\n`)
    .join('');
}
