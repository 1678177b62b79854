// Copies real suspended runs in SQL, which is far quicker than running a million of them.
import { setTimeout } from 'node:timers/promises';
import { queryOnce } from '../../support/postgres-server.js';
import type { Child } from '../child.js';
import { ID_START, PATTERN, type WaitKind } from '../processes/suspended-runs.js';

/** With so many owners, none has more unfinished tasks than the default limit allows. */
const OWNERS = 1000;
/** A copy's row has its own number plus this, which real tasks never reach. */
const FIRST_ROW = 1e9;

const OWNER = `'owner-' || n % ${OWNERS}`;
const ID = `'${ID_START}' || lpad(n::text, 12, '0')`;

/** The copies that are numbered from `from`, and what they wait for. */
export interface Copies {
  kind: WaitKind;
  from: number;
  count: number;
}

const seriesOf = ({ from, count }: Copies) => `generate_series(${from}, ${from + count - 1}) as n`;

/** Has `agent` begin a run, and waits until that is suspended and compacted, as an old one would be. */
export async function suspendPattern(url: string, agent: Child, kind: WaitKind): Promise<string> {
  const id = await agent.ask('begin', kind);
  const isCompacted = 'select from a2a_tasks where id = $1 and oldest > 1';
  while ((await queryOnce(url, isCompacted, [id])).length === 0) await setTimeout(50);
  return id;
}

/** Stores the copies in one transaction. Their timers are due from the moment that it commits. */
export async function copyRuns(url: string, patternId: string, copies: Copies): Promise<void> {
  const now = Date.now();
  const [{ number }] = await queryOnce(url, 'select number from a2a_tasks where id = $1', [
    patternId,
  ]);
  const owned = (text: string) => `replace(${text}, '${PATTERN.owner}', ${OWNER})`;
  const data = owned(
    `replace(replace(replace(data, '${PATTERN.time}', '${now}'), '${PATTERN.number}', n::text), '${patternId}', ${ID})`,
  );
  const row = `n + ${FIRST_ROW}`;

  async function copy(table: string, key: string, changes: Record<string, string>) {
    const columns = await queryOnce(
      url,
      'select column_name from information_schema.columns where table_name = $1 order by ordinal_position',
      [table],
    );
    const values = columns.map(
      ({ column_name: name }) => ({ [key]: row, ...changes })[name] ?? `"${name}"`,
    );
    return `insert into ${table} overriding system value
      select ${values.join()} from ${seriesOf(copies)}, ${table} where ${key} = ${number}`;
  }

  const statements = [
    await copy('a2a_commits', 'task', { data }),
    await copy('a2a_summaries', 'task', { data }),
    await copy('a2a_tasks', 'number', {
      id: ID,
      task_key: owned(`replace(task_key, id, ${ID})`),
      scope: owned('scope'),
      context: owned('context'),
      claim: 'null',
      ...(copies.kind === 'timer' && { due_at: `${now}` }),
    }),
    `insert into a2a_counts
      select ${owned('scope')}, count(*), count(*) from ${seriesOf(copies)}, a2a_tasks where number = ${number} group by 1
      on conflict (scope) do update
      set tasks = a2a_counts.tasks + excluded.tasks, unfinished = a2a_counts.unfinished + excluded.unfinished`,
  ];
  await queryOnce(url, statements.join(';'));
}

/** How many of the copies have completed, each with the result that is its own. */
export async function countRightResults(url: string, copies: Copies): Promise<number> {
  const given = copies.kind === 'timer' ? "'timer'" : "'signal ' || n";
  const [{ count }] = await queryOnce(
    url,
    `select count(*) from ${seriesOf(copies)} join a2a_tasks on number = n + ${FIRST_ROW}
    where state = 'TASK_STATE_COMPLETED' and exists (
      select from a2a_commits where task = number and strpos(data, '"run ' || n || ' had ' || ${given} || '."') > 0)`,
  );
  return Number(count);
}
