import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { A2AError, exhausted, overloaded, unavailable } from '../../protocol/errors.js';
import { ownerIn } from '../../stores/store-keys.js';
import type { AppendResult, Commit, DueLane, TaskKey } from '../../stores/task-store.js';
import type { A2AEventBus } from '../api/event-bus.js';
import { outsideRequests } from '../async-context.js';
import type { EngineSettings } from '../engine-settings.js';
import type { MemoryBudget } from '../memory-budget.js';
import type { Clock } from './clock.js';
import { commitOf } from './commits.js';
import { isArtifactOutput, isChunk } from './entries.js';
import { LogMirror, type Follower } from './log-mirror.js';
import type { LogReader } from './log-reader.js';
import {
  COMMIT_BYTES,
  FLUSH,
  PendingWrites,
  type Decision,
  type DecisionOptions,
  type Draft,
  type Output,
} from './pending-writes.js';
import { measure, replacing, snapshotOf } from './snapshots.js';
import type { StoreClient } from './store-client.js';

const RETRY_MS = 100;

/** The store works, and will not take one commit. */
export class StoreRefusal extends A2AError {}

/** What the logs of an agent share. */
export interface SharedByLogs {
  readonly client: StoreClient;
  readonly reader: LogReader;
  readonly settings: EngineSettings;
  readonly memory: MemoryBudget;
  readonly bus: A2AEventBus;
  /** Called after each commit of this process. */
  committed(log: TaskLog): void;
  /** Called when no one has the log open any more. */
  closed(log: TaskLog): void;
}

/** One task in one process: its fold, and the only way to write to it. Reads and writes take turns. */
export class TaskLog extends LogMirror {
  /** When the commit that last set a lease left this process, on the `performance.now()` clock. */
  leasedAt = 0;
  /** When the task is due on that clock, as far as the commits of this process say. */
  due: { at: number; lane: DueLane } | undefined;
  /** Whether the store has asked for the log to be compacted. */
  crowded = false;
  private readonly pending: PendingWrites;
  private reading:
    { promise: Promise<void>; resolve: () => void; reject: (error: unknown) => void } | undefined;
  /** The skills that wait for the store to take their output. */
  private slowed: (() => void)[] | undefined;
  private pumping = false;
  private writing = false;
  /** When its latest artifact output was stored, on the `performance.now()` clock. */
  private chunkedAt = -Infinity;
  private hurry: (() => void) | undefined;
  private users = 0;
  private unwatch: (() => void) | undefined;

  constructor(
    key: TaskKey,
    /** The key as one string. */
    readonly name: string,
    private readonly shared: SharedByLogs,
  ) {
    super(key, shared.reader, shared.bus, shared.memory.hold(ownerIn(key.scope)));
    this.pending = new PendingWrites(shared.client.clock);
  }

  get clock(): Clock {
    return this.shared.client.clock;
  }

  get settings(): EngineSettings {
    return this.shared.settings;
  }

  protected get pendingBytes(): number {
    return this.pending.bytes;
  }

  /** Whether the task stays within `limits.maxTaskBytes` with its pending output and `bytes` more. */
  hasRoomFor(bytes: number): boolean {
    const { fold } = this;
    const room = this.settings.limits.maxTaskBytes - this.pending.bytes - bytes;
    return fold.inlineBytes + fold.blobBytes <= room || measure(fold) <= room;
  }

  /** Keeps the log in memory, and watched, until the matching {@link close}. */
  open(): this {
    if (this.users++ === 0) {
      this.unwatch = this.shared.client.store.watch(this.key, (version) => {
        // The pump has the log open too, and would read on for no one while notices keep coming.
        if (this.pumping && this.users === 1) return;
        // The commit after ours is either the one in flight, or will make that one stale.
        if (version > this.fold.version + (this.writing ? 1 : 0)) this.poll();
      });
    }
    return this;
  }

  close(): void {
    if (--this.users > 0) return;
    this.unwatch?.();
    this.keepsBlobs = false;
    this.hold.free();
    this.shared.closed(this);
  }

