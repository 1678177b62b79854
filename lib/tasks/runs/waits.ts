import { Logger } from '@nestjs/common';
import { copyJson } from '../../protocol/json.js';
import { revive, type KeptJson } from '../../protocol/kept-json.js';
import { isDataSchema, validateData } from '../../protocol/schemas/data-schema.js';
import type { Contenders, WaitForOptions } from '../api/journal-types.js';
import type { StepEntry, Wait } from '../log/entries.js';
import { waitIdOf } from '../log/inheritance.js';
import { failedSpan } from '../log/timeline.js';
import type { RelayedQuestion } from '../turns/call-support.js';
import { LONGEST_TIMER_MS } from '../wait-at-most.js';
import { firstThatFits, readAnswer, type Reading } from './answers.js';
import { describe, type Journal, type JournalCall } from './journal.js';
import type { DescribedWait } from './wait-status.js';

/** A sleep that ends within this long is not worth a suspension. */
const BRIEF_MS = 100;
/** The latest time that a date can say. */
const END_OF_TIME = 8.64e15;

const CHECKPOINT = '^';

/** Whether a wait is a {@link Waits.checkpoint}, which ends as soon as the run has been suspended at it. */
export function isCheckpoint({ key }: Wait): boolean {
  return key.startsWith(CHECKPOINT);
}

type WaitCall = JournalCall & { readonly kind: Wait['kind'] };

/** A wait that the skill has reached, and that has not ended. */
interface OpenWait extends DescribedWait {
  readonly call: WaitCall;
  wait: Wait;
  objection?: DescribedWait['objection'];
  /** The waits of its race, itself among them. */
  readonly rivals: OpenWait[] | undefined;
  resolve(value: unknown): void;
  reject(reason: unknown): void;
}

/** What can end a wait now. Of several, the earliest does. */
interface Ending {
  readonly open: OpenWait;
  readonly at: number;
  readonly by: 'answer' | 'signal' | 'time';
}

/**
 * The waits of a run, as one attempt meets them. It ends those that can end, one at a time, and
 * suspends the run when nothing else is left to do. Only the runner ends a wait: an answer, a signal
 * or a timer merely wakes the run, so no two of them can both win.
 */
