import type { AppendResult, Commit } from './task-store.js';

/** How far a task's log has come. */
export interface LogPosition {
  readonly version: number;
  /** The number of the last `control` commit. */
  readonly controlVersion: number;
}

/** Whether a commit's writer has missed something, or wants to create a task that exists. */
export function isStale(commit: Commit, task: LogPosition | undefined): boolean {
  if (!task || commit.after === 0) return task !== undefined || commit.after !== 0;
  if (!commit.overtakes) return commit.after !== task.version;
  return commit.after < task.controlVersion || commit.after > task.version;
}

/** Why a scope takes no new task, given who holds the commit's claim; nothing if it does. */
export function refuseNewTask(
  commit: Commit,
  claimant: string | undefined,
  unfinished: number,
): AppendResult | undefined {
  if (claimant !== undefined) return { outcome: 'duplicate', id: claimant };
  if (unfinished >= (commit.maxUnfinished ?? Infinity)) return { outcome: 'full', limit: 'scope' };
  return undefined;
}

/** Checks a `ttlSeconds` option and gives it in milliseconds, with `Infinity` for 0. */
export function ttlMs(ttlSeconds = 24 * 60 * 60): number {
  if (!Number.isFinite(ttlSeconds) || ttlSeconds < 0) {
    throw new RangeError(
      `ttlSeconds must be a number of seconds, or 0 to keep tasks for ever. It is ${typeof ttlSeconds} ${ttlSeconds}.`,
    );
  }
  return ttlSeconds === 0 ? Infinity : Math.ceil(ttlSeconds * 1000);
}
