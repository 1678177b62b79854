import { DeliveredTask } from '../../protocol/delivered-task.js';
import type { A2AError } from '../../protocol/errors.js';
import type { Part, Task } from '../../protocol/types.js';
import type { LogPage, TaskKey } from '../../stores/task-store.js';
import { announce } from '../api/announce.js';
import type { A2AEventBus } from '../api/event-bus.js';
import type { Hold, RequestMemory } from '../memory-budget.js';
import { StreamEvent } from '../streams/stream-event.js';
import { despiteTrims, partedIn, refsIn, type BlobRef } from './blobs.js';
import { parseCommit, type Entry } from './entries.js';
import { COPIES, type LogReader } from './log-reader.js';
import type { Draft } from './pending-writes.js';
import { measure } from './snapshots.js';
import { isOutage } from './store-client.js';
import { TaskFold } from './task-fold.js';
import { weigh } from './weigh.js';

/** What an open task costs in memory beside its content: its fold, a turn, a context. */
const OPEN_BYTES = 4096;

/** The fold was read anew, since the commits that it rested on are no longer in the store. */
export interface Restart {
  /** The fold as it was. */
  readonly before: TaskFold;
  /** Whether the task differs from it. If not, only renewals, webhooks or queued messages do. */
  readonly differs: boolean;
  /** The updates that bring a client which has every earlier event level with the task. */
  readonly events: readonly StreamEvent[];
}

/** Hears what the store holds of a task, as this process learns it. */
export interface Follower {
  /** Called as each event is applied, so the fold is as of that event. */
  event?(event: StreamEvent): void;
  /** Called after each run of entries. */
  changed?(): void;
  /** A failover has lost commits, or this process fell so far behind that they were trimmed. */
  restarted(restart: Restart): void;
  /** The store will not take the running turn's output, which has been dropped. */
  refused?(error: A2AError): void;
  /** This process can follow no further. */
  lost(error: A2AError): void;
}

/** The reading half of a task's log: a fold that only ever shows what the store holds. */
export abstract class LogMirror {
  /** Its version is 0 while the task does not exist. */
  readonly fold: TaskFold;
  readonly followers = new Set<Follower>();
  /** Above 0 while this process is running a turn of the task. */
  runsHere = 0;
  /** Whether the fold may be kept for later calls. */
  isSound = true;
  /** Whether every blob is kept in memory, as followers need. See {@link loadAll}. */
  protected keepsBlobs = false;
  /** The bytes of output that wait to be written. */
  protected abstract readonly pendingBytes: number;
  /** The bytes that are on their way from or to the store. */
  private movingBytes = 0;
  /** The output for which the budget had no room. */
  private overdrawnBytes = 0;
  /** The bytes of the blobs that are in memory, and of those that `loading` is reading. */
  private loadedBytes = 0;
  private loading: Promise<void> | undefined;

  constructor(
    readonly key: TaskKey,
    private readonly reader: LogReader,
    private readonly bus: A2AEventBus,
    protected readonly hold: Hold,
  ) {
    this.fold = new TaskFold(key.id);
  }

  /** The memory that the task takes in this process. */
  get memoryBytes(): number {
    const { fold, loadedBytes, pendingBytes, movingBytes } = this;
    return OPEN_BYTES + COPIES * (fold.inlineBytes + loadedBytes + pendingBytes + movingBytes);
  }

  /**
   * Makes room in the memory budget for `bytes` more. Gives the refusal if there is none.
   * `besideBytes` are held elsewhere, and would be on a later try too.
   */
  reserve(bytes: number, besideBytes = 0): A2AError | undefined {
    const { hold } = this;
    let needed = this.memoryBytes + COPIES * bytes;
    // It takes a little more than it needs, so that most chunks need not ask.
    if (needed <= hold.bytes || hold.resize(needed + Math.min(needed >> 3, 65_536))) return;
    measure(this.fold);
    needed = this.memoryBytes + COPIES * bytes;
    return hold.resize(needed) ? undefined : hold.refusal(needed + besideBytes);
  }

  /**
   * The same for a running turn's output. A turn that was let in with a large task may always add a
   * little to it, or it would fail for bytes that the process holds in any case.
   */
  reserveOutput(bytes: number): A2AError | undefined {
    const refusal = this.reserve(bytes);
    if (!refusal) return undefined;
    this.overdrawnBytes += bytes;
    return this.overdrawnBytes <= this.memoryBytes / 64 ? undefined : refusal;
  }

