import type { TaskState } from '../protocol/task-state.js';
import { checkDeletion } from './search-rules.js';

/**
 * Names a task. All three fields are part of every lookup. Like every key that a store is given,
 * each is at most 200 characters of `A-Z a-z 0-9 _ - . ~`, whatever the caller sent.
 */
export interface TaskKey {
  /** Several agents may share a store. */
  readonly agent: string;
  /** `TENANT.OWNER`: two keys that hold no dot. Either is empty where the task has none. */
  readonly scope: string;
  /** A UUID. */
  readonly id: string;
}

/** What a task is listed by. */
export interface TaskHead {
  /** The key of the task's context. It never changes. */
  readonly context: string;
  /** The key of the task's skill. It never changes. */
  readonly skill: string;
  readonly state: TaskState;
  /** When the status was set, in microseconds since 1970. */
  readonly updatedAt: number;
}

/** The number of characters that start a commit's data and tell it from any other commit. */
export const TAG_LENGTH = 8;

/**
 * A commit that a reader or a writer has seen. Its number alone does not name it: a failover can
 * lose the latest commits, and others then take their numbers.
 */
export interface LogPosition {
  /** Commits are numbered from 1, and a task's version is the number of its last. */
  readonly version: number;
  /**
   * The first {@link TAG_LENGTH} characters of that commit's data, which are ASCII. An empty tag
   * matches any commit.
   */
  readonly tag: string;
}

/**
 * Due tasks are asked for lane by lane, so that a backlog in one cannot delay another. The lanes
 * are `urgent` (lapsed leases, webhooks), `wakes` (suspended runs that are to go on) and
 * `background` (expired pauses, compaction).
 */
export type DueLane = 'urgent' | 'wakes' | 'background';

/**
 * One addition to a task's log, with all that changes along with it. Every text in it is opaque to
 * the store: well-formed, not empty, with no NUL and no line break.
 */
export interface Commit {
  readonly key: TaskKey;
  /**
   * The last commit that the writer has seen. The new one is stale unless that is still the task's
   * last. Without it the commit creates the task, and is stale if the task exists.
   */
  readonly after?: LogPosition;
  readonly data: string;
  /** Whether it changes who runs the task, or what it waits for. See `overtakes`. */
  readonly control: boolean;
  /**
   * The commit may land behind later ones, provided that `after` is still in the log and that no
   * `control` commit follows it. So a cancel from another replica is not starved by a turn that
   * streams without a break.
   */
  readonly overtakes?: boolean;
  /** Replaces the head. A commit that creates a task has one. */
  readonly head?: TaskHead;
  /** Replaces the task's summary, of at most 16 kB, which listings give out in place of its log. */
  readonly summary?: string;
  /**
   * Texts to keep beside the log under these names, such as the bytes of a file. Only `readBlobs`
   * gives them out, so keep them where reading a log or a page does not load them. Each may be
   * many megabytes. A name is a key, and is not used twice in a task.
   */
  readonly blobs?: readonly { readonly name: string; readonly data: string }[];
  /** The data holds the whole task, so that a reader can start here and skip what came before. */
  readonly snapshot?: boolean;
  /**
   * Deletes the commits numbered below `before`, and the named blobs. `before` is the number of a
   * `snapshot` commit, which may be this one. Their space must really be freed: they can hold
   * credentials. A commit with `trim` or `snapshot` never has `overtakes`.
   */
  readonly trim?: { readonly before: number; readonly blobs: readonly string[] };
  /**
   * When `due` is to name the task, counted on the store's clock. It replaces the earlier time, in
   * whichever lane. `null` is never, and leaving it out changes nothing.
   */
  readonly due?: { readonly inMs: number; readonly lane: DueLane } | null;
  /**
   * With `hold` the task is kept whatever its age. With `restart` it is kept for the store's
   * retention from now on, and then goes, also if it has a due time. Leaving it out changes
   * nothing. A commit that creates a task has one.
   */
  readonly retention?: 'hold' | 'restart';
  /**
   * For a new task: unless a task that still exists made the same claim, for the same agent and
   * scope, within its `ttlMs`, this task makes it. Otherwise nothing is written.
   */
  readonly claim?: { readonly key: string; readonly ttlMs: number };
  /** For a new task: nothing is written if the scope has this many in a state that is not final. */
  readonly maxUnfinished?: number;
  /** It adds a caller's data to an existing task, and a store with no room may answer `full`. */
  readonly refusable?: boolean;
}

