import type { Delivery } from '../protocol/delivery.js';
import type { Limits } from '../protocol/limits.js';
import type { ProtocolVersion } from '../protocol/types.js';

/** The options that the engine reads. */
export interface EngineSettings {
  readonly name: string;
  /** With `'none'` no share is kept from anonymous callers, since there are seldom any others. */
  readonly auth: 'none' | object;
  readonly limits: Limits;
  readonly followUps: Readonly<Record<ProtocolVersion, 'context' | 'task'>>;
  readonly delivery: Delivery;
  readonly leaseMs: number;
  readonly compactAfterMs: number;
  readonly storeTimeoutMs: number;
  readonly deduplicateMs: number;
  readonly shutdownTimeoutMs: number;
}

/** A lease is renewed at a third of its length, so two renewals can be late before it lapses. */
export function renewalMs({ leaseMs }: Pick<EngineSettings, 'leaseMs'>): number {
  return leaseMs / 3;
}

/**
 * How often the engine's one timer fires. Twice a second keeps a skill's timer less than a second
 * late, and a short lease or time-out makes it more often.
 */
export function tickMs({ leaseMs, limits }: EngineSettings): number {
  const shortest = Math.min(leaseMs / 10, limits.idleTimeoutMs / 4, limits.pausedTimeoutMs / 4);
  return Math.max(10, Math.min(500, shortest));
}
