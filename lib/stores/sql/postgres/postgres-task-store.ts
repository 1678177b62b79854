import type { Pool } from 'pg';
import { checkNames } from '../../../protocol/option-rules.js';
import { SqlTaskStore, type SqlTaskStoreOptions } from '../sql-task-store.js';
import { PostgresDatabase } from './postgres-database.js';
import { postgresDialect, type PostgresDialect } from './postgres-dialect.js';
import { postgresMigration } from './postgres-migration.js';

/** Options of {@link PostgresTaskStore}. */
export interface PostgresTaskStoreOptions extends SqlTaskStoreOptions {
  /** The schema for the tables, made if need be. By default the `search_path` decides. */
  schema?: string;
}

/**
 * Keeps tasks in PostgreSQL, for any number of replicas. The pool stays yours to end. The store
 * opens one more connection, with the pool's settings, to hear of other replicas' writes.
 */
export class PostgresTaskStore extends SqlTaskStore {
  private readonly dialect: PostgresDialect;

  constructor(pool: Pool, options: PostgresTaskStoreOptions = {}) {
    if (typeof pool?.totalCount !== 'number') {
      throw new TypeError(
        'PostgresTaskStore needs a Pool from pg: new Pool({ connectionString }).',
      );
    }
    checkNames('PostgresTaskStore', options, ['schema', 'ttlSeconds', 'migrate']);
    const { schema, migrate = true } = options;
    if (schema !== undefined && !(typeof schema === 'string' && /^[\w-]{1,63}$/.test(schema))) {
      throw new TypeError("PostgresTaskStore's `schema` must be 1 to 63 letters, digits, _ or -.");
    }
    const dialect = postgresDialect(schema);
    super((watchers) => PostgresDatabase.open(pool, dialect, migrate, watchers), options);
    this.dialect = dialect;
  }

  migrationSql(): string {
    return postgresMigration(this.dialect);
  }
}
