import { Logger } from '@nestjs/common';
import { copyJson } from '../protocol/json.js';
import { textOf } from '../protocol/parts.js';
import { isAtRest } from '../protocol/task-state.js';
import { Role, type Message, type Part } from '../protocol/types.js';
import { isUnguessable, storeKey } from '../stores/store-keys.js';
import type { ListPosition, TaskKey } from '../stores/task-store.js';
import type { ConversationFile, ConversationMessage } from './api/agent-context.js';
import { despiteTrims, fileSizeOf, isRef, refsIn } from './log/blobs.js';
import { isSuperseded } from './log/inheritance.js';
import { ListedFolds } from './log/listed-folds.js';
import { COPIES } from './log/log-reader.js';
import { foldOfSaid } from './log/summaries.js';
import type { TaskFold } from './log/task-fold.js';
import type { TaskLog } from './log/task-log.js';
import type { TaskLogs } from './log/task-logs.js';
import { weigh } from './log/weigh.js';
import { payerOf, type Hold } from './memory-budget.js';
import { spokenIn, type Spoken } from './spoken.js';

/** A message that a view has picked or made. The reader gets it with the properties of `notes`. */
export type Picked = Spoken & { readonly notes?: object };

/** How a conversation is read for a model. */
export interface ConversationView {
  /** Picks what a task has said, in place of {@link spokenIn}. */
  spokenIn(this: void, fold: TaskFold): Picked[];
  /** How much is wanted before the caller's last message, files aside. Nothing older is read. */
  readonly maxBytes: number;
}

/** A message of a conversation. Its large parts are still references. */
interface Said {
  readonly at: number;
  readonly key: TaskKey;
  readonly message: Message;
  readonly files: ConversationFile[];
  /** Its size, with its large parts. */
  readonly bytes: number;
}

/** What the tasks of one context share. */
export class Conversations {
  private warned = false;

  constructor(private readonly logs: TaskLogs) {}

  /** Anonymous callers have one scope, so only a context that no one can guess is theirs alone. */
  isShared({ owner, contextId }: { owner: string | undefined; contextId: string }): boolean {
    if (owner !== undefined || isUnguessable(contextId)) return true;
    if (!this.warned) {
      new Logger('A2A').warn(
        'An anonymous caller chose a contextId that holds no UUID. Anyone could guess it, so ' +
          'each task in it stands alone: no listing, shared sessionKey or conversation.',
      );
    }
    this.warned = true;
    return false;
  }

  /** An empty hold, for what {@link read} gives a skill. */
  hold(owner: string | undefined): Hold {
    return this.logs.memory.hold(payerOf(owner));
  }

  /**
   * The last `limit` messages in the context of a task, oldest first, but for those of the tasks of
   * `hiddenSkills`. No file's bytes are read.
   */
  read(
    log: TaskLog,
    limit: number,
    hiddenSkills: readonly string[] | undefined,
    hold: Hold,
    view?: ConversationView,
  ): Promise<ConversationMessage[]> {
    // An earlier task may expire, with its blobs, while it is being read.
    return despiteTrims(() => this.readOnce(log, limit, hiddenSkills, hold, view));
  }

