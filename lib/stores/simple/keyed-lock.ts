/** Runs work of the same name one after another, and work of different names at once. */
export class KeyedLock {
  private readonly tails = new Map<string, Promise<unknown>>();

  async run<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    const result = (this.tails.get(name) ?? Promise.resolve()).then(work, work);
    this.tails.set(name, result);
    try {
      return await result;
    } finally {
      if (this.tails.get(name) === result) this.tails.delete(name);
    }
  }
}
