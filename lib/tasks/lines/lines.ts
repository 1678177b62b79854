import { randomUUID } from 'node:crypto';
import { digest, ownerIn } from '../../stores/store-keys.js';
import { StoreFormatError, type TaskKey } from '../../stores/task-store.js';
import type { EngineParts } from '../engine-parts.js';
import { renewalMs } from '../engine-settings.js';
import { UnknownEntryError } from '../log/entries.js';
import { isNotFound, UnreadableTask } from '../log/log-reader.js';
import type { TaskLog } from '../log/task-log.js';
import type { Hold } from '../memory-budget.js';
import { STOP_GRACE_MS } from '../turns/runaways.js';
import type { HandlerName } from '../turns/skill.js';
import { Board } from './board.js';
import type { Change, Ticket } from './tickets.js';

/** A fixed number of boards holds all lines, so an owner or a context leaves no record behind. */
const BOARDS = 32;

/** A board, and what this process keeps for the turns that wait on it. */
interface Local<Kept> {
  readonly board: Board;
  readonly waiters: Map<string, { ticket: Ticket; kept: Kept; hold: Hold }>;
}

/**
 * Keeps the turns of skills with `concurrency` in line. Such a turn is stored without a runner, takes
 * a ticket, and gets a runner only while its ticket is at the front. The ticket leaves after the turn
 * has ended. A process can die between any two of these steps: the task's due time covers the time
 * until it has a ticket, and the review of the board all that comes after.
 *
 * `Kept` is what a process keeps of a caller's request until the turn runs.
 */
export class Lines<Kept> {
  private readonly home = randomUUID().slice(-12);
  private readonly locals = new Map<number, Local<Kept>>();
  private readonly seen = new WeakSet<Ticket>();
  private reviewing: Promise<unknown> | undefined;
  private reviewedAt = performance.now();
  private polledAt = 0;

  constructor(
    private readonly parts: EngineParts,
    /** Sees that a turn whose ticket is at the front gets a runner. */
    private readonly start: (log: TaskLog) => Promise<unknown>,
  ) {}

  /**
   * Puts a turn that has no runner in its line, unless it is there, and tells whether it may run.
   * If not, the task is next due when it has waited for too long. With `kept` it should run here.
   */
  async enter(log: TaskLog, kept?: Kept): Promise<boolean> {
    const { key, fold, clock } = log;
    const wanted = this.ticketFor(log);
    if (!wanted || !fold.needsRunner) return true;
    const { board, waiters } = this.localOf(wanted.line);
    if (kept) {
      this.claim(log);
      const hold = this.parts.logs.memory.hold(ownerIn(key.scope));
      hold.set(log.memoryBytes);
      waiters.set(key.id, { ticket: wanted, kept, hold });
      board.watch(true);
    }
    if (this.mayRun(log)) return true;
    const home = this.keptFor(log) && this.home;
    await board.sync([{ t: 'join', ticket: { ...wanted, home } }]);
    const waits = () => fold.needsRunner && fold.turnCount === wanted.turn && !this.mayRun(log);
    if (!waits()) return true;
    const endsAt = fold.updatedAt / 1000 + this.parts.settings.limits.idleTimeoutMs;
    const leaseMs = Math.max(0, Math.ceil(endsAt - clock.now())) + 1;
    await log.decide(() => (waits() ? [] : undefined), { exact: true, leaseMs });
    return this.mayRun(log);
  }

  /** Whether the task's skill, as this process has it, limits how many of its turns run at once. */
  limits(task: HandlerName): boolean {
    const { skills } = this.parts;
    return skills.hasConcurrency && skills.handlerOf(task)?.concurrency !== undefined;
  }

  /** Whether the task's present turn is at the front of its line, or needs no line. */
  mayRun(log: TaskLog): boolean {
    const wanted = this.ticketFor(log);
    if (!wanted) return true;
    return this.localOf(wanted.line).board.tickets.isAtFront(wanted);
  }

