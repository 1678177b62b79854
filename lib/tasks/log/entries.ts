import { randomBytes } from 'node:crypto';
import type { Path } from '../../protocol/kept-json.js';
import type { TaskState } from '../../protocol/task-state.js';
import type {
  Artifact,
  Message,
  Metadata,
  ProtocolVersion,
  TaskPushNotificationConfig,
} from '../../protocol/types.js';
import { StoreFormatError, TAG_LENGTH } from '../../stores/task-store.js';

/**
 * The stored format of a task's log: each commit is a tag and then a JSON array of entries. A field
 * that an earlier release would misread needs a new number here. A new kind of entry does not,
 * since a release refuses the entries that it does not know.
 */
export const LOG_FORMAT = 2;

/** Opens every log. */
export interface OpeningEntry {
  t: 'task';
  format: number;
  contextId: string;
  skill: string;
  /** The version of the skill that began the task. Absent for version 1. */
  skillVersion?: number;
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
  /** The skills whose scopes the sender lacked. `conversation()` leaves out their tasks. */
  hiddenSkills?: string[];
  metadata?: Metadata;
  extensions?: readonly string[];
  acceptedOutputModes?: string[];
  /** What a repeat of the send is recognised by. */
  digest?: string;
  trace?: Record<string, string>;
}

/** The names, and not the values, of what a turn's request had and the log does not keep. */
export interface UnkeptEntry {
  t: 'unkept';
  /** The id of the input. */
  input: string;
  /** Paths in the user. */
  user?: string[][];
  headers?: string[];
}

