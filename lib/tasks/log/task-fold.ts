import type { Path } from '../../protocol/kept-json.js';
import { appendArtifact, appendPart, copyArtifact } from '../../protocol/parts.js';
import { isAtRest, isPaused } from '../../protocol/task-state.js';
import type {
  Artifact,
  Message,
  Metadata,
  Part,
  StreamResponse,
  Task,
  TaskArtifactUpdateEvent,
  TaskStatus,
} from '../../protocol/types.js';
import { Role } from '../../protocol/types.js';
import { filled, isRef, partedIn, refsIn, type BlobRef } from './blobs.js';
import { timestamp } from './clock.js';
import {
  tagOf,
  type AnswerEntry,
  type Extent,
  type Lineage,
  type StoredError,
  type SignalEntry,
  type StepEntry,
  type UnkeptEntry,
  type Wait,
  type ArtifactEntry,
  type Entry,
  type InputEntry,
  type OpeningEntry,
  type SnapshotEntry,
  type SnapshotInput,
  type StatusEntry,
} from './entries.js';
import { Outline } from './outline.js';
import { Timeline } from './timeline.js';
import { weigh } from './weigh.js';

/** What reading a commit, and folding an entry, cost beside their bytes. */
const COMMIT_COST = 128;
const ENTRY_COST = 16;
/** A commit up to this long is counted by its length, which is quicker than weighing it. */
const UNWEIGHED_LENGTH = 1024;
/** A smaller task is put together anew for each reader (benchmark: hold/subscriptions). */
const KEPT_FROM_BYTES = 4096;

/** An input whose message is known. */
export type TurnInput = InputEntry & { message: Message; unkept?: UnkeptEntry };

/** A message of the history as a summary holds it. */
export interface EncodedMessage extends Readonly<Pick<Message, 'messageId' | 'parts'>> {
  /** Its index in the history. */
  readonly at: number;
  readonly json: string;
  readonly bytes: number;
}

/** One call of a skill's method, over as many turns as its waits divide it into. */
export interface Run {
  /** The number of its first turn. */
  readonly number: number;
  readonly input: TurnInput;
  /** The length of the transcript before it began. */
  readonly said: number;
  /** How far artifacts reached before it first appended to them. A retry starts from there. */
  extents?: Map<string, Extent>;
  /** Its journal, in the order in which it was stored. */
  steps?: Map<string, StepEntry>;
  /** The waits of its latest suspension. */
  waits?: Wait[];
  waitsByKey?: Map<string, Wait>;
  /** `context.state` at its latest suspension. Only cancel hooks get it: a replay makes it anew. */
  state?: Metadata;
  /** An answer that the run has yet to take or to object to. */
  answer?: AnswerEntry;
  /** Each artifact that the present attempt touched, as it was before; `undefined` for a new one. */
  before?: Map<string, Artifact | undefined>;
}

/**
 * A task, as the fold of its log. Its messages and artifacts hold references to blobs. What it
 * gives out for clients has the parts themselves, which must have been put in {@link loaded}.
 */
