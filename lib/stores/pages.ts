import type { ListedTask, ListPosition } from './task-store.js';

/**
 * All that a listing or a search selects, a page at a time. `pageAfter` is asked for `limit` tasks
 * after the last one so far, until a page is short. No page is empty.
 */
export async function* pagesOf(
  limit: number,
  pageAfter: (range: { before?: ListPosition; limit: number }) => Promise<ListedTask[]>,
): AsyncGenerator<ListedTask[]> {
  for (let range: { before?: ListPosition; limit: number } = { limit }; ;) {
    const page = await pageAfter(range);
    const last = page.at(-1);
    if (!last) return;
    yield page;
    if (page.length < limit) return;
    range = { before: { updatedAt: last.updatedAt, id: last.key.id }, limit };
  }
}
