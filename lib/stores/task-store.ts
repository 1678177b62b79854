import type { TaskState } from '../protocol/task-state.js';

/**
 * Names a task. All three fields are part of every lookup. Like every key that a store is given,
 * each is at most 200 characters of `A-Z a-z 0-9 _ - . ~`, whatever the caller sent.
 */
export interface TaskKey {
  /** Several agents may share a store. */
  readonly agent: string;
  /** The tenant and owner. */
  readonly scope: string;
  /** A UUID. */
  readonly id: string;
}

/** What a task is listed by. */
export interface TaskHead {
  /** The key of the task's context. It never changes. */
  readonly context: string;
  readonly state: TaskState;
  /** When the status was set, in microseconds since 1970. */
  readonly updatedAt: number;
}

/** One addition to a task's log. Commits are numbered from 1, and a task's version is the last. */
export interface Commit {
  readonly key: TaskKey;
  /** The version that the writer has seen. With 0 the commit creates the task. */
  readonly after: number;
  /** The events, opaque to the store: well-formed text with no NUL and no line break. */
  readonly data: string;
  /**
   * `artifacts` and `progress` are a running turn's output, and `control` is everything else.
   * A listing may leave out `artifacts` commits.
   */
  readonly kind: 'artifacts' | 'progress' | 'control';
  /**
   * A commit is stale unless `after` is the task's version. With this flag it is stale only if a
   * `control` commit came after `after`, and lands at the end of the log. So a cancel from another
   * replica is not starved by a turn that streams without a break.
   */
  readonly overtakes?: boolean;
  /** Replaces the head. Always given with `after: 0`. */
  readonly head?: TaskHead;
  /**
   * When `due` is to name the task, counted on the store's clock: a turn's lease, a pause's
   * time-out. `null` is never, and leaving it out changes nothing. A task is kept while it is
   * unfinished or has a due time; retention counts from the last commit that left it with neither.
   */
  readonly dueInMs?: number | null;
  /**
   * With `after: 0`: unless a task that still exists made the same claim, for the same agent and
   * scope, within its `ttlMs`, this task makes it. Otherwise nothing is written.
   */
  readonly claim?: { readonly key: string; readonly ttlMs: number };
  /** With `after: 0`: nothing is written if the scope has this many unfinished tasks. */
  readonly maxUnfinished?: number;
  /** It adds a caller's data to an existing task, and a store with no room may answer `full`. */
  readonly refusable?: boolean;
}

/** What became of a commit. Only `stored` wrote anything. */
export type AppendResult =
  | { readonly outcome: 'stored'; readonly version: number }
  /** `after` is out of date, the task is gone, or it exists and `after` is 0. */
  | { readonly outcome: 'stale' }
  /** The claim belongs to the task `id`. This is checked before `maxUnfinished`. */
  | { readonly outcome: 'duplicate'; readonly id: string }
  /** The new task is one too many for its scope, or for the store. */
  | { readonly outcome: 'full'; readonly limit: 'scope' | 'store' };

/** A position in a task's log. */
export interface LogCursor {
  readonly key: TaskKey;
  readonly after: number;
}

/** Selects tasks of one scope, ordered by `updatedAt` and then `id`, both descending. */
export interface TaskQuery {
  readonly agent: string;
  readonly scope: string;
  readonly context?: string;
  readonly state?: TaskState;
  /** Only tasks whose `updatedAt` is this or later. */
  readonly updatedSince?: number;
  /** Only tasks that come after this one in the order. */
  readonly before?: { readonly updatedAt: number; readonly id: string };
  readonly limit: number;
  /** Whether `artifacts` commits are needed. */
  readonly artifacts: boolean;
  /** Whether `total` is needed. */
  readonly count: boolean;
}

/** The answer to a {@link TaskQuery}. */
export interface TaskPage {
  readonly tasks: { readonly id: string; readonly updatedAt: number; readonly log: string[] }[];
  /** How many tasks match, `before` and `limit` aside. Anything when `count` is false. */
  readonly total: number;
}

/**
 * Keeps each task as an append-only log. It is also the injection token of an agent's store.
 *
 * A store knows nothing of the protocol: turns, leases, steps and webhooks are all entries in the
 * log. When it cannot answer it rejects, promptly, and the agent answers 503.
 */
export abstract class TaskStore {
  /**
   * Applies commits, each atomically and on its own, and resolves once they are as durable as the
   * store gets. Results are in the order of `commits`, which holds at most one for a task.
   */
  abstract append(commits: readonly Commit[]): Promise<AppendResult[]>;

  /** For each cursor, the `data` of the later commits in order; `undefined` for no such task. */
  abstract read(cursors: readonly LogCursor[]): Promise<(string[] | undefined)[]>;

  /** One page of tasks, with their logs. */
  abstract list(query: TaskQuery): Promise<TaskPage>;

  /** Up to `limit` of an agent's tasks whose due time has passed, with `after` at their version. */
  abstract due(agent: string, limit: number): Promise<LogCursor[]>;

  /**
   * Calls `listener` soon after a task's log grows, with its version, or `Infinity` if that is
   * unknown. It is a hint: the engine also polls. It is called for every turn, so it must be cheap.
   * Returns the function that stops it.
   */
  abstract watch(key: TaskKey, listener: (version: number) => void): () => void;

  /** Called at boot, once by each agent that uses the store. A rejection stops the app. */
  open?(): Promise<void>;

  /** Called once for each `open`, after the agent's last write. */
  close?(): Promise<void>;
}

/** Stored data has a format that this release does not know. It is left untouched. */
export class StoreFormatError extends Error {
  override readonly name = 'StoreFormatError';

  constructor(what: string, found: number, known: number) {
    super(
      `${what} has format ${found}, and this release of a2a-nest reads up to format ${known}. ` +
        'Upgrade a2a-nest; the data was left untouched.',
    );
  }
}
