import { checkNames } from '../../../protocol/option-rules.js';
import { SqlTaskStore, type SqlTaskStoreOptions } from '../sql-task-store.js';
import { SqliteDatabase } from './sqlite-database.js';
import { sqliteMigration } from './sqlite-dialect.js';

/** Options of {@link SqliteTaskStore}. */
export interface SqliteTaskStoreOptions extends SqlTaskStoreOptions {
  /** The file, on a local disk. It is made if its folder exists. */
  path: string;
  /**
   * With `'full'`, the default, what was acknowledged survives a power cut. With `'normal'` it
   * survives a crash of the process, and writes do not wait for the disk.
   */
  synchronous?: 'full' | 'normal';
}

/** Keeps tasks in one SQLite file, which the processes of one machine may share. */
export class SqliteTaskStore extends SqlTaskStore {
  constructor(options: SqliteTaskStoreOptions) {
    // SQLite takes an empty path for a temporary file, which would lose every task at exit.
    if (typeof options?.path !== 'string' || options.path.trim() === '') {
      throw new TypeError("SqliteTaskStore needs the path of its file: { path: 'tasks.db' }.");
    }
    checkNames('SqliteTaskStore', options, ['path', 'synchronous', 'ttlSeconds', 'migrate']);
    const { path, synchronous = 'full', migrate = true } = options;
    if (synchronous !== 'full' && synchronous !== 'normal') {
      throw new TypeError("SqliteTaskStore's `synchronous` must be 'full' or 'normal'.");
    }
    super((watchers) => SqliteDatabase.open({ path, synchronous, migrate }, watchers), options);
  }

  migrationSql(): string {
    return sqliteMigration();
  }
}