  private async readOnce(
    { key, fold }: TaskLog,
    limit: number,
    hiddenSkills: readonly string[] | undefined,
    hold: Hold,
    view: ConversationView | undefined,
  ): Promise<ConversationMessage[]> {
    const { client } = this.logs;
    let said: Said[] = [];
    /** The time of the latest message that has not fit the view's `maxBytes`. */
    let cutAt = -Infinity;
    /** What has been read since `said` was last sorted, in reverse, and the size of both. */
    let unsorted: Said[] = [];
    let saidBytes = 0;
    const sort = () => {
      said = [...unsorted.reverse(), ...said].sort((a, b) => a.at - b.at).slice(-limit);
      if (view) cutAt = said.splice(0, countPast(view.maxBytes, said)).at(-1)?.at ?? cutAt;
      unsorted = [];
      saidBytes = said.reduce((sum, { bytes }) => sum + bytes, 0);
    };
    const add = (more: Said[]) => {
      for (const one of more.filter(({ at }) => at > cutAt).reverse()) {
        unsorted.push(one);
        saidBytes += one.bytes;
      }
      // Sorting after every task would be quadratic, so it waits until something may have to go.
      if (said.length + unsorted.length >= limit || (view && saidBytes > view.maxBytes)) sort();
    };
    add(this.lastSaid(key, fold, limit, view));
    const makeRoom = (more: number) => hold.require(COPIES * (saidBytes + more));
    /** Whether a task whose status has this time can have said nothing that is wanted until then. */
    const isTooOld = (updatedAt: number) =>
      updatedAt < (said.length === limit ? said[0]!.at : cutAt);
    let before: ListPosition | undefined;
    for (let hasMore = this.isShared(fold); hasMore;) {
      const { agent, scope } = key;
      const query = { agent, scope, context: storeKey(fold.contextId), limit, count: false };
      const { tasks } = await client.list({ ...query, before, withLogs: true });
      const others = tasks.filter((task) => task.key.id !== key.id);
      // A view may need the task's steps, which no summary has.
      const summarized = new Map(view ? [] : others.map((task) => [task, foldOfSaid(task)]));
      const folds = new ListedFolds(
        this.logs,
        others.filter((task) => !summarized.get(task)),
      );
      for (const task of others) {
        // A task at rest has said nothing since its status was set.
        if (isAtRest(task.state) && isTooOld(task.updatedAt)) continue;
        const other = summarized.get(task) ?? (await folds.fold(task, makeRoom));
        if (!other || hiddenSkills?.includes(other.skillId) || isSuperseded(other, fold)) continue;
        add(this.lastSaid(task.key, other, limit, view));
      }
      // One page may not be enough: some of its tasks can be hidden, or have got a status long
      // after their messages.
      const last = tasks[limit - 1];
      before = last && { updatedAt: last.updatedAt, id: last.key.id };
      hasMore = last !== undefined && !isTooOld(last.updatedAt);
    }

    sort();
    makeRoom(0);
    const withParts = async ({ key: holder, message, files }: Said) => {
      const refs = refsIn([message]);
      const loaded = refs.length > 0 ? await client.readBlobs(holder, refs) : undefined;
      const parts = message.parts.map((part) => (isRef(part) ? loaded!.get(part.blob)! : part));
      return { ...copyJson({ ...message, parts }), text: textOf(parts), files };
    };
    return Promise.all(said.map(withParts));
  }

  private lastSaid(key: TaskKey, fold: TaskFold, limit: number, view?: ConversationView): Said[] {
    const spoken: Picked[] = view ? view.spokenIn(fold).slice(-limit) : spokenIn(fold, limit);
    return spoken.map(({ at, message: whole, notes }) => {
      const files: ConversationFile[] = [];
      const parts = whole.parts.filter((part, place) => {
        const size = fileSizeOf(part);
        if (size === undefined) return true;
        const where = { key, owner: fold.owner, message: fold.history.indexOf(whole), place };
        files.push(this.fileAt(where, part.filename, part.mediaType, size));
        return false;
      });
      const message = { ...whole, parts, ...notes };
      const bytes = refsIn([message]).reduce((sum, ref) => sum + ref.bytes, weigh(message));
      return { at, key, message, files, bytes };
    });
  }

  /** It is given only where the file is, so that it keeps neither the bytes nor the fold alive. */
  private fileAt(
    where: { key: TaskKey; owner: string | undefined; message: number; place: number },
    filename: string | undefined,
    mediaType: string | undefined,
    size: number,
  ): ConversationFile {
    const read = async () => {
      const { reader } = this.logs;
      const hold = this.hold(where.owner);
      const makeRoom = (bytes: number) => hold.require(COPIES * bytes);
      try {
        return await despiteTrims(async () => {
          const fold = await reader.skim(where.key, makeRoom);
          const parts: Part[] = [fold.history[where.message]!.parts[where.place]!];
          await reader.load(where.key, fold, refsIn([{ parts }]), makeRoom);
          return Buffer.from(fold.shown({ parts }).parts[0]!.raw!, 'base64');
        });
      } finally {
        hold.free();
      }
    };
    return { filename, mediaType, size, read };
  }
}

/** How many of the oldest messages do not fit `maxBytes`. From the caller's last one on, all fit. */
function countPast(maxBytes: number, said: Said[]): number {
  let first = said.findLastIndex(({ message }) => message.role === Role.User);
  for (let room = maxBytes; first > 0 && (room -= said[first - 1]!.bytes) >= 0;) first--;
  return Math.max(first, 0);
}
