import { isAtRest } from '../../protocol/task-state.js';
import type { Message, Metadata } from '../../protocol/types.js';
import type { ListedTask } from '../../stores/task-store.js';
import type { Entry, StatusEntry, Wait } from './entries.js';
import type { Outline } from './outline.js';
import {
  restoreTranscript,
  shortTranscriptAfter,
  type ShortTranscript,
} from './short-transcripts.js';
import { unaddressed } from './snapshots.js';
import { putBefore, TaskFold, type EncodedMessage } from './task-fold.js';
import { weigh } from './weigh.js';

/** A log that costs less than this to read is its own summary, and saves its writer the work. */
const TINY_LOG = 4 * 1024;
const HISTORY_BYTES = 4 * 1024;
const MAX_BYTES = 16_000;
/**
 * A history of this many messages never fits in a summary. Only its last `HISTORY_END` are then
 * kept, or each turn would write a full summary.
 */
const LONG_HISTORY = 32;
const HISTORY_END = 10;
/** An operator's listing shows this many of the waits of a run. */
export const LISTED_WAITS = 10;

/** What an operator's listing shows of a task, beside its status. */
export interface Overview {
  contextId: string;
  skill: string;
  owner?: string;
  tenant?: string;
  createdAt: number;
  waits?: Pick<Wait, 'kind' | 'name' | 'until'>[];
  needsRunner?: boolean;
}

/** What a listing shows of a task, so that it need not read the log. Artifacts are not in it. */
interface Summary extends Overview {
  skillVersion?: number;
  status: Omit<StatusEntry, 't' | 'metadata'>;
  /** The latest messages, and how many earlier ones did not fit. */
  history: Message[];
  earlier: number;
  said?: ShortTranscript;
  metadata?: Metadata;
}

/**
 * The summary that a commit must store, if any. `mayLandLater` says that the commit may overtake
 * others, so the writer cannot know how long the log has become.
 */
export function summaryAfter(
  fold: TaskFold,
  entries: readonly Entry[],
  commitLength: number,
  mayLandLater: boolean,
  next: Outline | undefined,
): string | undefined {
  const wasTiny = fold.snapshotVersion === 0 && fold.readCost < TINY_LOG;
  const staysTiny = wasTiny && fold.costAfter(commitLength, entries) < TINY_LOG;
  let hasStatus = false;
  let hasInput = false;
  let hasSnapshot = false;
  for (const entry of entries) {
    if (typeof entry === 'string') continue;
    hasStatus ||= entry.t === 'status';
    hasInput ||= entry.t === 'input' || entry.t === 'answer' || entry.t === 'metadata';
    hasInput ||= entry.t === 'lease' && !wasTiny;
    hasSnapshot ||= entry.t === 'snapshot';
  }
  // A listing knows an outdated summary by the time of its status, so a lone input must rewrite it.
  const isNeeded = hasStatus ? !staysTiny || mayLandLater : hasInput || wasTiny !== staysTiny;
  return isNeeded || hasSnapshot ? encode(fold, entries, mayLandLater, next) : undefined;
}

