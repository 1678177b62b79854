import { StoreFormatError } from '../task-store.js';
import type { SqlDialect } from './sql-dialect.js';
import { createIndexes, createTables, FORMAT } from './tables.js';

/**
 * Whether a database in format `found` (0 when it has no tables) is to be migrated. Throws when it
 * can be neither used nor migrated.
 */
export function needsMigration(what: string, found: number, migrate: boolean): boolean {
  if (found > FORMAT) throw new StoreFormatError(what, found, FORMAT);
  if (found < FORMAT && !migrate) throw notMigrated(what, `the tables of format ${FORMAT}`);
  return found < FORMAT;
}

export function notMigrated(what: string, missing: string): Error {
  return new Error(
    `${what} lacks ${missing}, and \`migrate\` is false. ` +
      "Apply the SQL from the store's migrationSql(), or leave `migrate` on.",
  );
}

/** Why a migration has stopped at views or the like. It is also put into SQL, so it has no quotes. */
export function dependentsMessage(dependents: string): string {
  return (
    `The migration of a2a-nest replaces tables that your own objects depend on (${dependents}). ` +
    'Nothing was changed. Drop those objects, migrate, and create them again on the new tables.'
  );
}

/**
 * Gives an empty database what the migration reads of format 1. A new database and an old one then
 * go through the same statements, and cannot end up with different tables.
 */
export const EMPTY_FORMAT_1 = [
  'create table if not exists a2a_format (version integer not null)',
  `create table if not exists a2a_tasks (number bigint, name text, agent text, scope text, id text, context text, state text,
  updated_at bigint, version integer, control integer, finished integer, due_at bigint, rested_at bigint)`,
  `create table if not exists a2a_log (task bigint not null, version integer not null, kind text not null, data text not null,
  constraint a2a_log_pkey primary key (task, version))`,
  'create table if not exists a2a_claims (name text, task text, expires_at bigint)',
  'create table if not exists a2a_scopes (name text)',
];

/** What precedes the skill's id in the first commit of a format-1 task. Text in JSON cannot hold it. */
export const BEFORE_SKILL = ',"skill":"';

/**
 * The steps from format 1 to format 2, to which each database adds its trigger and the new format's
 * number. They run in one transaction. The log, which is most of the data, is renamed and not rewritten. Every
 * statement of release 0.1 names a table or a column that is gone afterwards, and so fails.
 *
 * `skill` gives the `skill` column of the row `old`, whose first commit is `opening.data`.
 */
export function upgradeSteps(dialect: SqlDialect, skill: string): string[] {
  const scope = 'substr(old.scope, length(old.agent) + 2)';
  const dot = `${dialect.find}(${scope}, '.')`;
  return [
    'alter table a2a_tasks rename to a2a_tasks_1',
    'alter table a2a_log rename to a2a_commits',
    // Old rows keep their kind here. It is never compared, since their positions have no tag.
    'alter table a2a_commits rename column kind to tag',
    'drop index if exists a2a_log_without_artifacts',
    ...createTables(dialect),
    `insert into a2a_tasks (number, updated_at, due_at, rested_at, claim_until, version, control, snapshot, oldest,
  finished, was_finished, tag, lane, state, task_key, id, agent, scope, context, skill, claim)
select old.number, old.updated_at, old.due_at, old.rested_at, claims.expires_at, old.version, old.control, 1, 1,
  old.finished, old.finished, '', 'urgent', old.state, old.id || '/' || old.scope, old.id, old.agent,
  old.agent || '/' || substr(${scope}, ${dot} + 1) || '.' || substr(${scope}, 1, ${dot} - 1),
  old.scope || '/' || old.context,
  ${skill},
  claims.name
from a2a_tasks_1 as old
left join a2a_commits as opening on opening.task = old.number and opening.version = 1
left join a2a_claims as claims on claims.task = old.name`,
    'insert into a2a_counts select scope, count(*), sum(1 - finished) from a2a_tasks group by scope',
    ...['tasks_1', 'claims', 'scopes'].map((table) => `drop table a2a_${table}`),
    ...createIndexes(dialect),
    // This comes last, so that a replica which boots meanwhile can read the format at once.
    'alter table a2a_format rename to a2a_format_1',
    'create table a2a_format (version bigint not null primary key)',
    'insert into a2a_format select version from a2a_format_1 where version > 1',
    'drop table a2a_format_1',
  ];
}

export function script(statements: string[]): string {
  return statements.map((statement) => `${statement};\n`).join('');
}
