import { setImmediate as nextTurn } from 'node:timers/promises';
import { keep, revive, type KeptJson } from '../../protocol/kept-json.js';
import { digest } from '../../stores/store-keys.js';
import type { StepInfo, StepOptions, StepRetry } from '../api/journal-types.js';
import type { SpanEntry, StepEntry } from '../log/entries.js';
import { failedSpan } from '../log/timeline.js';
import { weigh } from '../log/weigh.js';
import { concealed } from '../turns/failures.js';
import { waitAtMost } from '../wait-at-most.js';
import { describe, type Journal, type JournalCall } from './journal.js';
import type { RunOutput } from './run-output.js';
import { errorOf, originalOf, storedErrorOf } from './step-error.js';
import { runInFrame, type StepFrame } from './step-frames.js';
import { attemptWork, backoffAfter, retryOf } from './step-policy.js';
import type { Waits } from './waits.js';

/** How long a step's output may stay inside the app's interceptors once its work has ended. */
const RELAY_MS = 10_000;

/** A step goes on the timeline before it ends only if it takes this long, since that costs a write. */
const SLOW_MS = 1000;

/** A stream whose source never waits lets other work run after this long. */
const HOG_MS = 10;

/** How one attempt at a step ended. */
type Outcome = { frame: StepFrame } & (KeptJson | { thrown: unknown });

/** Runs a run's steps and streams, or answers them from its journal. */
export class Steps {
  /** The calls whose work is under way. */
  readonly running = new Set<JournalCall>();
  /** Those of them that the timeline does not show yet, and when each began. */
  private readonly unreported = new Map<JournalCall, number>();
  /** The steps of the whole task that this attempt has run or replayed. */
  private readonly given = new Set<string>();

  constructor(
    private readonly journal: Journal,
    private readonly output: RunOutput,
    private readonly waits: Waits,
  ) {}

  async step(
    name: string,
    work: (step: StepInfo) => unknown,
    options: StepOptions,
  ): Promise<unknown> {
    const { journal } = this;
    const parent = journal.step;
    const call = journal.call('step', name);
    const scope = options.scope === 'task' ? 'task' : undefined;
    // A failure is kept for the run alone, and comes before a later success under the same name.
    const stored = journal.find(call) ?? (scope && journal.attempt.log.fold.steps?.get(name));
    if (stored) return journal.during(this.replay(stored, parent).then(() => resultOf(stored)));

    const retry = retryOf(options);
    const identity = scope ? name : [journal.attempt.run!.number, call.key];
    for (let attempt = 1; ; attempt++) {
      const attempts = parent ? `${parent.attempts}.${attempt}` : `${attempt}`;
      const backoff = { ...call, kind: 'sleep' as const, key: `~${attempts}:${call.key}` };
      // An attempt that has a back-off in the journal has failed already.
      if (!this.waits.isKnown(backoff)) {
        const info = this.infoOf(identity, attempt);
        // The frame stays around work that has timed out, so that what it goes on to write is dropped.
        const run = (frame: StepFrame) =>
          attemptWork(
            name,
            options.isLeaf ? work : (step) => runInFrame(frame, () => work(step)),
            info,
            options.timeoutMs,
          );
        const mayRetry = attempt < retry.attempts;
        const tried = async () => {
          const from = journal.now;
          const outcome = await this.attempt(call, parent, attempts, run, mayRetry);
          if ('thrown' in outcome && mayRetry && isWorthRetrying(call, retry, outcome.thrown)) {
            const { message } = storedErrorOf(outcome.thrown);
            void journal.attempt.write(failedSpan('attempt', call.key, from, journal.now, message));
            return void (await this.output.undo(outcome.frame));
          }
          return { result: await this.keep(call, asJson(call, outcome), scope) };
        };
        const kept = await journal.during(tried());
        if (kept) return kept.result;
      }
      await this.waits.sleep(backoff, backoffAfter(attempt, retry));
    }
  }

