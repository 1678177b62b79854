import type Database from 'better-sqlite3';
import type { Commit } from '../../task-store.js';
import type { CommitRow, CursorRow, Verdict } from '../commit-rows.js';
import { logStatements } from '../log-statements.js';
import type { FoundLog } from '../sql-database.js';
import { forSqlite, SQLITE } from './sqlite-dialect.js';
import { codeOf } from './sqlite-errors.js';

type Written = [task: number, version: number, change: number];
type Located = [
  task: number,
  version: number,
  snapshot: number,
  start: number | null,
  lines: string | null,
];
type Stored = [version: number, bytes: number, data: string];

/** Appends to logs and reads them, as PostgreSQL's functions do. The caller opens the transaction. */
export class SqliteLog {
  private readonly statements;

  constructor(file: Database.Database, keepMs: number) {
    const texts = logStatements(SQLITE);
    const prepare = <Row>(name: keyof typeof texts) =>
      file.prepare<object, Row>(forSqlite(texts[name], keepMs));
    this.statements = {
      advance: prepare<Written>('advance').raw(),
      stillFull: prepare<string | null>('stillFull').pluck(),
      extend: prepare<Written>('extend').raw(),
      refusal: prepare<string | null>('refusal').pluck(),
      evict: prepare('evict'),
      create: prepare('create'),
      count: prepare<number>('count').pluck(),
      addCommit: prepare('addCommit'),
      addBlob: prepare('addBlob'),
      setSummary: prepare('setSummary'),
      trimCommits: prepare('trimCommits'),
      trimBlobs: prepare('trimBlobs'),
      locate: prepare<Located>('locate').raw(),
      commits: prepare<Stored>('commits').raw(),
      blob: prepare<string>('blob').pluck(),
    };
  }

  append(rows: CommitRow[], commits: readonly Commit[]): Verdict[] {
    const { advance, extend, refusal, stillFull, evict, create, count } = this.statements;
    let unfinished: number | undefined;
    let change = 0;
    let added = 0;
    const recount = (scope: string) => {
      [unfinished, change, added] = [count.get({ scope, change, added }), 0, 0];
      return { unfinished, change };
    };
    return rows.map((row) => {
      const commit = commits[row.place]!;
      let refused: string | null | undefined;
      let written: Written | undefined;
      // The row is this call's own, and copying it for each statement would cost more than some do.
      const values = Object.assign(row, { unfinished, change });
      if (row.only_data) {
        written = advance.get(values);
      } else if (commit.after) {
        written = extend.get(values);
      } else {
        if (unfinished === undefined) Object.assign(values, recount(row.scope));
        refused = refusal.get(values);
        if (refused === 'stale' && evict.run(values).changes) {
          refused = refusal.get(Object.assign(values, recount(row.scope)));
        }
        if (refused === 'full') refused = stillFull.get(values);
        if (!refused) {
          written = [Number(create.run(values).lastInsertRowid), 1, 1 - row.finished!];
          added++;
        }
      }
      if (written) {
        this.addTexts(written, row, commit);
        change += written[2];
      }
      if (row.ends_scope) {
        if (change !== 0 || added !== 0) recount(row.scope);
        unfinished = undefined;
      }
      return written?.[1] ?? refused ?? 'stale';
    });
  }

  read(cursors: CursorRow[], maxBytes: number): (FoundLog | Error | undefined)[] {
    const budget = { room: maxBytes, isFull: false };
    return cursors.map((cursor) => {
      try {
        return this.readOne(cursor, budget);
      } catch (error) {
        if (codeOf(error) !== 'SQLITE_CORRUPT') throw error;
        return new Error("A page of the file that holds this task's log is damaged.");
      }
    });
  }

  readBlob(task_key: string, name: string): string | undefined {
    return this.statements.blob.get({ task_key, name });
  }

  private readOne(cursor: CursorRow, budget: { room: number; isFull: boolean }) {
    const located = this.statements.locate.get(cursor);
    if (!located) return undefined;
    const [task, version, snapshot, start, lines] = located;
    const first = start ?? snapshot;
    const log = { version, snapshot, start, commits: [] as string[], nextBytes: null };
    if (budget.isFull || first > version) return log;

    const lineBytes = lines === null ? Infinity : Buffer.byteLength(lines);
    if (lineBytes <= budget.room) {
      budget.room -= lineBytes - (version - first);
      return { ...log, commits: lines!.split('\n') };
    }
    const { room } = budget;
    for (const [number, bytes, data] of this.statements.commits.iterate({ task, first, room })) {
      if (number !== first + log.commits.length) break;
      budget.isFull = bytes > budget.room;
      if (budget.isFull) return { ...log, nextBytes: bytes };
      budget.room -= bytes;
      log.commits.push(data);
    }
    return log;
  }

  private addTexts([task, version]: Written, row: CommitRow, commit: Commit): void {
    const { addCommit, setSummary, addBlob, trimCommits, trimBlobs } = this.statements;
    const { tag, data, summary } = row;
    const { blobs, trim } = commit;
    addCommit.run({ task, version, tag, data });
    if (summary !== undefined) setSummary.run({ task, summary });
    blobs?.forEach((blob) => addBlob.run({ task, name: blob.name, data: blob.data }));
    if (trim) for (const statement of [trimCommits, trimBlobs]) statement.run({ ...row, task });
  }
}
