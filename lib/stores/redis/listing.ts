import type { TaskState } from '../../protocol/task-state.js';
import { scopeMatches } from '../store-keys.js';
import type { ListedTask, ListPosition, TaskPage, TaskQuery, TaskSearch } from '../task-store.js';
import type { RedisConnection } from './connection/redis-connection.js';
import { finite, sortableTime, STATE_CODES } from './layout.js';

const STATES = new Map(
  Object.entries(STATE_CODES).map(([state, code]) => [code, state as TaskState]),
);
const ALL_STATES = [...STATES.keys()].join('');

/** The most entries that a search takes from a list in one script. Redis serves no one else meanwhile. */
const MAX_STEP = 250;

/** The store's `list`. */
export async function list(connection: RedisConnection, query: TaskQuery): Promise<TaskPage> {
  const { agent, scope, context } = query;
  const item = {
    shard: connection.layout.shardOf(scope),
    agent,
    scope,
    list: context === undefined ? `s:${scope}` : `c:${scope}:${context}`,
    states: codesOf(query.state),
    since: sortableTime(query.updatedSince ?? 0),
    before: boundOf(query.before),
    limit: finite(query.limit),
    count: query.count,
    withLogs: query.withLogs,
  };
  let [reply] = await connection.run<string | null>('listTasks', [item]);
  while (!reply) [reply] = await connection.run<string | null>('tidyAndList', [item]);
  const lines = reply.split('\n');
  const tasks: ListedTask[] = [];
  for (let at = 1; at < lines.length; at += 2) {
    tasks.push(toListedTask(agent, lines[at]!, lines[at + 1]!));
  }
  return { tasks, total: Number(lines[0]) };
}

/** The store's `search`. It merges the shards' entries first, and loads only the page's summaries. */
export async function search(
  connection: RedisConnection,
  query: TaskSearch,
): Promise<ListedTask[]> {
  const { agent } = query;
  const tasks: ListedTask[] = [];
  // A task can go between the two steps. A short page means the end, so it is filled up.
  for (let before = boundOf(query.before); tasks.length < query.limit;) {
    const wanted = query.limit - tasks.length;
    const entries = await findEntries(connection, query, before, wanted);
    const addresses = entries.map((entry) => {
      const [, , id, scope] = partsOf(entry);
      return connection.layout.addressOf({ agent, scope, id });
    });
    const details = await connection.run<string | null>('describeTasks', addresses);
    entries.forEach((entry, at) => {
      if (details[at]) tasks.push(toListedTask(agent, entry, details[at]));
    });
    if (entries.length < wanted) break;
    before = positionOf(entries.at(-1)!);
  }
  return tasks;
}

/** The newest entries that match, from all the lists that may have some, a step at a time. */
async function findEntries(
  connection: RedisConnection,
  query: TaskSearch,
  before: string,
  wanted: number,
): Promise<string[]> {
  const { agent, id } = query;
  const states = codesOf(query.state);
  const limit = Math.min(wanted, MAX_STEP);
  const selection = { agent, id, states, since: '', before, limit };
  let sources = listsFor(connection, query).map((source) => ({ ...source, ...selection }));
  let best: string[] = [];
  while (sources.length > 0) {
    const replies = await connection.run<string[] | null>('findTasks', sources, {
      itemsPerCall: id === undefined ? 1 : Infinity,
    });
    const found = replies.flatMap((entries) => entries ?? []);
    best = best
      .concat(found.filter((entry) => positionOf(entry) < before && matches(entry, query)))
      .sort((a, b) => (positionOf(a) < positionOf(b) ? 1 : -1))
      .slice(0, wanted);
    const cutoff = best.length === wanted ? positionOf(best.at(-1)!) : '';
    sources = sources.flatMap((source, at) => {
      const entries = replies[at];
      if (!entries) return [source];
      if (id !== undefined || entries.length < source.limit) return [];
      const reached = positionOf(entries.at(-1)!);
      return reached > cutoff ? [{ ...source, before: reached, limit: MAX_STEP }] : [];
    });
  }
  return best;
}

/** The narrowest lists that together hold all of a search's tasks. */
function listsFor({ layout }: RedisConnection, { id, tenant, owner }: TaskSearch) {
  const ofScope = (scope: string) => ({ shard: layout.shardOf(scope), list: `s:${scope}` });
  const everywhere = (list: string) => layout.shards.map((shard) => ({ shard, list }));
  if (owner !== undefined && tenant !== undefined) return [ofScope(`${tenant}.${owner}`)];
  if (id !== undefined) return everywhere('i');
  if (owner !== undefined) return [ofScope(`.${owner}`), ...everywhere(`o:${owner}`)];
  return everywhere(tenant ? `t:${tenant}` : 'a');
}

function matches(entry: string, query: TaskSearch): boolean {
  const [state, , , scope, skill] = partsOf(entry);
  return (
    codesOf(query.state).includes(state) &&
    skill === (query.skill ?? skill) &&
    scopeMatches(scope, query)
  );
}

function codesOf(state: TaskState | undefined): string {
  return state ? STATE_CODES[state] : ALL_STATES;
}

/** A place in a listing as text, which the positions of all later tasks sort below. */
function boundOf(before: ListPosition | undefined): string {
  return before ? `${sortableTime(before.updatedAt)}:${before.id}` : '~';
}

/** The part of an entry that it sorts by, which is all but its state. */
function positionOf(entry: string): string {
  return entry.slice(2);
}

function partsOf(entry: string) {
  return entry.split(':') as [
    state: string,
    time: string,
    id: string,
    scope: string,
    skill: string,
  ];
}

function toListedTask(agent: string, entry: string, details: string): ListedTask {
  // The state and the time have a fixed width. Splitting the entry shows in the ListTasks benchmark.
  const idEnd = entry.indexOf(':', 19);
  const scope = entry.slice(idEnd + 1, entry.indexOf(':', idEnd + 1));
  const version = parseInt(details);
  const end = `${version}`.length;
  return {
    key: { agent, scope, id: entry.slice(19, idEnd) },
    state: STATES.get(entry[0]!)!,
    updatedAt: Number(entry.slice(2, 18)),
    version,
    summary: details[end] === ' ' ? details.slice(end + 1) : undefined,
    log: details[end] === '\0' ? details.slice(end + 1).split('\0') : undefined,
  };
}