  /** Loads every blob, and those of later commits too. Whoever runs or follows the task needs that. */
  loadAll(): Promise<void> | undefined {
    this.keepsBlobs = true;
    return this.fold.blobs && this.loadPresent(() => liveRefs(this.fold));
  }

  /** The task as clients see it. Only the blobs that it shows are loaded. */
  task(historyLength?: number): Task | Promise<Task> {
    const { fold } = this;
    if (!fold.blobs) return fold.task(historyLength);
    return this.loadPresent(
      () => fold.refs(historyLength),
      () => fold.task(historyLength),
    );
  }

  /**
   * Loads the blobs that `refs` names, and calls `use` before the fold can change. If one has been
   * trimmed since the fold was read, it starts over with the task as it is now.
   */
  loadPresent<T>(refs: () => BlobRef[], use?: () => T): Promise<T> {
    return despiteTrims(async (isAgain) => {
      if (isAgain) await this.refresh();
      return this.load(refs, use);
    });
  }

  /** Tells every follower that this process has lost the task. */
  lose(error: A2AError): void {
    for (const follower of [...this.followers]) follower.lost(error);
  }

  /** Resolves once the fold holds all that the store held when this was called. */
  abstract refresh(): Promise<void>;

  /** Forgets the output that has not been written. */
  protected abstract dropOutput(): void;

  /** Counts `bytes` that are about to be read or written, until the next {@link settleMemory}. */
  protected makeRoom(bytes: number, caller?: RequestMemory): void {
    const refusal = this.reserve(bytes, caller?.request.bytes);
    if (refusal) {
      caller?.dropRequest();
      throw refusal;
    }
    this.movingBytes += bytes;
  }

  protected settleMemory(): void {
    const { fold } = this;
    this.movingBytes = 0;
    // The sizes only grow, also when an artifact is replaced. Measuring them anew gives that memory
    // back to other callers.
    if (fold.inlineBytes > 2 * fold.measuredBytes + 65_536) measure(fold);
    const needed = this.memoryBytes;
    const { bytes } = this.hold;
    if (needed > bytes || needed < bytes - 65_536) this.hold.set(needed);
  }

  /**
   * Applies what the store has beyond the fold. `own` is a commit of this process that may be among
   * it, and the result says whether it was. Must not overlap another read, or a write.
   */
  protected async catchUp(own?: Draft): Promise<boolean> {
    const { fold } = this;
    try {
      await despiteTrims(() => this.readOn(own));
      return own?.isApplied === true;
    } catch (error) {
      // An outage may end, so the followers stay. Any other error would recur at each poll, so they
      // are told that the task is lost.
      if (!isOutage(error)) {
        this.isSound = false;
        this.lose(error as A2AError);
      }
      if (fold.turnCount === 0) fold.version = 0;
      this.settleMemory();
      this.changed();
      throw error;
    }
  }

  /** Applies one commit. `draft` is given for a commit of this process. */
  protected apply(data: string, entries: readonly Entry[], draft: Draft | undefined): void {
    const { fold, followers, bus } = this;
    for (const { name, part, bytes } of draft?.blobs ?? []) {
      (fold.loaded ??= new Map<string, Part>()).set(name, part);
      this.loadedBytes += bytes;
    }
    const isAnnounced = draft !== undefined && bus.observed;
    fold.advance(data, entries);
    for (let index = 0; index < entries.length; index++) {
      const entry = entries[index]!;
      try {
        fold.apply(entry);
      } catch (error) {
        throw this.reader.unreadable(fold.id, error);
      }
      if (followers.size === 0 && !isAnnounced) continue;
      const response = fold.eventOf(entry);
      if (response) {
        const isChunk = typeof entry === 'string';
        const known = fold.blobs ? undefined : draft?.json[index]!.length;
        const bytes = isChunk ? entry.length : (known ?? weigh(response));
        const event = new StreamEvent(fold.seq, response, bytes, isChunk);
        for (const follower of followers) follower.event?.(event);
      }
      if (isAnnounced) announce(bus, fold, entry, response);
    }
    if (fold.snapshotVersion === fold.version) this.countLoaded();
  }

  protected changed(): void {
    for (const follower of this.followers) follower.changed?.();
  }

