import type { Dialect } from '../dialect.js';
import { isObject } from '../json.js';
import type { UnaryOperation, UnaryResults } from '../requests.js';
import type {
  Artifact,
  Task,
  TaskArtifactUpdateEvent,
  TaskPushNotificationConfig,
  TaskStatus,
  TaskStatusUpdateEvent,
} from '../types.js';
import type { Spelling } from './spelling.js';

/** A dialect's `result`, from its writer of each operation. */
export function resultWriter(writers: {
  [O in UnaryOperation]: (result: UnaryResults[O]) => unknown;
}): Dialect['result'] {
  return (operation, result) => writers[operation](result);
}

/** 0.3 data is always an object, so any other value goes inside one, as the official SDKs do it. */
export function writeData(data: unknown): object {
  return isObject(data) ? data : { value: data };
}

// `kind` is undefined in ProtoJSON, which has no such field.

export function writeTask(task: Task, spelling: Spelling, kind?: string): object {
  return {
    kind,
    id: task.id,
    contextId: task.contextId,
    status: writeStatus(task.status, spelling),
    artifacts: task.artifacts?.map((artifact) => writeArtifact(artifact, spelling)),
    history: task.history?.map(spelling.writeMessage),
    metadata: task.metadata,
  };
}

export function writeStatusUpdate(
  { taskId, contextId, status, metadata }: TaskStatusUpdateEvent,
  final: boolean,
  spelling: Spelling,
  kind?: string,
): object {
  return { kind, taskId, contextId, status: writeStatus(status, spelling), final, metadata };
}

export function writeArtifactUpdate(
  { taskId, contextId, artifact, append, lastChunk, metadata }: TaskArtifactUpdateEvent,
  spelling: Spelling,
  kind?: string,
): object {
  const written = writeArtifact(artifact, spelling);
  return { kind, taskId, contextId, artifact: written, append, lastChunk, metadata };
}

/** Writes a 0.3 `PushNotificationConfig`. */
export function writeWebhook(config: TaskPushNotificationConfig): object {
  const { id, url, token, authentication } = config;
  return {
    id,
    url,
    token,
    authentication: authentication && {
      schemes: [authentication.scheme],
      credentials: authentication.credentials,
    },
  };
}

function writeStatus({ state, message, timestamp }: TaskStatus, spelling: Spelling): object {
  return {
    state: spelling.writeState(state),
    message: message && spelling.writeMessage(message),
    timestamp,
  };
}

function writeArtifact(artifact: Artifact, spelling: Spelling): object {
  return { ...artifact, parts: artifact.parts.map(spelling.writePart) };
}
