import { AsyncLocalStorage } from 'node:async_hooks';
import { copyJson, throughJson } from '../../protocol/json.js';
import type { Entry } from '../log/entries.js';

/** How long a step's result is kept. */
export type StepScope = 'turn' | 'task';

/** What steps need of their turn. */
export interface StepHost {
  /** Whether the turn may run again, so that its steps may be replayed. */
  readonly retries: boolean;
  /** The stored results, in the order that they were stored. */
  kept(scope: StepScope): Map<string, unknown> | undefined;
  /** Resolves once the entry is stored, or the turn has ended. */
  keep(entry: Entry): Promise<unknown>;
  /** Throws if the turn has ended. */
  assertRunning(step: string): void;
}

/** The step whose work is running. It slows every promise of the process, so it is on only then. */
const enclosing = new AsyncLocalStorage<{ steps: Steps; key: string }>();
let working = 0;

/**
 * The steps of one attempt. A retry must give each call the key that it had before. So steps inside
 * a step are counted apart, since a retry skips them, and stored results come back in the order
 * that they were first given, since that is what orders the next steps of parallel branches.
 */
export class Steps {
  private readonly occurrences = new Map<string, number>();
  private readonly order: Map<string, number>;
  private readonly replays: { place: number; go: () => void }[] = [];

  constructor(private readonly host: StepHost) {
    this.order = new Map([...(host.kept('turn')?.keys() ?? [])].map((key, place) => [key, place]));
  }

  async run<T>(name: string, work: () => T | Promise<T>, scope: StepScope): Promise<T> {
    const { host } = this;
    const key = scope === 'task' ? name : this.keyOf(name);
    if (host.kept(scope)?.has(key)) await this.turnOf(scope === 'turn' ? key : '');
    else {
      host.assertRunning(name);
      const value = throughJson(await this.within(key, work));
      host.assertRunning(name);
      await host.keep({ t: 'step', key, value, scope: scope === 'task' ? scope : undefined });
      if (!host.kept(scope)?.has(key)) host.assertRunning(name);
    }
    return copyJson(host.kept(scope)?.get(key)) as T;
  }

  private keyOf(name: string): string {
    const parent = enclosing.getStore();
    const path = parent?.steps === this ? `${JSON.stringify(parent.key)}/` : '';
    const counted = JSON.stringify([path, name]);
    const occurrence = (this.occurrences.get(counted) ?? 0) + 1;
    this.occurrences.set(counted, occurrence);
    return `${path}${occurrence}:${name}`;
  }

  private async within<T>(key: string, work: () => T | Promise<T>): Promise<T> {
    if (!this.host.retries) return work();
    working++;
    try {
      return await enclosing.run({ steps: this, key }, work);
    } finally {
      if (--working === 0) enclosing.disable();
    }
  }

  /** One replay for each turn of the event loop, so that its branch can ask for its next step. */
  private turnOf(key: string): Promise<void> {
    const { replays } = this;
    const release = () => {
      replays
        .sort((a, b) => b.place - a.place)
        .pop()!
        .go();
      if (replays.length > 0) setImmediate(release);
    };
    return new Promise((go) => {
      if (replays.push({ place: this.order.get(key) ?? -1, go }) === 1) setImmediate(release);
    });
  }
}