  /** What this process keeps for the task's present turn. */
  keptFor(log: TaskLog): Kept | undefined {
    const wanted = this.ticketFor(log);
    const waiter = wanted && this.localOf(wanted.line).waiters.get(wanted.id);
    return waiter?.ticket.turn === log.fold.turnCount ? waiter.kept : undefined;
  }

  /** The same, for a turn that waits no longer. */
  claim(log: TaskLog): Kept | undefined {
    const kept = this.keptFor(log);
    const wanted = this.ticketFor(log);
    if (wanted) this.dropWaiter(this.localOf(wanted.line), wanted.id);
    return kept;
  }

  /** Gives up a task's ticket, if it is for a turn that has ended. If that fails, a review will. */
  async leave(log: TaskLog): Promise<void> {
    const wanted = this.ticketFor(log);
    if (!wanted) return;
    const local = this.localOf(wanted.line);
    // An attempt can also lose its turn because the task was deleted, which its fold does not show.
    if (log.fold.runner) return this.inspect(local, wanted, false);
    const turn = log.fold.inTurn ? wanted.turn - 1 : wanted.turn;
    await this.remove(local, { ...wanted, turn }).catch(() => undefined);
  }

  /** Removes every trace of the tasks that `matches` selects, once they have been deleted. */
  async forget(matches: (task: Omit<TaskKey, 'agent'>) => boolean): Promise<void> {
    const clean = async (index: number) => {
      const { board } = this.localAt(index);
      await board.sync();
      const tickets = [...board.tickets.byTask.values()].filter(matches);
      await board.sync(
        tickets.map(({ id, turn }) => ({ t: 'leave', id, turn })),
        'compact',
      );
    };
    await Promise.all(Array.from({ length: BOARDS }, (_, index) => clean(index)));
  }

  /** `reviews` says that this process looks after the tasks of others. */
  tick(now: number, reviews: boolean): void {
    const { settings, skills } = this.parts;
    // A notification may be lost.
    if (now - this.polledAt >= renewalMs(settings)) {
      this.polledAt = now;
      for (const local of this.locals.values()) {
        const { board, waiters } = local;
        if (waiters.size > 0) board.poll();
        // The store may have been down when a turn was to join.
        for (const [id, { ticket }] of waiters) {
          if (!board.tickets.byTask.has(id)) void this.inspect(local, ticket, true);
        }
      }
    }
    // An agent with no such skill looks only for the turns that an earlier deploy has left waiting.
    const everyMs = settings.leaseMs * (skills.hasConcurrency ? 1 / 10 : 4);
    if (!reviews || this.reviewing || now - this.reviewedAt < everyMs) return;
    this.reviewedAt = now;
    this.reviewing = this.reviewDue()
      .catch(() => undefined) // The store's client has logged the fault.
      .finally(() => (this.reviewing = undefined));
  }

  /** Leaves the turns that wait here to other processes. */
  async close(): Promise<void> {
    const closing = [...this.locals.values()].map((local) => {
      const ids = [...local.waiters.keys()];
      for (const id of ids) this.dropWaiter(local, id);
      return local.board.sync(ids.length > 0 ? [{ t: 'gone', home: this.home }] : []);
    });
    await Promise.allSettled([...closing, this.reviewing]);
  }

  private ticketFor({ key, fold }: TaskLog): Ticket | undefined {
    const { skills } = this.parts;
    const skill = skills.hasConcurrency ? skills.handlerOf(fold) : undefined;
    if (!skill?.concurrency) return undefined;
    const { id, scope } = key;
    const { limit, per } = skill.concurrency;
    // A caller names its own tenant, so an owner's limit spans them all.
    const shared = { skill: [], owner: [ownerIn(scope)], context: [scope, fold.contextId] }[per];
    const line = digest([skill.id, ...shared]).slice(0, 22);
    return { id, scope, turn: fold.turnCount, line, limit };
  }

  /** The boards are stored as the tasks of an agent of their own, which no listing of ours shows. */
  private get agent(): string {
    return `${this.parts.logs.agent}~lines`;
  }

  private localOf(line: string): Local<Kept> {
    return this.localAt(Buffer.from(line, 'base64url')[0]! % BOARDS);
  }

