import type { CursorRow } from '../commit-rows.js';
import { logStatements } from '../log-statements.js';
import { ARGUMENT_TYPES, tableStatements } from '../table-statements.js';
import { AFTER_DELETE } from '../tables.js';
import { ADVANCE, APPEND } from './append-function.js';
import { define, NOW } from './define-function.js';
import { POSTGRES } from './postgres-dialect.js';

const CURSOR_TYPES: Record<keyof CursorRow, string> = {
  task_key: 'text',
  after: 'bigint',
  after_tag: 'text',
  from_oldest: 'integer',
};

/** The pieces of a loop over the JSON list `:rows`, with a variable for each field. */
function rowsOf(types: Record<string, string>) {
  const list = (format: (name: string, type: string) => string, separator = ', ') =>
    Object.entries(types)
      .map(([name, type]) => format(name, type))
      .join(separator);
  return {
    declarations: list((name, type) => `:${name} ${type};`, ' '),
    variables: list((name) => `:${name}`),
    source: `json_to_recordset(:rows) as (${list((name, type) => `"${name}" ${type}`)})`,
  };
}

const log = logStatements(POSTGRES);
const cursorSource = `rows from (${rowsOf(CURSOR_TYPES).source}) as wanted (${Object.keys(
  CURSOR_TYPES,
)
  .map((name) => `wanted_${name}`)
  .join(', ')})`;
/** Finds the tasks of all cursors in one statement, which takes its arguments from their rows. */
const locateWanted = log.locate.replace(/:(\w+)/g, (argument, name: string) =>
  name in CURSOR_TYPES ? `wanted_${name}` : argument,
);
const steps = rowsOf({ statement: 'text', ...ARGUMENT_TYPES });
const statementCases = Object.entries(tableStatements(POSTGRES)).map(
  ([name, statement]) =>
    `when '${name}' then with result as (${statement}) select json_agg(result) from result into :result;`,
);

export const FUNCTIONS = {
  advance: ADVANCE,
  append: APPEND,

  /** The counterpart of `SqliteLog.read`. Being stable, it sees all logs as of one moment. */
  read: define(
    'read',
    `(:rows json, :room bigint, :keep_ms bigint)
returns table (:version integer, :snapshot integer, :start integer, :next_bytes integer, :lines text) stable`,
    `declare
  ${NOW}; :task bigint; :first bigint; :number integer; :bytes integer; :data text; :commits text[];
  :is_full boolean := false;
begin
  for :task, :version, :snapshot, :start, :lines in
    select located.* from ${cursorSource} left join lateral (${locateWanted} offset 0) as located on true
  loop
    :first := coalesce(:start, :snapshot); :next_bytes := null;
    if :is_full then
      :lines := null;
    elsif octet_length(:lines) <= :room then
      :room := :room - octet_length(:lines) + :version - :first;
    elsif :first <= :version then begin
      :commits := '{}'; :lines := null;
      for :number, :bytes, :data in ${log.commits} loop
        exit when :number <> :first + cardinality(:commits);
        if :bytes > :room then :next_bytes := :bytes; :is_full := true; exit; end if;
        :room := :room - :bytes; :commits := array_append(:commits, :data);
      end loop;
      :lines := array_to_string(:commits, chr(10));
    exception when data_corrupted then null; -- The log then ends early, which makes it this task's error alone.
    end; end if;
    return next;
  end loop;
end`,
  ),

  readBlobs: define(
    'read_blobs',
    '(:task_key text, :names text[], :keep_ms bigint) returns setof text stable',
    `declare ${NOW}; :name text;
begin
  foreach :name in array :names loop return next (${log.blob}); end loop;
end`,
  ),

  /** Gives a row for each step, which holds that step's rows as JSON. */
  run: define(
    'run',
    '(:rows json, :keep_ms bigint) returns setof text',
    `declare ${steps.declarations} ${NOW}; :result text;
begin
  for ${steps.variables} in select * from ${steps.source} loop
    case :statement
${statementCases.join('\n')}
    end case;
    return next coalesce(:result, '[]');
  end loop;
end`,
  ),
};

/** It belongs to the tables, and changes only with the format. */
export const AFTER_DELETE_FUNCTION = define(
  'after_delete',
  '() returns trigger',
  `begin${AFTER_DELETE}  return null;\nend`,
);
