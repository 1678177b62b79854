import { fitsShare } from '../../stores/fair-share.js';
import type { ListedTask, LogPage } from '../../stores/task-store.js';
import { isOutOfRoom } from '../memory-budget.js';
import { Turnstile } from '../turnstile.js';
import { despiteTrims, type BlobRef } from './blobs.js';
import { compact } from './compaction.js';
import { LOG_FORMAT } from './entries.js';
import { COPIES, isNotFound, UnreadableTask, type MakeRoom } from './log-reader.js';
import type { ReadResult } from './store-client.js';
import type { TaskFold } from './task-fold.js';
import type { TaskLogs } from './task-logs.js';

/** A log of format 1 that costs more than this to read is worth a snapshot. */
const UPGRADE_FROM_BYTES = 16 * 1024;

/** The agents that are compacting such a log. Each does one at a time. */
const upgrading = new WeakSet<TaskLogs>();

/** An upgrade holds the whole task and its snapshot, and may take this part of the memory budget. */
const UPGRADE_PART = 1 / 2;

/**
 * Each agent folds one long log of format 1 at a time. Its commits hold whole files, so a few
 * readers at once would use up the memory budget, though each keeps next to nothing.
 */
const longReads = new WeakMap<TaskLogs, Turnstile>();

/**
 * Folds the tasks of a listing one after another, so that the reader can stop when it has enough.
 * Small logs that did not come with the listing are read together, in one call to the store.
 */
export class ListedFolds {
  /** The logs that have been read ahead. */
  private starts = new Map<ListedTask, ReadResult>();
  private aheadBytes = 0;

  constructor(
    private readonly logs: TaskLogs,
    /** The tasks that may be asked for, in that order. */
    private readonly tasks: readonly ListedTask[],
  ) {}

  /** The task as it was listed. Gives nothing if it has gone since, or cannot be read. */
  fold(task: ListedTask, makeRoom: MakeRoom): TaskFold | undefined | Promise<TaskFold | undefined> {
    if (!hasLog(task)) return this.read(task, makeRoom);
    try {
      const fold = this.logs.reader.skimWhole(task.key, task.log!);
      this.withAhead(makeRoom)(fold.inlineBytes);
      return fold;
    } catch (error) {
      return leaveOut(error);
    }
  }

  /**
   * The fold with these of its blobs loaded, or the present task if one has been trimmed since.
   * Gives nothing if the task has gone.
   */
  withBlobs(
    { key }: ListedTask,
    listed: TaskFold,
    refsOf: (fold: TaskFold) => BlobRef[],
    makeRoom: MakeRoom,
  ): Promise<TaskFold | undefined> {
    const { reader } = this.logs;
    const makeAllRoom = this.withAhead(makeRoom);
    return despiteTrims(async (isAgain) => {
      const fold = isAgain ? await reader.skim(key, makeAllRoom) : listed;
      await reader.load(key, fold, refsOf(fold), makeAllRoom);
      return fold;
    }).catch(leaveOut);
  }

  private async read(task: ListedTask, makeRoom: MakeRoom): Promise<TaskFold | undefined> {
    const start = await this.readStart(task);
    if (!start) return undefined;
    const makeAllRoom = this.withAhead(makeRoom);
    try {
      if (task.summary !== undefined || !('commits' in start) || start.nextBytes === undefined)
        return await this.skim(task, start, makeAllRoom);
      // In format 2 every long log has a summary.
      makeAllRoom(bytesOf(start));
      if (!longReads.has(this.logs)) longReads.set(this.logs, new Turnstile(() => 1));
      return await longReads.get(this.logs)!.pass(() => this.skimLong(task, start, makeAllRoom));
    } catch (error) {
      return leaveOut(error);
    }
  }

  private async skim(task: ListedTask, start: ReadResult, makeRoom: MakeRoom): Promise<TaskFold> {
    const fold = await this.logs.reader.skim(task.key, makeRoom, task.version, start);
    if (fold.format < LOG_FORMAT && fold.readCost > UPGRADE_FROM_BYTES) this.upgrade(task, fold);
    return fold;
  }

  /**
   * A task that even an idle agent has no room to skim must not block the tasks after it. It is
   * given as its first commit has it, with the state and the time that the listing has.
   */
  private async skimLong(task: ListedTask, start: LogPage, makeRoom: MakeRoom): Promise<TaskFold> {
    const { reader, memory } = this.logs;
    let needed = 0;
    try {
      return await this.skim(task, start, (bytes) => {
        needed = COPIES * bytes;
        makeRoom(bytes);
      });
    } catch (error) {
      if (!isOutOfRoom(error) || fitsShare(needed, needed, memory.limit)) throw error;
      const fold = await reader.skim(task.key, makeRoom, 1, start);
      fold.describe({ state: task.state, at: task.updatedAt });
      return fold;
    }
  }

  /** Also counts the logs that have been read ahead, or forgets them if there is no room. */
  private withAhead(makeRoom: MakeRoom): MakeRoom {
    return (bytes) => {
      try {
        makeRoom(bytes + this.aheadBytes);
      } catch {
        this.forget();
        makeRoom(bytes);
      }
    };
  }

  private forget(): void {
    this.starts.clear();
    this.aheadBytes = 0;
  }

  /** The start of a task's log. The call that reads it also reads those of the tasks after it. */
  private async readStart(task: ListedTask): Promise<ReadResult> {
    if (!this.starts.has(task)) {
      const rest = this.tasks.slice(this.tasks.indexOf(task)).filter((one) => !hasLog(one));
      const pages = await this.logs.client.readStarts(rest.map(({ key }) => key));
      this.forget();
      for (const [index, page] of pages.entries()) {
        this.starts.set(rest[index]!, page);
        this.aheadBytes += bytesOf(page);
        if (page && 'commits' in page && page.nextBytes !== undefined) break;
      }
    }
    const start = this.starts.get(task);
    this.starts.delete(task);
    this.aheadBytes -= bytesOf(start);
    return start;
  }

  /** Format 1 has no summaries and keeps files in the log. A snapshot makes the next listing cheap. */
  private upgrade({ key, version }: ListedTask, { inlineBytes, blobBytes }: TaskFold): void {
    const { logs } = this;
    const needed = 2 * COPIES * (inlineBytes + blobBytes);
    if (upgrading.has(logs) || needed > logs.memory.limit * UPGRADE_PART) return;
    upgrading.add(logs);
    void logs
      .with(key.scope, key.id, (log) => compact(log, version))
      .catch(() => undefined)
      .finally(() => upgrading.delete(logs));
  }
}

function bytesOf(page: ReadResult): number {
  return page && 'commits' in page ? page.commits.reduce((sum, { length }) => sum + length, 0) : 0;
}

/** A task that has gone, or cannot be read, is left out. Any other error is thrown on. */
function leaveOut(error: unknown): undefined {
  if (isNotFound(error) || error instanceof UnreadableTask) return undefined;
  throw error;
}

/** Whether the task's whole log came with the listing. */
function hasLog({ version, log }: ListedTask): boolean {
  return log?.length === version;
}
