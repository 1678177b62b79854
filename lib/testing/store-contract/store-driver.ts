import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { TaskState } from '../../protocol/task-state.js';
import type {
  AppendResult,
  Commit,
  TaskHead,
  TaskKey,
  TaskQuery,
  TaskStore,
} from '../../stores/task-store.js';

/** Tests by the behaviour that they show. */
export type Cases = Record<string, (driver: StoreDriver) => Promise<void>>;

/** A time of 16 digits, which shows up a store that rounds to milliseconds or to 14 digits. */
export const T0 = 1_790_000_000_123_456;
export const HOUR = 3_600_000;
export const STALE = { outcome: 'stale' };

const PATIENCE_MS = 10_000;

export const stored = (version: number) => ({ outcome: 'stored', version });

export function head(state: TaskState, updatedAt = T0, context = 'context'): TaskHead {
  return { context, state, updatedAt };
}

/** A `control` commit, whose data is its number. */
export function commit(key: TaskKey, after: number, more: Partial<Commit> = {}): Commit {
  const first = after === 0 ? { head: head(TaskState.Working) } : {};
  return { key, after, kind: 'control', data: `${after + 1}`, ...first, ...more };
}

/** Deep equality that takes no notice of prototypes, which differ across jest's sandbox. */
export function same(actual: unknown, expected: unknown, message?: string): void {
  assert.deepEqual(structuredClone(actual), structuredClone(expected), message);
}

export async function until(what: string, condition: () => unknown): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `Waited ${PATIENCE_MS} ms in vain until ${what}.`);
    await sleep(20);
  }
}

/** One test's short way to call a store, as an agent of its own. */
export class StoreDriver {
  readonly agent = `agent-${randomUUID()}`;

  constructor(
    readonly store: TaskStore,
    /** The store of a second process, or the same one. */
    readonly replica: TaskStore,
  ) {}

  key(more: Partial<TaskKey> = {}): TaskKey {
    return { agent: this.agent, scope: 'scope', id: randomUUID(), ...more };
  }

  async append(key: TaskKey, after: number, more?: Partial<Commit>): Promise<AppendResult> {
    const results = await this.store.append([commit(key, after, more)]);
    assert.equal(results.length, 1);
    return results[0]!;
  }

  /** Appends a commit that has to be stored. */
  async put(key: TaskKey, after: number, more?: Partial<Commit>): Promise<void> {
    same(await this.append(key, after, more), stored(after + 1));
  }

  async create(more?: Partial<Commit>, key = this.key()): Promise<TaskKey> {
    await this.put(key, 0, more);
    return key;
  }

  /** Sends the commits at once, each in a call of its own, through both replicas. */
  async race(commits: Commit[]): Promise<AppendResult[]> {
    const calls = commits.map((one, at) => (at % 2 ? this.replica : this.store).append([one]));
    return (await Promise.all(calls)).flat();
  }

  async log(key: TaskKey, after = 0): Promise<string[] | undefined> {
    return (await this.replica.read([{ key, after }]))[0];
  }

  list(more: Partial<TaskQuery> = {}) {
    const { agent } = this;
    const query = { agent, scope: 'scope', limit: 100, artifacts: true, count: true, ...more };
    return this.replica.list(query);
  }

  async listed(more?: Partial<TaskQuery>): Promise<string[]> {
    return (await this.list(more)).tasks.map(({ id }) => id);
  }

  due(limit = 100) {
    return this.replica.due(this.agent, limit);
  }
}