/** What became of a commit. Only `stored` wrote anything. */
export type AppendResult =
  /** With `crowded`, a store that is short of room asks for the task's log to be compacted now. */
  | { readonly outcome: 'stored'; readonly version: number; readonly crowded?: boolean }
  /** `after` is not the task's last commit, the task is gone, or a new task exists already. */
  | { readonly outcome: 'stale' }
  /** The claim belongs to the task `id`. This is checked before `maxUnfinished`. */
  | { readonly outcome: 'duplicate'; readonly id: string }
  /** The commit is one too many for its scope, or for the store. */
  | { readonly outcome: 'full'; readonly limit: 'scope' | 'store' }
  /**
   * The store works, and will not take this one commit: it is too large for the backend, say, or
   * the task's data is damaged. `reason` is logged, so it must hold none of the commit's data.
   */
  | { readonly outcome: 'refused'; readonly reason: string };

/** Where to read a task's log from. */
export interface LogCursor {
  readonly key: TaskKey;
  /**
   * A position gives the commits after it. `'snapshot'` gives them from the latest `snapshot`
   * commit on, or from the first if there is none. `'oldest'` gives all that have not been trimmed.
   */
  readonly from: LogPosition | 'snapshot' | 'oldest';
}

/** A stretch of a task's log. */
export interface LogPage {
  /** The task's version. The reader asks again until it has got that far. */
  readonly version: number;
  /** The number of the first of `commits`, or the one that it would have if there are none. */
  readonly first: number;
  /** The `data` of consecutive commits. */
  readonly commits: string[];
  /**
   * Set if the cursor's position is not in the log: it was trimmed, is past the end, or has another
   * tag. The page is then the one that `'snapshot'` gives.
   */
  readonly restarted?: boolean;
  /** The size of the next commit, on the page at which the call's `maxBytes` ran out. */
  readonly nextBytes?: number;
}

/** A place in the order of a listing: by `updatedAt` and then `id`, both descending. */
export interface ListPosition {
  readonly updatedAt: number;
  readonly id: string;
}

/** Selects tasks of one scope, for their owner. */
export interface TaskQuery {
  readonly agent: string;
  readonly scope: string;
  readonly context?: string;
  readonly state?: TaskState;
  /** Only tasks whose `updatedAt` is this or later. */
  readonly updatedSince?: number;
  /** Only tasks that come after this one in the order. */
  readonly before?: ListPosition;
  readonly limit: number;
  /** Whether `total` is needed. */
  readonly count: boolean;
  /** The caller will read the logs of the tasks that have no summary. See {@link ListedTask.log}. */
  readonly withLogs?: boolean;
}

/** Selects an agent's tasks across owners, for trusted code. Each field that is given must match. */
export interface TaskSearch {
  readonly agent: string;
  readonly id?: string;
  /** The two halves of a scope. The empty key selects the tasks that have none. */
  readonly tenant?: string;
  readonly owner?: string;
  readonly skill?: string;
  readonly state?: TaskState;
  /** Only tasks that come after this one in the order. With an empty `id`, all that are older. */
  readonly before?: ListPosition;
  readonly limit: number;
}

/** The most that a listing gives of one task's log, counted in UTF-8 or in characters. */
export const LISTED_LOG_BYTES = 16_000;

/** A task in a listing. Its cost is bounded, whatever its log and its blobs hold. */
export interface ListedTask {
  readonly key: TaskKey;
  readonly state: TaskState;
  readonly updatedAt: number;
  readonly version: number;
  /** The latest `summary` that a commit gave, if any did. */
  readonly summary?: string;
  /**
   * The `data` of every commit, from the first to `version`. A store may always leave it out, and
   * giving it saves the caller a `read`. It is only for a query `withLogs`, and a task that has no
   * summary and a log of at most {@link LISTED_LOG_BYTES}.
   */
  readonly log?: string[];
}

