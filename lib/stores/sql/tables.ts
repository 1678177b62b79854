import type { SqlDialect } from './sql-dialect.js';

/** The format that this release writes. */
export const FORMAT = 2;

/**
 * The tables that format 2 adds. `a2a_commits` is format 1's log under a new name, with the columns
 * `task`, `version`, `tag` and `data`.
 *
 * Times are milliseconds on the database's clock, `updated_at` aside. Every commit rewrites its
 * task's row, so all that can be large is in tables of its own.
 */
export function createTables({ keyType, serial }: SqlDialect): string[] {
  return [
    `create table a2a_tasks (
  number ${serial}, -- Rises with each task, so that the log's index grows at its end.
  updated_at bigint not null,
  due_at bigint,
  rested_at bigint, -- When retention began to count.
  claim_until bigint,
  control integer not null, -- The number of the last control commit.
  snapshot integer not null, -- The number of the last snapshot, or 1.
  oldest integer not null, -- The number of the first commit that has not been trimmed.
  finished smallint not null,
  was_finished smallint not null, -- As before the last commit: an UPDATE returns only new values.
  version integer not null, -- Beside the tag: PostgreSQL logs from the first changed byte to the last.
  tag text not null, -- Of the last commit.
  lane ${keyType},
  state ${keyType} not null,
  task_key ${keyType} not null, -- id/agent/tenant.owner
  id ${keyType} not null,
  agent ${keyType} not null,
  scope ${keyType} not null, -- agent/owner.tenant
  context ${keyType} not null, -- agent/tenant.owner/context
  skill ${keyType} not null, -- agent/skill
  claim ${keyType} -- agent/tenant.owner/claim
)`,
    'create table a2a_summaries (task bigint not null primary key, data text not null)',
    `create table a2a_blobs (task bigint not null, name ${keyType} not null, data text not null, primary key (task, name))`,
    // Counting a scope's tasks in an index would wade through all of them, and every dead entry.
    `create table a2a_counts (scope ${keyType} not null primary key, tasks bigint not null, unfinished integer not null)`,
  ];
}

/** A task's agent, a dot and its tenant. Only tasks that have a tenant are indexed by it. */
export const tenantOf = ({ find }: SqlDialect) => `(agent || substr(scope, ${find}(scope, '.')))`;
export const HAS_TENANT = "substr(scope, length(scope)) <> '.'";

/**
 * Every change of state writes to these indexes, so they are few. No index has tasks in the order
 * of time alone: a listing merges the states of a scope, and a search those of each skill.
 */
export const createIndexes = (dialect: SqlDialect) => [
  'create unique index a2a_tasks_by_key on a2a_tasks (task_key)',
  'create index a2a_tasks_by_scope on a2a_tasks (scope, state, updated_at, id)',
  'create index a2a_tasks_by_skill on a2a_tasks (skill, state, updated_at, id)',
  `create index a2a_tasks_by_tenant on a2a_tasks (${tenantOf(dialect)}, state, updated_at, id) where ${HAS_TENANT}`,
  'create index a2a_tasks_by_context on a2a_tasks (context, updated_at, id)',
  'create index a2a_tasks_by_claim on a2a_tasks (claim, claim_until) where claim is not null',
  'create index a2a_tasks_by_due on a2a_tasks (lane, agent, due_at) where due_at is not null',
  'create index a2a_tasks_by_rest on a2a_tasks (agent, rested_at) where rested_at is not null',
];

/** The body of the trigger by which a deleted task takes all that belongs to it along. */
export const AFTER_DELETE = `
  delete from a2a_commits where task = old.number;
  delete from a2a_summaries where task = old.number;
  delete from a2a_blobs where task = old.number;
  update a2a_counts set tasks = tasks - 1, unfinished = unfinished - 1 + old.finished where scope = old.scope;
  delete from a2a_counts where scope = old.scope and tasks = 0;
`;