export class TaskFold extends Outline {
  /** The tag of the latest commit. With `version` it is the fold's position in the log. */
  tag = '';
  /** The format of the log's first commit, or of its latest snapshot. */
  format = 0;
  contextId = '';
  skillId = '';
  /** Absent for version 1. */
  skillVersion: number | undefined;
  owner: string | undefined;
  tenant: string | undefined;
  createdAt = 0;
  /** Set if the task is a retry. */
  lineage: Lineage | undefined;
  /** The id of the task that retries this one. */
  retriedAs: string | undefined;
  /** Why the task failed, for operators. Nothing that a caller or a skill is given may hold it. */
  cause: StoredError[] | undefined;
  /** Whether the task ended in a way that calls its skill's cancel hooks. */
  wereHooksDue = false;
  /** Whether its output and its journal were dropped, to make room for its final status. */
  isBare = false;
  timeline = new Timeline();
  statusMessage: Message | undefined;
  history: Message[] = [];
  artifacts = new Map<string, Artifact>();
  /** The artifact that a bare chunk extends. */
  chunked: Artifact | undefined;
  /** What was said and made, in order: a message, or the id of an artifact. */
  transcript: { at: number; item: Message | string }[] = [];
  waiting: TurnInput[] = [];
  /** The run that has begun last. */
  run: Run | undefined;
  /** The task's own metadata. */
  metadata: Metadata | undefined;
  /** The signals that no wait has taken, and the ids of all that have come. */
  signals: SignalEntry[] | undefined;
  signalIds: Set<string> | undefined;
  /** Whether any run of the task has put a question with `ask`. */
  hasAsked = false;
  /** The skill's `context.state`, as the last turn left it. */
  skillState: Metadata | undefined;
  hiddenState: Path[] | undefined;
  /** The results of steps that are kept for the whole task. */
  steps: Map<string, StepEntry> | undefined;
  /** The later messages by which a repeated send is recognised. */
  digests: Map<string, { id: string; at: number }> | undefined;
  /** The size of every blob that the store holds for the task, needed or not. */
  blobs: Map<string, number> | undefined;
  /** The blobs that this process has in memory. */
  loaded: Map<string, Part> | undefined;
  /** The latest snapshot: when it was made, its last event, and the blobs that it has no use for. */
  snapshot: { at: number; seq: number; deadBlobs: string[] } | undefined;
  /** What it costs to read the commits since the latest snapshot, in bytes. */
  readCost = 0;
  /** The cost up to which compaction has decided to leave the log alone. */
  sparedUpTo = 0;
  /** The same for the earlier commits that this process has folded since the last trim. */
  untrimmedCost = 0;
  /**
   * What the task holds inline and in blobs. Commits only add to these, also when they replace
   * something, so they are upper bounds until `measure` makes them exact.
   */
  inlineBytes = 0;
  blobBytes = 0;
  /** Their sum when it was last exact. */
  measuredBytes = 0;
  /** The messages in the latest summary that this process made, the newest first. */
  summarised: EncodedMessage[] | undefined;
  /** Whether the latest artifact entry extended an artifact that existed. */
  private extended = false;
  private whole: Task | undefined;

  constructor(readonly id: string) {
    super();
  }

  /** The id by which the skill knows the task. A retry has that of the task that first ran. */
  get firstId(): string {
    return this.lineage?.first ?? this.id;
  }

  /** The run that a turn is working on. */
  get turn(): Run | undefined {
    return this.inTurn ? this.run : undefined;
  }

  /** The question that has been put, and that a message would answer. */
  get question(): Wait | undefined {
    const { run } = this;
    if (!this.inRun || run!.answer) return undefined;
    return run!.waits?.find(({ kind, key }) => kind === 'ask' && !run!.steps?.has(key));
  }

  get status(): TaskStatus {
    const status: TaskStatus = { state: this.state, timestamp: timestamp(this.updatedAt) };
    if (this.statusMessage) status.message = this.shown(this.statusMessage);
    return status;
  }

  /**
   * Moves on to the next commit. The caller then passes each of its entries to {@link apply}. A fold
   * that is only skimmed counts characters, which bound its memory as well (benchmark: hold/memory).
   */
  advance(data: string, entries: readonly Entry[], isSkimmed = false): void {
    let bytes = data.length;
    if (bytes > UNWEIGHED_LENGTH) bytes = weigh(entries);
    else if (!isSkimmed) bytes = Buffer.byteLength(data);
    this.version++;
    this.tag = tagOf(data);
    const [first] = entries;
    if (typeof first === 'object' && first.t === 'snapshot') {
      this.inlineBytes = bytes;
      this.untrimmedCost += this.readCost;
    } else {
      this.inlineBytes += bytes;
      this.readCost = this.costAfter(data.length, entries);
    }
  }

  /** What {@link readCost} will be after one more commit, its blobs aside. */
  costAfter(length: number, entries: readonly Entry[]): number {
    return this.readCost + length + COMMIT_COST + entries.length * ENTRY_COST;
  }