  /** A follower must have awaited {@link loadAll}, since events carry whole parts. */
  follow(follower: Follower): void {
    this.open().followers.add(follower);
  }

  unfollow(follower: Follower): void {
    if (this.followers.delete(follower)) this.close();
  }

  refresh(): Promise<void> {
    if (!this.reading) {
      let resolve!: () => void, reject!: (error: unknown) => void;
      const promise = new Promise<void>((...settle) => ([resolve, reject] = settle));
      this.reading = { promise, resolve, reject };
    }
    const { promise } = this.reading;
    this.wake(true);
    return promise;
  }

  /** Refreshes in the background. A failure is left to the next poll. */
  poll(): void {
    this.refresh().catch(() => undefined);
  }

  /** Takes a running turn's output. Returns a promise when the turn should wait for the store. */
  output(output: Output): Promise<void> | undefined {
    this.pending.add(output);
    const full = this.pending.bytes >= COMMIT_BYTES;
    this.wake(full || !isChunk(output.entry ?? ''));
    return full ? new Promise((resolve) => (this.slowed ??= []).push(resolve)) : undefined;
  }

  /**
   * Writes what `decide` makes of the stored task. Resolves `undefined` if that was nothing, and
   * otherwise as `stored` or `duplicate`. Rejects if the store is down, is full or refuses it.
   */
  decide(
    decide: Decision['decide'],
    options: DecisionOptions = {},
  ): Promise<AppendResult | undefined> {
    const written = new Promise<AppendResult | undefined>((resolve, reject) => {
      this.pending.add({ decide, resolve, reject, options });
      this.wake(true);
    });
    return options.essential ? this.insist(written, decide, options) : written;
  }

  /** Resolves once the output so far is stored, or has been dropped. */
  flushed(): Promise<unknown> {
    return this.decide(FLUSH, { persistent: true });
  }

  /** Drops what is unwritten, and tells every follower that this process has lost the task. */
  override lose(error: A2AError): void {
    this.pending.clear(error);
    this.relieve();
    super.lose(error);
  }

  protected dropOutput(): void {
    this.pending.dropOutput();
  }

  /**
   * A backend that limits the size of a task may have no room for its final status. Then the status
   * is written with a snapshot in place of the log, and as a last resort without the task's output.
   */
  private async insist(
    written: Promise<AppendResult | undefined>,
    decide: Decision['decide'],
    options: DecisionOptions,
  ): Promise<AppendResult | undefined> {
    for (const bare of [false, true]) {
      try {
        return await written;
      } catch (error) {
        if (!(error instanceof StoreRefusal)) throw error;
      }
      const compacted: Decision['decide'] = (fold) => {
        const entries = decide(fold);
        return entries && replacing(fold, snapshotOf(fold, this.clock.stamp(), bare), entries);
      };
      written = this.decide(compacted, { ...options, essential: false, exact: true, alone: true });
    }
    return written;
  }

  private wake(urgent: boolean): void {
    if (urgent && this.hurry) {
      this.hurry();
      this.hurry = undefined;
    }
    if (!this.pumping) void outsideRequests(() => this.pump());
  }

  private async pump(): Promise<void> {
    const { pending } = this;
    this.pumping = true;
    this.open();
    while (this.reading || !pending.isEmpty) {
      const { reading } = this;
      this.reading = undefined;
      if (reading) await this.catchUp().then(reading.resolve, reading.reject);
      if (pending.isEmpty) continue;
      const held = this.chunkedAt > 0 && this.heldBack();
      if (held) await held;
      try {
        await this.write();
      } catch (error) {
        if (pending.rejectCallers(error)) this.lose(error as A2AError);
        else pending.clear(error);
      }
      this.settleMemory();
      this.relieve();
    }
    this.pumping = false;
    this.close();
  }

  private relieve(): void {
    if (this.slowed && this.pending.bytes < COMMIT_BYTES)
      for (const go of this.slowed.splice(0)) go();
  }

