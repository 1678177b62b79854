import { randomUUID } from 'node:crypto';
import { ExtensionUri } from '../../protocol/extensions.js';
import { isObject, serialize } from '../../protocol/json.js';
import { isDataSchema, toJsonSchema, type DataSchema } from '../../protocol/schemas/data-schema.js';
import { canMove, TaskState } from '../../protocol/task-state.js';
import {
  Role,
  type Artifact,
  type Message,
  type Metadata,
  type Part,
  type TaskArtifactUpdateEvent,
} from '../../protocol/types.js';
import { parseParts } from '../../protocol/validation/parse-params.js';
import { isBareText } from '../../protocol/validation/parts.js';
import type { ArtifactEntry } from '../log/entries.js';
import type { ModelUse } from './event-bus.js';
import type { GenAiOperation, GenAiProbe } from './gen-ai-probe.js';

/** An artifact whose id may be left to the module. */
export type ArtifactInit = Omit<Artifact, 'artifactId'> & { artifactId?: string };

/** How an artifact relates to an earlier one with its id. */
export type ChunkOptions = Pick<TaskArtifactUpdateEvent, 'append' | 'lastChunk' | 'metadata'>;

/** A status update whose ids and timestamp are left to the module. */
export interface StatusUpdateInit {
  status: { state: TaskState; message?: Partial<Message> & { parts: Part[] } };
  metadata?: Metadata;
}

/** What a question asks for. */
export interface QuestionOptions {
  /** A DTO, a Standard Schema or a JSON Schema of the data that would answer it. */
  schema?: DataSchema | Metadata;
}

/** Writes one artifact in chunks. */
export interface ChunkWriter {
  write(chunk: string | Part): Promise<void>;
  /** Marks the artifact's end. Pausing, finishing or returning does so too. */
  close(): void;
}

/** Where a response goes: a task's log, or a direct reply. */
export interface ResponseTarget {
  /** Whether nothing more of the skill's is kept: its turn has ended, or its run is suspended. */
  readonly isClosed: boolean;
  /** Whether the skill is repeating what it wrote before a wait, so that a write is dropped. */
  readonly isRepeat?: boolean;
  status(state: TaskState, message?: Message, metadata?: Metadata): Promise<void> | void;
  artifact(entry: ArtifactEntry): Promise<void> | void;
  /** The id for an artifact that names none: the latest such id when appending, or a new one. */
  artifactId(append: boolean): string;
  metadata(values: Metadata): Promise<void> | void;
  /** Gives a test of whether a step that is replayed from now on had written to an artifact. */
  watchReplays?(artifactId: string): () => boolean;
  /** Ties a write that will be made later to where the skill is now. */
  relay?<Args extends unknown[], Result>(
    send: (...args: Args) => Result,
    artifactId?: string,
  ): (...args: Args) => Result;
  /** The skill must wait before it writes on. Its run is not suspended meanwhile. */
  pause?(until: Promise<void>): Promise<void>;
  /** Tells the event bus what a model call has used. */
  usedModel?(use: ModelUse): void;
  /** Tells telemetry that an operation has begun. Gives nothing when no one listens. */
  observe?(operation: GenAiOperation): GenAiProbe | undefined;
  /** Output came after the end. */
  dropped?(): void;
  /** The skill's output was not valid. */
  crash(error: unknown): void;
}

const APPEND = { append: true };
const LAST_CHUNK = { append: true, lastChunk: true };
const SETTLED = Promise.resolve();

/**
 * How a skill reports and finishes. Each call may be awaited, for back-pressure, and never
 * rejects: invalid output fails the task. Output after the turn has ended is dropped.
 */
export class AgentResponse {
  private writers: Set<ChunkWriter> | undefined;
  private endListener: (() => void) | undefined;

  /** @internal */
  constructor(/** @internal */ readonly target: ResponseTarget) {}

