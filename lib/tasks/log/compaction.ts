import type { Entry } from './entries.js';
import type { DecisionOptions } from './pending-writes.js';
import { measure, replacing, snapshotOf } from './snapshots.js';
import type { TaskFold } from './task-fold.js';
import type { TaskLog } from './task-log.js';

/*
 * Compaction has two halves. A snapshot lets new readers skip the commits before it. A trim deletes
 * those commits, and comes later where it can, so that a reader who is a little behind still gets
 * every event. Neither changes what clients see of the task, its retention or its place in a listing.
 */

/** A log that costs less than this to read gets no snapshot before its compaction is due. */
const SHORT_LOG = 4 * 1024;
const LONG_LOG = 256 * 1024;

const UPKEEP: DecisionOptions = { exact: true, alone: true, upkeep: true };

/** Replaces the log of a task at rest by a snapshot, unless the task has moved past `version`. */
export function compact(log: TaskLog, version: number): Promise<unknown> {
  return log.decide((fold) => {
    if (fold.version !== version || fold.inTurn || fold.owesEvents()) return undefined;
    if (fold.snapshot && !fold.droppable) return [trimToSnapshot(fold)];
    return replacing(fold, snapshotOf(fold, log.clock.stamp()));
  }, UPKEEP);
}

/**
 * Called by a task's runner after each of its commits. Once the log costs far more than the task,
 * it gets a snapshot, so the work stays linear. Returns nothing if none is needed.
 *
 * At the end of a turn that happens early, so that reading a streamed answer is as quick as reading
 * a plain one. During a turn the commits before the previous snapshot are trimmed.
 */
export function compactAsItGrows(log: TaskLog): Promise<unknown> | undefined {
  if (log.fold.readCost < SHORT_LOG || !needsSnapshot(log)) return undefined;
  const { runner } = log.fold;
  const decide = (fold: TaskFold) => {
    if (!isCostly(log) || (fold.inTurn && fold.runner !== runner)) return undefined;
    const snapshot = snapshotOf(fold, log.clock.stamp());
    if (log.crowded && !fold.owesEvents()) return replacing(fold, snapshot);
    return fold.inTurn && mayTrim(log) ? [snapshot, trimToSnapshot(fold)] : [snapshot];
  };
  // If it fails, the next commit tries again, and in the end the sweep.
  return log.decide(decide, UPKEEP).catch(() => undefined);
}

/** Measuring takes time for a large task, so a log that is spared must double before the next. */
function needsSnapshot(log: TaskLog): boolean {
  const { fold } = log;
  if (fold.readCost < fold.sparedUpTo || !isCostly(log)) return false;
  measure(fold);
  if (isCostly(log)) return true;
  fold.sparedUpTo = 2 * fold.readCost;
  return false;
}

/**
 * Whether the log costs over twice what the task held when that was last measured. One of plain
 * questions and answers always costs about that, so it may cost double (benchmark: growth/turns).
 */
function isCostly(log: TaskLog): boolean {
  const { readCost, measuredBytes, droppable } = log.fold;
  return (
    readCost >= allowance(log) && readCost > (droppable || log.crowded ? 2 : 4) * measuredBytes
  );
}

/** The cost up to which a log is left alone. A young one gets more, for clients that resume. */
function allowance({ fold, crowded, clock, settings }: TaskLog): number {
  if (crowded || !fold.inTurn) return SHORT_LOG;
  const most = Math.max(SHORT_LOG, settings.limits.maxTaskBytes / 16);
  const ageMs = clock.now() - (fold.snapshot?.at ?? fold.createdAt) / 1000;
  return ageMs < settings.compactAfterMs ? most : Math.min(most, LONG_LOG);
}

/**
 * Events stay until every webhook has had them. A webhook that falls behind by more than a task
 * may hold would make the log endless, so it is sent the present task instead.
 */
function mayTrim({ fold, settings }: TaskLog): boolean {
  if (!fold.snapshot || !fold.untrimmed) return false;
  return !fold.owesEvents(fold.snapshot.seq) || fold.untrimmedCost > settings.limits.maxTaskBytes;
}

function trimToSnapshot({ snapshot, snapshotVersion }: TaskFold): Entry {
  return { t: 'trim', before: snapshotVersion, blobs: snapshot!.deadBlobs };
}