/** The answer to a {@link TaskQuery}. */
export interface TaskPage {
  readonly tasks: ListedTask[];
  /** How many tasks match, `before` and `limit` aside. Anything when `count` is false. */
  readonly total: number;
}

const DELETE_SIZE = 100;

/**
 * Keeps each task as a log of commits. It is also the injection token of an agent's store.
 *
 * A store knows nothing of the protocol: turns, leases, steps and webhooks are all entries in the
 * log. When it cannot answer it rejects, promptly, and the agent answers 503. A fault of one task
 * is never a reason to reject a call that also serves others.
 */
export abstract class TaskStore {
  /**
   * Applies commits, each atomically and on its own, and resolves once they are as durable as the
   * store gets. Results are in the order of `commits`, which holds at most one for a task. After a
   * rejection any of them may have been stored.
   */
  abstract append(commits: readonly Commit[]): Promise<AppendResult[]>;

  /**
   * A page for each cursor, or `undefined` for no such task, or an error for a task whose data
   * cannot be read.
   *
   * The commits of all pages together are at most `maxBytes`, counted in UTF-8 or in characters.
   * Cursors are served in order. At the first commit that does not fit, its page gets `nextBytes`,
   * and the pages after it get no commits.
   */
  abstract read(
    cursors: readonly LogCursor[],
    maxBytes: number,
  ): Promise<(LogPage | Error | undefined)[]>;

  /** A task's blobs, in the order of `names`, with `undefined` for one that does not exist. */
  abstract readBlobs(key: TaskKey, names: readonly string[]): Promise<(string | undefined)[]>;

  /** One page of a scope's tasks. */
  abstract list(query: TaskQuery): Promise<TaskPage>;

  /** One page of tasks across owners, in the order of a listing. */
  abstract search(search: TaskSearch): Promise<ListedTask[]>;

  /**
   * Deletes tasks, in any state, with every trace of them: logs, blobs, claims, due times, and their
   * place in the count of unfinished tasks. Their watchers are told. A missing task is no error.
   */
  abstract delete(keys: readonly TaskKey[]): Promise<void>;

  /** Up to `limit` of an agent's tasks whose due time in this lane has passed, with their versions. */
  abstract due(
    agent: string,
    lane: DueLane,
    limit: number,
  ): Promise<{ readonly key: TaskKey; readonly version: number }[]>;

  /**
   * Calls `listener` soon after a task's log changes, with its version, or `Infinity` if that is
   * unknown, as after a deletion or a reconnection. It is a hint: the engine also polls. It is
   * called for every turn, so it must be cheap. Returns the function that stops it.
   */
  abstract watch(key: TaskKey, listener: (version: number) => void): () => void;

  /**
   * Resolves if the store can take a write now, and leaves no task behind. It rejects for a store
   * that is down, read-only or out of space. The health check calls it.
   */
  abstract checkWritable(): Promise<void>;

  /**
   * The store's clock, in microseconds since 1970. A store that processes on several machines share
   * needs it: they stamp statuses by it, so that their own clocks need not agree.
   */
  now?(): Promise<number>;

  /**
   * For a store that drops finished tasks early when it is short of room. It calls `listener` for
   * each, so that the agent can log and count them. Returns the function that stops it.
   */
  watchEvictions?(listener: (key: TaskKey) => void): () => void;

  /** Called at boot, once by each agent that uses the store. A rejection stops the app. */
  open?(): Promise<void>;

  /** Called once for each `open`, after the agent's last write. */
  close?(): Promise<void>;

  /**
   * Deletes every task that a search selects, such as all of an owner's, and says how many. It
   * rejects for a filter that is unknown or `undefined`.
   */
  async deleteAll(search: Omit<TaskSearch, 'limit'>): Promise<number> {
    checkDeletion(search);
    for (let count = 0; ;) {
      const tasks = await this.search({ ...search, limit: DELETE_SIZE });
      if (tasks.length === 0) return count;
      await this.delete(tasks.map(({ key }) => key));
      count += tasks.length;
    }
  }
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
