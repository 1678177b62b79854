import { appendArtifact, appendPart, copyArtifact } from '../../protocol/parts.js';
import { isAtRest, TaskState } from '../../protocol/task-state.js';
import type {
  Artifact,
  Message,
  Metadata,
  ProtocolVersion,
  StreamResponse,
  Task,
  TaskPushNotificationConfig,
  TaskStatus,
} from '../../protocol/types.js';
import { StoreFormatError } from '../../stores/task-store.js';
import { timestamp } from './clock.js';
import {
  LOG_FORMAT,
  parseCommit,
  type ArtifactEntry,
  type Entry,
  type InputEntry,
  type StatusEntry,
} from './entries.js';

/** An input whose message is known. */
export type TurnInput = InputEntry & { message: Message };

/** A turn, as the log tells it. */
export interface TurnRecord {
  readonly number: number;
  readonly input: TurnInput;
  runner: string | undefined;
  /** How many of its attempts died. */
  losses: number;
  steps?: Map<string, unknown>;
  /** Each artifact that this attempt touched, as it was before; `undefined` for a new one. */
  before?: Map<string, Artifact | undefined>;
}

/** A webhook, and the number of the last event that it has been sent. */
export interface WebhookRecord {
  readonly config: TaskPushNotificationConfig;
  readonly version: ProtocolVersion;
  delivered: number;
}

/** The fold of a task's log. It changes only by {@link apply}. */
export class TaskRecord {
  contextId = '';
  skillId = '';
  owner: string | undefined;
  tenant: string | undefined;
  /** The number of the latest event. */
  seq = 0;
  status: TaskStatus = { state: TaskState.Submitted };
  updatedAt = 0;
  readonly history: Message[] = [];
  readonly artifacts = new Map<string, Artifact>();
  /** What was said and made, in order: a message, or the id of an artifact. */
  transcript: { at: number; item: Message | string }[] = [];
  readonly waiting: TurnInput[] = [];
  /** The turn under way. */
  turn: TurnRecord | undefined;
  /** The turn under way, or else the one that ended last. */
  latestTurn: TurnRecord | undefined;
  /** The skill's `context.state`, as the last turn left it. */
  memory: Metadata | undefined;
  /** Whether the hooks of a cancel from another process have yet to be called. */
  owesCleanUp: boolean | undefined;
  steps: Map<string, unknown> | undefined;
  digests: Map<string, InputEntry> | undefined;
  webhooks: Map<string, WebhookRecord> | undefined;
  courier: { runner: string; until: number } | undefined;
  private chunked: Artifact | undefined;
  private whole: Task | undefined;

  constructor(readonly id: string) {}

  /** Folds stored commits. Without `artifacts`, the commits that hold them may be missing. */
  static fold(id: string, log: readonly string[], artifacts: boolean): TaskRecord {
    const record = new TaskRecord(id);
    for (const data of log) {
      for (const entry of parseCommit(data)) {
        if (artifacts || typeof entry !== 'string') record.apply(entry);
      }
    }
    return record;
  }

  get state(): TaskState {
    return this.status.state;
  }

  /** Whether a turn has begun, and waits for a process to run it. */
  get isUnclaimed(): boolean {
    return this.turn !== undefined && this.turn.runner === undefined;
  }

  /** Applies one entry, and returns the event that clients see of it, if any. */
  apply(entry: Entry): StreamResponse | undefined {
    this.whole = undefined;
    if (typeof entry === 'string') return this.chunk(entry);
    switch (entry.t) {
      case 'status':
        return this.setStatus(entry);
      case 'artifact':
        return this.setArtifact(entry);
      case 'task':
        if (entry.format > LOG_FORMAT) {
          throw new StoreFormatError('The task', entry.format, LOG_FORMAT);
        }
        this.contextId = entry.contextId;
        this.skillId = entry.skill;
        this.owner = entry.owner;
        this.tenant = entry.tenant;
        return;
      case 'input':
        return void this.receive(entry);
      case 'turn':
        return void this.beginTurn(entry.runner);
      case 'claim':
        this.turn!.runner = entry.runner;
        return;
      case 'release':
        return void this.release(this.turn!, entry.lost);
      case 'cleanup':
        this.owesCleanUp = entry.owed === true;
        return;
      case 'state':
        this.memory = entry.value;
        return;
      case 'step':
        return void ((entry.scope ? this : this.turn!).steps ??= new Map()).set(
          entry.key,
          entry.value,
        );
      case 'webhook': {
        const { id, config, version } = entry;
        const earlier = (this.webhooks ??= new Map<string, WebhookRecord>()).get(id);
        const delivered = earlier?.config.url === config.url ? earlier.delivered : this.seq;
        return void this.webhooks.set(id, { config, version, delivered });
      }
      case 'unhook':
        return void this.webhooks?.delete(entry.id);
      case 'delivered': {
        const webhook = this.webhooks?.get(entry.id);
        if (webhook) webhook.delivered = Math.max(webhook.delivered, entry.seq);
        return;
      }
      case 'courier':
        this.courier = entry;
    }
  }

