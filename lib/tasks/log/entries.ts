import type { TaskState } from '../../protocol/task-state.js';
import type {
  Artifact,
  Message,
  Metadata,
  ProtocolVersion,
  TaskPushNotificationConfig,
} from '../../protocol/types.js';

/**
 * The stored format of a task's log: each commit is a JSON array of entries. A change that an
 * earlier release could misread needs a new number here, and the old format must stay readable.
 */
export const LOG_FORMAT = 1;

/** Opens every log. */
export interface TaskEntry {
  t: 'task';
  format: number;
  contextId: string;
  skill: string;
  owner?: string;
  tenant?: string;
}

/** All that a turn needs to run on any process. It waits until a `turn` entry takes it. */
export interface InputEntry {
  t: 'input';
  /** Random, and never sent to a client: it is what makes `context.ref` unguessable. */
  id: string;
  at: number;
  /** Absent on a resume, which runs with the message of the turn that paused. */
  message?: Message;
  resumed?: { data?: unknown };
  user?: unknown;
  metadata?: Metadata;
  extensions?: readonly string[];
  acceptedOutputModes?: string[];
  /** What a repeat of the send is recognised by. */
  digest?: string;
  trace?: Record<string, string>;
}

/** An event: the status changed. A pause or a final state ends the turn. */
export interface StatusEntry {
  t: 'status';
  state: TaskState;
  /** Microseconds since 1970. */
  at: number;
  message?: Message;
  metadata?: Metadata;
}

/** An event: an artifact, or a chunk of one. */
export interface ArtifactEntry {
  t: 'artifact';
  artifact: Artifact;
  append?: boolean;
  lastChunk?: boolean;
  metadata?: Metadata;
}

/** An event: plain text appended to the artifact of the latest artifact event. */
export type ChunkEntry = string;

/** Who runs what. A runner is a token for one attempt, and only that attempt's output is kept. */
export type TurnEntry =
  /** Begins the turn of the oldest waiting input. Without a runner it waits for a claim. */
  | { t: 'turn'; runner?: string }
  | { t: 'claim'; runner: string }
  /** The attempt is given up and its artifacts undone. `lost` counts against the retries. */
  | { t: 'release'; lost?: boolean }
  /** With `owed`, a cancel left its hooks to a runner that may be dead. Without, they are taken on. */
  | { t: 'cleanup'; owed?: boolean };

/** What a skill keeps for itself. */
export type MemoryEntry =
  { t: 'state'; value: Metadata } | { t: 'step'; key: string; value?: unknown; scope?: 'task' };

/** Webhooks, how far each has been delivered, and which process delivers. */
export type WebhookEntry =
  | { t: 'webhook'; id: string; config: TaskPushNotificationConfig; version: ProtocolVersion }
  | { t: 'unhook'; id: string }
  | { t: 'delivered'; id: string; seq: number }
  | { t: 'courier'; runner: string; until: number };

export type Entry =
  | TaskEntry
  | InputEntry
  | StatusEntry
  | ArtifactEntry
  | ChunkEntry
  | TurnEntry
  | MemoryEntry
  | WebhookEntry;

/** An entry as it is stored. Every task has several that hold no one's text, which need no escaping. */
export function encodeEntry(entry: Entry): string {
  if (typeof entry === 'object') {
    if (entry.t === 'turn' && entry.runner) return `{"t":"turn","runner":"${entry.runner}"}`;
    if (entry.t === 'status' && !entry.message && !entry.metadata) {
      return `{"t":"status","state":"${entry.state}","at":${entry.at}}`;
    }
  }
  return JSON.stringify(entry);
}

/** The entries of one stored commit. */
export function parseCommit(data: string): Entry[] {
  return JSON.parse(data) as Entry[];
}

/** Whether an entry is artifact output, which a listing can do without. */
export function isArtifactOutput(entry: Entry): entry is ArtifactEntry | ChunkEntry {
  return typeof entry === 'string' || entry.t === 'artifact';
}
