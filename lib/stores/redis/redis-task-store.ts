import type { Cluster, Redis } from 'ioredis';
import { checkNames } from '../../protocol/option-rules.js';
import { ttlMs } from '../commit-rules.js';
import {
  TaskStore,
  type AppendResult,
  type Commit,
  type LogCursor,
  type TaskKey,
  type TaskPage,
  type TaskQuery,
} from '../task-store.js';
import { Watchers } from '../watchers.js';
import { Layout, sortableTime } from './layout.js';
import { RedisConnection } from './redis-connection.js';

/** Options of {@link RedisTaskStore}. */
export interface RedisTaskStoreOptions {
  /** Starts every key, after the client's own `keyPrefix`. The default is `a2a`. */
  prefix?: string;
  /** How long a finished task is kept: 24 hours by default, and for ever with 0. */
  ttlSeconds?: number;
}

type AppendReply = number | 'stale' | 'full' | [claimant: string];
type ListReply = [total: number, tasks: [id: string, time: string, log: string][]];
type DueReply = [scope: string, id: string, version: number, dueAt: number][];

/**
 * Keeps tasks in Redis or Redis Cluster, for any number of replicas. It takes the settings of the
 * client that it is given and opens connections of its own, so that client stays the app's.
 */
export class RedisTaskStore extends TaskStore {
  private readonly layout: Layout;
  private readonly appendArgs: string[];
  private readonly watchers = new Watchers();
  private connection: RedisConnection | undefined;
  private agents = 0;

  constructor(
    private readonly client: Redis | Cluster,
    options: RedisTaskStoreOptions = {},
  ) {
    super();
    checkNames('RedisTaskStore', options, ['prefix', 'ttlSeconds']);
    const { prefix = 'a2a', ttlSeconds } = options;
    if (typeof client?.defineCommand !== 'function') {
      throw new TypeError(
        'RedisTaskStore takes an ioredis client: new Redis(url) or new Cluster(nodes).',
      );
    }
    this.layout = new Layout(`${client.options.keyPrefix ?? ''}${prefix}`);
    if (typeof prefix !== 'string' || this.layout.prefix.includes('{}')) {
      throw new TypeError('prefix must be a string without {}, which would undo its hash tags.');
    }
    const ttl = ttlMs(ttlSeconds);
    this.appendArgs = [`${ttl === Infinity ? 0 : ttl}`, this.layout.channel];
  }

  override async open(): Promise<void> {
    this.connection ??= new RedisConnection(this.client, this.layout, this.watchers);
    this.agents++;
    try {
      await this.connection.ready;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  override async close(): Promise<void> {
    if (this.agents === 0 || --this.agents > 0) return;
    this.connection?.close();
    this.connection = undefined;
  }

  async append(commits: readonly Commit[]): Promise<AppendResult[]> {
    const items = commits.map(({ key, head, claim, ...commit }) => ({
      ...this.layout.place(key),
      id: key.id,
      after: commit.after,
      kind: commit.kind,
      overtakes: commit.overtakes,
      dueInMs: commit.dueInMs,
      context: head?.context,
      state: head?.state,
      time: head && sortableTime(head.updatedAt),
      claim: claim?.key,
      claimMs: claim && finite(claim.ttlMs),
      maxUnfinished: commit.maxUnfinished && finite(commit.maxUnfinished),
    }));
    const replies = await this.opened().run<AppendReply>('appendCommits', items, (indexes) => [
      ...this.appendArgs,
      ...indexes.map((index) => commits[index]!.data),
    ]);
    return replies.map(toAppendResult);
  }

  async read(cursors: readonly LogCursor[]): Promise<(string[] | undefined)[]> {
    const items = cursors.map(({ key, after }) => ({
      ...this.layout.place(key),
      id: key.id,
      after: finite(after),
    }));
    const logs = await this.opened().run<string | null>('readLogs', items);
    return logs.map((log) => (typeof log === 'string' ? toLines(log) : undefined));
  }

  async list(query: TaskQuery): Promise<TaskPage> {
    const { before } = query;
    const range = `${query.context ?? ''}:${query.state ?? ''}:`;
    const newest = `(${range}~`;
    const item = {
      ...this.layout.place(query),
      oldest: `[${range}${sortableTime(query.updatedSince ?? 0)}`,
      newest,
      from: before ? `(${range}${sortableTime(before.updatedAt)}:${before.id}` : newest,
      limit: finite(query.limit),
      artifacts: query.artifacts,
    };
    let reply: ListReply | null | undefined;
    while (!reply) [reply] = await this.opened().run<ListReply | null>('listTasks', [item]);
    const [total, tasks] = reply;
    return {
      tasks: tasks.map(([id, time, log]) => ({ id, updatedAt: Number(time), log: toLines(log) })),
      total,
    };
  }

  async due(agent: string, limit: number): Promise<LogCursor[]> {
    const items = this.layout.shards.map((shard) => ({ shard, agent, limit: finite(limit) }));
    const shards = await this.opened().run<DueReply>('findDue', items);
    return shards
      .flat()
      .sort((a, b) => a[3] - b[3])
      .slice(0, limit)
      .map(([scope, id, after]) => ({ key: { agent, scope, id }, after }));
  }

  watch(key: TaskKey, listener: (version: number) => void): () => void {
    return this.watchers.add(key, listener);
  }

  private opened(): RedisConnection {
    if (!this.connection) throw new Error('The RedisTaskStore is closed. Call open() first.');
    return this.connection;
  }
}

/** JSON has no Infinity. */
function finite(value: number): number {
  return Math.min(value, Number.MAX_SAFE_INTEGER);
}

/** In a script's reply, a line break goes before each commit. */
function toLines(log: string): string[] {
  return log.split('\n').slice(1);
}

function toAppendResult(reply: AppendReply): AppendResult {
  if (typeof reply === 'number') return { outcome: 'stored', version: reply };
  if (reply === 'stale') return { outcome: 'stale' };
  if (reply === 'full') return { outcome: 'full', limit: 'scope' };
  return { outcome: 'duplicate', id: reply[0] };
}