  /** The task as clients see it. Later entries do not change what this returns. */
  snapshot(historyLength?: number, artifacts = true): Task {
    const isWhole = historyLength === undefined && artifacts;
    if (isWhole && this.whole) return this.whole;
    const task: Task = { id: this.id, contextId: this.contextId, status: this.status };
    if (artifacts && this.artifacts.size > 0) {
      task.artifacts = [];
      for (const artifact of this.artifacts.values()) task.artifacts.push(copyArtifact(artifact));
    }
    if (historyLength !== 0) task.history = this.history.slice(-(historyLength ?? Infinity));
    if (isWhole) this.whole = task;
    return task;
  }

  /** The ids are the same for a whole task, so they are not stored with each message. */
  private addressed(message: Message): Message {
    // Spreading, and then adding keys, takes V8 several times as long.
    const addressed: Message = Object.assign({}, message);
    addressed.taskId = this.id;
    addressed.contextId = this.contextId;
    return addressed;
  }

  private receive(entry: InputEntry): void {
    if (entry.digest) (this.digests ??= new Map()).set(entry.digest, entry);
    if (entry.message) {
      const message = this.addressed(entry.message);
      this.history.push(message);
      this.waiting.push({ ...entry, message });
    } else this.waiting.push({ ...this.latestTurn!.input, ...entry });
  }

  private beginTurn(runner: string | undefined): void {
    const input = this.waiting.shift()!;
    const number = (this.latestTurn?.number ?? 0) + 1;
    this.turn = this.latestTurn = { number, input, runner, losses: 0 };
    if (!input.resumed) this.note(input.message, input.at);
  }

  private release(turn: TurnRecord, lost: boolean | undefined): void {
    for (const [id, artifact] of turn.before ?? []) {
      if (artifact) this.artifacts.set(id, artifact);
      else this.artifacts.delete(id);
    }
    this.transcript = this.transcript.filter(
      ({ item }) => typeof item !== 'string' || this.artifacts.has(item),
    );
    turn.before = turn.runner = undefined;
    if (lost) turn.losses++;
  }

  private note(item: Message | string, at: number): void {
    this.transcript.push({ at: Math.max(at, this.transcript.at(-1)?.at ?? 0), item });
  }

  private setStatus({ state, at, message, metadata }: StatusEntry): StreamResponse {
    const status: TaskStatus = { state, timestamp: timestamp(at) };
    if (message) status.message = this.addressed(message);
    this.seq++;
    this.status = status;
    this.updatedAt = at;
    if (isAtRest(state)) {
      this.turn = undefined;
      // Progress notes pass; questions and closing words are part of the conversation.
      if (status.message) {
        this.history.push(status.message);
        this.note(status.message, at);
      }
    }
    const statusUpdate = { taskId: this.id, contextId: this.contextId, status };
    return { statusUpdate: metadata ? { ...statusUpdate, metadata } : statusUpdate };
  }

  private setArtifact({ artifact, append, lastChunk, metadata }: ArtifactEntry): StreamResponse {
    const id = artifact.artifactId;
    const earlier = this.artifacts.get(id);
    if (this.turn && !(this.turn.before ??= new Map()).has(id)) {
      this.turn.before.set(id, earlier && copyArtifact(earlier));
    }
    if (!earlier) this.note(id, 0);
    const event = this.artifactEvent(artifact);
    if (append && earlier) {
      appendArtifact((this.chunked = earlier), artifact);
      event.append = true;
    } else this.artifacts.set(id, (this.chunked = copyArtifact(artifact)));
    if (lastChunk) event.lastChunk = true;
    if (metadata) event.metadata = metadata;
    return { artifactUpdate: event };
  }

  private chunk(text: string): StreamResponse {
    const { artifactId, parts } = this.chunked!;
    const part = { text };
    appendPart(parts, part);
    const event = this.artifactEvent({ artifactId, parts: [part] });
    event.append = true;
    return { artifactUpdate: event };
  }

  private artifactEvent(artifact: Artifact): NonNullable<StreamResponse['artifactUpdate']> {
    this.seq++;
    return { taskId: this.id, contextId: this.contextId, artifact };
  }
}
