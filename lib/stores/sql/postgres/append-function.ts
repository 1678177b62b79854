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

const FIELD_TYPES: Record<keyof Omit<CommitRow, 'place' | 'only_data'>, string> = {
  task_key: 'text',
  scope: 'text',
  after: 'bigint',
  after_tag: 'text',
  tag: 'text',
  data: 'text',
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
/** All that a commit has which only adds to the log, as that of a token or a step does. */
const PLAIN_FIELDS: Field[] = ['task_key', 'after', 'after_tag', 'tag', 'data'];
const A_FIELD = new RegExp(`:(${FIELDS.join('|')})\\b`, 'g');

/** The function that applies a batch, and its arguments but for the retention. */
export function callFor(
  rows: readonly CommitRow[],
  commits: readonly Commit[],
): ['advance' | 'append', unknown[]] {
  const arePlain = rows.every((row) => row.only_data && !row.summary && !row.blob_count);
  const lines: unknown[] = [];
  const later: number[] = [];
  for (const row of rows) {
    if (row.after !== undefined) later.push(lines.length);
    for (const field of arePlain ? PLAIN_FIELDS : FIELDS) lines.push(row[field]);
  }
  const used = lines.length;
  for (const { place } of rows) {
    for (const { name, data } of commits[place]!.blobs ?? []) lines.push(name, data);
  }
  const values = [lines.join('\n'), lines.length, `{${later.join()}}`];
  return arePlain ? ['advance', values] : ['append', [...values, used]];
}

/** A field of the commit whose lines follow line number `start`. */
function lineOf(field: Field, start = ':start', fields = FIELDS): string {
  const line = `:lines[${start} + ${fields.indexOf(field) + 1}]`;
  return FIELD_TYPES[field] === 'text' ? line : `cast(${line} as ${FIELD_TYPES[field]})`;
}

/** Makes a statement for one commit work on many, whose lines follow those in the column `start`. */
function forEach(statement: string, fields = FIELDS): string {
  return statement.replace(A_FIELD, (_, field: Field) => lineOf(field, 'start', fields));
}

/** Puts before some code the assignments that give it the fields of the loop's commit. */
function withFields(code: string): string {
  const fields = new Set(Array.from(code.matchAll(A_FIELD), ([, field]) => field as Field));
  return [...fields].map((field) => `:${field} := ${lineOf(field)}; `).join('') + code;
}

const log = logStatements(POSTGRES);
const recount = `${log.count} into :unfinished; :change := 0; :added := 0`;

/** `:later` has the starts of the commits whose tasks exist. */
const BATCH = ':text text, :line_count integer, :later integer[]';
const LINES = `:lines text[] := string_to_array(:text, chr(10), '')`;
const CHECK_LINES = `if cardinality(:lines) <> :line_count then raise 'A commit holds a line break.'; end if`;
/** Starting a statement costs more than a row does, so each works on the whole batch where it can. */
const moved = (update: string) => `moved (task, version, step, start) as (${update}, start)`;
const ADD_COMMITS =
  'insert into a2a_commits (task, version, tag, data) select task, version, :tag, :data';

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

/** Applies a batch of plain commits. Gives the places, from 0, of those that it stored (benchmark: durable/steps). */
export const ADVANCE = define(
  'advance',
  `(${BATCH}, :keep_ms bigint) returns text`,
  `declare ${NOW}; ${LINES}; :stored text;
begin
  ${CHECK_LINES};
  ${forEach(`with ${moved(log.advance)}, added as (${ADD_COMMITS} from moved)`, PLAIN_FIELDS)}
  select json_agg(start / ${PLAIN_FIELDS.length}) from moved into :stored;
  return :stored;
end`,
);

/** Applies any batch, and gives a verdict for each commit. The blobs follow line number `:used`. */
export const APPEND = define(
  'append',
  `(${BATCH}, :used integer, :keep_ms bigint) returns text`,
  `declare
  ${FIELDS.map((field) => `:${field} ${FIELD_TYPES[field]};`).join(' ')}
  ${NOW}; ${LINES};
  :tasks bigint[]; :versions integer[]; :steps integer[]; :starts integer[]; :at integer;
  :name text; :task bigint; :version integer; :step integer; :refused text;
  :unfinished integer; :change integer := 0; :added integer := 0; :verdicts text[] := '{}';
begin
  ${CHECK_LINES};
  if :later <> '{}' then
    with ${moved(forEach(log.extend))}
    select array_agg(task), array_agg(version), array_agg(step), array_agg(start) from moved
    into :tasks, :versions, :steps, :starts;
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
  ${forEach(ADD_COMMITS)} from unnest(:tasks, :versions, :starts) as stored (task, version, start);
  return '[' || array_to_string(:verdicts, ',') || ']';
end`,
);
