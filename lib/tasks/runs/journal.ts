import { AgentError } from '../../protocol/errors.js';
import type { ArtifactEntry, CallKind, Entry, StepEntry } from '../log/entries.js';
import type { Run } from '../log/task-fold.js';
import type { TaskLog } from '../log/task-log.js';
import { currentStep, type StepFrame } from './step-frames.js';

/** What a run's journal needs of the attempt that is running it. */
export interface JournaledAttempt {
  readonly log: TaskLog;
  /** Whether a dead attempt is followed by another. */
  readonly retries: boolean;
  /** Aborted when the attempt ends early, or the run is suspended. */
  readonly signal: AbortSignal;
  /** Whether nothing more of the skill's is kept. */
  readonly isClosed: boolean;
  /** The run as the store holds it, unless the task has moved on to another. */
  readonly run: Run | undefined;
  write(entry: Entry): Promise<void> | void;
  writeArtifact(entry: ArtifactEntry): Promise<void> | void;
  /** Fails the task, whatever the skill goes on to catch. */
  crash(error: unknown): void;
}

/** A call of the skill that has a place in the journal. */
export interface JournalCall {
  readonly kind: CallKind;
  readonly name: string;
  readonly key: string;
  /** When the skill made it, in milliseconds. */
  readonly at?: number;
  /** How many entries the skill had been given by then. */
  readonly after?: number;
}

/**
 * One attempt's view of its run's journal: it answers calls from what is stored, and stores the rest.
 *
 * A replay must give each call the key that it had before. Calls inside a step are counted apart,
 * because a replay skips them. Entries are handed out in the order in which they were stored,
 * because that order decides which of several parallel branches makes its next call first.
 */
export class Journal {
  /** Whether the skill is repeating what it did before its last suspension. That output is dropped. */
  isReplaying: boolean;
  readonly occurrences = new Map<string, number>();
  private readonly places = new Map<string, number>();
  /** The waits at which the run was last suspended, and the place of the first of them to end. */
  private readonly suspendedAt: ReadonlySet<string>;
  private wokeAt = Infinity;
  /** The entries to hand out, in order. Those before `front` have gone. */
  private readonly line: { place: number; go: () => void }[] = [];
  private front = 0;
  /** How far into the journal the skill has been given entries. */
  private given = 0;
  private busy = 0;

  constructor(
    readonly attempt: JournaledAttempt,
    /** Called whenever some work has ended. */
    private readonly onProgress: () => void,
  ) {
    const { steps, waits } = attempt.run!;
    this.isReplaying = waits !== undefined;
    this.suspendedAt = new Set(waits?.map(({ key }) => key));
    for (const key of steps?.keys() ?? []) this.place(key);
  }

  /** Whether no step is running, and no entry is on its way to the store or to the skill. */
  get isIdle(): boolean {
    return this.busy === 0;
  }

  /** Whether stored entries are waiting to be handed to the skill. */
  get isHandingOut(): boolean {
    return this.line.length > 0;
  }

  /** The step of this run whose work is running, if the caller is inside one. */
  get step(): StepFrame | undefined {
    return currentStep(this);
  }

  /** The store's time, in whole milliseconds. */
  get now(): number {
    return Math.floor(this.attempt.log.clock.now());
  }

  /** Gives the next call of this name its key. */
  call(kind: CallKind, name: string): JournalCall {
    if (typeof name !== 'string' || name === '') {
      throw this.mistake(`context.${kind} needs a name as its first argument`);
    }
    const parent = this.step;
    const path = parent ? `${JSON.stringify(parent.key)}/` : '';
    return {
      kind,
      name,
      key: `${path}${this.count(name)}:${name}`,
      at: this.now,
      after: this.given,
    };
  }

  /** Counts one more use of a name, in the step that the caller is inside or else in the run. */
  count(name: string): number {
    const { occurrences } = this.step ?? this;
    const occurrence = (occurrences.get(name) ?? 0) + 1;
    occurrences.set(name, occurrence);
    return occurrence;
  }

  /** What is stored for a call. Fails the task if the entry is of another kind of call. */
  find(call: JournalCall): StepEntry | undefined {
    const { run } = this.attempt;
    const entry = run?.steps?.get(call.key);
    const kind = entry ? (entry.kind ?? 'step') : run?.waitsByKey?.get(call.key)?.kind;
    if (kind === undefined || kind === call.kind) return entry;
    throw this.mistake(
      `${describe(call)} was context.${kind} when this run first got there. The skill's code has ` +
        'changed since, or takes another path on a replay',
    );
  }

