import type { AppendResult, Commit } from '../../stores/task-store.js';
import type { RequestMemory } from '../memory-budget.js';
import { setApart, type NewBlob } from './blobs.js';
import type { Clock } from './clock.js';
import { encodeEntry, isChunk, type Entry } from './entries.js';
import type { TaskFold } from './task-fold.js';
import { stampBeginning } from './timeline.js';
import { utf8Length } from './weigh.js';

/** Pending output past this makes a skill wait, and starts the next commit. */
export const COMMIT_BYTES = 256 * 1024;
/** What a pending entry costs beside its JSON. */
const OVERHEAD_BYTES = 64;
const NO_BLOBS: readonly NewBlob[] = [];

/**
 * A running turn's entry, serialised when it was made. Without an entry it only renews the lease.
 * It is a class, since V8 may take a literal for long-lived after one burst (benchmark: stream/concurrent).
 */
export class Output {
  readonly entry: Entry | undefined;
  readonly json: string;
  readonly blobs: readonly NewBlob[] = NO_BLOBS;
  /** Its size, blobs included. */
  readonly bytes: number;

  constructor(
    readonly runner: string,
    entry?: Entry,
  ) {
    if (typeof entry === 'object') {
      const blobs: NewBlob[] = [];
      entry = setApart(entry, blobs);
      this.blobs = blobs;
    }
    this.entry = entry;
    this.json = entry === undefined ? '' : encodeEntry(entry);
    this.bytes = utf8Length(this.json) + bytesOf(this.blobs);
  }
}

function bytesOf(blobs: readonly NewBlob[]): number {
  return blobs.reduce((sum, { bytes }) => sum + bytes, 0);
}

/** How a decision is written. */
export interface DecisionOptions extends Pick<Commit, 'claim' | 'maxUnfinished' | 'refusable'> {
  /** It rests on the exact version, so another's output makes it stale too. */
  readonly exact?: boolean;
  /** It rests on the output before it, so it is decided only once that is stored. */
  readonly alone?: boolean;
  /** No caller waits on it, so it is retried through a store fault and not refused. */
  readonly persistent?: boolean;
  /** Others may overtake it: it changes nothing that their decisions rest on. */
  readonly passive?: boolean;
  /** It only tidies the log, so it does not restart the task's retention. */
  readonly upkeep?: boolean;
  /** It ends the task. If the store has no room for it, the task's output makes way. */
  readonly essential?: boolean;
  /** A turn that it begins has no runner and no job, so it is due at once, for any process to take. */
  readonly isLeftToOthers?: boolean;
  /** The memory of the request whose data it stores. */
  readonly memory?: RequestMemory;
  /** Sets the time at which a lease lapses, in place of a whole lease from now. */
  readonly leaseMs?: number;
}

/**
 * A change that depends on the task's stored state. It is decided when it is about to be written,
 * and again whenever another writer came first. `undefined` writes nothing.
 */
export interface Decision {
  readonly options: DecisionOptions;
  readonly decide: (fold: TaskFold) => Entry[] | undefined;
  readonly resolve: (result: AppendResult | undefined) => void;
  readonly reject: (error: unknown) => void;
}

/** The decision of a flush. It needs no commit of its own, so the output behind it joins the draft. */
export const FLUSH: Decision['decide'] = () => undefined;

/** What goes into one commit: output, then at most one decision. */
export interface Draft {
  entries: Entry[];
  json: string[];
  blobs: NewBlob[];
  /** The commit's text, once it has been made. */
  data?: string;
  /** Set once the commit has been read back from the store, and is in the fold. */
  isApplied?: boolean;
  /** It covers the first `count` of these. */
  readonly source: readonly unknown[];
  count: number;
  hasOutput: boolean;
  decision?: Decision;
  /** Decisions to write nothing. They settle once the draft's output is stored. */
  skipped?: Decision[];
}

/** Is told the size of a caller's data, and may throw to refuse it. */
type MakeRoomFor = (bytes: number, caller: RequestMemory | undefined) => void;

/** What one process has yet to write to one task, in order. */
export class PendingWrites {
  private items: (Output | Decision)[] = [];
  /** The memory held by pending output. */
  bytes = 0;

  constructor(private readonly clock: Clock) {}
  /** The latest draft. Its commit may be on its way, so the items that it covers must stay. */
  private drafted: Draft | undefined;

  get isEmpty(): boolean {
    return this.items.length === 0;
  }

  add(item: Output | Decision): void {
    if (this.bytes >= COMMIT_BYTES) this.dropIfReplacedBy(item);
    this.items.push(item);
    if ('json' in item) this.bytes += item.bytes + OVERHEAD_BYTES;
  }