function encode(
  fold: TaskFold,
  entries: readonly Entry[],
  mayLandLater: boolean,
  next = fold.after(entries),
): string {
  let { contextId, skillId: skill, skillVersion, history: known, metadata } = fold;
  let { owner, tenant, createdAt } = fold;
  let waits = fold.run?.waits;
  let isSuspended = false;
  let status: Summary['status'] = { state: fold.state, at: fold.updatedAt };
  status.message = fold.statusMessage;
  const added: Message[] = [];
  for (const entry of entries) {
    if (typeof entry === 'string') continue;
    if (entry.t === 'task') ({ contextId, skill, skillVersion, owner, tenant } = entry);
    else if (entry.t === 'input' || entry.t === 'answer') {
      createdAt ||= entry.at;
      if (entry.message) added.push(entry.message);
    } else if (entry.t === 'metadata') metadata = { ...metadata, ...entry.values };
    else if (entry.t === 'suspend') [isSuspended, waits] = [true, entry.waits];
    else if (entry.t === 'snapshot') {
      ({ contextId, skill, skillVersion, owner, tenant, createdAt, metadata } = entry);
      const { message } = entry.status;
      known = entry.history;
      status.message = typeof message === 'number' ? known[message] : message;
    } else if (entry.t === 'status') {
      status = { state: entry.state, at: entry.at, message: entry.message };
      const { message } = entry;
      if (message && isAtRest(entry.state) && !(isSuspended && putBefore(known, message)))
        added.push(message);
    }
  }
  status.message &&= unaddressed(status.message);
  const { json: history, earlier } = latestThatFit(fold, known, added);
  const json = JSON.stringify({
    contextId,
    skill,
    owner,
    tenant,
    createdAt,
    waits: next.isSuspended
      ? waits!.slice(0, LISTED_WAITS).map(({ kind, name, until }) => ({ kind, name, until }))
      : undefined,
    needsRunner: next.needsRunner || undefined,
    skillVersion,
    status,
    earlier,
    said: earlier > 0 || mayLandLater ? undefined : shortTranscriptAfter(fold, entries),
    metadata,
  } satisfies Omit<Summary, 'history'>);
  const whole = `${json.slice(0, -1)},"history":[${history}]}`;
  const fits = whole.length * 3 <= MAX_BYTES || Buffer.byteLength(whole) <= MAX_BYTES;
  return fits ? whole : '{}';
}

/** The JSON of the latest messages. Each turn repeats most of them, so the fold keeps it (benchmark: growth/turns). */
function latestThatFit(fold: TaskFold, known: Message[], added: Message[]) {
  const count = known.length + added.length;
  const first = count > LONG_HISTORY ? count - HISTORY_END : 0;
  const { summarised = [] } = fold;
  const newest = summarised[0]?.at ?? -1;
  const latest: EncodedMessage[] = [];
  let json = '';
  for (let at = count - 1, room = HISTORY_BYTES; at >= first; at--) {
    const message = known[at] ?? added[at - known.length]!;
    const { parts, messageId } = message;
    let encoded = at <= newest ? summarised[newest - at] : undefined;
    // The fold keeps a copy of an added message, which shares its parts.
    if (encoded?.parts !== parts || encoded.messageId !== messageId) {
      const stored = unaddressed(message);
      const bytes = weigh(stored);
      if (bytes > room) break;
      encoded = { at, parts, messageId, bytes, json: JSON.stringify(stored) };
    }
    if ((room -= encoded.bytes) < 0) break;
    json = json ? `${encoded.json},${json}` : encoded.json;
    latest.push(encoded);
  }
  fold.summarised = latest;
  return { json, earlier: count - latest.length };
}

/** A listed task's summary, unless that is missing or outdated. */
export function summaryOf(task: ListedTask): Summary | undefined {
  if (task.summary === undefined) return undefined;
  const summary = JSON.parse(task.summary) as Summary | Record<string, never>;
  return summary.status?.at === task.updatedAt ? (summary as Summary) : undefined;
}

/**
 * A listed task from its summary alone, without artifacts. Gives nothing if the log must be read:
 * the summary is missing or outdated, or has fewer messages than are wanted.
 */
export function foldOfSummary(task: ListedTask, historyLength = Infinity): TaskFold | undefined {
  const summary = summaryOf(task);
  if (!summary) return undefined;
  if (summary.earlier > 0 && summary.history.length < historyLength) return undefined;
  return foldOf(task, summary);
}

/** A listed task as a conversation needs it, if its summary has all that was said in it. */
export function foldOfSaid(task: ListedTask): TaskFold | undefined {
  const summary = summaryOf(task);
  if (!summary?.said) return undefined;
  const fold = foldOf(task, summary);
  restoreTranscript(fold, summary.said);
  return fold;
}

function foldOf(task: ListedTask, summary: Summary): TaskFold {
  const fold = new TaskFold(task.key.id);
  fold.contextId = summary.contextId;
  fold.skillId = summary.skill;
  fold.skillVersion = summary.skillVersion;
  fold.inlineBytes = task.summary!.length;
  fold.metadata = summary.metadata;
  fold.describe(summary.status);
  for (const message of summary.history) fold.remember(message);
  return fold;
}