  /**
   * The source is read as fast as it gives, since the journal must hold every item anyway. So the
   * step ends even if the skill stops at a wait between two items.
   */
  stream(name: string, source: (step: StepInfo) => AsyncIterable<unknown>): AsyncIterable<unknown> {
    const { journal } = this;
    const parent = journal.step;
    const call = journal.call('stream', name);
    const stored = journal.find(call);
    if (stored) return this.replayItems(stored, journal.during(this.replay(stored, parent)));

    journal.assertOpen(call);
    const items: unknown[] = [];
    const left = new AbortController();
    let wake: (() => void) | undefined;
    let hasEnded = false;
    const read = async () => {
      const info = this.infoOf([journal.attempt.run!.number, call.key], 1);
      const signal = AbortSignal.any([info.signal, left.signal]);
      let bytes = 0;
      let yieldedAt = performance.now();
      try {
        for await (const given of source({ ...info, signal })) {
          if (info.signal.aborted || left.signal.aborted) break;
          const item = typeof given === 'string' ? given : (revive(keep(given)) ?? null);
          if (!journal.attempt.log.hasRoomFor((bytes += weigh(item)))) {
            throw journal.mistake(`${describe(call)} gave more than limits.maxTaskBytes`);
          }
          wake?.();
          if (items.push(item) % 256 > 0 || performance.now() - yieldedAt < HOG_MS) continue;
          await nextTurn();
          yieldedAt = performance.now();
        }
      } catch (error) {
        if (!left.signal.aborted) throw error;
      }
    };
    const kept = this.attempt(
      call,
      parent,
      `${parent?.attempts ?? ''}.1`,
      (frame) => runInFrame(frame, read),
      false,
    )
      .then((outcome) => this.keep(call, { ...outcome, ...keep(items) }))
      .finally(() => {
        hasEnded = true;
        wake?.();
      });
    void journal.during(kept);

    return (async function* live() {
      try {
        for (let index = 0; index < items.length || !hasEnded;) {
          if (index < items.length) yield copyOf(items[index++]);
          else await new Promise<void>((resolve) => (wake = resolve));
        }
        await kept;
      } finally {
        if (!hasEnded) {
          left.abort();
          await kept.catch(() => undefined);
        }
      }
    })();
  }

  /** The entries that put on the timeline the steps that have become slow since the last call. */
  newlySlow(): SpanEntry[] {
    const entries: SpanEntry[] = [];
    const { now } = this.journal;
    for (const [call, from] of this.unreported) {
      if (now - from < SLOW_MS) break;
      this.unreported.delete(call);
      entries.push({ t: 'span', span: [call.kind, call.key, from, 0, 'running'] });
    }
    return entries;
  }

  private async *replayItems(stored: StepEntry, ready: Promise<void>): AsyncGenerator<unknown> {
    await ready;
    yield* revive(stored as KeptJson<unknown[]>);
    if (stored.error) throw errorOf(stored.error);
  }

  private async replay(stored: StepEntry, parent: StepFrame | undefined): Promise<void> {
    const { attempt } = this.journal;
    const { turnCount: turn, run } = attempt.log.fold;
    const isUnwritten = stored.isUnwritten && stored.turn === run!.number;
    const isOfThisTurn = isUnwritten || stored.turn === turn;
    // A step of the whole task has no place in the run's journal. One of this turn came after the wake.
    await this.journal.handOut(stored.scope ? (isOfThisTurn ? Infinity : -1) : stored.key);
    // Only a dead attempt at this very turn has had its output undone.
    const isFinal = stored.scope && (!isOfThisTurn || this.given.has(stored.key));
    if (stored.scope) this.given.add(stored.key);
    if (attempt.isClosed) return attempt.signal.throwIfAborted();
    this.output.replay(isFinal ? { ...stored, output: undefined } : stored, parent);
    // From here on it counts as a step that this turn has run.
    if (isUnwritten && !isFinal) void attempt.write({ ...stored, turn, isUnwritten: undefined });
  }

