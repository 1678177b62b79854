import { isAtRest, isFinal, isPaused, TaskState } from '../../protocol/task-state.js';
import type { EngineSettings } from '../engine-settings.js';
import type { Entry, SnapshotEntry, Wait, Webhook } from './entries.js';

/** Why some process must look at a task again, and when. */
export type Due =
  /** A process holds a lease on this work. The task is due when the lease lapses. */
  | { readonly reason: 'turn' | 'cleanup' | 'webhooks' }
  /** `at` is in milliseconds on the store's clock. */
  | { readonly reason: 'wait' | 'pause' | 'compaction'; readonly at: number };

const COMPACTION_MARGIN_MS = 60 * 60_000;

const TURN: Due = { reason: 'turn' };
const CLEANUP: Due = { reason: 'cleanup' };
const WEBHOOKS: Due = { reason: 'webhooks' };

/**
 * The part of a task's fold that says who works on it and what it waits for. It holds no content,
 * so a writer can afford a copy, to learn what a commit will mean before the store has it.
 */
export class Outline {
  state: TaskState = TaskState.Submitted;
  /** When the status was set, in microseconds. */
  updatedAt = 0;
  /** The number of the latest event. */
  seq = 0;
  /** How many turns have begun. */
  turnCount = 0;
  /** Whether the latest of them is still under way. */
  inTurn = false;
  /** The attempt that holds the turn under way, if one does. */
  runner: string | undefined;
  /** While a run is suspended, when the first of its waits runs out, in milliseconds. */
  waitsUntil: number | undefined;
  /** How many attempts at the latest turn have begun, and how many have died. */
  attempts = 0;
  losses = 0;
  /** Set while the cancel hooks have yet to be called. */
  cleanup: SnapshotEntry['cleanup'];
  webhooks: Map<string, Webhook> | undefined;
  /** Which process delivers to the webhooks, and until when. */
  courier: SnapshotEntry['courier'];
  /** Whether the log since the latest snapshot may hold something that a snapshot would drop. */
  droppable = false;
  /** Whether commits from before the latest snapshot are still stored. */
  untrimmed = false;
  private hasArtifact = false;
  /** The number of the latest commit, and of the latest that is a snapshot. */
  version = 0;
  snapshotVersion = 0;

  /** Whether a turn has begun, and waits for a process to run it. */
  get needsRunner(): boolean {
    return this.inTurn && this.runner === undefined;
  }

  get isSuspended(): boolean {
    return this.waitsUntil !== undefined;
  }

  /** Whether a run has begun and not ended, so that no other can begin. */
  get inRun(): boolean {
    return this.inTurn || this.isSuspended;
  }

  /** Whether the task must be kept, whatever its age. */
  get isHeld(): boolean {
    return !isFinal(this.state) || this.cleanup !== undefined || this.owesEvents();
  }

  /** Whether some webhook has yet to be sent an event numbered up to `seq`. */
  owesEvents(seq = this.seq): boolean {
    if (!this.webhooks) return false;
    for (const { delivered } of this.webhooks.values()) if (delivered < seq) return true;
    return false;
  }

  /** The next thing that the task waits for, if anything. Nothing else in the engine decides this. */
  due({ limits, compactAfterMs, leaseMs }: EngineSettings, now: number): Due | undefined {
    if (this.inTurn) return TURN;
    if (this.cleanup) return CLEANUP;
    const wait =
      this.waitsUntil === undefined ? undefined : { reason: 'wait' as const, at: this.waitsUntil };
    // A webhook that is down must not hold up a timer.
    if (this.owesEvents()) return wait && wait.at < now + leaseMs ? wait : WEBHOOKS;
    const restedAt = Math.floor(this.updatedAt / 1000);
    const pauseEndsAt = isPaused(this.state) ? endOfPause(this.updatedAt, limits) : Infinity;
    const compactsAt = this.droppable || this.untrimmed ? restedAt + compactAfterMs : Infinity;
    // Compaction may be late, so it goes first only if the timer is far off.
    if (wait)
      return compactsAt + COMPACTION_MARGIN_MS < wait.at
        ? { reason: 'compaction', at: compactsAt }
        : wait;
    if (compactsAt < pauseEndsAt) return { reason: 'compaction', at: compactsAt };
    return pauseEndsAt < Infinity ? { reason: 'pause', at: pauseEndsAt } : undefined;
  }

  /** The outline as it will be once a commit of these entries is stored. */
  after(entries: readonly Entry[]): Outline {
    const next = new Outline();
    next.state = this.state;
    next.updatedAt = this.updatedAt;
    next.seq = this.seq;
    next.turnCount = this.turnCount;
    next.inTurn = this.inTurn;
    next.runner = this.runner;
    next.waitsUntil = this.waitsUntil;
    next.attempts = this.attempts;
    next.losses = this.losses;
    next.cleanup = this.cleanup;
    next.webhooks = this.webhooks && new Map(this.webhooks);
    next.courier = this.courier;
    next.droppable = this.droppable;
    next.untrimmed = this.untrimmed;
    next.hasArtifact = this.hasArtifact;
    next.version = this.version + 1;
    next.snapshotVersion = this.snapshotVersion;
    for (const entry of entries) next.apply(entry);
    return next;
  }

