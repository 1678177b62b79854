/** A turn's position in a line. The first `limit` tickets of a line may run. */
export interface Ticket {
  /** The task, which has at most one ticket, and the number of its turn. */
  readonly id: string;
  readonly scope: string;
  readonly turn: number;
  /** A digest of the skill, and of the owner or the context that the limit is for. */
  readonly line: string;
  readonly limit: number;
  /** The process that has the caller's request, and so should run the turn. Without one, any may. */
  home?: string;
  /** Set once a review has found that the turn may run, and that its home has not begun it. */
  isLate?: boolean;
}

/** An entry of a board's log. Each is harmless if it is written twice. */
export type Change =
  /** Goes to the end of the line, in place of any ticket for an earlier turn of the task. */
  | { t: 'join'; ticket: Ticket }
  /** Each is for the task's ticket, unless that is for a later turn. */
  | { t: 'leave' | 'late'; id: string; turn: number }
  /** The process has ended, so its tickets have no home any more. */
  | { t: 'gone'; home: string }
  /** A snapshot. */
  | { t: 'all'; tickets: Ticket[] };

/** One line: the tickets that may run, and those behind them. Both are in order of arrival. */
interface Line {
  readonly front: Set<Ticket>;
  readonly behind: Set<Ticket>;
}

/** The fold of a board's log: its lines, each in order of arrival. */
export class Tickets {
  readonly byTask = new Map<string, Ticket>();
  /** How many changes there have been since the latest snapshot. */
  changeCount = 0;
  private readonly lines = new Map<string, Line>();
  private changedLines = new Set<string>();
  private removed: string[] = [];

  apply(change: Change): void {
    this.changeCount++;
    if (change.t === 'all') return this.replace(change.tickets);
    if (change.t === 'gone') {
      for (const ticket of this.byTask.values()) {
        if (ticket.home !== change.home) continue;
        ticket.home = undefined;
        this.changedLines.add(ticket.line);
      }
    } else if (change.t === 'join') {
      const earlier = this.byTask.get(change.ticket.id);
      if (earlier && earlier.turn >= change.ticket.turn) return;
      if (earlier) this.remove(earlier);
      this.add(change.ticket);
    } else {
      const ticket = this.byTask.get(change.id);
      if (!ticket || ticket.turn > change.turn) return;
      if (change.t === 'late') ticket.isLate = true;
      else this.remove(ticket);
    }
  }

  /** The tickets that may run, of one line or of all. A ticket stays among them until it leaves. */
  front(line?: string): Ticket[] {
    if (line === undefined) return [...this.lines.keys()].flatMap((one) => this.front(one));
    return [...(this.lines.get(line)?.front ?? [])];
  }

  /** Whether this turn has a ticket in this line, and may run. */
  isAtFront({ id, turn, line }: Ticket): boolean {
    const ticket = this.byTask.get(id);
    return ticket?.turn === turn && this.lines.get(line)?.front.has(ticket) === true;
  }

  /** What has changed since the last call: lines, and the tasks whose tickets were removed. */
  takeNews(): { lines: Set<string>; removed: string[] } {
    const news = { lines: this.changedLines, removed: this.removed };
    this.changedLines = new Set();
    this.removed = [];
    return news;
  }

  /** A ticket that was known keeps its identity, by which a process knows what it has seen to. */
  private replace(tickets: Ticket[]): void {
    const known = new Map(this.byTask);
    for (const ticket of known.values()) this.remove(ticket);
    for (const ticket of tickets) {
      const same = known.get(ticket.id);
      const { home, isLate } = ticket;
      this.add(same?.turn === ticket.turn ? Object.assign(same, { home, isLate }) : ticket);
    }
    this.changeCount = 0;
  }

  private add(ticket: Ticket): void {
    this.byTask.set(ticket.id, ticket);
    const line = this.lines.get(ticket.line) ?? { front: new Set(), behind: new Set() };
    this.lines.set(ticket.line, line);
    line.behind.add(ticket);
    moveUp(line);
    this.changedLines.add(ticket.line);
  }

  private remove(ticket: Ticket): void {
    const line = this.lines.get(ticket.line)!;
    if (!line.front.delete(ticket)) line.behind.delete(ticket);
    moveUp(line);
    if (line.front.size === 0) this.lines.delete(ticket.line);
    this.byTask.delete(ticket.id);
    this.changedLines.add(ticket.line);
    this.removed.push(ticket.id);
  }
}

/** Moves tickets to the front while it has room, by the limit that each was taken under. */
function moveUp({ front, behind }: Line): void {
  for (const ticket of behind) {
    if (front.size >= ticket.limit) return;
    behind.delete(ticket);
    front.add(ticket);
  }
}