  /** Whether nothing waits but chunks, and few of them. */
  get isTrickle(): boolean {
    return (
      this.bytes < COMMIT_BYTES &&
      this.items.every((item) => 'json' in item && isChunk(item.entry ?? ''))
    );
  }

  /** Drafts the next commit against the stored state. Its items stay pending until {@link drop}. */
  draft(fold: TaskFold, makeRoom: MakeRoomFor): Draft {
    const source = this.items;
    const draft: Draft = { entries: [], json: [], blobs: [], source, count: 0, hasOutput: false };
    this.drafted = draft;
    let bytes = 0;
    for (const item of source) {
      if (bytes >= COMMIT_BYTES) break;
      if (!('json' in item)) {
        const isFlush = item.decide === FLUSH;
        if (draft.skipped && !isFlush) break;
        // A refusal of a caller's data would drop the output that shared its commit.
        if (draft.hasOutput && (item.options.alone || item.options.refusable)) break;
        draft.count++;
        this.decide(item, fold, draft, makeRoom);
        if (isFlush) continue;
        break;
      }
      draft.count++;
      // The fence: output of an attempt that no longer holds the turn is never written.
      if (item.runner !== fold.runner) continue;
      draft.hasOutput = true;
      if (item.entry === undefined) continue;
      draft.entries.push(item.entry);
      draft.json.push(item.json);
      for (const blob of item.blobs) draft.blobs.push(blob);
      bytes += item.bytes + OVERHEAD_BYTES;
    }
    return draft;
  }

  drop(draft: Draft): void {
    this.drafted = undefined;
    if (draft.source !== this.items) return;
    if (draft.count === this.items.length) {
      this.items.length = 0;
      this.bytes = 0;
      return;
    }
    for (const item of this.items.splice(0, draft.count)) {
      if ('json' in item) this.bytes -= item.bytes + OVERHEAD_BYTES;
    }
  }

  /** Forgets the output. The decisions stay, and any draft is void. */
  dropOutput(): void {
    this.items = this.items.filter((item) => !('json' in item));
    this.bytes = 0;
  }

  /** Rejects the decisions that callers wait on, and tells whether anything else is pending. */
  rejectCallers(error: unknown): boolean {
    let rest = false;
    this.items.forEach((item, index) => {
      if ('json' in item || item.options.persistent) return void (rest = true);
      item.reject(error);
      // Its place is kept, since a draft of unknown outcome counts it.
      this.items[index] = { ...item, decide: () => undefined };
    });
    return rest;
  }

  clear(error: unknown): void {
    for (const item of this.items) if (!('json' in item)) item.reject(error);
    this.items = [];
    this.bytes = 0;
  }

  /** When the store is behind, a version of an artifact that the next one replaces is not written. */
  private dropIfReplacedBy(next: Output | Decision): void {
    if (this.items.length <= (this.drafted?.count ?? 0)) return;
    const last = this.items.at(-1)!;
    if (!('json' in last && 'json' in next) || last.runner !== next.runner) return;
    const id = wholeArtifactId(next);
    if (id === undefined || id !== wholeArtifactId(last)) return;
    this.items.pop();
    this.bytes -= last.bytes + OVERHEAD_BYTES;
  }

  private decide(decision: Decision, fold: TaskFold, draft: Draft, makeRoom: MakeRoomFor): void {
    try {
      const decided = decision.decide(fold);
      if (!decided) return void (draft.skipped ??= []).push(decision);
      const blobs: NewBlob[] = [];
      const entries = decided.map((entry) => setApart(entry, blobs));
      if (fold.version > 0) stampBeginning(entries, this.clock);
      const json = entries.map(encodeEntry);
      if (decision.options.refusable || fold.version === 0) {
        const bytes = json.reduce((sum, { length }) => sum + length, bytesOf(blobs));
        makeRoom(bytes, decision.options.memory);
      }
      draft.json = draft.hasOutput ? draft.json.concat(json) : json;
      draft.entries = draft.hasOutput ? draft.entries.concat(entries) : entries;
      for (const blob of blobs) draft.blobs.push(blob);
      draft.decision = decision;
    } catch (error) {
      decision.reject(error);
      // It must not be decided again if the commit turns out to be stale.
      this.items[draft.count - 1] = { ...decision, decide: () => undefined };
    }
  }
}

/** The id of the artifact that the output gives whole, if it does. */
function wholeArtifactId({ entry }: Output): string | undefined {
  const isWhole = typeof entry === 'object' && entry.t === 'artifact' && !entry.append;
  return isWhole ? entry.artifact.artifactId : undefined;
}