  private async readOn(own: Draft | undefined): Promise<void> {
    const { fold, key, reader } = this;
    // A running turn must see what others wrote, or it could not go on.
    const makeRoom = (bytes: number) => (this.runsHere ? undefined : this.makeRoom(bytes));
    for (let target = Infinity; fold.version < target;) {
      const { version, tag } = fold;
      const from = version > 0 ? { version, tag } : 'snapshot';
      const page = await reader.page({ key, from }, makeRoom);
      if (page.restarted) return this.restart(page);
      target = Math.min(target, page.version);
      if (page.commits.length === 0) return;
      this.movingBytes = 0;
      makeRoom(page.commits.reduce((sum, data) => sum + data.length, 0));
      if (version === 0) fold.version = page.first - 1;
      for (const data of page.commits) {
        const draft = data === own?.data ? own : undefined;
        const entries = draft?.entries ?? this.parse(data);
        const refs = this.keepsBlobs && !draft ? refsIn(entries.flatMap(partedIn)) : [];
        if (refs.length > 0) await this.load(() => refs);
        this.apply(data, entries, draft);
        if (draft) draft.isApplied = true;
      }
      this.settleMemory();
      this.changed();
    }
  }

  private parse(data: string): Entry[] {
    try {
      return parseCommit(data);
    } catch (error) {
      throw this.reader.unreadable(this.key.id, error);
    }
  }

  /** Loads blobs until none of `refs` is missing, and then calls `use` before the fold can change. */
  private async load<T>(refs: () => BlobRef[], use?: () => T): Promise<T> {
    const { fold } = this;
    while (refs().some(({ blob }) => !fold.loaded?.has(blob))) {
      // Calls that want the same blobs share one read of them.
      if (this.loading) await this.loading.catch(() => undefined);
      else await (this.loading = this.fetch(refs()));
    }
    return use?.() as T;
  }

  private async fetch(refs: BlobRef[]): Promise<void> {
    let added = 0;
    try {
      await this.reader.load(this.key, this.fold, refs, (bytes) => {
        const refusal = this.reserve(bytes);
        if (refusal && !this.runsHere) throw refusal;
        this.loadedBytes += added = bytes;
      });
    } catch (error) {
      this.loadedBytes = Math.max(0, this.loadedBytes - added);
      throw error;
    } finally {
      this.loading = undefined;
    }
  }

  /** Lets go of the blobs that the task no longer needs, and counts the rest. */
  private countLoaded(): void {
    const { fold } = this;
    const sizes = new Map(fold.loaded && liveRefs(fold).map(({ blob, bytes }) => [blob, bytes]));
    fold.loaded &&= new Map([...fold.loaded].filter(([name]) => sizes.has(name)));
    this.loadedBytes = 0;
    for (const name of fold.loaded?.keys() ?? []) this.loadedBytes += sizes.get(name)!;
  }

  /** Folds the task anew, aside, so that no one sees it half read. */
  private async restart(page: LogPage): Promise<void> {
    const { fold, key, reader } = this;
    const makeRoom = (bytes: number) => {
      this.movingBytes = 0;
      this.makeRoom(bytes);
    };
    const fresh = await reader.fold(key, makeRoom, Infinity, page);
    fresh.loaded = fold.loaded && new Map([...fold.loaded].filter(([n]) => fresh.blobs?.has(n)));
    while (this.keepsBlobs && liveRefs(fresh).some(({ blob }) => !fresh.loaded?.has(blob))) {
      await reader.load(key, fresh, liveRefs(fresh), (bytes) => this.makeRoom(bytes));
    }

    // The object stays the same, since calls that are under way hold it.
    const before = Object.assign(new TaskFold(key.id), fold);
    Object.assign(fold, fresh);
    this.countLoaded();
    this.settleMemory();
    const differs = fingerprint(before) !== fingerprint(fold);
    if (differs) this.dropOutput();
    if (this.followers.size === 0) return;
    const events = differs ? eventsBetween(before, fold) : [];
    for (const follower of [...this.followers]) follower.restarted({ before, differs, events });
    this.changed();
  }
}

/** The blobs that the task shows, or that a retry of its turn would bring back. */
function liveRefs(fold: TaskFold): BlobRef[] {
  return [...fold.refs(), ...refsIn(fold.turn?.before?.values() ?? [])];
}

/** Two folds of a task that agree on this have had the same events, turns, steps and metadata. */
function fingerprint({ seq, updatedAt, turnCount, run, steps, metadata }: TaskFold): string {
  return [
    seq,
    updatedAt,
    turnCount,
    run?.steps?.size,
    steps?.size,
    JSON.stringify(metadata),
  ].join();
}

/** Only the last has a number: a client that resumes between them must be sent the task. */
function eventsBetween(before: TaskFold, now: TaskFold): StreamEvent[] {
  const delivered = new DeliveredTask();
  delivered.record({ task: before.task() });
  return delivered.catchUp(now.task(), true).map((response, index, { length }) => {
    return new StreamEvent(index === length - 1 ? now.seq : undefined, response, weigh(response));
  });
}
