import { isAtRest, isPaused } from '../../protocol/task-state.js';
import type { EngineSettings } from '../engine-settings.js';
import type { Entry } from './entries.js';
import type { TaskRecord } from './task-record.js';

/** How long a paused task has left. */
export function pauseLeftMs(pausedAt: number, { limits }: EngineSettings): number {
  return Math.max(0, Math.ceil(pausedAt / 1000 + limits.pausedTimeoutMs - Date.now()));
}

/**
 * When some process must look at a task again, once `entries` are applied: at the end of a lease
 * on a turn or on webhook delivery, or when a pause runs out. `undefined` leaves the time as it is,
 * so that no one but the runner extends a turn's lease.
 */
export function dueAfter(
  record: TaskRecord,
  entries: readonly Entry[],
  settings: EngineSettings,
): number | null | undefined {
  let { state, updatedAt, seq, owesCleanUp } = record;
  let running = record.turn !== undefined;
  let lease: number | undefined;
  let delivered =
    record.webhooks && new Map([...record.webhooks].map(([id, w]) => [id, w.delivered]));
  for (const entry of entries) {
    if (typeof entry === 'string') continue;
    if (entry.t === 'turn' || entry.t === 'claim' || entry.t === 'release') {
      running = true;
      lease = entry.t === 'release' ? 0 : settings.leaseMs;
    } else if (entry.t === 'status') {
      ({ state, at: updatedAt } = entry);
      running &&= !isAtRest(state);
      seq++;
    } else if (entry.t === 'webhook' && !delivered?.has(entry.id)) {
      (delivered ??= new Map()).set(entry.id, seq);
    } else if (entry.t === 'unhook') delivered?.delete(entry.id);
    else if (entry.t === 'cleanup') owesCleanUp = entry.owed;
    else if (entry.t === 'delivered') delivered?.set(entry.id, entry.seq);
  }
  if (running) return lease;
  if (owesCleanUp) return settings.leaseMs;
  if (delivered && Math.min(...delivered.values()) < seq) return settings.leaseMs;
  return isPaused(state) ? pauseLeftMs(updatedAt, settings) : null;
}
