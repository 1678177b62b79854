import { copyArtifact } from '../../protocol/parts.js';
import { isFinal, TaskState } from '../../protocol/task-state.js';
import type { Message } from '../../protocol/types.js';
import { partedIn, refsIn } from './blobs.js';
import { LOG_FORMAT, type Entry, type SnapshotEntry, type StepEntry } from './entries.js';
import type { TaskFold, TurnInput } from './task-fold.js';
import { weigh } from './weigh.js';

/**
 * A task as one entry. What the fold has forgotten is left out: progress notes, replaced artifacts,
 * deleted webhooks. So are the results of a completed task's steps, which nothing will replay.
 * With `bare`, all output and memory of the skill is left out too.
 */
export function snapshotOf(fold: TaskFold, at: number, bare = false): SnapshotEntry {
  const { number, input, steps, before, waits, answer, state, said, extents } = fold.run!;
  const indexes = new Map(fold.history.map((message, index) => [message, index]));
  const inputOf = (one: TurnInput) => ({ ...one, message: indexes.get(one.message)! });
  const listOf = (journal: Map<string, StepEntry> | undefined) =>
    journal && !bare ? [...journal.values()] : undefined;
  const { statusMessage } = fold;
  const dropsJournal = fold.state === TaskState.Completed && !fold.cleanup;
  // The retry of a failed task gets the signals that no wait has taken.
  const keepsSignals = !isFinal(fold.state) || (fold.state === TaskState.Failed && !bare);
  const snapshot: SnapshotEntry = {
    // These two come first, for `isSnapshotAfter`.
    t: 'snapshot',
    after: fold.tag,
    format: LOG_FORMAT,
    at,
    contextId: fold.contextId,
    skill: fold.skillId,
    skillVersion: fold.skillVersion,
    owner: fold.owner,
    tenant: fold.tenant,
    createdAt: fold.createdAt,
    lineage: fold.lineage,
    retriedAs: fold.retriedAs,
    cause: fold.cause,
    timings: bare ? undefined : fold.timeline.stored(dropsJournal ? steps : undefined),
    wereHooksDue: fold.wereHooksDue || undefined,
    isBare: bare || fold.isBare || undefined,
    seq: fold.seq,
    status: {
      state: fold.state,
      at: fold.updatedAt,
      message: statusMessage && (indexes.get(statusMessage) ?? unaddressed(statusMessage)),
    },
    history: fold.history.map(unaddressed),
    artifacts: bare ? [] : Array.from(fold.artifacts.values(), copyArtifact),
    chunked: fold.inTurn ? fold.chunked?.artifactId : undefined,
    transcript: fold.transcript
      .filter(({ item }) => !bare || typeof item !== 'string')
      .map(({ at: time, item }) => [time, typeof item === 'string' ? item : indexes.get(item)!]),
    waiting: fold.waiting.map(inputOf),
    turn: {
      number: fold.turnCount,
      input: inputOf(input),
      ended: !fold.inTurn,
      runner: fold.runner,
      losses: fold.losses,
      attempts: fold.attempts,
      run: number,
      said: said || undefined,
      extents: extents && [...extents],
      waits,
      suspended: fold.isSuspended || undefined,
      state: bare ? undefined : state,
      answer: answer && { ...answer, message: indexes.get(answer.message)! },
      steps: dropsJournal ? undefined : listOf(steps),
      before:
        before && !bare ? Array.from(before, ([id, artifact]) => ({ id, artifact })) : undefined,
    },
    state: bare ? undefined : fold.skillState,
    hiddenState: bare ? undefined : fold.hiddenState,
    metadata: fold.metadata,
    steps: listOf(fold.steps),
    signals: fold.signals?.length && keepsSignals ? fold.signals.slice() : undefined,
    signalIds: fold.signalIds && [...fold.signalIds],
    hasAsked: fold.hasAsked || undefined,
    digests: fold.digests && [...fold.digests],
    webhooks: fold.webhooks && [...fold.webhooks],
    courier: fold.courier,
    cleanup: fold.cleanup,
    deadBlobs: [],
  };
  if (fold.blobs) {
    const live = new Set(refsIn(partedIn(snapshot)).map(({ blob }) => blob));
    snapshot.deadBlobs = [...fold.blobs].filter(([name]) => !live.has(name));
  }
  return snapshot;
}

/** A commit that replaces the whole log: a snapshot, any further entries, and a trim of the rest. */
export function replacing(fold: TaskFold, snapshot: SnapshotEntry, more: Entry[] = []): Entry[] {
  const blobs = snapshot.deadBlobs.map(([name]) => name);
  return [snapshot, ...more, { t: 'trim', before: fold.version + 1, blobs }];
}

/** Makes the fold's sizes exact, and gives what the task holds. It takes time for a large task. */
export function measure(fold: TaskFold): number {
  if (!fold.run) return 0;
  const snapshot = snapshotOf(fold, 0);
  const refs = fold.blobs ? refsIn(partedIn(snapshot)) : [];
  const sizes = new Map(refs.map(({ blob, bytes }) => [blob, bytes]));
  fold.inlineBytes = weigh(snapshot);
  fold.blobBytes = 0;
  for (const bytes of sizes.values()) fold.blobBytes += bytes;
  return (fold.measuredBytes = fold.inlineBytes + fold.blobBytes);
}

const UNADDRESSED = { taskId: undefined, contextId: undefined };

/** A message as it is stored. */
export function unaddressed(message: Message): Message {
  if (message.taskId === undefined && message.contextId === undefined) return message;
  return Object.assign({}, message, UNADDRESSED);
}
