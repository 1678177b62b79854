import { outsideRequests } from '../async-context.js';

interface Deadline {
  readonly at: number;
  readonly expire: () => void;
}

/**
 * Time limits of one length, on one timer. A timer for each costs about as much as a call to the
 * memory store (benchmark: growth/turns).
 */
export class Deadlines {
  /** In the order in which they expire. */
  private readonly open = new Set<Deadline>();
  /** It keeps the process alive only while a deadline is open. */
  private timer: NodeJS.Timeout | undefined;

  constructor(readonly ms: number) {}

  /** Calls `expire` after `ms`, unless the returned function is called first. */
  set(expire: () => void): () => void {
    const deadline = { at: performance.now() + this.ms, expire };
    this.open.add(deadline);
    (this.timer ??= this.checkIn(this.ms)).ref();
    return () => {
      this.open.delete(deadline);
      if (this.open.size === 0) this.timer?.unref();
    };
  }

  private checkIn(ms: number): NodeJS.Timeout {
    return outsideRequests(() => setTimeout(() => this.check(), ms));
  }

  private check(): void {
    const now = performance.now();
    this.timer = undefined;
    for (const deadline of this.open) {
      if (deadline.at > now) return void (this.timer = this.checkIn(deadline.at - now));
      this.open.delete(deadline);
      // After a stalled event loop the answer may be waiting in its socket, so I/O gets a turn.
      setImmediate(deadline.expire);
    }
  }
}
