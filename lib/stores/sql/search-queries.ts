import type { Compilable, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { TaskQuery } from '../task-store.js';
import { scopeName } from './commit-rows.js';
import type { SqlDialect } from './sql-dialect.js';
import { NOT_ARTIFACTS } from './tables.js';
import { isKept, logOf } from './task-statements.js';

/** How many rows one statement deletes, so that it holds no lock for long. */
export const SWEEP_SIZE = 500;

/** The query for a page, and then the one for its total if that is wanted. */
export function listQueries(dialect: SqlDialect, query: TaskQuery, ttlMs: number): Compilable[] {
  const { context, state, updatedSince, before } = query;
  let matching = dialect.db.selectFrom('a2a_tasks').where('scope', '=', scopeName(query));
  if (context !== undefined) matching = matching.where('context', '=', context);
  if (state !== undefined) {
    // A context is the narrower filter: the `||` keeps the planner off the index of states.
    matching = matching.where(context === undefined ? sql`state` : sql`state || ''`, '=', state);
  }
  if (updatedSince !== undefined) matching = matching.where('updated_at', '>=', updatedSince);
  if (ttlMs !== Infinity) matching = matching.where(isKept(dialect, ttlMs));

  const wanted = query.artifacts ? sql.lit(true) : NOT_ARTIFACTS;
  let page = matching
    .select(['id', 'updated_at', logOf(dialect, wanted).as('log')])
    .orderBy('updated_at', 'desc')
    .orderBy('id', 'desc')
    .limit(query.limit);
  if (before)
    page = page.where(sql<SqlBool>`(updated_at, id) < (${before.updatedAt}, ${before.id})`);
  return query.count ? [page, matching.select(sql`count(*)`.as('total'))] : [page];
}

export function dueQuery({ db, now }: SqlDialect, agent: string, limit: number): Compilable {
  return db
    .selectFrom('a2a_tasks')
    .select(['name', 'version'])
    .where('agent', '=', agent)
    .where('due_at', '<=', now)
    .orderBy('due_at')
    .limit(limit);
}

/**
 * Statements that each delete some of what is no longer needed, and return a row for each. They
 * wait for no lock, so they cannot deadlock with a batch. Only the agent's own tasks go: another
 * agent may share the tables and keep its tasks for longer.
 */
export function sweepQueries(dialect: SqlDialect, agent: string, ttlMs: number): Compilable[] {
  const { db, now, skipLocked } = dialect;
  const sweep = (table: 'a2a_tasks' | 'a2a_claims' | 'a2a_scopes', condition: unknown) =>
    db
      .deleteFrom(table)
      .where(
        'name',
        'in',
        db
          .selectFrom(table)
          .select('name')
          .where(sql<SqlBool>`${condition}`)
          .limit(SWEEP_SIZE)
          .modifyEnd(skipLocked),
      )
      .returning(sql`1`.as('deleted'));
  const queries = [
    sweep('a2a_claims', sql`expires_at <= ${now}`),
    sweep('a2a_scopes', sql`unfinished = 0`),
  ];
  if (ttlMs === Infinity) return queries;
  return [...queries, sweep('a2a_tasks', sql`agent = ${agent} and rested_at <= ${now} - ${ttlMs}`)];
}