  override apply(entry: Entry): void {
    this.whole = undefined;
    if (typeof entry === 'object') this.timeline.apply(entry, this);
    super.apply(entry);
    if (typeof entry === 'string') return appendPart(this.chunked!.parts, { text: entry });
    switch (entry.t) {
      case 'status':
        return this.setStatus(entry);
      case 'artifact':
        return this.setArtifact(entry);
      case 'task':
        return this.identify(entry);
      case 'input':
        return this.receive(entry);
      case 'turn': {
        const input = this.waiting[0]!;
        // A copy has no spare capacity (benchmark: hold/subscriptions).
        this.waiting = this.waiting.slice(1);
        this.run = { number: this.turnCount, input, said: this.transcript.length };
        if (entry.runner && !input.resumed) this.note(input.message, input.at);
        return;
      }
      case 'lease':
        return this.noteWaitingInput(entry.at);
      case 'abandon':
        return this.undoAttempt(this.run!);
      case 'state':
        if (entry.interim) this.run!.state = entry.value;
        else [this.skillState, this.hiddenState] = [entry.value, entry.hidden];
        return;
      case 'metadata':
        this.metadata = { ...this.metadata, ...entry.values };
        return;
      case 'step':
        return this.journal(entry);
      case 'unkept':
        for (const input of [this.run?.input, ...this.waiting]) {
          if (input?.id === entry.input) input.unkept = entry;
        }
        return;
      case 'suspend':
        return this.suspend(entry.waits, entry.objected);
      case 'signal':
        (this.signals ??= []).push(entry);
        (this.signalIds ??= new Set()).add(entry.id);
        return;
      case 'answer': {
        const message = this.remember(asCallers(entry.message));
        this.run!.answer = { ...entry, message };
        return this.note(message, entry.at);
      }
      case 'cleanup':
        this.wereHooksDue ||= this.cleanup !== undefined && !this.cleanup.callsOnly;
        return;
      case 'retried':
        this.retriedAs = entry.id;
        return;
      case 'snapshot':
        return this.restore(entry);
      case 'trim':
        this.untrimmedCost = 0;
        for (const name of entry.blobs) this.blobs?.delete(name);
        this.snapshot!.deadBlobs = this.snapshot!.deadBlobs.filter((name) => this.blobs!.has(name));
    }
  }

  /** The event that clients see of the entry that was applied last, if it is one. */
  eventOf(entry: Entry): StreamResponse | undefined {
    const { id: taskId, contextId } = this;
    if (typeof entry === 'string') {
      const artifact = { artifactId: this.chunked!.artifactId, parts: [{ text: entry }] };
      return { artifactUpdate: { taskId, contextId, artifact, append: true } };
    }
    if (entry.t === 'status') {
      const statusUpdate = { taskId, contextId, status: this.status };
      const { metadata } = entry;
      return { statusUpdate: metadata ? { ...statusUpdate, metadata } : statusUpdate };
    }
    if (entry.t !== 'artifact') return undefined;
    const artifact = this.shown(entry.artifact);
    const event: TaskArtifactUpdateEvent = { taskId, contextId, artifact };
    if (this.extended) event.append = true;
    if (entry.lastChunk) event.lastChunk = true;
    if (entry.metadata) event.metadata = entry.metadata;
    return { artifactUpdate: event };
  }

  /** The task as clients see it. Later entries do not change what this returns. */
  task(historyLength?: number, artifacts = true): Task {
    const isWhole = historyLength === undefined && artifacts;
    if (isWhole && this.whole) return this.whole;
    const task: Task = { id: this.id, contextId: this.contextId, status: this.status };
    if (artifacts && this.artifacts.size > 0) {
      task.artifacts = [];
      for (const one of this.artifacts.values()) task.artifacts.push(copyArtifact(this.shown(one)));
    }
    if (historyLength !== 0) {
      const history = this.lastMessages(historyLength);
      task.history = this.blobs ? history.map((message) => this.shown(message)) : history;
    }
    if (this.metadata) task.metadata = this.metadata;
    if (isWhole && this.inlineBytes + this.blobBytes >= KEPT_FROM_BYTES) this.whole = task;
    return task;
  }

  /** The blobs that {@link task} needs for the same arguments. */
  refs(historyLength?: number, artifacts = true): BlobRef[] {
    if (!this.blobs) return [];
    const shown = [this.statusMessage, ...this.lastMessages(historyLength)];
    return refsIn(artifacts ? [...shown, ...this.artifacts.values()] : shown);
  }

  /** A message or an artifact of the task, as clients see it. */
  shown<T extends { parts: Part[] }>(stored: T): T {
    return this.blobs ? filled(stored, (this.loaded ??= new Map<string, Part>())) : stored;
  }

  /** Adds a message to the history. The ids are the same for a whole task, so they are not stored. */
  remember(message: Message): Message {
    const addressed = this.addressed(message);
    this.history.push(addressed);
    return addressed;
  }

