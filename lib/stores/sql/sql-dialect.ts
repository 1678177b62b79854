import type {
  DatabaseIntrospector,
  DialectAdapter,
  Expression,
  QueryCompiler,
  RawBuilder,
} from 'kysely';
import { DummyDriver, Kysely } from 'kysely';
import type { Tables } from './tables.js';

/** What differs between the SQL of SQLite and that of PostgreSQL. */
export interface SqlDialect {
  /** Builds statements. It has no connection. */
  readonly db: Kysely<Tables>;
  /** A text type that sorts by bytes, as the engine's cursors do, whatever the locale. */
  readonly keyType: Expression<unknown>;
  /** The type of an integer that numbers rows by itself. */
  readonly serial: Expression<unknown>;
  /** The database's clock, in milliseconds since 1970. */
  readonly now: RawBuilder<number>;
  /** A line feed. */
  readonly newline: RawBuilder<string>;
  /** Ends a SELECT that should lock its rows, and pass over those that others have locked. */
  readonly skipLocked: RawBuilder<unknown>;
  /** A named value of a statement that is compiled once. */
  readonly argument: (name: string) => RawBuilder<never>;
}

/** A Kysely that only compiles: the stores run statements themselves, to keep them prepared. */
export function compilerFor(
  Adapter: new () => DialectAdapter,
  Introspector: new (db: Kysely<unknown>) => DatabaseIntrospector,
  Compiler: new () => QueryCompiler,
): Kysely<Tables> {
  return new Kysely({
    dialect: {
      createDriver: () => new DummyDriver(),
      createAdapter: () => new Adapter(),
      createIntrospector: (db) => new Introspector(db),
      createQueryCompiler: () => new Compiler(),
    },
  });
}
