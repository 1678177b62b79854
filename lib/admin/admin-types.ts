import type { TaskState } from '../protocol/task-state.js';
import type { Artifact, Message, Metadata, Part, TaskStatus } from '../protocol/types.js';

/* Every result is plain JSON, and every time is in ISO 8601. */

/** Selects tasks. Each field that is given must match. */
export interface AdminFilter {
  /** `null` selects the tasks of anonymous callers. */
  owner?: string | null;
  /** `null` selects the tasks that have no tenant. */
  tenant?: string | null;
  /** The id that the skill had when the task began. */
  skillId?: string;
  /** Only tasks whose status is older than this. */
  before?: Date | string;
}

/** The argument of `A2AAdmin.list`. */
export interface AdminQuery extends AdminFilter {
  state?: TaskState;
  /** From 1 to 100. Default 50. */
  pageSize?: number;
  pageToken?: string;
}

/** One thing that a task waits for. */
export interface AdminWait {
  /**
   * A wait of the run; the caller's `input` or `authorization`, after `inputRequired` or
   * `authRequired`; or its `turn`, which has no worker or no place yet.
   */
  kind: 'ask' | 'waitFor' | 'sleep' | 'input' | 'authorization' | 'turn';
  /** The name that the skill gave it. For a `waitFor` it is the signal's name. */
  name?: string;
  /** When it ends by itself. */
  until?: string;
}

/** A task in a listing. */
export interface AdminTask {
  id: string;
  contextId: string;
  owner?: string;
  tenant?: string;
  skillId: string;
  state: TaskState;
  createdAt: string;
  /** When its status was set. */
  updatedAt: string;
  /** Empty for a task that is running or has finished. A listing gives the first ten. */
  waitsFor: AdminWait[];
}

/** Tasks by the time of their status, newest first. */
export interface AdminPage {
  tasks: AdminTask[];
  /** Empty on the last page. */
  nextPageToken: string;
}

/** How many tasks are in each state. Counting stops at 1,000, and `hasMore` then says that there are more. */
export type AdminCounts = Record<TaskState, { count: number; hasMore: boolean }>;

/** What is kept of an error. Its other properties are not, since they can hold credentials. */
export interface AdminError {
  name: string;
  message: string;
  code?: string | number;
  status?: string | number;
  stack?: string;
  cause?: AdminError;
}

/** How a step, a stream or a wait ended. */
export interface AdminJournalEntry {
  kind: 'step' | 'stream' | 'ask' | 'waitFor' | 'sleep';
  name: string;
  /** Set for a step whose result is for every run of the task. */
  scope?: 'task';
  value?: unknown;
  error?: AdminError;
  timedOut?: boolean;
  /** How often a step was tried. */
  attempts?: number;
}

/** An attempt at a turn, a step or a wait, on a task's timeline. */
export interface AdminSpan {
  /**
   * An `attempt` at the step of that name failed, and a `backoff` is the pause before the next. A
   * `signal` did not fit the schema of the wait of that name, and was dropped.
   */
  kind: 'turn' | 'attempt' | 'backoff' | 'signal' | AdminJournalEntry['kind'];
  /** The name that the skill gave it, or `Turn 1` and so on. */
  name: string;
  startedAt: string;
  /** Absent while it is under way. */
  endedAt?: string;
  /** Up to now, if it is under way. */
  durationMs: number;
  /**
   * A turn ends in a state, or is `suspended`, `lost` with its process, or `handed-over` at a shutdown.
   * A wait is `withdrawn` if its task ended first. A step is `interrupted` if its turn did, so its
   * work may or may not have been done.
   */
  outcome:
    | 'running'
    | 'waiting'
    | 'done'
    | 'failed'
    | 'timed-out'
    | 'withdrawn'
    | 'interrupted'
    | 'suspended'
    | 'lost'
    | 'handed-over'
    | 'completed'
    | 'canceled'
    | 'rejected'
    | 'input-required'
    | 'auth-required';
  /** The message of its error. */
  error?: string;
}

/** How far a webhook has got. Its token, its credentials and its URL's path and query are left out. */
export interface AdminWebhook {
  id: string;
  /** The scheme, host and port of its URL. */
  origin: string;
  /** The task's events that it has yet to be sent. */
  pendingEvents: number;
  failedCalls: number;
  /** The notifications that it will never get. */
  givenUp: number;
  lastFailure?: { reason: string; at: string };
}

/** A part. A file has `size` in place of its bytes. */
export type AdminPart = Omit<Part, 'raw'> & { size?: number };

type WithAdminParts<T> = Omit<T, 'parts'> & { parts: AdminPart[] };

/** All that is known of one task. */
export interface AdminTaskDetails extends AdminTask {
  skillVersion: number;
  /** What the caller is shown. */
  status: Omit<TaskStatus, 'message'> & { message?: WithAdminParts<Message> };
  /** The task's messages, oldest first. */
  history: WithAdminParts<Message>[];
  artifacts: WithAdminParts<Artifact>[];
  metadata?: Metadata;
  /** What really ended a failed task: the error that its skill threw, or else its status message. */
  failure?: AdminError;
  /** The latest run's steps and waits. Compaction drops them once the task has completed. */
  journal: AdminJournalEntry[];
  /** How often the latest turn has been started. */
  attempts: number;
  /** Oldest first. */
  timeline: AdminSpan[];
  /** How many older spans a long task has dropped. */
  droppedSpans: number;
  /** The signals that no wait has taken. */
  signals: { name: string; at: string; data?: unknown }[];
  webhooks: AdminWebhook[];
  /** The id of the task that this one retries, and of the one that retries it. */
  retryOf?: string;
  retriedAs?: string;
  /** Why `retry` would be refused. Absent if it would not. */
  retryRefusal?: string;
  /** What `retry` would do with `rewind`. Absent if that would be refused, or make no difference. */
  rewind?: AdminRewind;
}

/** A failure or a time-out after which the skill went on to finish other steps. */
export interface AdminRewind {
  /** The name of the step, the wait or the call that would be tried again. */
  to: string;
  /** The names of the steps that finished after it. What they did is not undone, and may be done again. */
  steps: string[];
}

/** The last argument of each change. */
export interface AdminOptions {
  /** Who makes the change. Its event on the bus has this as `by`. */
  by?: string;
}

/** The options of `A2AAdmin.retry`. */
export interface AdminRetryOptions extends AdminOptions {
  /** Goes back to the failure that `inspect` names in `rewind`, though steps have finished since. */
  rewind?: boolean;
}

/** Whose tasks `A2AAdmin.erase` removes. */
export interface AdminErasure {
  owner: string;
  /** Without it, the owner's tasks under every tenant go. `null` selects those that have none. */
  tenant?: string | null;
}
