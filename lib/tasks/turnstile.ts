import { BlobGone } from './log/blobs.js';
import { isOutage } from './log/store-client.js';

interface Waiter {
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
  private onIdle: (() => void) | undefined;

  constructor(private readonly limit: number) {}

  async pass<T>(operation: () => Promise<T>): Promise<T> {
    if (this.inside < this.limit) this.inside++;
    else await new Promise<void>((resolve, reject) => this.add({ resolve, reject }));
    try {
      return await operation();
    } catch (error) {
      // The waiting operations fail too, or each batch of them would sit through the same time-out.
      if (isOutage(error) && !(error instanceof BlobGone))
        while (this.first) this.take().reject(error);
      throw error;
    } finally {
      if (this.first) this.take().resolve();
      else if (--this.inside === 0) this.onIdle?.();
    }
  }

  /** Resolves when no operation runs or waits. */
  idle(): Promise<void> {
    return new Promise((resolve) => (this.inside === 0 ? resolve() : (this.onIdle = resolve)));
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
