import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { TaskState } from '../../protocol/task-state.js';
import {
  TAG_LENGTH,
  type AppendResult,
  type Commit,
  type DueLane,
  type LogCursor,
  type LogPage,
  type LogPosition,
  type TaskHead,
  type TaskKey,
  type TaskQuery,
  type TaskSearch,
  type TaskStore,
} from '../../stores/task-store.js';

/** Tests by the behaviour that they show. */
export type Cases<Store extends TaskStore = TaskStore> = Record<
  string,
  (driver: StoreDriver<Store>) => Promise<void>
>;

/** What sets a test's commit apart. Its `data` is given without the tag. */
export type CommitFields = Partial<Commit> & { readonly tag?: string };

/** A time of 16 digits, which shows up a store that rounds to milliseconds or to 14 digits. */
export const T0 = 1_790_000_000_123_456;
export const HOUR = 3_600_000;
export const STALE = { outcome: 'stale' };
/** The scope of a test's tasks, unless it names another. */
const SCOPE = 'tenant.owner';
export const OTHER = 'tenant.other';

/** Texts that a store would change if it parsed, escaped, trimmed or normalised them. */
export const AWKWARD_TEXTS = [
  String.raw`{"z":1.0, "a":"\u0000\ud800\n", "z":1e400}`,
  `'; DROP TABLE tasks; -- $1 ? %s {a,b} "\\" \t\u0001\u007f`,
  '\ufeff é e\u0301 日本語 😀 \uffff ',
  'NULL',
  '007',
];

const PATIENCE_MS = 10_000;
const READ_BYTES = 4_000_000;

export const stored = (version: number) => ({ outcome: 'stored', version });

export const times = <T>(length: number, make: (at: number) => T) =>
  Array.from({ length }, (_, at) => make(at));

export function head(
  state: TaskState,
  updatedAt = T0,
  context = 'context',
  skill = 'skill',
): TaskHead {
  return { context, skill, state, updatedAt };
}

export const dueIn = (inMs: number, lane: DueLane = 'urgent') => ({ inMs, lane });

/** The fields of a commit that completes a task and starts its retention. */
export function finished(updatedAt = T0): CommitFields {
  return { head: head(TaskState.Completed, updatedAt), retention: 'restart' };
}

/** The fields of a snapshot that is numbered `version` and replaces all before it. */
export function compaction(version: number, blobs: string[] = []): CommitFields {
  return { control: false, snapshot: true, trim: { before: version, blobs } };
}

/** The position of a commit. Unless a test chooses its tag, that is made of its number. */
export function position(
  version: number,
  tag = `${version}`.padStart(TAG_LENGTH, 't'),
): LogPosition {
  return { version, tag };
}

/** A `control` commit, whose data is a tag and its number. After 0, it creates a held task. */
export function commit(key: TaskKey, after: number | LogPosition, more: CommitFields = {}): Commit {
  const seen = typeof after === 'number' ? position(after) : after;
  const next = position(seen.version + 1);
  const { tag = next.tag, data = `${next.version}`, ...rest } = more;
  const start: Partial<Commit> =
    after === 0 ? { head: head(TaskState.Working), retention: 'hold' } : { after: seen };
  return { key, control: true, data: tag + data, ...start, ...rest };
}

/**
 * Deep equality that takes no notice of prototypes, which differ across jest's sandbox, or of
 * properties that are `undefined` or `false`, which a store may as well leave out.
 */
export function same(actual: unknown, expected: unknown, message?: string): void {
  assert.deepEqual(plain(actual), plain(expected), message);
}

function plain(value: unknown): unknown {
  if (Array.isArray(value)) return Array.from(value, plain);
  if (typeof value !== 'object' || value === null) return value;
  const set = Object.entries(value).filter(([, one]) => one !== undefined && one !== false);
  return Object.fromEntries(set.map(([name, one]) => [name, plain(one)]));
}

export async function until(what: string, condition: () => unknown): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `Waited ${PATIENCE_MS} ms in vain until ${what}.`);
    await sleep(20);
  }
}

/** One test's short way to call a store, as an agent of its own. */
export class StoreDriver<Store extends TaskStore = TaskStore> {
  readonly agent = `agent-${randomUUID()}`;

  constructor(
    readonly store: Store,
    /** The store of a second process, or the same one. */
    readonly replica: TaskStore,
  ) {}

  key(more: Partial<TaskKey> = {}): TaskKey {
    return { agent: this.agent, scope: SCOPE, id: randomUUID(), ...more };
  }

  async append(
    key: TaskKey,
    after: number | LogPosition,
    more?: CommitFields,
  ): Promise<AppendResult> {
    const results = await this.store.append([commit(key, after, more)]);
    assert.equal(results.length, 1);
    return results[0]!;
  }

  /** Appends a commit that has to be stored. */
  async put(key: TaskKey, after: number, more?: CommitFields): Promise<void> {
    same({ ...(await this.append(key, after, more)), crowded: false }, stored(after + 1));
  }

  async create(more?: CommitFields, key = this.key()): Promise<TaskKey> {
    await this.put(key, 0, more);
    return key;
  }

  /** Sends the commits at once, each in a call of its own, through both replicas. */
  async race(commits: Commit[]): Promise<AppendResult[]> {
    const calls = commits.map((one, at) => (at % 2 ? this.replica : this.store).append([one]));
    return (await Promise.all(calls)).flat();
  }

  /** Reads pages, none of which may be an error, and takes the tags off their commits. */
  async read(cursors: LogCursor[], maxBytes = READ_BYTES): Promise<(LogPage | undefined)[]> {
    return (await this.replica.read(cursors, maxBytes)).map((page) => {
      if (!page) return page;
      if (!('commits' in page)) throw page;
      return { ...page, commits: page.commits.map((data) => data.slice(TAG_LENGTH)) };
    });
  }

  async page(key: TaskKey, from: LogCursor['from'], maxBytes?: number) {
    return (await this.read([{ key, from }], maxBytes))[0];
  }

  /** The commits after the one numbered `after`, or else all that have not been trimmed. */
  async log(key: TaskKey, after = 0): Promise<string[] | undefined> {
    return (await this.page(key, after === 0 ? 'oldest' : position(after, '')))?.commits;
  }

  async logs(keys: TaskKey[]): Promise<(string[] | undefined)[]> {
    const pages = await this.read(keys.map((key) => ({ key, from: 'oldest' })));
    return pages.map((page) => page?.commits);
  }

  list(more: Partial<TaskQuery> = {}) {
    return this.replica.list({ agent: this.agent, scope: SCOPE, limit: 100, count: true, ...more });
  }

  async listed(more?: Partial<TaskQuery>): Promise<string[]> {
    return (await this.list(more)).tasks.map(({ key }) => key.id);
  }

  search(more: Partial<TaskSearch> = {}) {
    return this.replica.search({ agent: this.agent, limit: 100, ...more });
  }

  async found(more?: Partial<TaskSearch>): Promise<TaskKey[]> {
    return (await this.search(more)).map(({ key }) => key);
  }

  due(lane: DueLane = 'urgent', limit = 100) {
    return this.replica.due(this.agent, lane, limit);
  }
}