  private async attempt(
    call: JournalCall,
    parent: StepFrame | undefined,
    attempts: string,
    work: (frame: StepFrame) => Promise<unknown>,
    mayRetry: boolean,
  ): Promise<Outcome> {
    const { journal } = this;
    journal.assertOpen(call);
    // Work whose result could not be kept must not be done.
    journal.assertRoom(call);
    journal.assertNotRenamed(call);
    const frame: StepFrame = {
      journal,
      key: call.key,
      parent,
      attempts,
      occurrences: new Map(),
      artifactCount: 0,
      wrote: new Set(),
      output: journal.attempt.retries ? [] : undefined,
      before: mayRetry ? new Map() : undefined,
      relayed: new Set(),
      state: 'running',
    };
    this.running.add(call);
    this.unreported.set(call, journal.now);
    const outcome: Outcome = await work(frame).then(
      (value) => ({ frame, value }),
      (thrown: unknown) => ({ frame, thrown }),
    );
    this.running.delete(call);
    this.unreported.delete(call);
    frame.state = 'thrown' in outcome ? 'failed' : 'finished';
    if (frame.relayed.size > 0 && (frame.output || frame.before)) {
      await waitAtMost(RELAY_MS, Promise.all(frame.relayed));
      if (frame.relayed.size > 0) {
        throw journal.mistake(
          `An interceptor holds back the output of ${describe(call)}, so a retry would lose it. ` +
            "Leave the interceptor out with the skill's skip option",
        );
      }
    }
    // What the work threw because the turn was stopped is not the step's own failure.
    journal.assertOpen(call);
    return outcome;
  }

  private async keep(call: JournalCall, outcome: Outcome, scope?: 'task'): Promise<unknown> {
    const { wrote, output, parent } = outcome.frame;
    const thrown = 'thrown' in outcome ? originalOf(outcome.thrown) : undefined;
    const error = 'thrown' in outcome ? storedErrorOf(thrown) : undefined;
    // A failure inside another step is not journaled, since the outer step may try again.
    if (error && parent) {
      const { attempt, now } = this.journal;
      void attempt.write(failedSpan('attempt', call.key, call.at!, now, error.message));
      throw errorOf(error, thrown);
    }
    const forTask = scope && !error;
    if (forTask) this.given.add(call.name);
    const { value, hidden }: Partial<KeptJson> = 'value' in outcome ? outcome : {};
    await this.journal.keep(call, {
      key: forTask ? call.name : call.key,
      value,
      hidden,
      error,
      scope: forTask ? scope : undefined,
      turn: forTask ? this.journal.attempt.log.fold.turnCount : undefined,
      wrote: wrote.size > 0 ? [...wrote] : undefined,
      output: output?.length ? output : undefined,
    });
    if (error) throw errorOf(error, thrown);
    return call.kind === 'stream' ? undefined : revive({ value, hidden });
  }

  private infoOf(identity: unknown, attempt: number): StepInfo {
    const { log, signal } = this.journal.attempt;
    return { idempotencyKey: digest([log.fold.firstId, identity]), attempt, signal };
  }
}

/** A `retryIf` that throws says no. Its error would get past the journal, and a replay would run the step again. */
function isWorthRetrying(call: JournalCall, { retryIf }: Required<StepRetry>, thrown: unknown) {
  try {
    return retryIf(thrown);
  } catch (error) {
    concealed(`The retryIf of ${describe(call)} threw, so the step is not tried again`, error);
    return false;
  }
}

/** A result that is not JSON fails its step for good, since the work itself has been done. */
function asJson(call: JournalCall, outcome: Outcome): Outcome {
  if ('thrown' in outcome) return outcome;
  const { frame, value } = outcome;
  try {
    return { frame, ...keep(value) };
  } catch (cause) {
    const why = `The result of ${describe(call)} is not JSON: ${(cause as Error).message}`;
    return { frame, thrown: new TypeError(why) };
  }
}

function copyOf(item: unknown): unknown {
  return typeof item === 'string' ? item : revive(keep(item));
}

function resultOf({ value, hidden, error }: StepEntry): unknown {
  if (error) throw errorOf(error);
  return revive({ value, hidden });
}
