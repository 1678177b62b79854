import { isFinal, type TaskState } from '../../protocol/task-state.js';
import type { Commit } from '../task-store.js';

/** All that a store must know of a task, apart from its log. Times are as from `Date.now()`. */
export interface TaskFacts {
  agent: string;
  scope: string;
  readonly id: string;
  readonly context: string;
  state: TaskState;
  updatedAt: number;
  version: number;
  controlVersion: number;
  committedAt: number;
  dueAt: number | null;
  readonly claim: string | null;
  readonly claimedUntil: number;
}

/** A task in a catalog. One flat object, because there may be a million. */
export interface TaskEntry<Log> extends TaskFacts {
  log: Log;
  /** Its neighbours among the tasks that may be dropped. */
  older: TaskEntry<Log> | undefined;
  newer: TaskEntry<Log> | undefined;
}

/** The task that a commit with `after: 0` makes. */
export function createEntry<Log>(commit: Commit, now: number, log: Log): TaskEntry<Log> {
  const { key, head, claim } = commit;
  if (!head) throw new TypeError('A commit that creates a task needs a head.');
  const entry: TaskEntry<Log> = {
    agent: key.agent,
    scope: key.scope,
    id: key.id,
    context: head.context,
    state: head.state,
    updatedAt: head.updatedAt,
    version: 0,
    controlVersion: 0,
    committedAt: now,
    dueAt: null,
    claim: claim?.key ?? null,
    claimedUntil: now + (claim?.ttlMs ?? 0),
    log,
    older: undefined,
    newer: undefined,
  };
  advance(entry, commit, now);
  return entry;
}

/** Brings a task's facts up to a commit that was accepted. */
export function advance(task: TaskFacts, commit: Commit, now: number): void {
  task.version++;
  task.committedAt = now;
  if (commit.kind === 'control') task.controlVersion = task.version;
  if (commit.head) {
    task.state = commit.head.state;
    task.updatedAt = commit.head.updatedAt;
  }
  if (commit.dueInMs !== undefined) {
    task.dueAt = commit.dueInMs === null ? null : now + commit.dueInMs;
  }
}

/** Whether a task must be kept, whatever its age. */
export function isLive(task: TaskFacts): boolean {
  return task.dueAt !== null || !isFinal(task.state);
}
