import { isFinal } from '../../protocol/task-state.js';
import type { AppendResult, Commit, TaskKey } from '../task-store.js';

/** A commit, but for its data, as the arguments of the statements that apply it. */
export interface CommitRow {
  /** The commit's place in its batch. */
  readonly place: number;
  readonly name: string;
  readonly agent: string;
  readonly scope: string;
  readonly id: string;
  readonly after: number;
  readonly kind: string;
  readonly overtakes: number;
  readonly context: string | null;
  readonly state: string | null;
  readonly updated_at: number | null;
  readonly finished: number | null;
  readonly sets_due: number;
  readonly due_in: number | null;
  readonly claim: string | null;
  readonly claim_ms: number | null;
  readonly max_unfinished: number | null;
  /** 1 on the last row of each scope. */
  last: number;
}

/** A new version; or why there is none: `stale`, `full` or the name of the task with the claim. */
export type Verdict = number | string;

export function scopeName({ agent, scope }: Omit<TaskKey, 'id'>): string {
  return `${agent}/${scope}`;
}

export function taskName(key: TaskKey): string {
  return `${scopeName(key)}/${key.id}`;
}

export function keyOf(name: string): TaskKey {
  const [agent = '', scope = '', id = ''] = name.split('/');
  return { agent, scope, id };
}

/**
 * The rows of a batch, in the order in which they are applied: scope by scope, first the tasks
 * that exist, by id, and then the new ones. Every batch thus takes its locks in one order (a
 * scope's tasks, then its counter), and batches cannot deadlock.
 */
export function toRows(commits: readonly Commit[]): CommitRow[] {
  const rows = commits.map(toRow).sort(lockOrder);
  rows.forEach((row, at) => (row.last = Number(rows[at + 1]?.scope !== row.scope)));
  return rows;
}

function toRow(commit: Commit, place: number): CommitRow {
  const { key, head, dueInMs, claim } = commit;
  const scope = scopeName(key);
  return {
    place,
    name: taskName(key),
    agent: key.agent,
    scope,
    id: key.id,
    after: commit.after,
    kind: commit.kind,
    overtakes: commit.overtakes ? 1 : 0,
    context: head?.context ?? null,
    state: head?.state ?? null,
    updated_at: head?.updatedAt ?? null,
    finished: head ? Number(isFinal(head.state)) : null,
    sets_due: dueInMs === undefined ? 0 : 1,
    due_in: whole(dueInMs),
    claim: claim ? `${scope}/${claim.key}` : null,
    claim_ms: whole(claim?.ttlMs),
    max_unfinished: whole(commit.maxUnfinished),
    last: 0,
  };
}

/** The value as a bigint column can hold it, also once the time has been added. */
function whole(value: number | null | undefined): number | null {
  return typeof value === 'number' ? Math.min(Math.ceil(value), Number.MAX_SAFE_INTEGER) : null;
}

function lockOrder(a: CommitRow, b: CommitRow): number {
  if (a.scope !== b.scope) return a.scope < b.scope ? -1 : 1;
  if (a.after === 0 || b.after === 0) return Number(a.after === 0) - Number(b.after === 0);
  return a.id < b.id ? -1 : 1;
}

export function toResult(verdict: Verdict): AppendResult {
  if (typeof verdict === 'number') return { outcome: 'stored', version: verdict };
  if (verdict === 'stale') return { outcome: 'stale' };
  if (verdict === 'full') return { outcome: 'full', limit: 'scope' };
  return { outcome: 'duplicate', id: keyOf(verdict).id };
}
