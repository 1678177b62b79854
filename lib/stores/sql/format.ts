import { StoreFormatError } from '../task-store.js';
import { FORMAT } from './tables.js';

/**
 * Whether a database in format `found` (0 when it has no tables) is to be migrated. Throws when it
 * can be neither used nor migrated.
 */
export function needsMigration(what: string, found: number, migrate: boolean): boolean {
  if (found > FORMAT) throw new StoreFormatError(what, found, FORMAT);
  if (found < FORMAT && !migrate) {
    throw new Error(
      `${what} lacks the tables of format ${FORMAT}, and \`migrate\` is false. ` +
        "Apply the SQL from the store's migrationSql(), or leave `migrate` on.",
    );
  }
  return found < FORMAT;
}
