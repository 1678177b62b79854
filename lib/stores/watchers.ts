import type { TaskKey } from './task-store.js';

type Listener = (version: number) => void;

interface Watcher {
  readonly key: TaskKey;
  readonly listener: Listener;
}

/** The listeners behind a store's `watch`. */
export class Watchers {
  // Keyed by id alone, so that the hot path builds no string.
  private readonly byId = new Map<string, Set<Watcher>>();

  /** Adds a listener, and returns the function that removes it. */
  add(key: TaskKey, listener: Listener): () => void {
    const watcher = { key, listener };
    const watchers = this.byId.get(key.id) ?? new Set();
    this.byId.set(key.id, watchers.add(watcher));
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.byId.delete(key.id);
    };
  }

  /** Tells a task's listeners that its log has grown to `version`. */
  notify(key: TaskKey, version: number): void {
    const watchers = this.byId.get(key.id);
    if (!watchers) return;
    for (const watcher of watchers) {
      if (watcher.key.agent === key.agent && watcher.key.scope === key.scope) {
        tell(watcher, version);
      }
    }
  }

  /** Tells every listener that its task may have grown: for after notifications were missed. */
  notifyAll(): void {
    for (const watcher of [...this.byId.values()].flatMap((watchers) => [...watchers])) {
      if (this.byId.get(watcher.key.id)?.has(watcher)) tell(watcher, Infinity);
    }
  }
}

function tell(watcher: Watcher, version: number): void {
  try {
    watcher.listener(version);
  } catch {
    // The commit is stored by now, so a listener's fault must not make its writer think otherwise.
  }
}