  /** Gives a promise if nothing waits but chunks, and they should wait for more. */
  private heldBack(): Promise<void> | undefined {
    const { pace } = this.shared.client;
    const now = performance.now();
    const ms = pace.holdMs(now);
    if (now - this.chunkedAt >= ms || this.reading || !this.pending.isTrickle) return undefined;
    return new Promise((resolve) => pace.hold(ms, (this.hurry = resolve)));
  }

  /**
   * Writes one commit. After a fault nobody knows whether it was stored, so the very same commit
   * is sent until the store says, or until the lease that it was written under has run out.
   */
  private async write(): Promise<void> {
    const { fold } = this;
    let draft: Draft | undefined;
    let commit: Commit | undefined;
    let draftedAt = 0;
    let giveUpAt: number | undefined;
    const build = () => {
      if (draft) return commit;
      draftedAt = performance.now();
      draft = this.pending.draft(fold, (bytes, caller) => this.makeRoom(bytes, caller));
      return (commit = commitOf(this, draft));
    };
    for (;;) {
      try {
        this.writing = true;
        let result = await this.shared.client.appends.add(build);
        this.writing = false;
        if (result?.outcome === 'stale') {
          // If an earlier sending of the commit was stored, it is among what the fold has missed.
          if (await this.catchUp(draft)) result = { outcome: 'stored', version: fold.version };
          else if (fold.tag !== commit!.after?.tag || fold.version !== commit!.after.version)
            return;
          else throw unavailable('The task store calls a commit stale, and has no later one');
        } else if (result?.outcome === 'stored') {
          if (result.version === fold.version + 1) {
            this.apply(commit!.data, draft!.entries, draft);
            this.changed();
          } else if (!(await this.catchUp(draft)) && fold.snapshotVersion <= result.version) {
            // It is not in the log, and no snapshot can have taken its place.
            throw unavailable('The task store lost a commit as soon as it had taken it');
          }
        }
        return this.settle(draft!, commit, result, draftedAt);
      } catch (error) {
        this.writing = false;
        giveUpAt ??= performance.now() + this.settings.leaseMs;
        this.reading?.reject(error);
        this.reading = undefined;
        const worthRetrying = this.pending.rejectCallers(error) && this.followers.size > 0;
        if (!worthRetrying || performance.now() > giveUpAt) throw error;
        if (commit?.overtakes) draft = undefined; // Its caller has been told that it failed.
        await sleep(RETRY_MS);
      }
    }
  }

  private settle(
    draft: Draft,
    commit: Commit | undefined,
    result: AppendResult | undefined,
    draftedAt: number,
  ): void {
    if (result?.outcome === 'refused' || result?.outcome === 'full') {
      return this.refuse(draft, result);
    }
    this.pending.drop(draft);
    if (commit && result?.outcome === 'stored') {
      const { due } = commit;
      if (due) this.leasedAt = draftedAt;
      if (due !== undefined)
        this.due = due ? { at: performance.now() + due.inMs, lane: due.lane } : undefined;
      if (!commit.control && draft.entries.some(isArtifactOutput)) {
        const previous = this.chunkedAt;
        this.shared.client.pace.streamed(previous, (this.chunkedAt = performance.now()));
      }
      this.crowded = result.crowded === true;
      this.shared.committed(this);
    }
    draft.decision?.resolve(result);
    draft.skipped?.forEach(({ resolve }) => resolve(undefined));
  }

  private refuse(draft: Draft, result: AppendResult & { outcome: 'refused' | 'full' }): void {
    let error: A2AError;
    if (result.outcome === 'refused') {
      new Logger('A2A').error(`The store refused a write to task ${this.key.id}: ${result.reason}`);
      error = new StoreRefusal('PAYLOAD_TOO_LARGE', 'The task store refused to keep this data');
    } else if (result.limit === 'scope') {
      error = exhausted('limits.maxUnfinishedTasks', 'Too many unfinished tasks');
    } else error = overloaded('maxBytes', 'The task store is full of unfinished tasks');

    if (draft.hasOutput) {
      // A decision that shared the commit is made again without the output.
      this.pending.dropOutput();
      for (const follower of [...this.followers]) follower.refused?.(error);
    } else {
      this.pending.drop(draft);
      draft.decision?.reject(error);
    }
  }
}
