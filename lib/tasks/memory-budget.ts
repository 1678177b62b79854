import { A2AError, overloaded, tooLarge } from '../protocol/errors.js';
import { fitsShare, SHARE, WIDE_SHARE } from '../stores/fair-share.js';
import { storeKey } from '../stores/store-keys.js';

const LIMIT = 'limits.maxMemoryBytes';
/** A hold up to this size is ordinary work, which may use room that large work must leave free. */
const SMALL_BYTES = 128 * 1024;
/** The part of the budget that large work may fill, however many payers it has. */
const LARGE_PART = 7 / 8;

// The heap is the process's, so the agents of one process count together.
const held = new Map<string, number>();
let total = 0;

/** Who pays for an owner's memory. Anonymous callers are one payer. */
export function payerOf(owner: string | undefined): string {
  return owner === undefined ? '' : storeKey(owner);
}

/** Who pays for a request until its owner is known. No owner's key has a space. */
export function payerAt(address: string | undefined): string {
  return `at ${address}`;
}

/** Whether an error is the refusal of a {@link Hold}. */
export function isOutOfRoom(error: unknown): boolean {
  return error instanceof A2AError && error.metadata?.limit === LIMIT;
}

/**
 * Bounds the memory that callers can make the process hold: bodies that are arriving, tasks that
 * are open, and replies that are unsent. Whoever keeps such bytes takes a {@link Hold} first.
 *
 * A payer's share shrinks as the budget fills, so one payer can use most of it and never all.
 */
export class MemoryBudget {
  constructor(readonly limit: number) {}

  /** An empty hold. `payer` is from {@link payerOf} or {@link payerAt}. */
  hold(payer: string): Hold {
    return new Hold(this.limit, payer);
  }
}

/** The memory that a transport keeps for a request, while the engine works on it. */
export interface RequestMemory {
  readonly request: Hold;
  /**
   * Gives the memory back. Whoever finds no room for a request calls this at once, or requests that
   * came together would keep each other out, and none be served.
   */
  dropRequest(): void;
}

/** The memory that one request, task, stream or reply keeps. It counts until it is freed. */
export class Hold {
  bytes = 0;
  private closed = false;

  constructor(
    private readonly limit: number,
    private payer: string,
  ) {}

  /** Changes the size, and tells whether there was room. Shrinking always succeeds. */
  resize(bytes: number): boolean {
    if (bytes > this.bytes && !this.hasRoomFor(bytes)) return false;
    this.set(bytes);
    return true;
  }

  /** Like {@link resize}, but throws the caller's refusal when there is no room. */
  require(bytes: number): void {
    if (!this.resize(bytes)) throw this.refusal(bytes);
  }

  /** Changes the size without asking, for bytes that are in memory already and cannot be dropped. */
  set(bytes: number): void {
    const more = bytes - this.bytes;
    if (more === 0 || this.closed) return;
    const sum = (held.get(this.payer) ?? 0) + more;
    if (sum > 0) held.set(this.payer, sum);
    else held.delete(this.payer);
    total += more;
    this.bytes = bytes;
  }

  /** Calling it twice is harmless. */
  free(): void {
    this.set(0);
  }

  /** Frees it for good, so that work which ends late cannot charge it again. */
  close(): void {
    this.free();
    this.closed = true;
  }

  /** Hands the bytes to another payer, and throws the refusal if that one has no room for them. */
  moveTo(payer: string): void {
    const { bytes } = this;
    this.free();
    this.payer = payer;
    if (this.resize(bytes)) return;
    this.set(bytes);
    throw this.refusal(bytes);
  }

  /** A 413 for work that an idle agent could not hold either, and otherwise a 503. */
  refusal(bytes: number): A2AError {
    if (fitsShare(bytes, bytes, this.limit)) {
      return overloaded(LIMIT, 'The agent has too little free memory for work of this size');
    }
    return tooLarge(LIMIT, 'The work is too large for the memory of this agent');
  }

  private hasRoomFor(bytes: number): boolean {
    const more = bytes - this.bytes;
    const isLarge = bytes > SMALL_BYTES;
    if (isLarge && total + more > this.limit * LARGE_PART) return false;
    const own = (held.get(this.payer) ?? 0) + more;
    return fitsShare(own, total + more, this.limit, isLarge ? SHARE : WIDE_SHARE);
  }
}
