import type { AppendResult, Commit } from '../../stores/task-store.js';
import { encodeEntry, isArtifactOutput, type Entry } from './entries.js';
import type { TaskRecord } from './task-record.js';

/** Pending output past this makes a skill wait, and starts the next commit. */
export const COMMIT_BYTES = 256 * 1024;
/** A run of artifact output past this gets a commit of its own, which listings skip. */
const BULK_BYTES = 16 * 1024;
/** What a pending entry costs beside its JSON. */
const OVERHEAD_BYTES = 64;

/** A running turn's entry, serialised when it was made. Without an entry it only renews the lease. */
export interface Output {
  readonly runner: string;
  readonly entry?: Entry;
  readonly json: string;
}

/** How a decision is written. */
export interface DecisionOptions extends Pick<
  Commit,
  'claim' | 'maxUnfinished' | 'refusable' | 'dueInMs'
> {
  /** It rests on the exact version, so another's progress makes it stale too. */
  readonly exact?: boolean;
  /** No caller waits on it, so it is retried through a store fault and not refused. */
  readonly persistent?: boolean;
}

/**
 * A change that depends on the task's stored state. It is decided when it is about to be written,
 * and again whenever another writer came first. `undefined` writes nothing.
 */
export interface Decision {
  readonly options: DecisionOptions;
  readonly decide: (record: TaskRecord) => Entry[] | undefined;
  readonly resolve: (result: AppendResult | undefined) => void;
  readonly reject: (error: unknown) => void;
}

/** What goes into one commit: output, then at most one decision. */
export interface Draft {
  entries: Entry[];
  json: string[];
  /** It covers the first `count` of these. */
  readonly source: readonly unknown[];
  count: number;
  hasOutput: boolean;
  decision?: Decision;
  /** A decision to write nothing. It settles once the output before it is stored. */
  skipped?: Decision;
}

/** What one process has yet to write to one task, in order. */
export class WriteQueue {
  private items: (Output | Decision)[] = [];
  /** The memory held by pending output. */
  bytes = 0;

  get isEmpty(): boolean {
    return this.items.length === 0;
  }

  add(item: Output | Decision): void {
    this.items.push(item);
    if ('json' in item) this.bytes += item.json.length + OVERHEAD_BYTES;
  }

  /** Whether nothing waits but artifact output, and little of it. */
  get isTrickle(): boolean {
    return (
      this.bytes < COMMIT_BYTES &&
      this.items.every((item) => 'json' in item && isArtifactOutput(item.entry ?? ''))
    );
  }

  /** Drafts the next commit against the stored state. Its items stay queued until {@link drop}. */
  draft(record: TaskRecord): Draft {
    const draft: Draft = { entries: [], json: [], source: this.items, count: 0, hasOutput: false };
    let bytes = 0;
    let artifactBytes = 0;
    for (const item of this.items) {
      const isArtifact = 'json' in item && isArtifactOutput(item.entry ?? '');
      const onlyArtifacts = artifactBytes === bytes;
      if (bytes >= COMMIT_BYTES || (!isArtifact && onlyArtifacts && bytes > BULK_BYTES)) break;
      if (!('json' in item)) {
        draft.count++;
        this.decide(item, record, draft);
        break;
      }
      if (isArtifact && !onlyArtifacts && artifactBytes + item.json.length > BULK_BYTES) break;
      draft.count++;
      // The fence: output of an attempt that no longer holds the turn is never written.
      if (item.runner !== record.turn?.runner) continue;
      draft.hasOutput = true;
      if (item.entry === undefined) continue;
      draft.entries.push(item.entry);
      draft.json.push(item.json);
      bytes += item.json.length + OVERHEAD_BYTES;
      if (isArtifact) artifactBytes += item.json.length + OVERHEAD_BYTES;
    }
    return draft;
  }

  drop(draft: Draft): void {
    if (draft.source !== this.items) return;
    if (draft.count === this.items.length) {
      this.items.length = this.bytes = 0;
      return;
    }
    for (const item of this.items.splice(0, draft.count)) {
      if ('json' in item) this.bytes -= item.json.length + OVERHEAD_BYTES;
    }
  }

  /** Refuses the decisions that callers wait on, and tells whether anything else is pending. */
  refuse(error: unknown): boolean {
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

  private decide(decision: Decision, record: TaskRecord, draft: Draft): void {
    try {
      const entries = decision.decide(record);
      if (!entries) return void (draft.skipped = decision);
      const json = entries.map(encodeEntry);
      draft.json = draft.json.length > 0 ? draft.json.concat(json) : json;
      draft.entries = draft.entries.length > 0 ? draft.entries.concat(entries) : entries;
      draft.decision = decision;
    } catch (error) {
      decision.reject(error);
    }
  }
}
