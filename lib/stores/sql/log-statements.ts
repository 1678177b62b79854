import type { SqlDialect } from './sql-dialect.js';

/** Whether a task is within its retention. An expired one is gone before it has been deleted. */
export const KEPT = '(rested_at is null or rested_at > :now - :keep_ms)';
export const EXPIRED = 'rested_at <= :now - :keep_ms';

/** Whether the position `:after`, `:after_tag` is in a task's log. Without a tag, any matches. */
const IN_LOG = `:after between oldest and version and (:after_tag is null or :after_tag = case when :after = version then tag
  else (select tag from a2a_commits where task = number and a2a_commits.version = :after) end)`;

/**
 * A log of up to this many commits, each small enough to lie in its row, is read along with its
 * task. Together they stay within what a listing may give of a log.
 */
const SHORT_LOG = { commits: 8, bytes: 1900 };

/** The commits `first` to `last` of the task `number` as lines, if they are few, small and all there. */
export function shortLog({ newline }: SqlDialect, first: string, last: string): string {
  return `case when ${last} - ${first} between 0 and ${SHORT_LOG.commits - 1} then (
  select case when count(*) = ${last} - ${first} + 1 then string_agg(data, ${newline}) end
  from (select data from a2a_commits where task = number and version >= ${first}
    and octet_length(data) <= ${SHORT_LOG.bytes} order by version limit ${SHORT_LOG.commits}) as in_order) end`;
}

/** The task's number, its new version, and the change in its scope's count of unfinished tasks. */
export const WRITTEN = 'returning number, version, was_finished - finished';

/**
 * The statements that append to a task and read it. Each finds its rows by one index, so its plan
 * is as good for an empty table as for a full one. SQLite runs them from JavaScript; PostgreSQL
 * runs them inside functions, to make a batch one round trip.
 */
export function logStatements(dialect: SqlDialect) {
  const { each, among, taskOfCommit } = dialect;
  return {
    /**
     * Moves a task on by one version for a commit that changes nothing else, as a token's. It sets
     * no indexed column, so SQLite writes no index and PostgreSQL updates the row within its page.
     */
    advance: `update a2a_tasks set version = version + 1, tag = :tag
${taskOfCommit} and ${KEPT} and version = :after and tag = coalesce(:after_tag, tag)
returning number, version, 0`,

    /** Applies any other commit to its task's row, unless it is stale. */
    extend: `update a2a_tasks set
  version = version + 1,
  tag = :tag,
  control = case when :control = 1 then version + 1 else control end,
  snapshot = case when :snapshot = 1 then version + 1 else snapshot end,
  oldest = case when :trim_before > oldest then :trim_before else oldest end,
  state = coalesce(:state, state),
  updated_at = coalesce(:updated_at, updated_at),
  finished = coalesce(:finished, finished),
  was_finished = finished,
  due_at = case when :sets_due = 1 then :now + :due_in else due_at end,
  lane = coalesce(:lane, lane),
  rested_at = case :retention when 'hold' then null when 'restart' then :now else rested_at end
${taskOfCommit} and ${KEPT} and ${IN_LOG} and (:after = version or :overtakes = 1 and :after >= control)
${WRITTEN}`,

    /** Why a task may not be created, or null. */
    refusal: `select coalesce(
  (select 'stale' from a2a_tasks where task_key = :task_key),
  (select task_key from a2a_tasks where claim = :claim and claim_until > :now and ${KEPT} limit 1),
  case when :unfinished + :change >= :max_unfinished then 'full' end)`,

    /**
     * Confirms `full`, or gives null: a scope's count includes unfinished tasks that have expired
     * and await the sweep. The `|| ''` makes the planner look for them by expiry.
     */
    stillFull: `select case when :unfinished + :change - count(*) >= :max_unfinished then 'full' end
from a2a_tasks where agent = :agent and ${EXPIRED} and finished = 0 and scope || '' = :scope`,

    /** Frees the key of a task that has expired and has not been swept yet. */
    evict: `delete from a2a_tasks where task_key = :task_key and not ${KEPT}`,

    /** It has no RETURNING, which would cost SQLite a temporary table (benchmark: store/sqlite). */
    create: `insert into a2a_tasks (updated_at, due_at, rested_at, claim_until, version, control, snapshot, oldest,
  finished, was_finished, tag, lane, state, task_key, id, agent, scope, context, skill, claim)
values (:updated_at, :now + :due_in, case when :retention = 'restart' then :now end, :now + :claim_ms, 1, 1, 1, 1,
  :finished, 1, :tag, :lane, :state, :task_key, :id, :agent, :scope, :context, :skill, :claim)`,

    /**
     * Adds `:added` to a scope's tasks, and `:change` to its unfinished ones. Its row lock makes
     * creation in a scope serial.
     */
    count: `insert into a2a_counts (scope, tasks, unfinished) values (:scope, :added, :change)
on conflict (scope) do update
set tasks = a2a_counts.tasks + excluded.tasks, unfinished = a2a_counts.unfinished + excluded.unfinished
returning unfinished`,

    addCommit:
      'insert into a2a_commits (task, version, tag, data) values (:task, :version, :tag, :data)',
    addBlob: 'insert into a2a_blobs (task, name, data) values (:task, :name, :data)',
    setSummary: `insert into a2a_summaries (task, data) values (:task, :summary)
on conflict (task) do update set data = excluded.data where a2a_summaries.data <> excluded.data`,
    trimCommits: 'delete from a2a_commits where task = :task and version < :trim_before',
    trimBlobs: `delete from a2a_blobs where task = :task and name ${among(`select value from ${each(':trim_blobs')}`)}`,

    /**
     * A task's number, its version, its last snapshot, where a cursor starts if not there, and the
     * commits from that place on as lines, if they are few, small and all there.
     */
    locate: `select number, version, snapshot, start, ${shortLog(dialect, 'coalesce(start, snapshot)', 'found.version')} as lines
from (select number, version, snapshot, case when :from_oldest = 1 then oldest when ${IN_LOG} then :after + 1 end as start
  from a2a_tasks where task_key = :task_key and ${KEPT}) as found`,

    /** Both databases know the length of a text without loading it. */
    commits: `select version, octet_length(data), case when octet_length(data) <= :room then data end
from a2a_commits where task = :task and version >= :first order by version`,

    blob: `select data from a2a_blobs
where task = (select number from a2a_tasks where task_key = :task_key and ${KEPT}) and name = :name`,
  };
}
