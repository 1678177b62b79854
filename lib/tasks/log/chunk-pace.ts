/** Even on an idle agent, chunks that come faster than this share a commit, and so a socket write. */
const SHORTEST_MS = 2;
/** Just over the time in which a model gives three more tokens. */
const LONGEST_MS = 110;
/** Chunks are gathered so that their commits take about this part of the store's time. */
const SHARE = 1 / 10;
/** A commit that takes longer than this is mostly on its way, which does not load the store. */
const COSTLIEST_COMMIT_MS = 0.03;
/** A store that is quicker than this does no I/O, and gathering would save it nothing. */
const FREE_COMMIT_MS = 0.008;
/** The tasks that stream are counted anew after this long. */
const PERIOD_MS = 250;
/** How much of the past each new measure of the store keeps. */
const MEMORY = 0.95;

/**
 * Says how long a task's chunks wait for those behind them. That grows with the number of tasks that
 * stream, and with what a commit costs the store. Neither falls when chunks are gathered, so the
 * pace does not swing (benchmark: tokens).
 */
export class ChunkPace {
  private spentMs = 0;
  private commits = 0;
  private periodStart = 0;
  private streaming = 0;
  private streamedBefore = 0;
  /** The tasks that wait, by the time at which they go on. */
  private readonly held = new Map<number, (() => void)[]>();

  /** Notes how long the store took for a batch. */
  stored(commits: number, ms: number): void {
    this.commits = this.commits * MEMORY + commits;
    this.spentMs = this.spentMs * MEMORY + ms;
  }

  /** Notes a commit of chunks, by a task whose last such commit was at `previous`. */
  streamed(previous: number, now: number): void {
    this.turnPeriod(now);
    if (previous < this.periodStart) this.streaming++;
  }

  /** How long chunks wait, if they follow their task's last ones within that time. */
  holdMs(now: number): number {
    this.turnPeriod(now);
    const commitMs = Math.min(this.spentMs / this.commits, COSTLIEST_COMMIT_MS);
    const tasks = Math.max(this.streaming, this.streamedBefore);
    const loadMs = commitMs > FREE_COMMIT_MS ? (tasks * commitMs) / SHARE : 0;
    return Math.min(Math.max(loadMs, SHORTEST_MS), LONGEST_MS);
  }

  /** Calls `go` after `ms`, or a little sooner, so that many tasks go on together and share a batch. */
  hold(ms: number, go: () => void): void {
    const now = performance.now();
    const step = Math.ceil(ms / 16);
    const at = Math.floor((now + ms) / step) * step;
    const waiting = this.held.get(at);
    if (waiting) return void waiting.push(go);
    const all = [go];
    this.held.set(at, all);
    setTimeout(
      () => {
        this.held.delete(at);
        for (const one of all) one();
      },
      Math.ceil(at - now),
    );
  }

  private turnPeriod(now: number): void {
    const age = now - this.periodStart;
    if (age < PERIOD_MS) return;
    this.streamedBefore = age < 2 * PERIOD_MS ? this.streaming : 0;
    this.streaming = 0;
    this.periodStart = now;
  }
}
