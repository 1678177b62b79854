import { isPaused, TaskState } from '../protocol/task-state.js';
import { pagesOf } from '../stores/pages.js';
import { storeKey } from '../stores/store-keys.js';
import type { ListedTask, TaskSearch } from '../stores/task-store.js';
import type { EngineSettings } from '../tasks/engine-settings.js';
import { timestamp } from '../tasks/log/clock.js';
import { ListedFolds } from '../tasks/log/listed-folds.js';
import { COPIES } from '../tasks/log/log-reader.js';
import { endOfPause } from '../tasks/log/outline.js';
import { LISTED_WAITS, summaryOf, type Overview } from '../tasks/log/summaries.js';
import type { TaskFold } from '../tasks/log/task-fold.js';
import type { TaskLog } from '../tasks/log/task-log.js';
import type { TaskLogs } from '../tasks/log/task-logs.js';
import { readToken, tokenAfter } from '../tasks/operations/list.js';
import type {
  AdminCounts,
  AdminFilter,
  AdminPage,
  AdminQuery,
  AdminTask,
  AdminWait,
} from './admin-types.js';

const MAX_COUNT = 1000;
const PAGE_SIZE = 350;
/**
 * The name under which a listing counts against the memory budget. It cannot be an owner's, since
 * an owner's key has no space.
 */
const PAYER = 'the admin';

/** A filter in the store's terms. */
export type Search = Omit<TaskSearch, 'limit'>;

export function searchOf(logs: TaskLogs, { owner, tenant, skillId, before }: AdminFilter): Search {
  const keyOf = (name: string | null | undefined) => (name === null ? '' : name && storeKey(name));
  const updatedAt = before && Math.max(0, new Date(before).getTime() * 1000);
  return {
    agent: logs.agent,
    owner: keyOf(owner),
    tenant: keyOf(tenant),
    skill: keyOf(skillId),
    before:
      typeof updatedAt === 'number'
        ? { updatedAt: Math.min(updatedAt, Number.MAX_SAFE_INTEGER), id: '' }
        : undefined,
  };
}

/** All that a search selects, a page at a time. */
export function pagesFound(logs: TaskLogs, search: Search): AsyncGenerator<ListedTask[]> {
  return pagesOf(PAGE_SIZE, (range) => logs.client.search({ ...search, ...range }));
}

/** One page. It reads the logs of only those tasks that have no summary. */
export async function listTasks(logs: TaskLogs, query: AdminQuery): Promise<AdminPage> {
  const { state, pageSize = 50, pageToken } = query;
  const search = searchOf(logs, query);
  const before = pageToken ? readToken(pageToken) : search.before;
  const found = await logs.client.search({ ...search, state, before, limit: pageSize + 1 });
  const page = found.slice(0, pageSize);
  const summaries = page.map(summaryOf);
  const folds = new ListedFolds(
    logs,
    page.filter((_, index) => !summaries[index]),
  );
  const hold = logs.memory.hold(PAYER);
  const tasks: AdminTask[] = [];
  try {
    for (const [index, listed] of page.entries()) {
      let overview: Overview | undefined = summaries[index];
      if (!overview) {
        const fold = await folds.fold(listed, (bytes) => hold.require(COPIES * bytes));
        if (!fold) continue;
        overview = overviewOf(fold, LISTED_WAITS);
      }
      tasks.push(adminTaskOf({ ...listed, id: listed.key.id }, overview, logs.settings));
    }
  } finally {
    hold.free();
  }
  return { tasks, nextPageToken: found.length > pageSize ? tokenAfter(page.at(-1)!) : '' };
}

export async function countTasks(logs: TaskLogs, filter: AdminFilter): Promise<AdminCounts> {
  const search = searchOf(logs, filter);
  const counts: Partial<AdminCounts> = {};
  for (const state of Object.values(TaskState)) {
    let count = 0;
    for await (const { length } of pagesFound(logs, { ...search, state })) {
      if ((count += length) > MAX_COUNT) break;
    }
    counts[state] = { count: Math.min(count, MAX_COUNT), hasMore: count > MAX_COUNT };
  }
  return counts as AdminCounts;
}

/** An open task as a listing would show it, but with all of its waits. */
export function describeTask({ fold, settings }: TaskLog): AdminTask {
  return adminTaskOf(fold, overviewOf(fold, Infinity), settings);
}

function overviewOf(fold: TaskFold, mostWaits: number): Overview {
  const { contextId, skillId: skill, owner, tenant, createdAt, needsRunner } = fold;
  const waits = fold.isSuspended ? fold.run!.waits!.slice(0, mostWaits) : undefined;
  return { contextId, skill, owner, tenant, createdAt, waits, needsRunner };
}

function adminTaskOf(
  { id, state, updatedAt }: Pick<TaskFold, 'id' | 'state' | 'updatedAt'>,
  { contextId, owner, tenant, skill, createdAt, waits, needsRunner }: Overview,
  { limits }: EngineSettings,
): AdminTask {
  let waitsFor: AdminWait[] = needsRunner ? [{ kind: 'turn' }] : [];
  if (waits)
    waitsFor = waits.map(({ kind, name, until }) => ({ kind, name, until: timeOf(until) }));
  else if (isPaused(state)) {
    const kind = state === TaskState.InputRequired ? 'input' : 'authorization';
    waitsFor = [{ kind, until: timeOf(endOfPause(updatedAt, limits)) }];
  }
  return {
    id,
    contextId,
    owner,
    tenant,
    skillId: skill,
    state,
    createdAt: timestamp(createdAt),
    updatedAt: timestamp(updatedAt),
    waitsFor,
  };
}

/** A time in milliseconds, in ISO 8601. Gives nothing for one beyond the range of a `Date`. */
function timeOf(ms: number): string | undefined {
  return new Date(ms).toJSON() ?? undefined;
}
