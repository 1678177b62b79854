import { PostgresAdapter, PostgresIntrospector, PostgresQueryCompiler, sql } from 'kysely';
import { compilerFor, type SqlDialect } from '../sql-dialect.js';

export interface PostgresDialect extends SqlDialect {
  /** Without one, the connection's `search_path` decides. */
  readonly schema: string | undefined;
  /** The name of a table or function, with its schema. */
  readonly qualify: (name: string) => string;
}

/**
 * Every query of the store has one index that is right for it. Left alone, the planner prefers a
 * scan or a sort whenever its statistics say that a table is small, and a busy agent outgrows
 * those long before they are renewed.
 */
export const PLANNER_SETTINGS = [
  'enable_seqscan',
  'enable_bitmapscan',
  'enable_sort',
  'enable_hashjoin',
  'enable_mergejoin',
  'jit',
].map((setting) => `${setting} = off`);

export function postgresDialect(schema: string | undefined): PostgresDialect {
  const db = compilerFor(PostgresAdapter, PostgresIntrospector, PostgresQueryCompiler);
  return {
    schema,
    qualify: (name) => (schema ? `"${schema}".${name}` : name),
    db: schema ? db.withSchema(schema) : db,
    keyType: sql`text collate "C"`,
    serial: sql`bigint generated always as identity`,
    now: sql`(date_part('epoch', statement_timestamp()) * 1000)::bigint`,
    newline: sql`chr(10)`,
    skipLocked: sql`for update skip locked`,
    argument: (name) => sql.raw(`_${name}`),
  };
}
