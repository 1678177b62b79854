import { overloaded } from '../../protocol/errors.js';
import { SHARE } from '../../stores/fair-share.js';
import { ownerIn } from '../../stores/store-keys.js';
import type { TaskKey } from '../../stores/task-store.js';
import type { EngineParts } from '../engine-parts.js';
import type { TaskLog } from '../log/task-log.js';
import { Shares } from '../shares.js';
import { Runaways } from './runaways.js';

/** Wakes and expiries are background work. It comes in bursts, so one owner's takes at most half of the places. */
const BACKGROUND_SHARE = 1;
/** That of all owners together leaves this part to callers. */
const CALLERS_PART = 1 / 8;
/** Up to this part it competes like callers do, or steady callers would keep it waiting for ever. */
const ASSURED_PART = 1 / 16;
/** The part of the memory budget that the tasks of woken runs may fill. */
const WAKES_PART = 1 / 2;

type Task = Pick<TaskKey, 'scope'>;

/**
 * The `limits.maxRunningTurns` places of a process, of which each owner gets a share. A turn, a direct
 * reply, a task's cancel hooks and a handler that will not stop each take one.
 */
export class Places {
  readonly runaways: Runaways;
  private readonly shares: Shares;
  private readonly wokenBytes: Shares;
  /** The places that shutdown waits for: all but those of runaways. */
  private busy = 0;
  /** How many woken runs and cancel hooks are under way. */
  private background = 0;
  private onIdle: (() => void) | undefined;

  constructor(parts: EngineParts) {
    this.shares = new Shares(parts.settings.limits.maxRunningTurns, parts.settings);
    this.wokenBytes = new Shares(parts.settings.limits.maxMemoryBytes * WAKES_PART, parts.settings);
    this.runaways = new Runaways(parts, this.shares);
  }

  /** Whether wakes and expiries must wait, whoever owns them. */
  get isCrowded(): boolean {
    const { shares, wokenBytes } = this;
    const part = this.isAssured ? 1 : 1 - CALLERS_PART;
    return shares.total >= shares.limit * part || wokenBytes.total >= wokenBytes.limit;
  }

  private get isAssured(): boolean {
    return this.background < this.shares.limit * ASSURED_PART;
  }

  hasRoom({ scope }: Task, isBackground = false): boolean {
    const owner = ownerIn(scope);
    if (!isBackground) return this.shares.hasRoom(owner);
    return (
      !this.isCrowded &&
      this.shares.hasRoom(owner, this.isAssured ? SHARE : BACKGROUND_SHARE) &&
      this.wokenBytes.hasRoom(owner)
    );
  }

  /**
   * Counts a task, and its memory, as a woken run while `begin` stores its turn, and then until the
   * turn ends, if `begin` says that it runs.
   */
  async weighWake<T>(
    { key, memoryBytes }: TaskLog,
    begin: (running: (ended: Promise<void>) => void) => Promise<T>,
  ): Promise<T> {
    const count = (change: 1 | -1) => {
      this.background += change;
      this.wokenBytes.add(ownerIn(key.scope), change * memoryBytes);
    };
    let turn = Promise.resolve();
    count(1);
    try {
      return await begin((ended) => void (turn = ended));
    } finally {
      void turn.then(() => count(-1));
    }
  }

  /** Takes a place without asking, for as long as a task's cancel hooks run. */
  async forHooks(task: Task, run: () => Promise<unknown>): Promise<void> {
    this.take(task);
    this.background++;
    try {
      await run();
    } finally {
      this.background--;
      this.leave(task);
    }
  }

  /** Takes a place, or throws the caller's refusal. */
  require(task: Task): void {
    if (!this.hasRoom(task)) {
      const whose = this.shares.total < this.shares.limit ? ' for one caller' : '';
      throw overloaded(
        'limits.maxRunningTurns',
        `The agent is running all the turns it may${whose}`,
      );
    }
    this.take(task);
  }

  /** Takes a place without asking. */
  take({ scope }: Task): void {
    this.shares.add(ownerIn(scope), 1);
    this.busy++;
  }

  leave({ scope }: Task): void {
    this.shares.add(ownerIn(scope), -1);
    if (--this.busy === 0) this.onIdle?.();
  }

  /** Resolves when nothing runs. */
  idle(): Promise<void> {
    return new Promise((resolve) => (this.busy === 0 ? resolve() : (this.onIdle = resolve)));
  }
}