  /** Whether the turn has ended: by the skill's hand, a wait, a cancel, a time-out or shutdown. */
  get isFinished(): boolean {
    return this.target.isClosed;
  }

  /** Answers with a text artifact, and completes. */
  text(text: string): Promise<void> {
    void this.artifact({ parts: [{ text }] }, { lastChunk: true });
    return this.done();
  }

  /** Answers with a data artifact, and completes. */
  data(data: unknown): Promise<void> {
    void this.artifact({ parts: [{ data }] }, { lastChunk: true });
    return this.done();
  }

  /** Completes with a message: the direct reply, or the task's closing status message. */
  message(parts: string | Part[]): Promise<void> {
    return this.say(TaskState.Completed, parts);
  }

  /** Reports progress. */
  working(text?: string | Part[]): Promise<void> {
    return this.say(TaskState.Working, text);
  }

  /** Adds an artifact, replaces the one with its id, or with `append` adds a chunk to it. */
  artifact(artifact: ArtifactInit, options: ChunkOptions = {}): Promise<void> {
    return this.emit(() => {
      const { append, lastChunk, metadata } = options;
      const { artifactId, parts, name, description, extensions } = artifact;
      const clean: Artifact = {
        artifactId: String(artifactId || this.target.artifactId(append === true)),
        parts: cleanParts(parts),
      };
      if (name) clean.name = String(name);
      if (description) clean.description = String(description);
      if (extensions) clean.extensions = extensions.map(String);
      if (artifact.metadata) clean.metadata = metadataOf(artifact.metadata);
      const entry: ArtifactEntry = { t: 'artifact', artifact: clean };
      if (append) entry.append = true;
      if (lastChunk) entry.lastChunk = true;
      if (metadata) entry.metadata = metadataOf(metadata);
      return this.target.artifact(entry);
    });
  }

  /** Starts one artifact that is written chunk by chunk, as a returned iterable is. */
  chunks(fields: Omit<ArtifactInit, 'parts'> = {}): ChunkWriter {
    const artifactId = this.writerId(fields);
    const wasReplayed = this.target.watchReplays?.(artifactId);
    let hasWritten = false;
    const writer: ChunkWriter = {
      write: (chunk) => {
        const parts = [typeof chunk === 'string' ? { text: chunk } : chunk];
        if (hasWritten || wasReplayed?.()) return this.artifact({ artifactId, parts }, APPEND);
        hasWritten = true;
        return this.artifact({ ...fields, artifactId, parts });
      },
      close: () => {
        if (this.isFinished || !(hasWritten || wasReplayed?.())) return;
        if (this.writers!.delete(writer))
          void this.artifact({ artifactId, parts: [{ text: '' }] }, LAST_CHUNK);
      },
    };
    (this.writers ??= new Set()).add(writer);
    return writer;
  }

  /** Adds to the task's own `metadata`, which GetTask and ListTasks show. No event tells of it. */
  metadata(values: Metadata): Promise<void> {
    return this.emit(() => {
      if (!isObject(values)) throw new TypeError('response.metadata() takes an object');
      return this.target.metadata(metadataOf(values));
    });
  }

  /** Completes the task. */
  done(text?: string | Part[]): Promise<void> {
    return this.say(TaskState.Completed, text);
  }

  /** Fails the task. The caller reads the text. */
  fail(text: string | Part[]): Promise<void> {
    return this.say(TaskState.Failed, text);
  }

  /** Declines the task. */
  reject(text: string | Part[]): Promise<void> {
    return this.say(TaskState.Rejected, text);
  }

  /** Ends the task as canceled. */
  canceled(text?: string | Part[]): Promise<void> {
    return this.say(TaskState.Canceled, text);
  }

  /** Pauses the task with a question. The answer runs the skill again, as a new turn. */
  inputRequired(text: string | Part[], { schema }: QuestionOptions = {}): Promise<void> {
    const json = isDataSchema(schema) ? toJsonSchema(schema) : schema;
    if (!json) return this.say(TaskState.InputRequired, text);
    const uri = ExtensionUri.InputSchemas;
    const metadata = { [uri]: { schema: json } };
    const message = { parts: toParts(text), extensions: [uri], metadata };
    return this.emitStatusUpdate({ status: { state: TaskState.InputRequired, message } });
  }

