import { isFinal } from '../../protocol/task-state.js';
import { TAG_LENGTH, type AppendResult, type Commit, type LogCursor } from '../task-store.js';
import { parseTaskKey, scopeColumn, scopedColumn, skillColumn, taskKey } from './row-keys.js';

/** A commit, but for its blobs, as the arguments of the statements that apply it. */
export type CommitRow = ReturnType<typeof toRow>;

/** A cursor as the arguments of the statement that finds its first commit. */
export type CursorRow = ReturnType<typeof toCursorRow>;

/** A new version; or why there is none: `stale`, `full` or the key of the task with the claim. */
export type Verdict = number | string;

/**
 * The rows of a batch: scope by scope, first the tasks that exist, by key, and then the new ones.
 * Every batch takes its locks in this order, first on all its tasks and then on the counts of their
 * scopes, so batches cannot deadlock.
 */
export function toRows(commits: readonly Commit[]): CommitRow[] {
  const rows = commits.map(toRow).sort(lockOrder);
  rows.forEach((row, at) => (row.ends_scope = flag(rows[at + 1]?.scope !== row.scope)));
  return rows;
}

/** What a commit leaves out is `undefined`, which both databases receive as null. */
function toRow(commit: Commit, place: number) {
  const { key, after, head, due, claim, trim } = commit;
  const first = after ? undefined : head;
  return {
    /** The commit's place in its batch. */
    place,
    task_key: taskKey(key),
    scope: scopeColumn(key),
    after: after?.version,
    after_tag: after?.tag || undefined,
    tag: commit.data.slice(0, TAG_LENGTH),
    data: commit.data,
    only_data: flag(changesOnlyTheLog(commit)),
    control: flag(commit.control),
    overtakes: flag(commit.overtakes),
    snapshot: flag(commit.snapshot),
    agent: first && key.agent,
    id: first && key.id,
    context: first && scopedColumn(key, first.context),
    skill: first && skillColumn(key.agent, first.skill),
    state: head?.state,
    updated_at: head?.updatedAt,
    finished: head && Number(isFinal(head.state)),
    sets_due: flag(due !== undefined),
    due_in: due ? whole(due.inMs) : undefined,
    lane: due?.lane,
    retention: commit.retention,
    claim: claim && scopedColumn(key, claim.key),
    claim_ms: claim && whole(claim.ttlMs),
    max_unfinished: commit.maxUnfinished && whole(commit.maxUnfinished),
    summary: commit.summary,
    blob_count: commit.blobs?.length,
    trim_before: trim?.before,
    trim_blobs: trim && JSON.stringify(trim.blobs),
    ends_scope: flag(false),
  };
}

function changesOnlyTheLog(commit: Commit): boolean {
  const { control, overtakes, head, snapshot, trim, retention, due } = commit;
  return !(control || overtakes || head || snapshot || trim || retention) && due === undefined;
}

export function toCursorRow({ key, from }: LogCursor) {
  const position = typeof from === 'string' ? undefined : from;
  return {
    task_key: taskKey(key),
    after: position && whole(position.version),
    after_tag: position?.tag || undefined,
    from_oldest: flag(from === 'oldest'),
  };
}

function flag(value: boolean | undefined): 1 | undefined {
  return value ? 1 : undefined;
}

/** The value as a bigint column can hold it, also once the time has been added. */
export function whole(value: number): number {
  return Math.max(Math.min(Math.ceil(value), Number.MAX_SAFE_INTEGER), Number.MIN_SAFE_INTEGER);
}

function lockOrder(a: CommitRow, b: CommitRow): number {
  if (a.scope !== b.scope) return a.scope < b.scope ? -1 : 1;
  const [aIsNew, bIsNew] = [a.after === undefined, b.after === undefined];
  if (aIsNew || bIsNew) return Number(aIsNew) - Number(bIsNew);
  return a.task_key < b.task_key ? -1 : 1;
}

export function toResult(verdict: Verdict): AppendResult {
  if (typeof verdict === 'number') return { outcome: 'stored', version: verdict };
  if (verdict === 'stale') return { outcome: 'stale' };
  if (verdict === 'full') return { outcome: 'full', limit: 'scope' };
  return { outcome: 'duplicate', id: parseTaskKey(verdict).id };
}
