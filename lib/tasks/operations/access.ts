import { pagesOf } from '../../stores/pages.js';
import { scopeKey, splitScope, storeKey } from '../../stores/store-keys.js';
import type { TaskQuery } from '../../stores/task-store.js';
import type { Call } from '../call.js';
import type { EngineParts } from '../engine-parts.js';
import type { StoreClient } from '../log/store-client.js';
import type { TaskLog } from '../log/task-log.js';

const PAGE_SIZE = 500;

/**
 * Runs `use` on one of the caller's tasks. It is the way to a task for every operation that names
 * one, since its skill's scopes hold for all of them: an owner may have tokens with fewer scopes.
 */
export function withOwnTask<T>(
  { logs, skills }: EngineParts,
  call: Call,
  tenant: string | undefined,
  id: string,
  use: (log: TaskLog) => T | Promise<T>,
): Promise<T> {
  return logs.with(scopeKey(call.owner, tenant), id, (log) => {
    skills.assertScopes(log.fold.skillId, call);
    return use(log);
  });
}

/** How many of the tasks that a query counts are of these skills. It takes a pass over those tasks. */
export async function countOfSkills(
  { logs: { client } }: EngineParts,
  query: TaskQuery,
  skillIds: readonly string[],
): Promise<number> {
  const { agent, state, context, updatedSince = 0 } = query;
  let inContext: Set<string> | undefined;
  let count = 0;
  for (const skill of skillIds.map(storeKey)) {
    const search = { agent, ...splitScope(query.scope), skill, state };
    for await (const page of pagesOf(PAGE_SIZE, (range) =>
      client.search({ ...search, ...range }),
    )) {
      const recent = page.filter(({ updatedAt }) => updatedAt >= updatedSince);
      // A search cannot select by context, so the context's tasks are listed once, when first needed.
      if (context !== undefined && recent.length > 0) inContext ??= await idsOf(client, query);
      count += recent.filter(({ key }) => inContext?.has(key.id) ?? true).length;
      if (recent.length < page.length) break;
    }
  }
  return count;
}

/** The ids of all the tasks that a query counts, whichever page it asks for. */
async function idsOf(client: StoreClient, query: TaskQuery): Promise<Set<string>> {
  const ids = new Set<string>();
  const pages = pagesOf(PAGE_SIZE, async ({ before, limit }) => {
    const { tasks } = await client.list({ ...query, before, limit, count: false });
    return tasks;
  });
  for await (const page of pages) for (const { key } of page) ids.add(key.id);
  return ids;
}
