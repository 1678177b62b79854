import type { StepEntry, StoredError } from '../tasks/log/entries.js';
import type { Inheritance } from '../tasks/log/inheritance.js';
import { backedOffIn, nameIn, ROUND_STEP } from '../tasks/log/journal-keys.js';
import type { TaskFold } from '../tasks/log/task-fold.js';
import { CALL_STEP } from '../tasks/runs/open-calls.js';
import type { AdminRewind } from './admin-types.js';
import { callsIn, type RemoteCall } from './journaled-calls.js';

/** A step that failed, a wait that timed out, or a call to another agent that went wrong. */
interface Setback {
  readonly name: string;
  /** The index in the journal of the entry that told the skill of it. */
  readonly at: number;
  /** The index of the first entry that a retry must drop in order to try it again. */
  readonly from: number;
  readonly error?: StoredError;
}

/** A step that succeeded, or a call to another agent that may have. */
interface Work {
  readonly name: string;
  /** How many entries the skill had been given when it began. It may depend on any of those. */
  readonly after: number;
}

/**
 * Decides which entries of a failed run's journal its retry inherits.
 *
 * Suppose that a card was declined, and the skill then paid by transfer. Trying the card again
 * could pay twice. So a setback that finished work may depend on is "settled": the retry is given
 * the same failure, and does not try it again. The retry resumes at the first setback that is not
 * settled.
 */
export class InheritedJournal {
  private readonly entries: StepEntry[];
  private readonly calls: RemoteCall[];
  private readonly setbacks: Setback[] = [];
  private readonly work: Work[] = [];

  constructor(private readonly fold: TaskFold) {
    const entries = (this.entries = [...(fold.run!.steps?.values() ?? [])]);
    for (const [at, entry] of entries.entries()) {
      const { key, error, timedOut, after = at } = entry;
      const name = nameIn(key);
      // A call to another agent sleeps between its polls, and the end of such a sleep is no
      // setback.
      if (error || (timedOut && !name.startsWith(CALL_STEP))) {
        this.setbacks.push({ name, at, from: at, error });
      } else if (isFinishedStep(entry)) this.work.push({ name, after });
    }
    this.calls = callsIn(entries);
    for (const { beganAt, lostAt, endedAt, hasFailed } of this.calls) {
      const { key, after = beganAt } = entries[beganAt]!;
      const name = nameIn(key).slice(CALL_STEP.length);
      if (hasFailed) this.setbacks.push({ name, at: endedAt!, from: beganAt });
      else {
        this.work.push({ name, after });
        if (lostAt !== undefined) this.setbacks.push({ name, at: lostAt, from: lostAt });
      }
    }
    for (const { key, turn = 0, after = 0 } of fold.steps?.values() ?? []) {
      if (turn < fold.run!.number || key.startsWith(ROUND_STEP)) continue;
      this.work.push({ name: key, after });
    }
    this.setbacks.sort((a, b) => a.at - b.at);
  }

  /** Where `rewind` would go back to, if any setback is settled. */
  get rewind(): AdminRewind | undefined {
    const target = this.rewindTarget();
    if (!target) return undefined;
    const later = this.work.filter(({ after }) => after > target.at);
    return { to: target.name, steps: [...new Set(later.map(({ name }) => name))] };
  }

  /** Whether the task ended with the error of a settled setback, as a retry then would. */
  get wouldFailAgain(): boolean {
    return this.settledCause() !== undefined;
  }

  /**
   * The entries that the retry begins with. With `rewinds` it goes back to {@link rewind}'s
   * setback.
   *
   * A call to another agent that was seen to fail is dropped, and so starts a new remote task. Any
   * other call keeps its `messageId`, as a step keeps its idempotency key, since the remote task
   * may have done the work.
   */
  inheritance(rewinds: boolean): Inheritance {
    const settled = this.settledBefore((rewinds ? this.rewindTarget()?.at : undefined) ?? Infinity);
    const again = this.setbacks.filter(({ at }) => at >= settled);
    const end = again.reduce((first, { from }) => Math.min(first, from), Infinity);
    const known = again[0]?.at ?? Infinity;
    const calls = new Map(this.calls.map((call) => [call.beganAt, call]));
    const kept = this.entries.flatMap((entry, place): StepEntry | [] => {
      const call = calls.get(place);
      const isIndependent = isFinishedStep(entry) && (entry.after ?? place) <= known;
      if (place >= end && !isIndependent && (!call || call.hasFailed)) return [];
      // The failure has canceled the remote task, unless that had finished. The call finds out which.
      const isOpen = call && call.endedAt === undefined;
      const value = isOpen ? { ...(entry.value as object), isAbandoned: true } : entry.value;
      return { ...entry, value, after: undefined };
    });
    // A step that is tried again gets all of its attempts anew.
    const keys = new Set(kept.map(({ key }) => key));
    const journal = kept.filter(({ key }) => keys.has(backedOffIn(key) ?? key));
    return { journal, steps: this.taskSteps(end, journal.length) };
  }

  /** The name of an inherited step whose output cannot be written again. Only a skill with `retry` keeps that. */
  stepWithLostOutput(rewinds: boolean): string | undefined {
    const { run, artifacts } = this.fold;
    const { journal, steps } = this.inheritance(rewinds);
    const lost = [...journal, ...steps.filter(({ turn }) => turn === run!.number)].find(
      ({ wrote, output }) => !output && wrote?.some((id) => artifacts.has(id)),
    );
    return lost && (lost.scope ? lost.key : nameIn(lost.key));
  }

  /**
   * The index below which every setback is settled. Work that began after the entry at `limit` does
   * not count, since a rewind goes back over it.
   */
  private settledBefore(limit = Infinity): number {
    return this.work.reduce((most, { after }) => (after > limit ? most : Math.max(most, after)), 0);
  }

  private settledCause(): Setback | undefined {
    const { cause = [] } = this.fold;
    // The stored cause has its texts cut short, so it matches an error by their beginnings.
    const found = this.setbacks.findLast(({ error }) =>
      cause.some(
        ({ name, message, stack = '' }) =>
          error?.name === name &&
          error.message.startsWith(message) &&
          (error.stack ?? '').startsWith(stack),
      ),
    );
    return found && found.at < this.settledBefore() ? found : undefined;
  }

  private rewindTarget(): Setback | undefined {
    const settled = this.settledBefore();
    return this.settledCause() ?? this.setbacks.findLast(({ at }) => at < settled);
  }

  /**
   * The steps of the whole task. Each runs once for the task, so all are kept, except for a model's
   * memory of the calls from `end` on, which are made again. The inherited journal has `length` entries.
   */
  private taskSteps(end: number, length: number): StepEntry[] {
    const { steps, run } = this.fold;
    return [...(steps?.values() ?? [])].flatMap((step) => {
      const { key, turn = 0, after = 0, output } = step;
      if (turn < run!.number) return step;
      if (after > end && key.startsWith(ROUND_STEP)) return [];
      const isUnwritten = output ? true : undefined;
      return { ...step, turn: run!.number, after: Math.min(after, length), isUnwritten };
    });
  }
}

function isFinishedStep({ key, kind, error }: StepEntry): boolean {
  return (!kind || kind === 'stream') && !error && !nameIn(key).startsWith(CALL_STEP);
}
