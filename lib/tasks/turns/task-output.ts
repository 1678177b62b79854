import { setImmediate } from 'node:timers/promises';
import type { A2AError } from '../../protocol/errors.js';
import type { ArtifactEntry, Entry } from '../log/entries.js';
import { Output } from '../log/pending-writes.js';
import type { TaskLog } from '../log/task-log.js';
import { weigh } from '../log/weigh.js';
import type { Shortages } from '../shortages.js';
import { waitAtMost } from '../wait-at-most.js';

/** A write up to this part of what its task holds is kept while the turn waits for memory. */
const OVERDRAFT = 1 / 16;
const FREED_WITHIN_MS = 1000;

/**
 * The turns of this process that wait for memory. Turns that grow together run out of it together,
 * and a failed one frees its memory only when its end is stored. So they fail one at a time.
 */
let shortOfMemory = Promise.resolve();

/** Writes one attempt's output to its task's log, within the limits, and names its artifacts. */
export class TaskOutput {
  private artifactCount = 0;
  /** The artifact that the skill wrote to last, also if that write was not sent. */
  private lastArtifactId: string | undefined;
  private lastSentId: string | undefined;
  /** For each artifact, how many of the steps that were replayed had written to it. */
  private replays: Map<string, number> | undefined;
  private awaitsMemory = false;

  constructor(
    private readonly log: TaskLog,
    private readonly attempt: {
      readonly runner: string;
      readonly runNumber: number;
      readonly finished: boolean;
      interrupt(reason: string): void;
    },
    private readonly shortages: Shortages,
  ) {}

  get hasSentArtifact(): boolean {
    return this.lastSentId !== undefined;
  }

  /** The id of the artifact that a chunk without an id extends, if there is one. */
  get latestId(): string | undefined {
    return this.lastArtifactId;
  }

  /**
   * The id of a new artifact. It is the same each time that the method runs, so a retry replaces its
   * artifacts and a replay goes on with them. A step counts its own, and gives the id's end.
   */
  newId(end: string | number = ++this.artifactCount): string {
    return `${this.log.fold.firstId.slice(-12)}-${this.attempt.runNumber}-${end}`;
  }

  /** The skill has written to an artifact. */
  touched(artifactId: string): void {
    this.lastArtifactId = artifactId;
  }

  /** A step that had written to an artifact was answered from the journal. */
  replayed(artifactId: string): void {
    this.touched(artifactId);
    (this.replays ??= new Map<string, number>()).set(artifactId, this.replaysOf(artifactId) + 1);
  }

  /** Gives a test of whether a step that is replayed from now on had written to an artifact. */
  watchReplays(artifactId: string): () => boolean {
    const before = this.replaysOf(artifactId);
    return () => this.replaysOf(artifactId) > before;
  }

  /** An artifact event as it is stored: the bare text, if it only adds that to the artifact before it. */
  shortened(entry: ArtifactEntry): Entry {
    const { artifactId, parts } = entry.artifact;
    const continues = artifactId === this.lastSentId && isPlainChunk(entry);
    this.lastSentId = artifactId;
    return continues ? parts[0]!.text! : entry;
  }

  /** Gives a promise if the skill should wait for the store, or for memory. */
  write(entry: Entry): Promise<void> | undefined {
    const { log } = this;
    const output = new Output(this.attempt.runner, entry);
    if (!this.fitsTask(output.bytes, entry)) return undefined;
    const refusal = log.reserveOutput(output.bytes);
    if (!refusal) return log.output(output);
    if (this.awaitsMemory || output.bytes > log.memoryBytes * OVERDRAFT) {
      return void this.refuse(refusal);
    }
    void log.output(output);
    this.awaitsMemory = true;
    return (shortOfMemory = shortOfMemory.then(() => this.goOnOrFail()));
  }

  /** Whether the task and the process have room for more output. If not, the turn fails. */
  fits(bytes: number): boolean {
    if (!this.fitsTask(bytes)) return false;
    const refusal = this.log.reserveOutput(bytes);
    if (refusal) this.refuse(refusal);
    return !refusal;
  }

  private fitsTask(bytes: number, entry?: Entry): boolean {
    const { log } = this;
    const hasRoom = log.hasRoomFor(bytes) || log.hasRoomFor(bytes - this.replacedBy(entry));
    if (!hasRoom) this.attempt.interrupt(tooLarge(log));
    return hasRoom;
  }

  /** Resolves once the next turn that is short of memory may look for room. */
  private async goOnOrFail(): Promise<void> {
    this.awaitsMemory = false;
    const refusal = !this.attempt.finished && this.log.reserve(0);
    if (!refusal) return;
    this.refuse(refusal);
    await waitAtMost(FREED_WITHIN_MS, this.log.flushed());
    await setImmediate();
  }

  private refuse(refusal: A2AError): void {
    this.shortages.noteRefusal(refusal);
    this.attempt.interrupt(refusal.message);
  }

  private replaysOf(artifactId: string): number {
    return this.replays?.get(artifactId) ?? 0;
  }

  /** The size of the artifact that an entry takes the place of. */
  private replacedBy(entry: Entry | undefined): number {
    if (typeof entry !== 'object' || entry.t !== 'artifact' || entry.append) return 0;
    const { fold } = this.log;
    const earlier = fold.artifacts.get(entry.artifact.artifactId);
    return earlier ? weigh(fold.shown(earlier)) : 0;
  }
}

/** Why a task fails that has no room for its skill's output. */
export function tooLarge({ settings }: TaskLog): string {
  return `The task grew past ${settings.limits.maxTaskBytes} bytes (limits.maxTaskBytes)`;
}

/** Whether an event says no more than "append this text". */
function isPlainChunk({ artifact, append, lastChunk, metadata }: ArtifactEntry): boolean {
  const [part, more] = artifact.parts;
  if (!append || lastChunk || metadata || more || part?.text === undefined) return false;
  return Object.keys(part).length === 1 && Object.keys(artifact).length === 2;
}
