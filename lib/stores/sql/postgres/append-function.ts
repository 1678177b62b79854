import type { Commit } from '../../task-store.js';
import type { CommitRow } from '../commit-rows.js';
import { logStatements, WRITTEN } from '../log-statements.js';
import { define, NOW } from './define-function.js';
import { POSTGRES } from './postgres-dialect.js';

/*
 * The counterpart of `SqliteLog.append`. A batch goes to the server as lines, one for each field of
 * each commit and then the names and texts of its blobs. None of them can hold a line break, so
 * nothing is escaped or parsed. An empty line is null.
 */

const FIELD_TYPES: Record<keyof Omit<CommitRow, 'place'>, string> = {
  task_key: 'text',
  scope: 'text',
  after: 'bigint',
  after_tag: 'text',
  tag: 'text',
  data: 'text',
  only_data: 'integer',
  control: 'integer',
  overtakes: 'integer',
  snapshot: 'integer',
  agent: 'text',
  id: 'text',
  context: 'text',
  skill: 'text',
  state: 'text',
  updated_at: 'bigint',
  finished: 'smallint',
  sets_due: 'integer',
  due_in: 'bigint',
  lane: 'text',
  retention: 'text',
  claim: 'text',
  claim_ms: 'bigint',
  max_unfinished: 'bigint',
  summary: 'text',
  blob_count: 'integer',
  trim_before: 'integer',
  trim_blobs: 'text',
  ends_scope: 'integer',
};

type Field = keyof typeof FIELD_TYPES;

const FIELDS = Object.keys(FIELD_TYPES) as Field[];
const A_FIELD = new RegExp(`:(${FIELDS.join('|')})\\b`, 'g');

/** The arguments of {@link APPEND}, but for the retention. */
export function appendArguments(rows: readonly CommitRow[], commits: readonly Commit[]): unknown[] {
  const lines: unknown[] = [];
  const later: number[] = [];
  for (const row of rows) {
    if (row.after !== undefined) later.push(lines.length);
    for (const field of FIELDS) lines.push(row[field]);
  }
  for (const { place } of rows) {
    for (const { name, data } of commits[place]!.blobs ?? []) lines.push(name, data);
  }
  const onlyData = rows.every((row) => row.only_data || row.after === undefined);
  return [lines.join('\n'), lines.length, rows.length, `{${later.join()}}`, onlyData];
}

/** A field of the commit whose lines follow line number `start`. */
function lineOf(field: Field, start = ':start'): string {
  const line = `:lines[${start} + ${FIELDS.indexOf(field) + 1}]`;
  return FIELD_TYPES[field] === 'text' ? line : `cast(${line} as ${FIELD_TYPES[field]})`;
}

/** Makes a statement for one commit work on many, whose lines follow those in the column `start`. */
function forEach(statement: string): string {
  return statement.replace(A_FIELD, (_, field: Field) => lineOf(field, 'start'));
}

/** Puts before some code the assignments that give it the fields of the loop's commit. */
function withFields(code: string): string {
  const fields = new Set(Array.from(code.matchAll(A_FIELD), ([, field]) => field as Field));
  return [...fields].map((field) => `:${field} := ${lineOf(field)}; `).join('') + code;
}

const log = logStatements(POSTGRES);
const recount = `${log.count} into :unfinished; :change := 0; :added := 0`;

/** Starting a statement costs more than a row does, so one moves all the tasks that exist. */
const moveAll = (update: string) =>
  `with moved (task, version, step, start) as (${forEach(update)}, start)
    select array_agg(task), array_agg(version), array_agg(step), array_agg(start) from moved
    into :tasks, :versions, :steps, :starts`;

const create = `if :unfinished is null then ${recount}; end if;
      ${log.refusal} into :refused;
      if :refused = 'stale' then
        ${log.evict};
        if found then ${recount}; ${log.refusal} into :refused; end if;
      end if;
      if :refused = 'full' then ${log.stillFull} into :refused; end if;
      if :refused is null then
        ${log.create} ${WRITTEN} into :task, :version, :step;
        :added := :added + 1; :change := :change + :step;
        :tasks := array_append(:tasks, :task); :versions := array_append(:versions, 1); :starts := array_append(:starts, :start);
      end if;`;

/** Gives a verdict for each commit, as JSON. `:later` has the starts of those whose tasks exist. */
export const APPEND = define(
  'append',
  '(:text text, :line_count integer, :commit_count integer, :later integer[], :are_only_data boolean, :keep_ms bigint) returns text',
  `declare
  ${FIELDS.map((field) => `:${field} ${FIELD_TYPES[field]};`).join(' ')}
  ${NOW}; :lines text[] := string_to_array(:text, chr(10), ''); :used integer := :commit_count * ${FIELDS.length};
  :tasks bigint[]; :versions integer[]; :steps integer[]; :starts integer[]; :at integer;
  :name text; :task bigint; :version integer; :step integer; :refused text;
  :unfinished integer; :change integer := 0; :added integer := 0; :verdicts text[] := '{}';
begin
  if cardinality(:lines) <> :line_count then raise 'A commit holds a line break.'; end if;
  if :later = '{}' then null;
  elsif :are_only_data then ${moveAll(log.advance)};
  else ${moveAll(log.extend)};
  end if;
  for :start in 0 .. :used - 1 by ${FIELDS.length} loop
    :at := array_position(:starts, :start); :version := :versions[:at];
    if :at is not null then
      :change := :change + :steps[:at];
    elsif ${lineOf('after')} is null then
      ${withFields(create)}
      :at := array_position(:starts, :start);
    else
      :refused := 'stale';
    end if;
    if num_nonnulls(${(['summary', 'blob_count', 'trim_before'] as const).map((field) => lineOf(field)).join(', ')}) > 0 then
      :task := :tasks[:at];
      ${withFields(`if :at is not null and :summary is not null then ${log.setSummary}; end if;
      if :at is not null and :trim_before is not null then ${log.trimCommits}; ${log.trimBlobs}; end if;`)}
      for :blob in 1 .. coalesce(${lineOf('blob_count')}, 0) loop
        :name := :lines[:used + 1]; :data := :lines[:used + 2]; :used := :used + 2;
        if :at is not null then ${log.addBlob}; end if;
      end loop;
    end if;
    if ${lineOf('ends_scope')} = 1 then
      if :change <> 0 or :added <> 0 then ${withFields(recount)}; end if;
      :unfinished := null;
    end if;
    :verdicts := array_append(:verdicts, coalesce(cast(:version as text), '"' || :refused || '"'));
  end loop;
  insert into a2a_commits (task, version, tag, data)
  select ${forEach('task, version, :tag, :data')} from unnest(:tasks, :versions, :starts) as stored (task, version, start);
  return '[' || array_to_string(:verdicts, ',') || ']';
end`,
);
