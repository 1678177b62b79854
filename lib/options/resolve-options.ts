import { compact } from '../protocol/json.js';
import type { Limits } from '../protocol/limits.js';
import type { PushSettings } from '../push/push-options.js';
import { heapLimit } from '../stores/heap-limit.js';
import type { A2AOptions } from './a2a-options.js';
import { checkA2AOptions } from './check-options.js';

const MiB = 1024 * 1024;
const HOUR = 3_600_000;
const MODES = ['text/plain', 'application/json'];

/** The name that an agent without one has in its store. */
export const DEFAULT_NAME = 'default';

const LIMITS: Limits = {
  maxBodyBytes: 10 * MiB,
  maxJsonDepth: 100,
  maxJsonValues: 500_000,
  maxParts: 1000,
  maxTaskBytes: 64 * MiB,
  maxMemoryBytes: Math.floor(heapLimit() * 0.4),
  maxStreamBufferBytes: 8 * MiB,
  senderTimeoutMs: 30_000,
  readerTimeoutMs: 60_000,
  maxRunningTurns: 10_000,
  maxQueuedMessages: 32,
  maxStreamsPerOwner: 10_000,
  maxUnfinishedTasks: 10_000,
  maxJournalEntries: 50_000,
  blockingTimeoutMs: 60_000,
  pausedTimeoutMs: 7 * 24 * HOUR,
  idleTimeoutMs: HOUR,
};

const PUSH: PushSettings = {
  allowHosts: [],
  timeoutMs: 10_000,
  maxAttempts: 10,
  backoffMs: 500,
  maxConfigsPerTask: 10,
  maxConnections: 512,
};

/** Checked options with every default filled in. Nothing else knows a default. */
export type ResolvedOptions = ReturnType<typeof resolveOptions>;

export function resolveOptions(options: A2AOptions) {
  checkA2AOptions(options);
  const { card, push, tenants, routeDecorators = [], protocols = ['1.0', '0.3'] } = options;
  if (options.queue && !options.store) {
    throw new Error('A2AModule: the option queue needs a store that the workers share. Set store.');
  }
  const isWorker = options.queue !== undefined && options.queue.isWorker !== false;
  if (isWorker && options.recover === false) {
    throw new Error(
      "A2AModule: a worker cannot have recover: false. Set its queue's concurrency to 0.",
    );
  }
  return {
    ...options,
    name: options.name ?? DEFAULT_NAME,
    card: { defaultInputModes: MODES, defaultOutputModes: MODES, ...compact(card) },
    streaming: card.capabilities?.streaming ?? true,
    path: `/${options.path ?? 'a2a'}`.replace(/^\/+/, '/').replace(/\/$/, ''),
    url: options.url === undefined ? undefined : new URL(options.url).href.replace(/\/+$/, ''),
    protocols: (['1.0', '0.3'] as const).filter((version) => protocols.includes(version)),
    followUps: { '1.0': options.followUps ?? 'task', '0.3': options.followUps ?? 'context' },
    delivery: options.delivery ?? 'chunks',
    push: push ? { ...PUSH, ...(push === true ? {} : compact(push)) } : undefined,
    limits: { ...LIMITS, ...compact(options.limits ?? {}) },
    shutdownTimeoutMs: options.shutdownTimeoutMs ?? 10_000,
    deduplicateMs: options.deduplicateMs ?? 600_000,
    leaseMs: options.leaseMs ?? 15_000,
    compactAfterMs: options.compactAfterMs ?? 60_000,
    storeTimeoutMs: options.storeTimeoutMs ?? 5000,
    heartbeatMs: options.heartbeatMs ?? 4000,
    extensions: options.extensions ?? [],
    tenants: Boolean(tenants),
    knownTenants: Array.isArray(tenants) ? tenants : undefined,
    routeDecorators,
    publicDecorators: [...(options.publicDecorators ?? []), ...routeDecorators],
    skipOnSkills: options.skipOnSkills ?? [],
    // Two kinds of process need not wait until they serve: a worker, and one with the default
    // store, which holds no other process's tasks.
    recover: options.recover ?? (isWorker || !options.store || undefined),
  };
}
