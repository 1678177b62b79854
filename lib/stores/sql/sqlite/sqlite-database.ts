import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import type { CompiledQuery } from 'kysely';
import type { Commit, LogCursor } from '../../task-store.js';
import type { Watchers } from '../../watchers.js';
import { taskName, type CommitRow, type Verdict } from '../commit-rows.js';
import { needsMigration } from '../format.js';
import type { SqlDatabase } from '../sql-database.js';
import { taskStatements } from '../task-statements.js';
import { watchFile } from './watch-file.js';
import { SQLITE, sqliteMigration } from './sqlite-dialect.js';

const BUSY_TIMEOUT_MS = 5_000;

interface Settings {
  readonly path: string;
  readonly synchronous: string;
  readonly migrate: boolean;
}

type Written = [task: number, version: number, change: number];

export class SqliteDatabase implements SqlDatabase {
  readonly dialect = SQLITE;
  private readonly statements;
  private readonly prepared = new Map<string, Database.Statement>();
  private readonly transaction;
  private readonly stopWatching: () => void;

  static async open(settings: Settings, watchers: Watchers): Promise<SqliteDatabase> {
    let file: Database.Database | undefined;
    try {
      // SQLite's own wait for a lock would stop the event loop.
      const opened = (file = new Database(settings.path, { timeout: 0 }));
      return await whenFree(() => new SqliteDatabase(setUp(opened, settings), watchers));
    } catch (error) {
      file?.close();
      if (file && !codeOf(error).startsWith('SQLITE_')) throw error;
      throw new Error(`Cannot open ${settings.path}: ${(error as Error).message}`, {
        cause: error,
      });
    }
  }

  private constructor(
    private readonly file: Database.Database,
    watchers: Watchers,
  ) {
    const { extend, refusal, evict, create, claim, log, count, read } = taskStatements(SQLITE);
    this.statements = {
      extend: file.prepare<object, Written>(extend.compile().sql).raw(),
      refusal: file.prepare<object, string | null>(refusal.compile().sql).pluck(),
      evict: file.prepare<object>(evict.compile().sql),
      create: file.prepare<object, Written>(create.compile().sql).raw(),
      claim: file.prepare<object>(claim.compile().sql),
      log: file.prepare<object>(log.compile().sql),
      count: file.prepare<object, number>(count.compile().sql).pluck(),
      read: file.prepare<object, string>(read.compile().sql).pluck(),
    };
    this.transaction = file.transaction((work: () => unknown) => work());
    this.stopWatching = watchFile(file, watchers);
  }

  append(rows: CommitRow[], commits: readonly Commit[], keepMs: number): Promise<Verdict[]> {
    const work = () => this.apply(rows, commits, keepMs);
    return whenFree(() => this.transaction.immediate(work) as Verdict[]);
  }

  read(cursors: readonly LogCursor[], keepMs: number): Promise<(string | null)[]> {
    const readOne = ({ key, after }: LogCursor) =>
      this.statements.read.get({ name: taskName(key), after, keep_ms: keepMs }) ?? null;
    return whenFree(() => this.transaction(() => cursors.map(readOne)) as (string | null)[]);
  }

  run(queries: CompiledQuery[]): Promise<unknown[][]> {
    const runOne = ({ sql, parameters }: CompiledQuery) => {
      if (!this.prepared.has(sql)) this.prepared.set(sql, this.file.prepare(sql));
      return this.prepared.get(sql)!.all(parameters);
    };
    return whenFree(() => this.transaction(() => queries.map(runOne)) as unknown[][]);
  }

  async close(): Promise<void> {
    this.stopWatching();
    this.file.close();
  }

  /** The counterpart of PostgreSQL's `a2a_append`. */
  private apply(rows: CommitRow[], commits: readonly Commit[], keepMs: number): Verdict[] {
    const { extend, refusal, evict, create, claim, log, count } = this.statements;
    let unfinished: number | undefined;
    let change = 0;
    return rows.map((row) => {
      const { scope, kind } = row;
      let refused: string | null | undefined;
      let written: Written | undefined;
      if (row.after > 0) {
        written = extend.get({ keep_ms: keepMs, ...row });
      } else {
        if (unfinished === undefined) [unfinished, change] = [count.get({ scope, change }), 0];
        const values = { keep_ms: keepMs, unfinished, change, ...row };
        refused = refusal.get(values);
        if (refused === 'stale' && evict.run(values).changes) refused = refusal.get(values);
        if (!refused) written = create.get(row);
        if (!refused && row.claim) claim.run(row);
      }
      if (written) {
        log.run({ task: written[0], version: written[1], kind, data: commits[row.place]!.data });
        change += written[2];
      }
      if (row.last) {
        if (change !== 0) count.get({ scope, change });
        [unfinished, change] = [undefined, 0];
      }
      return written?.[1] ?? refused ?? 'stale';
    });
  }
}

function setUp(file: Database.Database, { path, synchronous, migrate }: Settings) {
  const isBehind = () => needsMigration(`The SQLite file ${path}`, formatOf(file), migrate);
  // Asked first, because even a change of journal mode writes to the file.
  const wasBehind = isBehind();
  file.pragma('journal_mode = wal');
  file.pragma(`synchronous = ${synchronous}`);
  // Asked again under the lock, because another process may be booting too.
  if (wasBehind) file.transaction(() => isBehind() && file.exec(sqliteMigration())).immediate();
  return file;
}

function formatOf(file: Database.Database): number {
  if (!file.prepare("select 1 from sqlite_schema where name = 'a2a_format'").get()) return 0;
  return file.prepare<[], number>('select version from a2a_format').pluck().get() ?? 0;
}

/** Runs `work`, again and again while another process has the file locked. */
async function whenFree<T>(work: () => T): Promise<T> {
  const deadline = performance.now() + BUSY_TIMEOUT_MS;
  for (;;) {
    try {
      return work();
    } catch (error) {
      const busy = codeOf(error).startsWith('SQLITE_BUSY');
      if (!busy || performance.now() > deadline) throw error;
    }
    await sleep(1 + Math.random() * 4);
  }
}

/** Errors are told by code: the addon keeps the first error class it met, and jest makes one for each file. */
function codeOf(error: unknown): string {
  return String((error as { code?: unknown }).code);
}
