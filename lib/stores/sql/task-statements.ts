import type { Expression, RawBuilder, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { CommitRow } from './commit-rows.js';
import type { SqlDialect } from './sql-dialect.js';

/** Beside a commit's own: what earlier statements returned, and the store's retention. */
type Argument = keyof CommitRow | 'data' | 'task' | 'version' | 'change' | 'unfinished' | 'keep_ms';

/** Whether a task is within its retention. An expired one is gone before it has been deleted. */
export function isKept({ now }: SqlDialect, keepMs: unknown): RawBuilder<SqlBool> {
  return sql`(rested_at is null or rested_at > ${now} - ${keepMs})`;
}

/** The commits of the enclosing query's task that meet `condition`, each ended by a line feed. */
export function logOf({ db, newline }: SqlDialect, condition: Expression<SqlBool>) {
  const joined = sql`string_agg(data, ${newline} order by a2a_log.version)`;
  return db
    .selectFrom('a2a_log')
    .select(sql<string>`coalesce(${joined} || ${newline}, '')`.as('log'))
    .where('task', '=', sql.ref<number>('a2a_tasks.number'))
    .where(condition);
}

export function splitLog(log: string): string[] {
  const commits = log.split('\n');
  commits.pop();
  return commits;
}

/**
 * The statements that append to a task and read it, with named arguments. Each finds its rows by
 * one unique key, so its plan is as good for an empty table as for a full one. SQLite runs them
 * from JavaScript; PostgreSQL runs them inside a function, to make a batch one round trip.
 */
export function taskStatements(dialect: SqlDialect) {
  const { db, now } = dialect;
  const arg: (name: Argument) => RawBuilder<never> = dialect.argument;
  const one = sql.lit(1);
  const kept = isKept(dialect, arg('keep_ms'));
  const dueAt = sql<number>`${now} + ${arg('due_in')}`;
  const restedAt = (finished: Expression<number>, due: Expression<number>) =>
    sql<number>`case when ${finished} = 1 and ${due} is null then ${now} end`;
  const written = ['number', 'version', sql`was_finished - finished`.as('change')] as const;

  const nextFinished = sql<number>`coalesce(${arg('finished')}, finished)`;
  const nextDueAt = sql<number>`case when ${arg('sets_due')} = 1 then ${dueAt} else due_at end`;
  const oldestAfter = sql<number>`case when ${arg('overtakes')} = 1 then control else version end`;
  const existing = db.selectFrom('a2a_tasks').select(sql.lit('stale').as('verdict'));
  // In the WHERE clause, the expiry would let the planner search all live claims by that index.
  const claimed = db
    .selectFrom('a2a_claims')
    .select(sql<string>`case when expires_at > ${now} then task end`.as('task'))
    .where('name', '=', arg('claim'));

  return {
    /** Moves a task on by one version, unless the commit is stale. */
    extend: db
      .updateTable('a2a_tasks')
      .set({
        version: sql`version + 1`,
        control: sql`case when ${arg('kind')} = 'control' then version + 1 else control end`,
        state: sql`coalesce(${arg('state')}, state)`,
        updated_at: sql`coalesce(${arg('updated_at')}, updated_at)`,
        finished: nextFinished,
        was_finished: sql`finished`,
        due_at: nextDueAt,
        rested_at: restedAt(nextFinished, nextDueAt),
      })
      .where('name', '=', arg('name'))
      .where(sql<SqlBool>`${arg('after')} between ${oldestAfter} and version`)
      .where(kept)
      .returning(written),

    /** Why a task may not be created, or null. */
    refusal: db.selectNoFrom(
      sql`coalesce(${sql.join([
        existing.where('name', '=', arg('name')),
        db.selectFrom('a2a_tasks').select('name').where('name', '=', claimed).where(kept),
        sql`case when ${arg('unfinished')} + ${arg('change')} >= ${arg('max_unfinished')} then 'full' end`,
      ])})`.as('verdict'),
    ),

    /** Frees the name of a task that has expired and has not been swept yet. */
    evict: db
      .deleteFrom('a2a_tasks')
      .where('name', '=', arg('name'))
      .where((where) => where.not(kept)),

    create: db
      .insertInto('a2a_tasks')
      .values({
        name: arg('name'),
        agent: arg('agent'),
        scope: arg('scope'),
        id: arg('id'),
        context: arg('context'),
        state: arg('state'),
        updated_at: arg('updated_at'),
        version: one,
        control: one,
        finished: arg('finished'),
        was_finished: one,
        due_at: dueAt,
        rested_at: restedAt(arg('finished'), arg('due_in')),
      })
      .returning(written),

    claim: db
      .insertInto('a2a_claims')
      .values({
        name: arg('claim'),
        task: arg('name'),
        expires_at: sql`${now} + ${arg('claim_ms')}`,
      })
      .onConflict((conflict) =>
        conflict
          .column('name')
          .doUpdateSet({ task: sql`excluded.task`, expires_at: sql`excluded.expires_at` }),
      ),

    log: db
      .insertInto('a2a_log')
      .values({ task: arg('task'), version: arg('version'), kind: arg('kind'), data: arg('data') }),

    /** Adds `change` to a scope's unfinished tasks. Its row lock makes creation in a scope serial. */
    count: db
      .insertInto('a2a_scopes')
      .values({ name: arg('scope'), unfinished: arg('change') })
      .onConflict((conflict) =>
        conflict
          .column('name')
          .doUpdateSet({ unfinished: sql`a2a_scopes.unfinished + excluded.unfinished` }),
      )
      .returning('unfinished'),

    read: db
      .selectFrom('a2a_tasks')
      .select(logOf(dialect, sql`a2a_log.version > ${arg('after')}`).as('log'))
      .where('name', '=', arg('name'))
      .where(kept),
  };
}
