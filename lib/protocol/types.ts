import type { TaskState } from './task-state.js';

/** A version of the A2A protocol that an agent can serve. */
export type ProtocolVersion = '1.0' | '0.3';

/** Free-form JSON that travels beside a message, part, artifact or event. */
export type Metadata = Record<string, unknown>;

/** Who wrote a message. */
export const Role = { User: 'ROLE_USER', Agent: 'ROLE_AGENT' } as const;
export type Role = (typeof Role)[keyof typeof Role];

/** One piece of content. Exactly one of `text`, `raw`, `url` and `data` is set. */
export interface Part {
  text?: string;
  /** A file's bytes, in base64. */
  raw?: string;
  /** Where a file can be fetched. The module never fetches it. */
  url?: string;
  /** Any JSON value. */
  data?: unknown;
  filename?: string;
  mediaType?: string;
  metadata?: Metadata;
}

/** One utterance of the user or the agent. */
export interface Message {
  messageId: string;
  role: Role;
  parts: Part[];
  contextId?: string;
  taskId?: string;
  metadata?: Metadata;
  extensions?: string[];
  referenceTaskIds?: string[];
}

/** An output of a task. */
export interface Artifact {
  artifactId: string;
  parts: Part[];
  name?: string;
  description?: string;
  metadata?: Metadata;
  extensions?: string[];
}

/** A task's state, when it was reached, and what the agent said about it. */
export interface TaskStatus {
  state: TaskState;
  message?: Message;
  timestamp?: string;
}

/** A unit of work, as clients see it. */
export interface Task {
  id: string;
  contextId: string;
  status: TaskStatus;
  artifacts?: Artifact[];
  history?: Message[];
  metadata?: Metadata;
}

/** Tells that a task's status changed. */
export interface TaskStatusUpdateEvent {
  taskId: string;
  contextId: string;
  status: TaskStatus;
  metadata?: Metadata;
}

/** Carries an artifact, or with `append` one more chunk of it. */
export interface TaskArtifactUpdateEvent {
  taskId: string;
  contextId: string;
  artifact: Artifact;
  append?: boolean;
  lastChunk?: boolean;
  metadata?: Metadata;
}

/** The answer to a send. Exactly one field is set. */
export interface SendMessageResponse {
  task?: Task;
  message?: Message;
}

/** One event of a stream, and the body of a webhook call. Exactly one field is set. */
export interface StreamResponse extends SendMessageResponse {
  statusUpdate?: TaskStatusUpdateEvent;
  artifactUpdate?: TaskArtifactUpdateEvent;
}

/** A webhook that is told of a task's events. */
export interface TaskPushNotificationConfig {
  url: string;
  id?: string;
  taskId?: string;
  tenant?: string;
  token?: string;
  authentication?: { scheme: string; credentials?: string };
}