/** An event: the status changed. A pause or a final state ends the turn. */
export interface StatusEntry {
  t: 'status';
  state: TaskState;
  /** Microseconds since 1970, on the store's clock. */
  at: number;
  message?: Message;
  metadata?: Metadata;
  /** Why the task failed: what was thrown, and then the causes of that. It is no part of the event. */
  cause?: StoredError[];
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

/**
 * Who runs what. A runner is a token for one attempt, and only that attempt's output is kept. An
 * entry that begins an attempt has the time as `at`, unless the next status tells it.
 */
export type TurnEntry =
  /** Begins the turn of the oldest waiting input. Without a runner it waits for a `lease`. */
  | { t: 'turn'; runner?: string; at?: number }
  /** A process takes up a turn that had no runner. */
  | { t: 'lease'; runner: string; at?: number }
  /** The attempt is given up and its artifacts undone. `lost` counts against the retries. */
  | { t: 'abandon'; lost?: boolean }
  /**
   * Tracks the cancel hooks. With `owed` they have yet to be called, by `runner`, or by whichever
   * process finds that its lease has lapsed. Without `owed` they have been called. With
   * `callsOnly` the task was not canceled, and only its calls to other agents are.
   */
  | { t: 'cleanup'; owed?: boolean; runner?: string; callsOnly?: boolean };

/** The calls of a skill that have a place in its run's journal. */
export type CallKind = 'step' | 'stream' | 'ask' | 'waitFor' | 'sleep';

/** What the journal keeps of a step's failure. */
export interface StoredError {
  name: string;
  message: string;
  code?: string | number;
  status?: string | number;
  stack?: string;
  /** Whether it was an `AgentError`, whose message the caller may read. */
  isShown?: boolean;
}

/** An entry of the journal: how a step, a stream or a wait ended. */
export interface StepEntry {
  t: 'step';
  key: string;
  /** Absent for a step. */
  kind?: Exclude<CallKind, 'step'>;
  /** When it began and ended, in milliseconds on the store's clock. */
  from?: number;
  to?: number;
  /**
   * How many entries of the run's journal the skill had been given when it made the call. It cannot
   * have depended on a later one. Absent if that was all those before this one.
   */
  after?: number;
  /** Set for a wait whose time ran out, and for a sleep that beat a question or a signal. */
  timedOut?: boolean;
  value?: unknown;
  /** The properties of the value that must not reach a client. */
  hidden?: Path[];
  error?: StoredError;
  /** The result is for every run of the task. It was stored in the turn numbered `turn`. */
  scope?: 'task';
  turn?: number;
  /** A retry has inherited the result, and has yet to write the output. */
  isUnwritten?: boolean;
  /** The id of the signal that a wait has used up. */
  signal?: string;
  /** The key of a question that had been put, and has lost a race to this wait. */
  withdrew?: string;
  /** The ids of the artifacts that the step wrote to, and for a skill with `retry` what it wrote. */
  wrote?: string[];
  output?: ArtifactEntry[];
}

/** What a skill keeps with its task. */
export type SkillEntry =
  /** `context.state` as a run left it. An `interim` one is from a suspension, for the cancel hooks. */
  | { t: 'state'; value: Metadata; hidden?: Path[]; interim?: boolean }
  /** Adds to the task's own metadata. */
  | { t: 'metadata'; values: Metadata };

/** One thing that a suspended run waits for. */
export interface Wait {
  readonly kind: 'ask' | 'waitFor' | 'sleep';
  readonly name: string;
  /** Its key in the journal. */
  readonly key: string;
  /** The `waitId` that clients see. */
  readonly id: string;
  /** When the run reached it, in milliseconds on the store's clock. */
  readonly since?: number;
  /** When it ends by itself, in milliseconds on the store's clock. With `fails`, the task then does. */
  readonly until: number;
  readonly fails?: boolean;
}

/** Data from app code, for the next `waitFor` of this name. */
export interface SignalEntry {
  t: 'signal';
  id: string;
  name: string;
  data?: unknown;
  hidden?: Path[];
  at: number;
}

/** A caller's message, for the question with this id and no other. */
export interface AnswerEntry {
  t: 'answer';
  waitId: string;
  at: number;
  message: Message;
}

/** How a run stops to wait, and goes on. */
export type WaitEntry =
  /** Ends the turn, but not the run. With `objected`, the answer that it had would not do. */
  | { t: 'suspend'; waits: Wait[]; objected?: boolean }
  /** Begins a turn that goes on with the suspended run. Without a runner it waits for a `lease`. */
  | { t: 'wake'; runner?: string; at?: number }
  | SignalEntry
  | AnswerEntry;

/** A webhook, and the number of the last event that it has been sent. */
export interface Webhook {
  readonly config: TaskPushNotificationConfig;
  readonly version: ProtocolVersion;
  readonly delivered: number;
  /** How many calls to it have failed, how many notifications were given up, and the latest reason. */
  readonly failures?: { count: number; givenUp: number; reason: string; at: number };
}

/** An attempt at a turn, or an entry that has left the journal. Times are in milliseconds. */
export type Span = [
  kind: 'turn' | 'attempt' | 'signal' | CallKind,
  /** The number of the turn, or the key of the entry. */
  key: number | string,
  from: number,
  to: number,
  outcome: string,
  error?: string,
];

/** Tells the timeline what the journal does not hold. A span that ends at 0 is of a step under way. */
export interface SpanEntry {
  t: 'span';
  span: Span;
}

/** What the fold keeps of the times of a task's work. */
export interface Timings {
  spans: Span[];
  /** How many older spans have been dropped. */
  dropped?: number;
  /** When the attempt under way began, or 0 until a status tells. */
  begun?: number;
  /** The steps that are known to be under way. */
  running?: Span[];
}

/** Places a task in a line of retries. */
export interface Lineage {
  /** The id of the task that began the line. */
  first: string;
  /** 1 for the retry of that task, 2 for the retry of the retry. */
  number: number;
}

/** Webhooks, how far each has been delivered, and which process delivers until when. */
export type WebhookEntry =
  | {
      t: 'webhook';
      id: string;
      config: TaskPushNotificationConfig;
      version: ProtocolVersion;
      /** The task had ended already, so the webhook is owed its last event. */
      late?: boolean;
    }
  | { t: 'unhook'; id: string }
  | { t: 'delivered'; id: string; seq: number }
  | { t: 'undelivered'; id: string; reason: string; at: number; givenUp?: boolean }
  | { t: 'courier'; runner: string; until: number };

/** How far an artifact reached: its number of parts, and the length of the last one's text. */
export type Extent = [parts: number, length: number];

/** An input in a snapshot. Its message is given by its index in the history. */
export type SnapshotInput = Omit<InputEntry, 'message'> & { message: number; unkept?: UnkeptEntry };

/** The whole task. It is the first entry of its commit, so that a reader can start there. */
export interface SnapshotEntry extends Omit<OpeningEntry, 't'> {
  t: 'snapshot';
  /** The tag of the commit before it. A reader who has that commit has missed nothing. */
  after: string;
  at: number;
  createdAt: number;
  lineage?: Lineage;
  retriedAs?: string;
  cause?: StoredError[];
  timings?: Timings;
  wereHooksDue?: boolean;
  /** The store had no room for the skill's output and journal, so they are left out. */
  isBare?: boolean;
  seq: number;
  /** A question or a closing message is given by its index in the history. */
  status: { state: TaskState; at: number; message?: Message | number };
  history: Message[];
  artifacts: Artifact[];
  /** The id of the artifact that a bare chunk extends. */
  chunked?: string;
  /** When each thing was said or made: an index in the history, or the id of an artifact. */
  transcript: [at: number, item: number | string][];
  waiting: SnapshotInput[];
  /** The turn under way, or else the one that ended last. */
  turn: {
    number: number;
    input: SnapshotInput;
    ended: boolean;
    runner?: string;
    losses: number;
    attempts: number;
    /** The number of the turn that began its run. */
    run: number;
    said?: number;
    extents?: [id: string, extent: Extent][];
    steps?: StepEntry[];
    before?: { id: string; artifact?: Artifact }[];
    /** The waits of the run's latest suspension, and whether it is suspended now. */
    waits?: Wait[];
    suspended?: boolean;
    state?: Metadata;
    answer?: Omit<AnswerEntry, 'message'> & { message: number };
  };
  state?: Metadata;
  hiddenState?: Path[];
  metadata?: Metadata;
  steps?: StepEntry[];
  signals?: SignalEntry[];
  signalIds?: string[];
  hasAsked?: boolean;
  digests?: [digest: string, input: { id: string; at: number }][];
  webhooks?: [id: string, webhook: Webhook][];
  courier?: { runner: string; until: number };
  cleanup?: { runner?: string; attempts: number; callsOnly?: boolean };
  /** The blobs that only earlier commits refer to, and their sizes. They go with those commits. */
  deadBlobs: [name: string, bytes: number][];
}

/** The log's own upkeep. */
export type UpkeepEntry =
  | SnapshotEntry
  /** The commits below `before` are deleted, and so are these blobs. */
  | { t: 'trim'; before: number; blobs: string[] }
  /** The events numbered up to `seq` were lost in a failover. Their numbers are not used again. */
  | { t: 'gap'; seq: number };

export type Entry =
  | OpeningEntry
  | InputEntry
  | StatusEntry
  | ArtifactEntry
  | ChunkEntry
  | TurnEntry
  | UnkeptEntry
  | StepEntry
  | SpanEntry
  | SkillEntry
  | WaitEntry
  | WebhookEntry
  /** The task has failed, and the task with this id runs it again. */
  | { t: 'retried'; id: string }
  | UpkeepEntry;

type Kind = Exclude<Entry, string>['t'];

const KINDS = new Set<string>(
  Object.keys({
    task: 1,
    input: 1,
    status: 1,
    artifact: 1,
    turn: 1,
    lease: 1,
    abandon: 1,
    cleanup: 1,
    state: 1,
    step: 1,
    span: 1,
    metadata: 1,
    unkept: 1,
    suspend: 1,
    wake: 1,
    signal: 1,
    answer: 1,
    webhook: 1,
    unhook: 1,
    delivered: 1,
    undelivered: 1,
    courier: 1,
    retried: 1,
    snapshot: 1,
    trim: 1,
    gap: 1,
  } satisfies Record<Kind, 1>),
);

/** The entries that format 1 names otherwise. */
const FORMAT_1_KINDS = new Map<string, Kind>([
  ['claim', 'lease'],
  ['release', 'abandon'],
]);

/** An entry as it is stored. Every task has several that hold no one's text, which need no escaping. */
export function encodeEntry(entry: Entry): string {
  if (typeof entry === 'object') {
    if (entry.t === 'turn' && entry.runner && !entry.at)
      return `{"t":"turn","runner":"${entry.runner}"}`;
    if (entry.t === 'status' && !entry.message && !entry.metadata && !entry.cause) {
      return `{"t":"status","state":"${entry.state}","at":${entry.at}}`;
    }
  }
  return JSON.stringify(entry);
}

/** The tag of a stored commit. One of format 1 has none. */
export function tagOf(data: string): string {
  return data.startsWith('[') ? '' : data.slice(0, TAG_LENGTH);
}

/** The entries of one stored commit. Throws if any is of a later release: none is ever skipped. */
export function parseCommit(data: string): Entry[] {
  const isFormat1 = data.startsWith('[');
  const entries = JSON.parse(isFormat1 ? data : data.slice(TAG_LENGTH)) as Entry[];
  for (const entry of entries) {
    if (typeof entry === 'string') continue;
    if (isFormat1) entry.t = FORMAT_1_KINDS.get(entry.t) ?? entry.t;
    const { t } = entry;
    if (!KINDS.has(t)) throw new UnknownEntryError(t);
    if ((t === 'task' || t === 'snapshot') && entry.format > LOG_FORMAT) {
      throw new StoreFormatError('The task', entry.format, LOG_FORMAT);
    }
  }
  return entries;
}

/** Whether a commit is a snapshot that was written right after the commit with this tag. */
export function isSnapshotAfter(data: string, tag: string): boolean {
  return data.startsWith(`[{"t":"snapshot","after":"${tag}"`, TAG_LENGTH);
}

/** A log holds a kind of entry that this release does not know. */
export class UnknownEntryError extends Error {
  constructor(kind: string) {
    super(
      `The task holds an entry (${JSON.stringify(kind)}) of a later release of a2a-nest. ` +
        'Upgrade a2a-nest; the data was left untouched.',
    );
  }
}

/** Whether an entry is an artifact, or a chunk of one. */
export function isArtifactOutput(entry: Entry): entry is ArtifactEntry | ChunkEntry {
  return typeof entry === 'string' || entry.t === 'artifact';
}

/** Whether an entry only goes on with an artifact, and so may wait a moment to share a commit. */
export function isChunk(entry: Entry): boolean {
  if (typeof entry === 'string') return true;
  return entry.t === 'artifact' && entry.append === true && !entry.lastChunk;
}

const TAGS_AT_ONCE = 512;
let unusedTags = '';

/** A random name for a commit or a blob. */
export function newTag(): string {
  unusedTags ||= randomBytes((TAGS_AT_ONCE * TAG_LENGTH * 3) / 4).toString('base64url');
  const tag = unusedTags.slice(0, TAG_LENGTH);
  unusedTags = unusedTags.slice(TAG_LENGTH);
  return tag;
}
