import {
  BEFORE_SKILL,
  dependentsMessage,
  EMPTY_FORMAT_1,
  script,
  upgradeSteps,
} from '../format.js';
import { FORMAT } from '../tables.js';
import { POSTGRES } from './postgres-dialect.js';
import { AFTER_DELETE_FUNCTION, FUNCTIONS } from './postgres-functions.js';

/**
 * The skill's id as JSON, cut out of a commit's text. The commit is not parsed, since PostgreSQL's
 * JSON refuses `\u0000` and lone surrogates.
 */
const skillJson = (text: string) =>
  String.raw`substring('"' || split_part(${text}, '${BEFORE_SKILL}', 2) from $$^"(?:[^"\\]|\\.)*"$$)`;

/** What `storeKey` makes of the skill's id. The start of a commit nearly always holds the id. */
const SKILL = `old.agent || '/' || coalesce((select case when id ~ '^"[A-Za-z0-9_-]{1,48}"$' then btrim(id, '"')
      else '~' || translate(encode(sha256(convert_to(id, 'UTF8')), 'base64'), '+/=', '-_') end
    from (select coalesce(${skillJson('left(opening.data, 1000)')}, ${skillJson('opening.data')}) as id offset 0) as skill), '')`;

const NEW_TABLES = 'a2a_tasks, a2a_commits, a2a_summaries, a2a_blobs, a2a_counts, a2a_format';

const LOCK_OLD_TABLES = 'lock table a2a_tasks, a2a_scopes, a2a_claims, a2a_log';

/** A replica of release 0.1 may be writing, and takes these locks in more than one order. */
const LOCK_PATIENTLY = [
  `loop begin
  ${LOCK_OLD_TABLES};
  exit;
exception when deadlock_detected then null; end; end loop`,
];

/** Fails with a lock timeout if the tables are in use for long. */
const LOCK_BRIEFLY = [
  // This lock holds up no query. An autovacuum gives way to it, but only after a second.
  "set local lock_timeout = '3s'",
  `${LOCK_OLD_TABLES} in share update exclusive mode`,
  // Every query of release 0.1 queues behind a wait for this one.
  "set local lock_timeout = '250ms'",
  LOCK_OLD_TABLES,
  "set local lock_timeout = '3s'",
];

/**
 * Drops the old tables and undoes that, to learn what of the app's depends on them. The real drop
 * would tell only after all rows have been copied, and under a name that the app does not know.
 */
const REFUSE_DEPENDENTS = `begin
  drop table a2a_tasks, a2a_scopes, a2a_claims;
  raise sqlstate 'A2A00';
exception when sqlstate 'A2A00' then null;
when dependent_objects_still_exist then
  get stacked diagnostics _dependents = pg_exception_detail;
  raise dependent_objects_still_exist using message = format('${dependentsMessage('%s')}', replace(_dependents, chr(10), '; '));
end`;

function upgrade(lock: string[]): string[] {
  return [
    ...EMPTY_FORMAT_1,
    ...lock,
    REFUSE_DEPENDENTS,
    "select coalesce(relacl, acldefault('r', relowner)) from pg_class where oid = to_regclass('a2a_tasks') into _rights",
    ...upgradeSteps(POSTGRES, SKILL),
    // Whoever could use the old tables can use the new ones.
    `for _right in select * from aclexplode(_rights) loop
  execute format('grant %s on ${NEW_TABLES} to %s', _right.privilege_type,
    case _right.grantee when 0 then 'public' else cast(cast(_right.grantee as regrole) as text) end);
end loop`,
    'drop function if exists a2a_append(json, text, bigint), a2a_read(text[], bigint[], bigint), a2a_delete_log()',
    'alter table a2a_tasks add primary key using index a2a_tasks_by_key',
    "perform setval(pg_get_serial_sequence('a2a_tasks', 'number'), max(number)) from a2a_tasks",
    // Each task leaves dead rows behind, which the search for due tasks has to step over.
    'alter table a2a_tasks set (autovacuum_vacuum_scale_factor = 0.02)',
    // One batch may rewrite every row of a page. With room for that, it writes to no index (benchmark: tokens).
    'alter table a2a_tasks set (fillfactor = 50)',
    // Trimmed commits are most of what was ever written, and only a vacuum frees their space.
    'alter table a2a_commits set (autovacuum_vacuum_scale_factor = 0.05)',
    // Files are mostly compressed already.
    'alter table a2a_blobs alter column data set storage external',
    AFTER_DELETE_FUNCTION.definition,
    `create trigger a2a_after_delete after delete on a2a_tasks for each row execute function ${AFTER_DELETE_FUNCTION.name}()`,
    `insert into a2a_format values (${FORMAT})`,
  ];
}

/**
 * One statement that takes an empty database, or one of format 1, to format 2, and adds the
 * functions that are missing. Replicas that run it at the same time take turns. A caller that
 * `retries` gets a statement that soon gives up its wait for tables that are in use.
 */
export function postgresMigration(schema: string | undefined, { retries = false } = {}): string {
  // The catalogue is queried because its cache, which to_regclass reads, may predate the lock.
  const findSchema = schema
    ? // IF NOT EXISTS would need the right to create schemas even where this one exists.
      `_schema := '${schema}';
if not exists (select from pg_namespace where nspname = _schema) then create schema "${schema}"; end if`
    : `_schema := coalesce((select schemaname from pg_tables
  where tablename = 'a2a_format' and schemaname = any(current_schemas(false))
  order by array_position(current_schemas(false), schemaname) limit 1), current_schema());
if _schema is null then raise 'No schema of the search_path exists. Name one in the option schema.'; end if`;
  const functions = Object.values(FUNCTIONS).map(
    ({ name, definition }) =>
      `if not exists (select from pg_proc join pg_namespace on pg_namespace.oid = pronamespace
  where nspname = _schema and proname = '${name}') then\n${definition};\nend if`,
  );
  return `do $migration$
declare _path text := current_setting('search_path'); _schema name; _format bigint; _rights aclitem[]; _right record; _dependents text;
begin
${script([
  "perform pg_advisory_xact_lock(hashtext('a2a-nest migration'))",
  findSchema,
  "perform set_config('search_path', quote_ident(_schema), true)",
  `if exists (select from pg_tables where tablename = 'a2a_format' and schemaname = _schema) then
  select version from a2a_format into _format;
end if`,
  `if _format > ${FORMAT} then raise 'The tables of a2a-nest have format %, and this SQL is for format ${FORMAT}.', _format; end if`,
  `if coalesce(_format, 0) < ${FORMAT} then\n${script(upgrade(retries ? LOCK_BRIEFLY : LOCK_PATIENTLY))}end if`,
  ...functions,
  "perform set_config('search_path', _path, true)",
])}end $migration$;
`;
}
