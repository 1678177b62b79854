import { fitsShare, SHARE } from '../stores/fair-share.js';
import type { EngineSettings } from './engine-settings.js';

/** Counts things that owners share, such as running turns, by payer. */
export class Shares {
  total = 0;
  /** Anonymous callers are counted apart from the map, which spares their turns a lookup. */
  private anonymous = 0;
  private readonly taken = new Map<string, number>();
  /** On an agent that is open to all, anonymous callers may take everything. */
  private readonly isOpen: boolean;

  constructor(
    readonly limit: number,
    { auth }: Pick<EngineSettings, 'auth'>,
  ) {
    this.isOpen = auth === 'none';
  }

  /** Whether the payer may take one more. One who has none may take the last. */
  hasRoom(payer: string, share = SHARE): boolean {
    if (this.total >= this.limit) return false;
    if (this.isOpen && payer === '' && share >= SHARE) return true;
    const own = this.of(payer);
    return own === 0 || fitsShare(own + 1, this.total + 1, this.limit, share);
  }

  /** Takes some without asking, or gives some back. */
  add(payer: string, change: number): void {
    const own = this.of(payer) + change;
    this.total += change;
    if (payer === '') this.anonymous = own;
    else if (own > 0) this.taken.set(payer, own);
    else this.taken.delete(payer);
  }

  private of(payer: string): number {
    return payer === '' ? this.anonymous : (this.taken.get(payer) ?? 0);
  }
}
