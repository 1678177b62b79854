import Database from 'better-sqlite3';
import type { Commit } from '../../task-store.js';
import type { CommitRow, CursorRow, Verdict } from '../commit-rows.js';
import { needsMigration } from '../format.js';
import type { DatabaseSettings, FoundLog, SqlDatabase } from '../sql-database.js';
import { tableStatements, type StatementName, type Step } from '../table-statements.js';
import { VersionPoller } from '../version-poller.js';
import { forSqlite, SQLITE } from './sqlite-dialect.js';
import { codeOf, whenFree } from './sqlite-errors.js';
import { SqliteLog } from './sqlite-log.js';
import { fillSkills, migrateFile } from './sqlite-migration.js';

const POLL_MS = 25;
/** How long a boot waits for a lock, which another process holds for as long as it migrates. */
const MIGRATION_TIMEOUT_MS = 30 * 60_000;

interface Settings extends DatabaseSettings {
  readonly path: string;
  readonly synchronous: string;
}

export class SqliteDatabase implements SqlDatabase {
  /** More pages than a send writes, so that the check fails no later than sends do. */
  readonly probeBytes = 128 * 1024;
  private readonly log: SqliteLog;
  private readonly prepared = new Map<StatementName, Database.Statement>();
  private readonly transaction;
  private readonly begin: Database.Statement<[]>;
  private readonly rollBack: Database.Statement<[]>;
  private readonly poller: VersionPoller;

  static async open(settings: Settings): Promise<SqliteDatabase> {
    let file: Database.Database | undefined;
    try {
      // SQLite's own wait for a lock would stop the event loop.
      const opened = (file = new Database(settings.path, { timeout: 0 }));
      await setUp(opened, settings);
      return await whenFree(() => new SqliteDatabase(opened, settings));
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
    { keepMs, watchers }: Settings,
  ) {
    this.log = new SqliteLog(file, keepMs);
    for (const [name, text] of Object.entries(tableStatements(SQLITE))) {
      this.prepared.set(name as StatementName, file.prepare(forSqlite(text, keepMs)));
    }
    this.transaction = file.transaction((work: () => unknown) => work());
    this.begin = file.prepare('begin');
    this.rollBack = file.prepare('rollback');

    // SQLite has no notifications, but this number says cheaply whether anyone else has written.
    const writes = file.prepare('pragma data_version').pluck();
    let seen = writes.get();
    const othersWrote = () => seen !== (seen = writes.get());
    this.poller = new VersionPoller(this, watchers, POLL_MS, othersWrote);
  }

  append(rows: CommitRow[], commits: readonly Commit[]): Promise<Verdict[]> {
    const work = () => this.log.append(rows, commits);
    return whenFree(() => this.transaction.immediate(work) as Verdict[]);
  }

  faultOfCommit(error: unknown): string | undefined {
    const code = codeOf(error);
    return /^SQLITE_(CONSTRAINT|TOOBIG|CORRUPT)/.test(code) ? `SQLite answered ${code}` : undefined;
  }

  read(cursors: CursorRow[], maxBytes: number): Promise<(FoundLog | Error | undefined)[]> {
    return this.reading(() => this.log.read(cursors, maxBytes));
  }

  readBlobs(taskKey: string, names: readonly string[]): Promise<(string | undefined)[]> {
    return this.reading(() => names.map((name) => this.log.readBlob(taskKey, name)));
  }

  run(steps: Step[]): Promise<unknown[][]> {
    const work = () => steps.map((step) => this.prepared.get(step.statement)!.all(step));
    return whenFree(() => this.transaction(work) as unknown[][]);
  }

  async close(): Promise<void> {
    this.poller.stop();
    this.file.close();
  }

  /** It ends with a rollback, since a transaction that has met a corrupt page cannot commit. */
  private reading<T>(work: () => T): Promise<T> {
    return whenFree(() => {
      this.begin.run();
      try {
        return work();
      } finally {
        if (this.file.inTransaction) this.rollBack.run();
      }
    });
  }
}

async function setUp(file: Database.Database, { path, synchronous, migrate }: Settings) {
  const isBehind = () => needsMigration(`The SQLite file ${path}`, formatOf(file), migrate);
  // Asked first, because even a change of journal mode writes to the file.
  const wasBehind = await whenFree(isBehind);
  await whenFree(() => file.exec(`pragma journal_mode = wal; pragma synchronous = ${synchronous}`));
  // Asked again under the lock, because another process may be booting too.
  const upgrade = file.transaction(() => isBehind() && migrateFile(file));
  if (wasBehind) await whenFree(() => isBehind() && upgrade.immediate(), MIGRATION_TIMEOUT_MS);
  while (await whenFree(() => fillSkills(file), MIGRATION_TIMEOUT_MS));
  // What is trimmed or deleted can hold credentials, so it is overwritten.
  file.pragma('secure_delete = on');
  // The write-ahead log of a migration, or of a large file, is given back to the disk.
  file.pragma(`journal_size_limit = ${64 * 1024 * 1024}`);
}

function formatOf(file: Database.Database): number {
  if (!file.prepare("select 1 from sqlite_schema where name = 'a2a_format'").get()) return 0;
  return file.prepare<[], number>('select version from a2a_format').pluck().get() ?? 0;
}
