import { isFinal, TaskState } from '../../protocol/task-state.js';
import { EXPIRED, KEPT, shortLog } from './log-statements.js';
import type { SqlDialect } from './sql-dialect.js';
import { HAS_TENANT, tenantOf } from './tables.js';

/** The arguments of {@link tableStatements}, with their types in PostgreSQL. Lists are JSON text. */
export const ARGUMENT_TYPES = {
  agent: 'text',
  scope: 'text',
  context: 'text',
  state: 'text',
  states: 'text',
  skill: 'text',
  scope_start: 'text',
  scope_end: 'text',
  low: 'text',
  high: 'text',
  since: 'bigint',
  before_at: 'bigint',
  before_id: 'text',
  limit: 'bigint',
  with_logs: 'integer',
  lane: 'text',
  task_keys: 'text',
  only_expired: 'integer',
  name: 'text',
  data: 'text',
} as const;

export type StatementName = keyof ReturnType<typeof tableStatements>;

/** A statement with its arguments. */
export type Step = { readonly statement: StatementName } & {
  readonly [Name in keyof typeof ARGUMENT_TYPES]?: string | number;
};

/** A row of a listing or of a search. */
export interface ListedRow {
  readonly task_key: string;
  readonly state: string;
  readonly updated_at: number;
  readonly version: number;
  readonly summary: string | null;
  readonly lines: string | null;
}

const FINAL_STATES = Object.values(TaskState)
  .filter(isFinal)
  .map((state) => `'${state}'`)
  .join();
const NEWEST = 'order by updated_at desc, id desc limit :limit';
const ON_PAGE = `(updated_at, id) < (:before_at, :before_id) and ${KEPT}`;
const ITS_SUMMARY = 'from a2a_summaries where task = number';
const IN_CONTEXT =
  'context = :context and updated_at >= :since and state = coalesce(:state, state)';
/** `:scope_end` is a dot and a tenant. */
const SOUGHT = `(:skill is null or skill = :skill)
  and (:scope_end is null or substr(scope, length(scope) - length(:scope_end) + 1) = :scope_end)`;

/** The statements that work on many tasks. Each returns rows. */
export function tableStatements(dialect: SqlDialect) {
  const { each, among, joinTasks, lock } = dialect;
  const states = `(select value from ${each(':states')}) as states`;
  // Until a vacuum, the index has a dead entry for each state that a task has left (benchmark: hold/postgres).
  const statesOfScope = `(select value from ${each(':states')} where value in (${FINAL_STATES})
  or (select unfinished from a2a_counts where scope = :scope) > 0) as states`;
  const givenKeys = `select value from ${each(':task_keys')}`;
  const inScope = 'scope = :scope and state = states.value and updated_at >= :since';

  /** The newest rows of `tasks`. Summaries and short logs are loaded for these alone. */
  const page = (
    tasks: string,
  ) => `select task_key, state, updated_at, version, (select data ${ITS_SUMMARY}) as summary,
  case when :with_logs = 1 and (select 1 ${ITS_SUMMARY}) is null then ${shortLog(dialect, '1', 'page.version')} end as lines
from (select task.number, task.task_key, task.state, task.updated_at, task.id, task.version from ${tasks} ${NEWEST}) as page
order by updated_at desc, id desc`;

  /** Hops through an index from one value of `column` to the next, and merges a page of each state. */
  const searchBy = (column: 'scope' | 'skill') => {
    const next = (bound: string) =>
      `(select ${column} from a2a_tasks where ${column} ${bound} and ${column} <= :high order by ${column} limit 1)`;
    const tasks = `where ${column} = hops.name and state = states.value and ${ON_PAGE} and ${SOUGHT} ${NEWEST}`;
    return `with recursive hops (name) as (
  select ${next('>= :low')} union all select ${next('> hops.name')} from hops where name is not null)
${page(`hops cross join ${states} ${joinTasks(tasks)}`)}`;
  };

  /** What `counted` gives, less the tasks that have expired and await the sweep, which are few. */
  const countKept = (counted: string) => `select coalesce((${counted}), 0) - count(*) as total
from a2a_tasks where agent = :agent and ${EXPIRED}
  and scope || '' = :scope and updated_at >= :since and state = coalesce(:state, state)`;

  return {
    listScope: page(`${statesOfScope} ${joinTasks(`where ${inScope} and ${ON_PAGE} ${NEWEST}`)}`),
    listContext: page(
      `(select * from a2a_tasks where ${IN_CONTEXT} and ${ON_PAGE} ${NEWEST}) as task`,
    ),

    countAll: countKept('select tasks from a2a_counts where scope = :scope'),
    countScope: countKept(
      `select sum((select count(*) from a2a_tasks where ${inScope})) from ${statesOfScope}`,
    ),
    countContext: `select count(*) as total from a2a_tasks where ${IN_CONTEXT} and ${KEPT}`,

    searchId: page(`a2a_tasks as task where task_key between :low and :high
  and state = coalesce(:state, state) and substr(scope, 1, length(:scope_start)) = :scope_start and ${ON_PAGE} and ${SOUGHT}`),
    searchScopes: searchBy('scope'),
    searchSkills: searchBy('skill'),
    searchTenant: page(
      `${states} ${joinTasks(`where ${tenantOf(dialect)} = :low and ${HAS_TENANT} and state = states.value and ${ON_PAGE} and ${SOUGHT} ${NEWEST}`)}`,
    ),

    due: `select task_key, version from a2a_tasks
where lane = :lane and agent = :agent and due_at <= :now and ${KEPT} order by due_at limit :limit`,

    versions: `select (select version from a2a_tasks where task_key = wanted.value) as version, value as task_key
from (${givenKeys}) as wanted`,

    /** Only the agent's own tasks go: another may share the tables and keep its tasks for longer. */
    expired: `select task_key from a2a_tasks where agent = :agent and ${EXPIRED} limit :limit`,

    /** Locks the tasks in the order of a batch of commits. */
    lockTasks: `select 1 as locked from a2a_tasks where task_key ${among(givenKeys)} order by task_key ${lock}`,
    deleteTasks: `delete from a2a_tasks where task_key ${among(givenKeys)} and (:only_expired = 0 or not ${KEPT})
returning 1 as deleted`,

    /** No task has the number 0. */
    addProbe:
      'insert into a2a_blobs (task, name, data) values (0, :name, :data) returning 1 as added',
    deleteProbe: 'delete from a2a_blobs where task = 0 and name = :name returning 1 as deleted',
  };
}
