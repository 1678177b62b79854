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

  constructor(private free: number) {}

  async pass<T>(operation: () => Promise<T>): Promise<T> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve, reject) => this.add({ resolve, reject }));
    try {
      return await operation();
    } catch (error) {
      // Those behind would each wait out the same fault.
      if (isOutage(error)) while (this.first) this.take().reject(error);
      throw error;
    } finally {
      if (this.first) this.take().resolve();
      else this.free++;
    }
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
