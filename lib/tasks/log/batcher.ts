const MAX_ITEMS = 500;
const MAX_BYTES = 8 * 1024 * 1024;
const MAX_IN_FLIGHT = 2;

interface Request<Item, Result> {
  build: () => Item | undefined;
  resolve: (result: Result | undefined) => void;
  reject: (error: unknown) => void;
}

/**
 * Gathers the requests of one turn of the event loop into one call. While earlier calls are in
 * flight it keeps gathering, so batches grow with the load and an idle agent waits for nothing.
 */
export class Batcher<Item, Result> {
  private readonly waiting: Request<Item, Result>[] = [];
  private inFlight = 0;
  private scheduled = false;

  constructor(
    private readonly call: (items: Item[]) => Promise<Result[]>,
    private readonly bytesOf: (item: Item) => number,
  ) {}

  /** `build` runs when the batch leaves, so the item holds all that happened until then. */
  add(build: () => Item | undefined): Promise<Result | undefined> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ build, resolve, reject });
      this.schedule();
    });
  }

  private schedule(): void {
    if (this.scheduled || this.inFlight >= MAX_IN_FLIGHT || this.waiting.length === 0) return;
    this.scheduled = true;
    setImmediate(() => void this.send());
  }

  private async send(): Promise<void> {
    const requests: Request<Item, Result>[] = [];
    const items: Item[] = [];
    let taken = 0;
    for (let bytes = 0; taken < this.waiting.length && taken < MAX_ITEMS && bytes < MAX_BYTES;) {
      const request = this.waiting[taken++]!;
      const item = request.build();
      if (item === undefined) request.resolve(undefined);
      else {
        requests.push(request);
        items.push(item);
        bytes += this.bytesOf(item);
      }
    }
    this.waiting.splice(0, taken);
    this.scheduled = false;
    this.inFlight++;
    this.schedule();
    try {
      const results = items.length > 0 ? await this.call(items) : [];
      requests.forEach((request, index) => request.resolve(results[index]));
    } catch (error) {
      // The requests that are still waiting fail too, or each batch of them would sit through the
      // same time-out.
      for (const request of [...requests, ...this.waiting.splice(0)]) request.reject(error);
    }
    this.inFlight--;
    this.schedule();
  }
}