  /** Sets the status of a task that is known only from its summary. */
  describe({ state, at, message }: Omit<StatusEntry, 't'>): void {
    this.state = state;
    this.updatedAt = at;
    this.statusMessage = message && this.addressed(message);
  }

  private lastMessages(count = Infinity): Message[] {
    return count === 0 ? [] : this.history.slice(-count);
  }

  private addressed(message: Message): Message {
    this.countBlobs(message);
    // Spreading, and then adding keys, takes V8 several times as long (benchmark: sends).
    const addressed: Message = Object.assign({}, message);
    addressed.taskId = this.id;
    addressed.contextId = this.contextId;
    return addressed;
  }

  private countBlobs({ parts }: { parts: Part[] }): void {
    for (const part of parts) {
      if (!isRef(part)) continue;
      const { blob, bytes } = part;
      if ((this.blobs ??= new Map<string, number>()).has(blob)) continue;
      this.blobs.set(blob, bytes);
      this.blobBytes += bytes;
      this.readCost += bytes;
    }
  }

  private identify(opening: Omit<OpeningEntry, 't'>): void {
    const { format, contextId, skill, skillVersion, owner, tenant } = opening;
    this.format = format;
    this.contextId = contextId;
    this.skillId = skill;
    this.skillVersion = skillVersion;
    this.owner = owner;
    this.tenant = tenant;
  }

  private receive(entry: InputEntry): void {
    const { id, at, digest, message } = entry;
    this.createdAt ||= at;
    if (digest) (this.digests ??= new Map()).set(digest, { id, at });
    if (message) this.waiting.push({ ...entry, message: this.remember(asCallers(message)) });
    else this.waiting.push({ ...this.run!.input, ...entry });
  }

  private journal(entry: StepEntry): void {
    const run = this.run!;
    ((entry.scope ? this : run).steps ??= new Map()).set(entry.key, entry);
    const taken = entry.signal ? this.signals?.findIndex(({ id }) => id === entry.signal) : -1;
    if (taken !== undefined && taken >= 0) this.signals!.splice(taken, 1);
    if (entry.kind === 'ask' || entry.withdrew) run.answer = undefined;
    // It stays in `waitsByKey`, so another agent's question keeps its expiry when it is put again.
    if (entry.withdrew) run.waits = run.waits!.filter(({ key }) => key !== entry.withdrew);
  }

  /** The output so far is final from here on, so there is nothing left to undo. */
  private suspend(waits: Wait[], objected: boolean | undefined): void {
    const run = this.run!;
    run.before = undefined;
    run.waits = waits;
    run.waitsByKey = byKey(waits);
    this.hasAsked ||= waits.some(({ kind }) => kind === 'ask');
    if (objected || !waits.some(({ id }) => id === run.answer?.waitId)) run.answer = undefined;
  }

  private undoAttempt(turn: Run): void {
    for (const [id, artifact] of turn.before ?? []) {
      if (artifact) this.artifacts.set(id, copyArtifact(artifact));
      else this.artifacts.delete(id);
    }
    this.transcript = this.transcript.filter(
      ({ item }) => typeof item !== 'string' || this.artifacts.has(item),
    );
    turn.before = undefined;
  }

  private note(item: Message | string, at: number): void {
    this.transcript.push({ at: Math.max(at, this.transcript.at(-1)?.at ?? 0), item });
  }

  /** A message whose turn had to wait enters the conversation when it runs, after the answers before it. */
  private noteWaitingInput(at: number | undefined): void {
    const { number, input } = this.run!;
    if (number !== this.turnCount || input.resumed) return;
    if (this.transcript.findLast(({ item }) => item === input.message)) return;
    this.note(input.message, at ?? input.at);
  }

  private setStatus({ state, at, message, cause }: StatusEntry): void {
    if (!isAtRest(state)) {
      this.statusMessage = message && this.addressed(message);
      return;
    }
    this.cause = cause;
    if (this.attempts === 0) this.noteWaitingInput(undefined);
    this.run!.before = undefined;
    if (isPaused(state) && !this.isSuspended) this.run!.state = undefined;
    // Questions and closing words join the history, unlike progress notes. A question that is put
    // again joins it only once.
    const repeated = message && this.isSuspended && putBefore(this.history, message);
    this.statusMessage = repeated || (message && this.remember(message));
    if (this.statusMessage && !repeated) this.note(this.statusMessage, at);
  }

