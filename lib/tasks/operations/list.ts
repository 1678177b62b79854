import { invalidParams, type A2AError } from '../../protocol/errors.js';
import type { ListTasksRequest, ListTasksResponse } from '../../protocol/requests.js';
import type { Task } from '../../protocol/types.js';
import { isTaskId, scopeKey, storeKey } from '../../stores/store-keys.js';
import type { ListedTask, ListPosition } from '../../stores/task-store.js';
import type { Call } from '../call.js';
import type { EngineParts } from '../engine-parts.js';
import { ListedFolds } from '../log/listed-folds.js';
import { COPIES } from '../log/log-reader.js';
import { foldOfSummary } from '../log/summaries.js';
import type { TaskFold } from '../log/task-fold.js';
import { weigh } from '../log/weigh.js';
import { isOutOfRoom, payerOf } from '../memory-budget.js';
import { countOfSkills } from './access.js';

/** Only a task above this size is weighed to learn how much of it a page shows. */
const SMALL_TASK_BYTES = 16 * 1024;

/** Answers ListTasks. It reads a task's log only if its summary will not do, and only the blobs shown. */
export async function listTasks(
  parts: EngineParts,
  request: ListTasksRequest,
  call: Call,
): Promise<ListTasksResponse> {
  const { logs, conversations, skills } = parts;
  const { owner } = call;
  const { contextId, pageSize = 50, statusTimestampAfter } = request;
  const before = request.pageToken === undefined ? undefined : readToken(request.pageToken);
  const visible =
    contextId === undefined ? owner !== undefined : conversations.isShared({ owner, contextId });
  if (!visible) return { tasks: [], nextPageToken: '', pageSize, totalSize: 0 };

  const query = {
    agent: logs.agent,
    scope: scopeKey(owner, request.tenant),
    context: contextId === undefined ? undefined : storeKey(contextId),
    state: request.status,
    updatedSince: statusTimestampAfter === undefined ? undefined : since(statusTimestampAfter),
    before,
    limit: pageSize + 1,
    count: true,
    withLogs: true,
  };
  const hidden = skills.hiddenFrom(call);
  let page = await logs.client.list(query);
  const totalSize =
    page.total - (hidden && page.total > 0 ? await countOfSkills(parts, query, hidden) : 0);
  const showPage = () => show(parts, page.tasks.slice(0, pageSize), request, owner, hidden);
  let { tasks, passed } = await showPage();
  // A page that lacks some of its tasks is short, as the protocol allows, but it is never empty.
  while (tasks.length === 0 && page.tasks.length > passed && totalSize > 0) {
    const { updatedAt, key } = page.tasks[passed - 1]!;
    page = await logs.client.list({ ...query, before: { updatedAt, id: key.id }, count: false });
    ({ tasks, passed } = await showPage());
  }
  const last = page.tasks.length > passed && tasks.length > 0 ? page.tasks[passed - 1] : undefined;
  return { tasks, nextPageToken: last ? tokenAfter(last) : '', pageSize, totalSize };
}

/**
 * The listed tasks as clients see them, and how many of the listed ones that covers. A page is cut
 * short, as the protocol allows, at `limits.maxTaskBytes` or when memory is short. A task that is too
 * large for a page of its own is shown without its history and artifacts, so that paging goes on.
 */
async function show(
  parts: EngineParts,
  listed: ListedTask[],
  { historyLength, includeArtifacts = false }: ListTasksRequest,
  owner: string | undefined,
  hiddenSkills: string[] | undefined,
): Promise<{ tasks: Task[]; passed: number }> {
  const { logs, settings } = parts;
  const summarized = listed.map((task) =>
    includeArtifacts ? undefined : foldOfSummary(task, historyLength),
  );
  const folds = new ListedFolds(
    logs,
    listed.filter((_, index) => !summarized[index]),
  );
  const hold = logs.memory.hold(payerOf(owner));
  const tasks: Task[] = [];
  let pageBytes = 0;
  let passed = 0;
  // A page is copied more often than a task that is only read: it is also serialised and sent.
  const makeRoom = (bytes: number) => hold.require(COPIES * (2 * pageBytes + bytes));
  const refsOf = (fold: TaskFold) => fold.refs(historyLength, includeArtifacts);
  try {
    for (; passed < listed.length; passed++) {
      const folded = summarized[passed] ?? folds.fold(listed[passed]!, makeRoom);
      let fold = folded instanceof Promise ? await folded : folded;
      if (!fold || hiddenSkills?.includes(fold.skillId)) continue;
      const refs = refsOf(fold);
      const blobBytes = refs.reduce((sum, { bytes }) => sum + bytes, 0);
      if (tasks.length > 0 && pageBytes + blobBytes > settings.limits.maxTaskBytes) break;
      if (refs.length > 0) {
        fold = await folds.withBlobs(listed[passed]!, fold, refsOf, makeRoom);
        if (!fold) continue;
      }
      const task = fold.task(historyLength, includeArtifacts);
      pageBytes += fold.inlineBytes < SMALL_TASK_BYTES ? fold.inlineBytes + blobBytes : weigh(task);
      if (tasks.length > 0 && pageBytes > settings.limits.maxTaskBytes) break;
      // A fold that stops short of the listed version does not know the task's artifacts.
      const hasArtifacts = includeArtifacts && fold.version >= listed[passed]!.version;
      tasks.push(hasArtifacts ? { artifacts: [], ...task } : task);
    }
  } catch (error) {
    if (!isOutOfRoom(error)) throw error;
    if (tasks.length === 0) {
      if ((error as A2AError).reason !== 'PAYLOAD_TOO_LARGE') throw error;
      hold.free();
      const oversized = [listed[passed++]!];
      if (historyLength !== 0 || includeArtifacts)
        tasks.push(
          ...(await show(parts, oversized, { historyLength: 0 }, owner, hiddenSkills)).tasks,
        );
    }
  } finally {
    hold.free();
  }
  return { tasks, passed };
}

function since(timestamp: string): number {
  return Math.min(Math.max(0, Date.parse(timestamp) * 1000), Number.MAX_SAFE_INTEGER);
}

/** The token of the page that follows a task. */
export function tokenAfter({ updatedAt, key }: ListedTask): string {
  return Buffer.from(`${updatedAt}.${key.id}`).toString('base64url');
}

/** Where the page of a token begins. */
export function readToken(token: string): ListPosition {
  const [time = '', id = ''] = Buffer.from(token, 'base64url').toString().split('.');
  const updatedAt = Number(time);
  if (/^\d+$/.test(time) && Number.isSafeInteger(updatedAt) && isTaskId(id))
    return { updatedAt, id };
  throw invalidParams('pageToken', 'must be the nextPageToken of an earlier page');
}
