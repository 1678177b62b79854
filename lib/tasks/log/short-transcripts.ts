import { appendArtifact, appendPart, copyArtifact } from '../../protocol/parts.js';
import { TaskState } from '../../protocol/task-state.js';
import type { Artifact, Message } from '../../protocol/types.js';
import type { Entry } from './entries.js';
import type { TaskFold } from './task-fold.js';
import { weigh } from './weigh.js';

/** More would make every listing pay for what only a conversation reads. */
const MAX_BYTES = 2 * 1024;
const MAX_ITEMS = 16;

/**
 * All that was said in a completed task, where that is little: the time of each thing, and its index
 * in the history or the text and data of an artifact. It is part of the task's summary, so that a
 * conversation need not read a log that is heavy only with files, steps or progress notes.
 */
export type ShortTranscript = [at: number, item: number | Artifact][];

/** The short transcript that a task will have after a commit, if it will have one. */
export function shortTranscriptAfter(
  fold: TaskFold,
  entries: readonly Entry[],
): ShortTranscript | undefined {
  const last = entries.findLast((entry) => typeof entry === 'object' && entry.t === 'status');
  if ((last?.state ?? fold.state) !== TaskState.Completed) return undefined;
  // A conversation must know a retry by its lineage. A snapshot of format 1 moves parts into blobs.
  if (fold.lineage || fold.format === 1 || fold.transcript.length > MAX_ITEMS) return undefined;
  const items = fold.transcript.map(({ at, item }): ShortTranscript[number] => [
    at,
    typeof item === 'string' ? copyArtifact(fold.artifacts.get(item)!) : fold.history.indexOf(item),
  ]);
  const find = (id?: string) =>
    items.find(([, item]) => typeof item === 'object' && item.artifactId === id);
  const note = (item: number | Artifact, at = 0) =>
    items.push([Math.max(at, items.at(-1)?.[0] ?? 0), item]);
  let chunked = fold.chunked?.artifactId;
  let chunkLength = 0;
  for (const entry of entries) {
    if (typeof entry === 'string') {
      if ((chunkLength += entry.length) > MAX_BYTES) return undefined;
      appendPart((find(chunked)![1] as Artifact).parts, { text: entry });
    } else if (entry.t === 'artifact') {
      const earlier = find((chunked = entry.artifact.artifactId));
      if (earlier && entry.append) appendArtifact(earlier[1] as Artifact, entry.artifact);
      else if (earlier) earlier[1] = copyArtifact(entry.artifact);
      else if (note(copyArtifact(entry.artifact)) > MAX_ITEMS) return undefined;
    } else if (entry === last) {
      if (last.message) note(fold.history.length, last.at);
    } else if (!addsNothingSaid(entry, fold)) return undefined;
  }
  const short = items.map(([at, item]): ShortTranscript[number] => [
    at,
    typeof item === 'number' ? item : { artifactId: item.artifactId, parts: spokenPartsOf(item) },
  ]);
  return weigh(short) <= MAX_BYTES ? short : undefined;
}

/** Gives the fold of a summary, which has the whole history, its transcript. */
export function restoreTranscript(fold: TaskFold, short: ShortTranscript): void {
  fold.transcript = short.map(([at, item]): { at: number; item: Message | string } => {
    if (typeof item === 'number') return { at, item: fold.history[item]! };
    fold.artifacts.set(item.artifactId, item);
    return { at, item: item.artifactId };
  });
}

/** The parts of an artifact that count as the agent's words. */
export function spokenPartsOf({ parts }: Artifact) {
  return parts.filter(({ text, data }) => text || data !== undefined);
}

/** With any other entry in the commit the transcript is left out, and a conversation reads the log. */
function addsNothingSaid(entry: Exclude<Entry, string>, fold: TaskFold): boolean {
  if (entry.t === 'status') return entry.state === TaskState.Working;
  if (entry.t === 'snapshot') return entry.transcript.length === fold.transcript.length;
  return ['step', 'metadata', 'cleanup', 'trim'].includes(entry.t);
}
