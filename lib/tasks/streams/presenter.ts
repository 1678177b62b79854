import { type Delivery, shownTask } from '../../protocol/delivery.js';
import { copyArtifact } from '../../protocol/parts.js';
import { isAtRest, TaskState } from '../../protocol/task-state.js';
import type { TaskArtifactUpdateEvent } from '../../protocol/types.js';
import type { Replay } from '../log/replay.js';
import type { TaskFold } from '../log/task-fold.js';
import { weigh } from '../log/weigh.js';
import { StreamEvent } from './stream-event.js';

/** Turns a task's events into those that one stream shows, for a `delivery` other than `'chunks'`. */
export interface Presenter {
  /** What is shown for a new event. `fold` is the task as of that event. */
  show(event: StreamEvent, fold: TaskFold): StreamEvent[];
  /** The same for earlier events, which the reader gets first but may take much later. */
  showPast(past: Replay): Iterable<StreamEvent>;
}

export function presenterFor(delivery: Delivery): Presenter | undefined {
  if (delivery === 'chunks') return undefined;
  return delivery === 'whole' ? new WholeArtifacts() : ANSWER_IN_STATUS;
}

/**
 * What a webhook is sent for an event. Another process may deliver the next event, so nothing can be
 * held back in memory. Whole artifacts therefore all come when the task is at rest, ahead of that
 * status, and with the number of the event before it.
 */
export function eventsForWebhook(
  event: StreamEvent,
  fold: TaskFold,
  delivery: Delivery,
): StreamEvent[] {
  if (delivery !== 'whole')
    return [delivery === 'message' ? withAnswerInStatus(event, fold) : event];
  const state = event.response.statusUpdate?.status.state;
  if (!state) return [];
  const ids = isAtRest(state) ? [...fold.artifacts.keys()] : [];
  return [...ids.map((id) => wholeArtifact(fold, id, fold.seq - 1)), event];
}

/** An event with the answer in its status, if it is the one that completes the task. */
function withAnswerInStatus(event: StreamEvent, fold: TaskFold): StreamEvent {
  const { statusUpdate } = event.response;
  if (statusUpdate?.status.state !== TaskState.Completed) return event;
  const { status } = shownTask(fold.task(), 'message');
  return new StreamEvent(event.seq, { statusUpdate: { ...statusUpdate, status } }, weigh(status));
}

/** The event that gives an artifact of `fold` in one piece. */
function wholeArtifact(
  fold: TaskFold,
  artifactId: string,
  seq?: number,
  metadata?: TaskArtifactUpdateEvent['metadata'],
): StreamEvent {
  const { id: taskId, contextId } = fold;
  const artifact = copyArtifact(fold.shown(fold.artifacts.get(artifactId)!));
  const update = { taskId, contextId, artifact, lastChunk: true, ...(metadata && { metadata }) };
  return new StreamEvent(seq, { artifactUpdate: update }, weigh(artifact));
}

const ANSWER_IN_STATUS: Presenter = {
  show: (event, fold) => [withAnswerInStatus(event, fold)],
  *showPast({ events, fold }) {
    for (const event of events) yield withAnswerInStatus(event, fold);
  },
};

/**
 * Holds an artifact back until its last chunk, or until the task comes to rest. The content is then
 * taken from the fold, so a stream that waits keeps no copy of it.
 */
class WholeArtifacts implements Presenter {
  /** For each artifact that has had an event: the metadata of those held back, or `null` if none is. */
  private readonly held = new Map<string, TaskArtifactUpdateEvent['metadata'] | null>();
  private hasRested = false;

  show(event: StreamEvent, fold: TaskFold): StreamEvent[] {
    const { artifactUpdate: chunk, statusUpdate } = event.response;
    if (chunk) {
      const { artifactId } = chunk.artifact;
      const earlier = this.held.get(artifactId) ?? undefined;
      this.held.set(artifactId, chunk.metadata ? { ...earlier, ...chunk.metadata } : earlier);
      return chunk.lastChunk ? this.release(artifactId, fold, event.seq) : [];
    }
    if (!statusUpdate || !isAtRest(statusUpdate.status.state)) return [event];
    this.hasRested = true;
    // These have no number, so a reader that resumes between them and the status gets them again.
    return [...[...this.held.keys()].flatMap((id) => this.release(id, fold)), event];
  }

  *showPast({ events, fold }: Replay): Generator<StreamEvent, void> {
    const past = new WholeArtifacts();
    for (const event of events) yield* past.show(event, fold);
    // An artifact that the replayed events left open is handed to the live stream, which sends it
    // when it is whole. If the task has already come to rest, it is sent now.
    for (const [artifactId, metadata] of past.held) {
      if (metadata === null || this.held.has(artifactId)) continue;
      if (this.hasRested) yield* past.release(artifactId, fold);
      else this.held.set(artifactId, metadata);
    }
  }

  private release(artifactId: string, fold: TaskFold, seq?: number): StreamEvent[] {
    const metadata = this.held.get(artifactId);
    if (metadata === null) return [];
    this.held.set(artifactId, null);
    if (fold.artifacts.has(artifactId)) return [wholeArtifact(fold, artifactId, seq, metadata)];
    // The artifact was made by an attempt that was lost. The reader may have got it, so it is sent
    // again, empty.
    const artifact = { artifactId, parts: [{ text: '' }] };
    const artifactUpdate = { taskId: fold.id, contextId: fold.contextId, artifact };
    return [new StreamEvent(seq, { artifactUpdate })];
  }
}