  private localAt(index: number): Local<Kept> {
    const known = this.locals.get(index);
    if (known) return known;
    const { logs, settings } = this.parts;
    const id = `00000000-0000-4000-8000-${`${index}`.padStart(12, '0')}`;
    const key = { agent: this.agent, scope: `${index}.~lines`, id };
    const onNews = (wrote: boolean) => this.seeToNews(local, wrote);
    const board = new Board(key, logs.client, settings.leaseMs / 2, onNews);
    const local: Local<Kept> = { board, waiters: new Map() };
    this.locals.set(index, local);
    return local;
  }

  /** A turn that reaches the front is started by its home, or else by whoever moved the line. */
  private seeToNews(local: Local<Kept>, wrote: boolean): void {
    const { tickets } = local.board;
    const { lines, removed } = tickets.takeNews();
    for (const ticket of [...lines].flatMap((line) => tickets.front(line))) {
      const isOurs = local.waiters.has(ticket.id) || (wrote && !ticket.home);
      if (!isOurs || this.seen.has(ticket)) continue;
      this.seen.add(ticket);
      void this.inspect(local, ticket, true);
    }
    for (const id of removed) {
      const waiter = local.waiters.get(id);
      if (waiter && !tickets.byTask.has(id)) void this.inspect(local, waiter.ticket, true);
    }
  }

  /** Starts a ticket's turn, or removes the ticket if the turn is over. Never rejects. */
  private async inspect(local: Local<Kept>, ticket: Ticket, mayStart: boolean): Promise<void> {
    const { logs, skills } = this.parts;
    const { id, scope, turn, line } = ticket;
    const isOver = async (log: TaskLog) => {
      const { fold, clock } = log;
      if (fold.runner) {
        if (!log.runsHere) this.dropWaiter(local, id, turn);
        return false;
      }
      // A handler that was told to stop gets a moment to do so, and then its own process leaves.
      if (!fold.inTurn) {
        this.dropWaiter(local, id, turn);
        return clock.now() - fold.updatedAt / 1000 > 2 * STOP_GRACE_MS || fold.attempts === 0;
      }
      if (fold.turnCount !== turn) return true;
      if (mayStart) await this.start(log);
      else if (ticket.home && local.board.tickets.byTask.get(id) === ticket) {
        const late: Change = { t: 'late', id, turn };
        await local.board.sync([ticket.isLate ? { t: 'gone', home: ticket.home } : late]);
      }
      // A deploy may have changed the skill's limit, or taken it away.
      return skills.handlerOf(fold) !== undefined && this.ticketFor(log)?.line !== line;
    };
    if (await logs.with(scope, id, isOver).catch(isGone)) {
      await this.remove(local, ticket).catch(() => undefined);
    }
  }

  private remove(local: Local<Kept>, { id, turn }: Ticket): Promise<void> {
    this.dropWaiter(local, id, turn);
    return local.board.sync([{ t: 'leave', id, turn }]);
  }

  private dropWaiter({ board, waiters }: Local<Kept>, id: string, upTo = Infinity): void {
    const waiter = waiters.get(id);
    if (!waiter || waiter.ticket.turn > upTo) return;
    waiter.hold.free();
    waiters.delete(id);
    board.watch(waiters.size > 0);
  }

  /** Looks at the front of each line, so its cost does not depend on how many turns wait. */
  private async reviewDue(): Promise<void> {
    const due = await this.parts.logs.client.due(this.agent, 'urgent', BOARDS);
    const review = async ({ key }: { key: TaskKey }) => {
      const local = this.localAt(parseInt(key.scope));
      await local.board.sync([], 'review');
      const inspect = (ticket: Ticket) =>
        this.inspect(local, ticket, !ticket.home || ticket.home === this.home);
      await Promise.all(local.board.tickets.front().map(inspect));
    };
    await Promise.allSettled(due.map(review));
  }
}

/** Whether no process will run a task. One that a later release has written may be running there. */
function isGone(error: unknown): boolean {
  if (!(error instanceof UnreadableTask)) return isNotFound(error);
  return !(error.cause instanceof UnknownEntryError || error.cause instanceof StoreFormatError);
}