  /** Pauses the task until a credential arrives, by a message or by `A2AService.resume`. */
  authRequired(text: string | Part[]): Promise<void> {
    return this.say(TaskState.AuthRequired, text);
  }

  /** Sets any status but `submitted`. */
  emitStatusUpdate(event: StatusUpdateInit): Promise<void> {
    return this.emit(() => {
      const { state, message } = event.status;
      if (!STATES.has(state) || !canMove(TaskState.Working, state)) {
        throw new TypeError(`A skill cannot move a task to the state ${state}`);
      }
      const metadata = event.metadata && metadataOf(event.metadata);
      if (state !== TaskState.Working) this.ending();
      if (this.target.isClosed) return;
      return this.target.status(state, message && agentMessage(message), metadata);
    });
  }

  /** The same as {@link artifact}, in the shape of the event. */
  emitArtifactUpdate(event: ChunkOptions & { artifact: ArtifactInit }): Promise<void> {
    return this.artifact(event.artifact, event);
  }

  /** @internal Calls `listener` when the skill pauses or finishes the turn. */
  onEnding(listener: () => void): void {
    this.endListener = listener;
  }

  /** @internal Closes what is still open. */
  ending(): void {
    for (const writer of this.writers ?? []) writer.close();
    this.endListener?.();
  }

  /** @internal The id is taken at once, since a replay skips the first write if that is inside a step. */
  protected writerId({ artifactId }: Pick<ArtifactInit, 'artifactId'>): string {
    return artifactId || (this.isFinished ? '' : this.target.artifactId(false));
  }

  private say(state: TaskState, said: string | Part[] | undefined): Promise<void> {
    const message = said === undefined ? undefined : { parts: toParts(said) };
    return this.emitStatusUpdate({ status: { state, message } });
  }

  /** @internal */
  protected emit(write: () => Promise<void> | void): Promise<void> {
    try {
      if (!this.isFinished) return write() ?? SETTLED;
      this.target.dropped?.();
      // A loop that ignores its signal must not starve the event loop.
      return new Promise((resolve) => setImmediate(resolve));
    } catch (error) {
      this.target.crash(error);
      return SETTLED;
    }
  }
}

const STATES = new Set<string>(Object.values(TaskState));

function metadataOf(metadata: Metadata): Metadata {
  return serialize(metadata) as Metadata;
}

export function toParts(said: string | Part[]): Part[] {
  return typeof said === 'string' ? [{ text: said }] : said;
}

/** Valid parts that share nothing with the skill, which may go on to change its objects. */
function cleanParts(parts: Part[]): Part[] {
  // V8 takes what the validator makes for long-lived, which a token is not (benchmark: stream/concurrent).
  const only: unknown = Array.isArray(parts) && parts.length === 1 && parts[0];
  if (isBareText(only)) return [{ text: only.text }];
  const clean = parseParts(parts, 'parts');
  for (const part of clean) {
    if (part.data !== undefined) part.data = serialize(part.data) ?? null;
    if (part.metadata) part.metadata = metadataOf(part.metadata);
  }
  return clean;
}

/** A message from the agent, with what `init` leaves out filled in. */
export function agentMessage(init: Partial<Message> & { parts: Part[] }): Message {
  const { messageId, parts, metadata, extensions, referenceTaskIds } = init;
  const message: Message = {
    messageId: messageId || randomUUID(),
    role: Role.Agent,
    parts: cleanParts(parts),
  };
  if (metadata) message.metadata = metadataOf(metadata);
  if (extensions) message.extensions = extensions.map(String);
  if (referenceTaskIds) message.referenceTaskIds = referenceTaskIds.map(String);
  return message;
}
