import { storeKey } from '../../stores/store-keys.js';
import type { Commit, TaskHead, TaskKey } from '../../stores/task-store.js';
import { renewalMs, type EngineSettings } from '../engine-settings.js';
import type { Clock } from './clock.js';
import { newTag, type Entry } from './entries.js';
import type { Outline } from './outline.js';
import type { DecisionOptions, Draft } from './pending-writes.js';
import { summaryAfter } from './summaries.js';
import type { TaskFold } from './task-fold.js';

/** What a commit is made for. */
interface Writer {
  readonly key: TaskKey;
  readonly fold: TaskFold;
  readonly clock: Clock;
  readonly settings: EngineSettings;
  /** When this process last renewed the lease, on the `performance.now()` clock. */
  readonly leasedAt: number;
}

/** What the store is told of a draft, if there is anything to write. */
export function commitOf(writer: Writer, draft: Draft): Commit | undefined {
  const { entries, json, blobs, decision, hasOutput } = draft;
  if (!decision && !hasOutput) return undefined;
  const { key, fold, settings } = writer;
  const options = decision?.options;
  const next = options && fold.after(entries);
  let due = next && dueOf(writer, next, options);
  if (
    due === undefined &&
    hasOutput &&
    performance.now() - writer.leasedAt >= renewalMs(settings)
  ) {
    due = { inMs: settings.leaseMs, lane: 'urgent' };
  }
  // Concatenated and not joined, so that the text is copied only once, by the store.
  const data = `${newTag()}[${json.reduce((all, one) => (all ? `${all},${one}` : one), '')}]`;
  draft.data = data;
  const overtakes = !!options && !options.exact && !hasOutput && fold.version > 0;
  const last = entries.at(-1);
  const trim = typeof last === 'object' && last.t === 'trim' ? last : undefined;
  return {
    key,
    after: fold.version > 0 ? { version: fold.version, tag: fold.tag } : undefined,
    data,
    control: !!options && !options.passive,
    overtakes,
    head: headOf(fold, entries),
    summary: summaryAfter(fold, entries, data.length, overtakes && fold.inTurn, next),
    blobs:
      blobs.length > 0
        ? blobs.map(({ name, part }) => ({ name, data: JSON.stringify(part) }))
        : undefined,
    snapshot: next?.snapshotVersion === fold.version + 1,
    trim: trim && { before: trim.before, blobs: trim.blobs },
    due,
    retention: next && retentionOf(fold, next, options),
    claim: options?.claim,
    maxUnfinished: options?.maxUnfinished,
    refusable: options?.refusable,
  };
}

function headOf(fold: TaskFold, entries: readonly Entry[]): TaskHead | undefined {
  const status = entries.findLast((entry) => typeof entry === 'object' && entry.t === 'status');
  if (!status) return undefined;
  const [first] = entries;
  const isOpening = typeof first === 'object' && (first.t === 'task' || first.t === 'snapshot');
  const opening = isOpening ? first : undefined;
  return {
    context: storeKey(opening?.contextId ?? fold.contextId),
    skill: storeKey(opening?.skill ?? fold.skillId),
    state: status.state,
    updatedAt: status.at,
  };
}

/** Turns what the fold says is due into the store's terms. `undefined` leaves the time as it is. */
function dueOf(
  { fold, clock, settings }: Writer,
  next: Outline,
  { leaseMs, isLeftToOthers }: DecisionOptions,
): Commit['due'] {
  const due = next.due(settings, clock.now());
  if (!due) return null;
  if ('at' in due) {
    const lane = due.reason === 'wait' ? 'wakes' : 'background';
    return { inMs: Math.max(0, Math.ceil(due.at - clock.now())), lane };
  }
  if (due.reason === 'turn' && next.turnCount === fold.turnCount) {
    // Only the runner extends a turn's lease, and a turn that it gives up is due at once.
    if (next.runner === fold.runner && leaseMs === undefined) return undefined;
    if (next.runner === undefined) leaseMs ??= 0;
  } else if (isLeftToOthers && next.needsRunner) return { inMs: 0, lane: 'wakes' };
  const lane = due.reason === 'cleanup' ? 'background' : 'urgent';
  return { inMs: leaseMs ?? settings.leaseMs, lane };
}

function retentionOf(fold: TaskFold, next: Outline, { upkeep }: DecisionOptions) {
  if (next.isHeld) return 'hold';
  return upkeep && !fold.isHeld ? undefined : 'restart';
}