  /** Throws unless a new call may start: the turn has not ended, and the run is not suspended. */
  assertOpen(call: JournalCall): void {
    const { attempt } = this;
    if (!attempt.isClosed) return;
    attempt.signal.throwIfAborted();
    throw new Error(`${describe(call)} cannot be kept, since its turn has ended`);
  }

  /**
   * Fails the task if a replay reaches a new step while it has yet to pass one that is stored. That
   * one has likely been renamed, and the new one would repeat its effect under another key.
   */
  assertNotRenamed(call: JournalCall): void {
    if (!this.isReplaying || this.step) return;
    for (const { key, kind = 'step' } of this.attempt.run?.steps?.values() ?? []) {
      const [, occurrence, name] = /^(\d+):(.*)$/s.exec(key) ?? [];
      if (kind !== call.kind || name === undefined) continue;
      if (Number(occurrence) <= (this.occurrences.get(name) ?? 0)) continue;
      throw this.mistake(
        `${describe(call)} is new to this run, which had done ${describe({ kind, name })} by then. ` +
          'Give the skill a new version if its code has changed, and a step the same name every time',
      );
    }
  }

  /** Fails the task unless the journal can take another entry. */
  assertRoom(call: JournalCall): void {
    const { fold, settings } = this.attempt.log;
    const { maxJournalEntries: most } = settings.limits;
    if (this.places.size + (fold.steps?.size ?? 0) < most) return;
    const limit = `${most} entries (limits.maxJournalEntries)`;
    throw this.mistake(`${describe(call)} would take the run's journal past ${limit}`);
  }

  /** Counts `work` as outstanding, so that the run is not suspended before it has ended. */
  during<T>(work: Promise<T>): Promise<T> {
    this.busy++;
    const ended = () => {
      this.busy--;
      this.onProgress();
    };
    work.then(ended, ended);
    return work;
  }

  /** Stores the outcome of a call, and resolves when it is that call's turn to have it. */
  async keep(call: JournalCall, outcome: Omit<StepEntry, 't' | 'kind'>): Promise<void> {
    const { attempt } = this;
    this.assertOpen(call);
    this.assertRoom(call);
    const { key, scope } = outcome;
    const after = scope || call.after !== this.places.size ? call.after : undefined;
    if (!scope) this.place(key);
    void attempt.write({
      t: 'step',
      kind: call.kind === 'step' ? undefined : call.kind,
      from: call.at,
      to: this.now,
      after,
      ...outcome,
    });
    await attempt.log.flushed();
    if (!(scope ? attempt.log.fold : attempt.run)?.steps?.has(key)) this.assertOpen(call);
    // Alone, it has no one to wait for.
    if (this.busy > 1) await this.handOut(key);
    else this.handOutNow(key);
  }

  /**
   * Resolves when it is a stored entry's turn to be handed to the skill. One goes in each turn of
   * the event loop, so that its branch can make its next call before the next entry is chosen.
   * An entry that is not the run's own is given by its place, and any other by its key.
   */
  handOut(entry: string | number): Promise<void> {
    const { line } = this;
    const own = typeof entry === 'number' ? entry : (this.places.get(entry) ?? -1);
    const next = () => {
      const { place, go } = line[this.front++]!;
      if (this.front === line.length) line.length = this.front = 0;
      this.handedOut(place);
      go();
      if (line.length > 0) setImmediate(next);
    };
    return new Promise((go) => {
      // Calls come nearly in the order of their entries, so the search from the end is short.
      let at = line.length;
      while (at > this.front && line[at - 1]!.place >= own) at--;
      line.splice(at, 0, { place: own, go });
      if (line.length === 1) setImmediate(next);
    });
  }

  /** Notes that the skill is given an entry that has no other to wait for. */
  handOutNow(key: string): void {
    this.handedOut(this.places.get(key) ?? -1);
  }

  /** Fails the task for a fault in the skill's code, and gives the error to throw. */
  mistake(message: string): AgentError {
    const error = new AgentError(message);
    this.attempt.crash(error);
    return error;
  }

  private place(key: string): void {
    const place = this.places.size;
    this.places.set(key, place);
    if (this.suspendedAt.has(key)) this.wokeAt = Math.min(this.wokeAt, place);
  }

  private handedOut(place: number): void {
    if (place >= this.wokeAt) this.isReplaying = false;
    if (place < Infinity) this.given = Math.max(this.given, place + 1);
  }
}

/** A call as the skill's author wrote it. */
export function describe({ kind, name }: Pick<JournalCall, 'kind' | 'name'>): string {
  return `context.${kind}(${JSON.stringify(name)})`;
}