  /** Applies one entry of the commit numbered {@link version}. */
  apply(entry: Entry): void {
    if (typeof entry === 'string') return this.countArtifactEvent();
    switch (entry.t) {
      case 'artifact':
        return this.countArtifactEvent();
      case 'task':
      case 'input':
      case 'unkept':
      case 'answer':
      case 'retried':
        return;
      case 'status':
        this.seq++;
        this.state = entry.state;
        this.updatedAt = entry.at;
        if (isFinal(entry.state)) this.waitsUntil = undefined;
        if (isAtRest(entry.state)) {
          this.inTurn = false;
          this.runner = undefined;
        } else if (entry.message || entry.metadata) this.droppable = true;
        return;
      case 'turn':
      case 'wake':
        this.waitsUntil = undefined;
        this.attempts = entry.runner ? 1 : 0;
        this.turnCount++;
        this.inTurn = true;
        this.runner = entry.runner;
        this.losses = 0;
        return;
      case 'suspend':
        this.inTurn = false;
        this.runner = undefined;
        this.waitsUntil = firstEnd(entry.waits);
        return;
      case 'lease':
        this.attempts++;
        this.runner = entry.runner;
        return;
      case 'cleanup': {
        const attempts = (this.cleanup?.attempts ?? 0) + 1;
        const callsOnly = entry.callsOnly ?? this.cleanup?.callsOnly;
        this.cleanup = entry.owed ? { runner: entry.runner, attempts, callsOnly } : undefined;
        return;
      }
      case 'snapshot':
        return this.restoreOutline(entry);
      case 'trim':
        this.untrimmed = entry.before < this.snapshotVersion;
        return;
      case 'gap':
        this.seq = Math.max(this.seq, entry.seq);
        return;
      case 'abandon':
        this.runner = undefined;
        if (entry.lost) this.losses++;
        break;
      case 'webhook': {
        const { id, config, version } = entry;
        const earlier = (this.webhooks ??= new Map<string, Webhook>()).get(id);
        const delivered = entry.late ? this.seq - 1 : this.seq;
        const progress = earlier?.config.url === config.url ? earlier : { delivered };
        this.webhooks.set(id, { ...progress, config, version });
        break;
      }
      case 'unhook':
        this.webhooks?.delete(entry.id);
        break;
      case 'delivered': {
        const webhook = this.webhooks?.get(entry.id);
        if (webhook && entry.seq > webhook.delivered) {
          this.webhooks!.set(entry.id, { ...webhook, delivered: entry.seq });
        }
        break;
      }
      case 'undelivered': {
        const { id, reason, at } = entry;
        const webhook = this.webhooks?.get(id);
        if (!webhook) break;
        const { count = 0, givenUp = 0 } = webhook.failures ?? {};
        const failures = {
          count: count + 1,
          givenUp: givenUp + (entry.givenUp ? 1 : 0),
          reason,
          at,
        };
        this.webhooks!.set(id, { ...webhook, failures });
        break;
      }
      case 'courier':
        this.courier = { runner: entry.runner, until: entry.until };
        break;
      case 'signal':
      case 'metadata':
      case 'state':
      case 'span':
      case 'step':
    }
    // Each entry that gets here replaces an earlier one, or is of use only for a while.
    this.droppable = true;
  }

  private countArtifactEvent(): void {
    this.seq++;
    // Any artifact event but the first may extend or replace an earlier one.
    this.droppable ||= this.hasArtifact;
    this.hasArtifact = true;
  }

  private restoreOutline(snapshot: SnapshotEntry): void {
    const { status, turn } = snapshot;
    this.state = status.state;
    this.updatedAt = status.at;
    this.seq = snapshot.seq;
    this.turnCount = turn.number;
    this.inTurn = !turn.ended;
    this.runner = turn.runner;
    this.waitsUntil = turn.suspended ? firstEnd(turn.waits!) : undefined;
    this.attempts = turn.attempts;
    this.losses = turn.losses;
    this.cleanup = snapshot.cleanup;
    this.webhooks = snapshot.webhooks && new Map(snapshot.webhooks);
    this.courier = snapshot.courier;
    // A turn under way leaves things behind when it ends: its steps, its latest progress note.
    this.droppable = this.inTurn;
    this.untrimmed = true;
    this.hasArtifact = snapshot.artifacts.length > 0;
    this.snapshotVersion = this.version;
  }
}

function firstEnd(waits: readonly Wait[]): number {
  return waits.reduce((first, { until }) => Math.min(first, until), Infinity);
}

/** When a pause runs out, in milliseconds. `updatedAt` is the stamp of the status that began it. */
export function endOfPause(updatedAt: number, limits: EngineSettings['limits']): number {
  return Math.floor(updatedAt / 1000) + limits.pausedTimeoutMs;
}