  private setArtifact({ artifact, append }: ArtifactEntry): void {
    const id = artifact.artifactId;
    const earlier = this.artifacts.get(id);
    const { turn } = this;
    this.countBlobs(artifact);
    // In format 1, artifacts with no runner follow an `abandon` and restore what the attempt changed.
    if (turn && this.runner && !(turn.before ??= new Map()).has(id)) {
      turn.before.set(id, earlier && copyArtifact(earlier));
    }
    if (!earlier) this.note(id, 0);
    this.extended = append === true && earlier !== undefined;
    if (this.extended && turn?.said && !turn.extents?.has(id)) {
      const { parts } = earlier!;
      (turn.extents ??= new Map()).set(id, [parts.length, parts.at(-1)?.text?.length ?? 0]);
    }
    if (this.extended) appendArtifact((this.chunked = earlier!), artifact);
    else this.artifacts.set(id, (this.chunked = copyArtifact(artifact)));
  }

  /** Takes everything from the snapshot, also where the fold was up to date, so that all agree. */
  private restore(snapshot: SnapshotEntry): void {
    const { turn, deadBlobs } = snapshot;
    this.identify(snapshot);
    this.createdAt = snapshot.createdAt;
    this.lineage = snapshot.lineage;
    this.retriedAs = snapshot.retriedAs;
    this.cause = snapshot.cause;
    this.wereHooksDue = snapshot.wereHooksDue === true;
    this.isBare = snapshot.isBare === true;
    this.timeline = new Timeline(snapshot.timings);
    this.blobs = undefined;
    this.blobBytes = 0;
    for (const holder of partedIn(snapshot)) if (holder) this.countBlobs(holder);
    for (const [name, bytes] of deadBlobs) (this.blobs ??= new Map()).set(name, bytes);
    this.readCost = this.sparedUpTo = 0;
    this.measuredBytes = this.inlineBytes + this.blobBytes;
    const { at, seq } = snapshot;
    this.snapshot = { at, seq, deadBlobs: deadBlobs.map(([name]) => name) };

    const history = (this.history = snapshot.history.map((message) => this.addressed(message)));
    const inputOf = (input: SnapshotInput) => ({ ...input, message: history[input.message]! });
    const { message } = snapshot.status;
    this.statusMessage =
      typeof message === 'number' ? history[message] : message && this.addressed(message);
    this.artifacts = new Map(snapshot.artifacts.map((one) => [one.artifactId, copyArtifact(one)]));
    this.chunked = this.artifacts.get(snapshot.chunked ?? '');
    this.transcript = snapshot.transcript.map(([time, item]) => ({
      at: time,
      item: typeof item === 'string' ? item : history[item]!,
    }));
    this.waiting = snapshot.waiting.map(inputOf);
    this.run = {
      number: turn.run,
      input: inputOf(turn.input),
      said: turn.said ?? 0,
      extents: turn.extents && new Map(turn.extents),
      steps: turn.steps && byKey(turn.steps),
      state: turn.state,
      waits: turn.waits,
      waitsByKey: turn.waits && byKey(turn.waits),
      answer: turn.answer && { ...turn.answer, message: history[turn.answer.message]! },
      before: turn.before && new Map(turn.before.map(({ id, artifact }) => [id, artifact])),
    };
    this.skillState = snapshot.state;
    this.hiddenState = snapshot.hiddenState;
    this.metadata = snapshot.metadata;
    this.steps = snapshot.steps && byKey(snapshot.steps);
    this.signals = snapshot.signals?.slice();
    this.signalIds = snapshot.signalIds && new Set(snapshot.signalIds);
    this.hasAsked = snapshot.hasAsked === true;
    this.digests = snapshot.digests && new Map(snapshot.digests);
  }
}

/** Whatever role a caller gives its message, it must not pass for the agent's words. */
export function asCallers(message: Message): Message {
  return message.role === Role.User ? message : { ...message, role: Role.User };
}

/** The agent's latest message, if `message` is the same question put again after another wait ended. */
export function putBefore(
  history: readonly Message[],
  { messageId }: Message,
): Message | undefined {
  const last = history.findLast(({ role }) => role === Role.Agent);
  return last?.messageId === messageId ? last : undefined;
}

function byKey<T extends { key: string }>(items: readonly T[]): Map<string, T> {
  return new Map(items.map((item) => [item.key, item]));
}
