import type Database from 'better-sqlite3';
import type { Watchers } from '../../watchers.js';
import { keyOf } from '../commit-rows.js';

const POLL_MS = 25;

/**
 * Tells `watchers` of what other connections append to the file, and returns the function that
 * stops it. SQLite has no notifications, but `data_version` says cheaply whether anyone else has
 * written, and the log's newest rows say what.
 */
export function watchFile(file: Database.Database, watchers: Watchers): () => void {
  const position = file.prepare<[], { writes: number; end: number }>(
    `select data_version as writes, (select coalesce(max(rowid), 0) from a2a_log) as "end"
     from pragma_data_version`,
  );
  const grown = file.prepare<[number], { name: string; version: number }>(
    `select name, version from a2a_tasks
     where number in (select task from a2a_log where rowid > ?)`,
  );
  let seen = position.get()!;
  const timer = setInterval(() => {
    try {
      const now = position.get()!;
      if (now.writes !== seen.writes) {
        for (const { name, version } of grown.all(seen.end)) watchers.notify(keyOf(name), version);
      }
      seen = now;
    } catch {
      // The next tick starts from the same place, and calls to the store report the cause.
    }
  }, POLL_MS).unref();
  return () => clearInterval(timer);
}
