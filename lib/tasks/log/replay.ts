import type { LogCursor } from '../../stores/task-store.js';
import { isOutOfRoom, type Hold } from '../memory-budget.js';
import { StreamEvent } from '../streams/stream-event.js';
import { BlobGone, partedIn, refsIn } from './blobs.js';
import { parseCommit, tagOf } from './entries.js';
import { COPIES, type LogReader } from './log-reader.js';
import { TaskFold } from './task-fold.js';
import type { TaskLog } from './task-log.js';
import { weigh } from './weigh.js';

/** A task's past. It is folded as it is taken, so that a slow reader holds only its text. */
export interface Replay {
  /** The task as of the event taken last. */
  readonly fold: TaskFold;
  readonly events: Generator<StreamEvent, void>;
}

/**
 * Replays a task's events from after the one numbered `after`, up to where the log is now. Gives
 * nothing if the store no longer has that event: it was compacted away, or lost in a failover.
 * The same if memory has no room for the log. What the replay keeps there is added to `hold`.
 */
export async function replay(
  reader: LogReader,
  log: TaskLog,
  after: number,
  hold: Hold,
): Promise<Replay | undefined> {
  try {
    return await readPast(reader, log, after, hold);
  } catch (error) {
    if (!(error instanceof BlobGone) && !isOutOfRoom(error)) throw error;
    hold.free();
    return undefined;
  }
}

async function readPast(
  reader: LogReader,
  log: TaskLog,
  after: number,
  hold: Hold,
): Promise<Replay | undefined> {
  const { key } = log;
  const { version, tag, seq, blobs } = log.fold;
  if (after > seq) return undefined;
  let bytes = 0;
  const makeRoom = (more: number) => hold.require(COPIES * (bytes + more));
  const commits: string[] = [];
  const fold = new TaskFold(key.id);
  for (let from: LogCursor['from'] = 'oldest'; fold.version + commits.length < version;) {
    const page = await reader.page({ key, from }, makeRoom);
    if (page.restarted || page.commits.length === 0 || page.first > version) return undefined;
    if (from === 'oldest') fold.version = page.first - 1;
    for (const data of page.commits.slice(0, version - page.first + 1)) {
      commits.push(data);
      bytes += data.length;
    }
    makeRoom(0);
    from = { version: fold.version + commits.length, tag: tagOf(commits.at(-1)!) };
  }
  if (tagOf(commits.at(-1)!) !== tag) return undefined;

  // A snapshot at the start is no event, and says where the events that are left begin.
  const [first] = parseCommit(commits[0]!);
  if (typeof first === 'object' && first.t === 'snapshot' && first.seq > after) return undefined;
  if (blobs || fold.version > 0) {
    const refs = commits.flatMap((data) => refsIn(parseCommit(data).flatMap(partedIn)));
    await reader.load(key, fold, refs, makeRoom);
  }
  const events = eventsOf(fold, commits);
  events.next();
  while (fold.seq < after && !events.next().done);
  return fold.seq === after ? { fold, events: events as Replay['events'] } : undefined;
}

/**
 * First yields `undefined`, when the fold is as of just before the first event, and then the
 * events.
 */
function* eventsOf(fold: TaskFold, commits: string[]): Generator<StreamEvent | undefined, void> {
  let isReady = false;
  for (const data of commits) {
    const entries = parseCommit(data);
    fold.advance(data, entries);
    for (const entry of entries) {
      fold.apply(entry);
      const response = fold.eventOf(entry);
      if (!isReady) yield undefined;
      else if (response) yield new StreamEvent(fold.seq, response, weigh(response));
      isReady = true;
    }
  }
}
