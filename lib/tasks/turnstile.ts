import { BlobGone } from './log/blobs.js';
import { isOutage } from './log/store-client.js';

interface Waiter {
  readonly isAlone: boolean;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
  next?: Waiter;
}

/**
 * Lets a bounded number of operations use the store at once, and the rest in order of arrival. A
 * burst would otherwise queue up inside the store, where every other call times out behind it.
 */
export class Turnstile {
  private first: Waiter | undefined;
  private last: Waiter | undefined;
  private inside = 0;
  /** Whether the operation that entered last wants no other beside it. */
  private isAlone = false;
  private onIdle: (() => void) | undefined;

  /** `limit` is asked each time, so it may change. One operation may always enter. */
  constructor(private readonly limit: () => number) {}

  /** With `isAlone`, the operation waits for those inside to end, and later ones wait for it. */
  async pass<T>(operation: () => Promise<T>, isAlone = false): Promise<T> {
    if (this.first || !this.enter(isAlone)) {
      await new Promise<void>((resolve, reject) => this.add({ isAlone, resolve, reject }));
    }
    try {
      return await operation();
    } catch (error) {
      // The waiting operations fail too, or each batch of them would sit through the same time-out.
      if (isOutage(error) && !(error instanceof BlobGone))
        while (this.first) this.take().reject(error);
      throw error;
    } finally {
      this.inside--;
      while (this.first && this.enter(this.first.isAlone)) this.take().resolve();
      if (this.inside === 0) this.onIdle?.();
    }
  }

  /** Resolves when no operation runs or waits. */
  idle(): Promise<void> {
    return new Promise((resolve) => (this.inside === 0 ? resolve() : (this.onIdle = resolve)));
  }

  /** Counts an operation in if there is room, and tells whether there was. */
  private enter(isAlone: boolean): boolean {
    if (this.inside > 0 && (isAlone || this.isAlone || this.inside >= this.limit())) return false;
    this.isAlone = isAlone;
    this.inside++;
    return true;
  }

  private add(waiter: Waiter): void {
    if (this.first) this.last!.next = waiter;
    else this.first = waiter;
    this.last = waiter;
  }

  private take(): Waiter {
    const waiter = this.first!;
    this.first = waiter.next;
    return waiter;
  }
}
