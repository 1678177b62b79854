import { sql, type Compilable } from 'kysely';
import type { CommitRow } from '../commit-rows.js';
import { createTables, deleteLog } from '../tables.js';
import { taskStatements } from '../task-statements.js';
import { PLANNER_SETTINGS, type PostgresDialect } from './postgres-dialect.js';

const ROW_TYPES: Record<keyof Omit<CommitRow, 'place'>, string> = {
  name: 'text',
  agent: 'text',
  scope: 'text',
  id: 'text',
  after: 'bigint',
  kind: 'text',
  overtakes: 'integer',
  context: 'text',
  state: 'text',
  updated_at: 'bigint',
  finished: 'integer',
  sets_due: 'integer',
  due_in: 'bigint',
  claim: 'text',
  claim_ms: 'bigint',
  max_unfinished: 'bigint',
  last: 'integer',
};

const text = (statement: Compilable) => statement.compile().sql;

/**
 * One statement that takes an empty database to format 1, and leaves any other as it is. Replicas
 * that run it at the same time take turns.
 */
export function postgresMigration(dialect: PostgresDialect): string {
  const { schema, qualify } = dialect;
  const statements = [
    ...createTables(dialect).map(text),
    // Each task leaves dead index entries behind, which the search for due tasks has to step over.
    `alter table ${qualify('a2a_tasks')} set (autovacuum_vacuum_scale_factor = 0.02)`,
    ...functions(dialect),
    `create trigger a2a_delete_log after delete on ${qualify('a2a_tasks')} for each row execute function ${qualify('a2a_delete_log')}()`,
  ];
  if (schema) {
    // IF NOT EXISTS would need the right to create schemas even where this one exists.
    statements.unshift(
      `if to_regnamespace('"${schema}"') is null then create schema "${schema}"; end if`,
    );
  }
  // The catalogue is queried because its cache, which to_regclass reads, may predate the lock.
  return `do $migration$ begin
perform pg_advisory_xact_lock(hashtext('a2a-nest migration'));
if exists (select from pg_catalog.pg_tables where tablename = 'a2a_format' and schemaname = ${schema ? `'${schema}'` : 'current_schema()'}) then return; end if;
${statements.map((statement) => `${statement};\n`).join('')}end $migration$;
`;
}

/**
 * A function makes a batch one round trip, so no lock is ever held while the server waits for a
 * replica. It also keeps its plans without prepared statements, which connection poolers break.
 */
function functions(dialect: PostgresDialect): string[] {
  const { extend, refusal, evict, create, claim, log, count, read } = taskStatements({
    ...dialect,
    now: sql`_now`,
  });
  const now = `_now bigint := ${dialect.now.compile(dialect.db).sql}`;
  const fields = Object.entries(ROW_TYPES);
  const define = (name: string, signature: string, body: string) =>
    `create function ${dialect.qualify(name)}${signature} language plpgsql
${[...PLANNER_SETTINGS, 'plan_cache_mode = force_generic_plan'].map((each) => `set ${each}`).join(' ')}
as $body$
${body}
$body$`;

  return [
    // The counterpart of SqliteDatabase's `apply`.
    define(
      'a2a_append',
      '(_rows json, _lines text, _keep_ms bigint) returns text',
      `declare
  ${fields.map(([name, type]) => `_${name} ${type};`).join(' ')} _data text;
  ${now};
  _task bigint; _version integer; _step integer; _refused text;
  _unfinished integer; _change integer := 0; _verdicts json[] := '{}';
begin
  for ${fields.map(([name]) => `_${name}`).join(', ')}, _data in select * from rows from (
    json_to_recordset(_rows) as (${fields.map(([name, type]) => `"${name}" ${type}`).join(', ')}),
    unnest(string_to_array(_lines, chr(10)))
  ) loop
    _data := coalesce(_data, ''); _version := null; _refused := null;
    if _after > 0 then
      ${text(extend)} into _task, _version, _step;
    else
      if _unfinished is null then
        ${text(count)} into _unfinished;
        _change := 0;
      end if;
      ${text(refusal)} into _refused;
      if _refused = 'stale' then
        ${text(evict)};
        if found then ${text(refusal)} into _refused; end if;
      end if;
      if _refused is null then
        ${text(create)} into _task, _version, _step;
        if _claim is not null then ${text(claim)}; end if;
      end if;
    end if;
    if _version is not null then
      ${text(log)};
      _change := _change + _step;
    end if;
    if _last = 1 then
      if _change <> 0 then ${text(count)} into _unfinished; end if;
      _unfinished := null; _change := 0;
    end if;
    _verdicts := array_append(_verdicts, coalesce(to_json(_version), to_json(coalesce(_refused, 'stale'))));
  end loop;
  return array_to_json(_verdicts);
end`,
    ),
    define(
      'a2a_read',
      '(_names text[], _afters bigint[], _keep_ms bigint) returns setof text',
      `declare _name text; _after bigint; ${now};
begin
  for _name, _after in select * from unnest(_names, _afters) loop
    return next (${text(read)});
  end loop;
end`,
    ),
    define(
      'a2a_delete_log',
      '() returns trigger',
      `begin ${text(deleteLog(dialect))}; return null; end`,
    ),
  ];
}
