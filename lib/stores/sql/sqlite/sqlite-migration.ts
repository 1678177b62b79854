import type Database from 'better-sqlite3';
import { skillOfFormat1 } from '../../store-keys.js';
import {
  BEFORE_SKILL,
  dependentsMessage,
  EMPTY_FORMAT_1,
  script,
  upgradeSteps,
} from '../format.js';
import { skillColumn } from '../row-keys.js';
import { AFTER_DELETE, FORMAT } from '../tables.js';
import { SQLITE } from './sqlite-dialect.js';

/** A skill's id that is its own key, or else '': SQLite has no SHA-256 to make a key of any other. */
const PLAIN_SKILL = `coalesce((select old.agent || '/' || id
    from (select substr(rest, 1, instr(rest, '"') - 1) as id
      from (select substr(opening.data, instr(opening.data, '${BEFORE_SKILL}') + ${BEFORE_SKILL.length}, 49) as rest limit 1))
    where id <> '' and id not glob '*[^A-Za-z0-9_-]*'), '')`;

const BATCH_SIZE = 5_000;

/**
 * The statements that take an empty file, or one of format 1, to format 2. A savepoint makes them
 * one transaction, both on their own and inside a migration tool's.
 */
export function sqliteMigration(): string {
  return script([
    'savepoint a2a_migration',
    ...EMPTY_FORMAT_1,
    'drop trigger if exists a2a_delete_log',
    ...upgradeSteps(SQLITE, PLAIN_SKILL),
    `create trigger a2a_after_delete after delete on a2a_tasks begin${AFTER_DELETE}end`,
    // SQLite's scripts have no IF. For a file of a later format this inserts a null and so undoes
    // it all, also in a tool that goes on after an error.
    `insert or rollback into a2a_format select case when count(*) = 0 then ${FORMAT} end from a2a_format`,
    'release a2a_migration',
  ]);
}

/** Runs the migration. SQLite's own error for a view of the app's names a table that no one knows. */
export function migrateFile(file: Database.Database): void {
  try {
    file.exec(sqliteMigration());
  } catch (error) {
    const dependent = /error in ((?:view|trigger) .+): no such table: main\.a2a_/.exec(
      String(error),
    );
    throw dependent ? new Error(dependentsMessage(dependent[1]!), { cause: error }) : error;
  }
}

/** Gives keys to some of the skills that the migration left empty, and says whether more may be. */
export function fillSkills(file: Database.Database): boolean {
  const tasks = file
    .prepare<[], [number, string]>(
      `select number, agent from a2a_tasks where skill = '' limit ${BATCH_SIZE}`,
    )
    .raw();
  if (!tasks.get()) return false;
  const opening = file
    .prepare<[number], string>('select data from a2a_commits where task = ? and version = 1')
    .pluck();
  const update = file.prepare('update a2a_tasks set skill = ? where number = ?');
  file
    .transaction(() => {
      for (const [task, agent] of tasks.all()) {
        update.run(skillColumn(agent, skillOf(opening.get(task))), task);
      }
    })
    .immediate();
  return true;
}

/** One damaged task must not stop the boot. It is listed under no skill. */
function skillOf(opening = ''): string {
  try {
    return skillOfFormat1(opening);
  } catch {
    return '';
  }
}
