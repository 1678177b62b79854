import { hash } from 'node:crypto';

/** The choices for one request. They follow from the seed and the request's number alone. */
export class Random {
  private drawn = 0;

  constructor(private readonly name: string) {}

  below(bound: number): number {
    return parseInt(hash('md5', `${this.name}/${this.drawn++}`).slice(0, 10), 16) % bound;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }
}