export class Waits {
  private readonly open = new Set<OpenWait>();
  private racing: { waits: OpenWait[]; calls: number; isWon: boolean } | undefined;
  /** The endings that the last search found, and that have not had their turn. */
  private found: Ending[] = [];
  private isScheduled = false;
  private isEnding = false;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly journal: Journal,
    private readonly suspend: (waits: readonly DescribedWait[]) => void,
  ) {
    const { signal } = journal.attempt;
    signal.addEventListener('abort', () => {
      clearTimeout(this.timer);
      for (const open of this.open) open.reject(signal.reason);
    });
  }

  /** A wait that the skill asked for. For a sleep, `timeoutMs` is its length. */
  wait(kind: Wait['kind'], name: string, options: WaitForOptions, until?: Date): Promise<unknown> {
    const { journal } = this;
    const call = journal.call(kind, name) as WaitCall;
    const { timeoutMs = kind === 'sleep' && !until ? NaN : 0, schema } = options;
    if (journal.step) {
      throw journal.mistake(
        `${describe(call)} is inside a step, which cannot be suspended halfway. Move it out of the step`,
      );
    }
    if (typeof timeoutMs !== 'number' || Number.isNaN(timeoutMs + Number(until ?? 0))) {
      throw journal.mistake(`${describe(call)} was given a time that is not a number or a date`);
    }
    if (schema !== undefined && !isDataSchema(schema)) {
      throw journal.mistake(`The schema of ${describe(call)} must be a DTO or a Standard Schema`);
    }
    return this.reach(call, options, until?.getTime());
  }

  /** Another agent's question. It gives the id of the message that answers it. */
  relay(name: string, relayed: RelayedQuestion): Promise<unknown> {
    const options = { message: relayed.parts, relayed };
    return this.reach({ kind: 'ask', name, key: `?${name}` }, options);
  }

  /** A wait that the skill has reached and that has not ended, if there is one. */
  get unfinished(): JournalCall | undefined {
    const [open] = this.open;
    return open?.call;
  }

  /** A step's back-off. */
  sleep(call: WaitCall, timeoutMs: number): Promise<unknown> {
    return this.reach(call, { timeoutMs });
  }

  /** Suspends the run and wakes it in the same commit, which clients do not see. Tests replay by it. */
  checkpoint(name: string): Promise<unknown> {
    const { key } = this.journal.call('sleep', CHECKPOINT + name);
    return this.reach({ kind: 'sleep', name, key: CHECKPOINT + key }, { timeoutMs: 0 });
  }

  /** Whether an earlier attempt got as far as this wait. */
  isKnown({ key }: WaitCall): boolean {
    const { steps, waitsByKey } = this.journal.attempt.run!;
    return Boolean(steps?.has(key) || waitsByKey?.has(key));
  }

  /** The journal holds only the winner, which is how a replay knows it. */
  race(name: string, contenders: Contenders): Promise<unknown> {
    const racing = (this.racing = { waits: [] as OpenWait[], calls: 0, isWon: false });
    const outcomes: Promise<unknown>[] = [];
    try {
      for (const [key, start] of Object.entries(contenders)) {
        if (typeof start !== 'function') {
          throw this.journal.mistake(
            `context.race(${JSON.stringify(name)}) takes functions and not promises: write ${key}: () => context.waitFor(...)`,
          );
        }
        const outcome = Promise.resolve(start()).then((value) => ({ key, value }));
        outcome.catch(() => undefined);
        if (racing.calls !== outcomes.push(outcome)) break;
      }
    } finally {
      this.racing = undefined;
    }
    if (racing.calls === 0 || racing.calls !== outcomes.length) {
      throw this.journal.mistake(
        `Each function of context.race(${JSON.stringify(name)}) must call one of ask, waitFor and ` +
          'sleep, before it awaits anything',
      );
    }
    if (racing.isWon) for (const open of racing.waits) this.open.delete(open);
    return Promise.race(outcomes);
  }

  /** Looks at the waits again, once the skill's code has run as far as it can. */
  review(): void {
    if (this.isScheduled || this.open.size === 0) return;
    this.isScheduled = true;
    setImmediate(() => {
      this.isScheduled = false;
      this.act();
    });
  }

  private reach(call: WaitCall, options: WaitForOptions, at?: number): Promise<unknown> {
    const { journal, racing } = this;
    if (racing) racing.calls++;
    const stored = journal.find(call);
    if (stored) {
      if (racing) racing.isWon = true;
      return journal.during(this.replay(stored, options));
    }
    journal.assertOpen(call);
    if (!racing) journal.assertRoom(call);
    return new Promise((resolve, reject) => {
      const wait = this.waitOf(call, options, at);
      const open: OpenWait = { call, wait, options, rivals: racing?.waits, resolve, reject };
      racing?.waits.push(open);
      this.open.add(open);
      this.review();
    });
  }

  private async replay(stored: StepEntry, options: WaitForOptions): Promise<unknown> {
    const { journal } = this;
    // A schema may take its time, which must not change the order of the branches.
    const handedOut = journal.handOut(stored.key);
    const value = await valueOf(stored, options);
    await handedOut;
    if (journal.attempt.isClosed) journal.attempt.signal.throwIfAborted();
    return value;
  }

  /** The wait as it was stored, so that it keeps its time; or a new one, timed from now. */
  private waitOf({ kind, name, key }: WaitCall, options: WaitForOptions, at?: number): Wait {
    const { timeoutMs, isNamedById } = options;
    const { log, run } = this.journal.attempt;
    const stored = run!.waitsByKey?.get(key);
    if (stored) return stored;
    const id = waitIdOf(log.fold, key);
    const length = timeoutMs ?? log.settings.limits.pausedTimeoutMs;
    const until = Math.min(Math.max(0, Math.ceil(at ?? log.clock.now() + length)), END_OF_TIME);
    const fails = (timeoutMs === undefined && at === undefined) || undefined;
    return { kind, name: isNamedById ? id : name, key, id, since: this.journal.now, until, fails };
  }

  private act(): void {
    const { journal } = this;
    clearTimeout(this.timer);
    if (journal.attempt.isClosed || journal.isHandingOut || this.isEnding) return;
    const now = journal.attempt.log.clock.now();
    const first = this.nextEnding(now);
    if (first) {
      this.isEnding = true;
      const ended = this.end(first).finally(() => (this.isEnding = false));
      return void journal.during(ended).catch((error: unknown) => {
        // A schema that throws leaves nothing in the journal, so the skill must not go on from a `catch`.
        if (!journal.attempt.isClosed) journal.attempt.crash(error);
        first.open.reject(error);
      });
    }
    const waits = this.current();
    if (waits.length === 0) return;
    let soonest = Infinity;
    for (const open of waits)
      if (this.canExpire(open)) soonest = Math.min(soonest, open.wait.until);
    const isBrief = soonest - now <= BRIEF_MS && waits.every(({ wait }) => wait.kind === 'sleep');
    if (journal.isIdle && !isBrief) {
      // A question's time runs from when it is put.
      const question = waits.find(({ wait }) => wait.kind === 'ask');
      if (question) question.wait = this.waitOf(question.call, question.options);
      return this.suspend(waits);
    }
    const delay = Math.min(Math.max(1, soonest - now), LONGEST_TIMER_MS);
    this.timer = setTimeout(() => this.review(), delay).unref();
  }

  /** All waits are searched only once those that were found before have ended, so the work stays linear. */
  private nextEnding(now: number): Ending | undefined {
    for (let found; (found = this.found.pop());) {
      const { open } = found;
      // Another wait may have taken its signal since, which can change who wins its race.
      const ending = this.open.has(open) && this.endingsOf(open.rivals ?? [open], now).pop();
      if (ending) return ending;
    }
    this.found = this.endingsOf(this.current(), now);
    return this.found.pop();
  }

  /** What can end these waits now, with the earliest last. */
  private endingsOf(waits: readonly OpenWait[], now: number): Ending[] {
    const endings = waits.flatMap((open) => this.endingOf(open, now) ?? []);
    return endings.sort((a, b) => a.at - b.at).reverse();
  }

  /** The open waits, with one question at most: the one that has been put, or else the first. */
  private current(): OpenWait[] {
    const all = [...this.open];
    const questions = all.filter(({ wait }) => wait.kind === 'ask');
    const question = questions.find(({ call }) => this.isKnown(call)) ?? questions[0];
    return all.filter((open) => open.wait.kind !== 'ask' || open === question);
  }

  private endingOf(open: OpenWait, now: number): Ending | undefined {
    const { log, run } = this.journal.attempt;
    const { kind, id, name, until, fails } = open.wait;
    const inTime = ({ at }: { at: number }) => fails || at / 1000 <= until;
    const answer = run!.answer;
    if (kind === 'ask' && answer?.waitId === id && inTime(answer) && !open.objection) {
      return { open, at: answer.at / 1000, by: 'answer' };
    }
    const signal = kind === 'waitFor' && log.fold.signals?.find((one) => one.name === name);
    if (signal && inTime(signal)) return { open, at: signal.at / 1000, by: 'signal' };
    return this.canExpire(open) && until <= now ? { open, at: until, by: 'time' } : undefined;
  }

  /** Whether its time ends a wait. That of a question runs from when it is put. */
  private canExpire({ wait, call }: OpenWait): boolean {
    return !wait.fails && ((wait.kind !== 'ask' && !isCheckpoint(wait)) || this.isKnown(call));
  }

  private async end({ open, by }: Ending): Promise<void> {
    const { journal } = this;
    const { log, run } = journal.attempt;
    const { call, options } = open;
    // With nothing else under way, a replay could only end this wait by this signal, which is stored.
    // So the skill need not wait for the entry, and all that it writes is stored behind it.
    const isCertain = by === 'signal' && this.open.size === 1 && journal.isIdle;
    let reading: Reading = { json: null };
    let signal: string | undefined;
    let hidden: KeptJson['hidden'];
    if (by === 'answer') {
      const { message } = run!.answer!;
      reading = options.relayed
        ? { json: message.messageId }
        : await readAnswer(log.fold.shown(message), options.schema, log.settings.limits);
      if ('objection' in reading) {
        const { objection: text, violations } = reading;
        open.objection = { text, violations, place: log.fold.history.length };
        return;
      }
    } else if (by === 'signal') {
      const oldest = log.fold.signals!.find(({ name }) => name === open.wait.name)!;
      const { id, data } = oldest;
      signal = id;
      hidden = oldest.hidden;
      const json = data ?? true;
      reading = options.schema ? await firstThatFits(options.schema, [json]) : { json };
      if ('objection' in reading) {
        new Logger('A2A').error(
          `Task ${log.key.id} drops a signal that does not fit ${describe(call)}: ${reading.objection}`,
        );
        const { now, attempt } = journal;
        void attempt.write(failedSpan('signal', call.key, now, now, reading.objection));
        return journal.keep(call, { key: `!${id}`, signal });
      }
    }
    for (const rival of open.rivals ?? [open]) this.open.delete(rival);
    const { json } = reading;
    const withdrew = open.rivals?.find(
      (rival) => rival !== open && rival.wait.kind === 'ask' && this.isKnown(rival.call),
    )?.call.key;
    const isDeadline = (open.rivals ?? [open]).some(({ wait }) => wait.kind !== 'sleep');
    const timing = { from: open.wait.since, timedOut: (by === 'time' && isDeadline) || undefined };
    const outcome = { key: call.key, ...timing, value: json, hidden, signal, withdrew };
    const kept = journal.keep(call, outcome);
    const give = async () => {
      const value = await valueOf({ value: json, hidden }, options);
      if (isCertain && !journal.attempt.isClosed) journal.handOutNow(call.key);
      else await kept;
      open.resolve(value);
    };
    await Promise.all([give(), kept]);
  }
}

/** What the skill is given for the JSON that ended a wait. */
function valueOf({ value, hidden }: Partial<KeptJson>, { schema }: WaitForOptions): unknown {
  return schema && value !== null
    ? validateData(schema, copyJson(value))
    : revive({ value, hidden });
}
