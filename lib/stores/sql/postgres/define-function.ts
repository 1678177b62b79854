import { hash } from 'node:crypto';

// A function makes a batch one round trip, so no lock is ever held while the server waits for a
// replica. It also keeps its plans without prepared statements, which connection poolers break.

/**
 * Every statement of the store has one index that is right for it. Left alone, the planner prefers
 * a scan or a sort whenever its statistics say that a table is small, and a busy agent outgrows
 * those long before they are renewed.
 */
const SETTINGS = [
  ...['seqscan', 'bitmapscan', 'sort', 'hashjoin', 'mergejoin'].map((way) => `enable_${way} = off`),
  'jit = off',
  'plan_cache_mode = force_generic_plan',
  'search_path from current',
];

/** Declares the database's clock, in milliseconds. */
export const NOW = `:now bigint := date_part('epoch', statement_timestamp()) * 1000`;

/** A function of the database. */
export interface PostgresFunction {
  readonly name: string;
  readonly definition: string;
}

/**
 * A function's name ends in a digest of its text. A release that changes one thus adds a function,
 * which needs no new format, and replicas of the release before go on calling theirs.
 */
export function define(purpose: string, signature: string, body: string): PostgresFunction {
  const settings = SETTINGS.map((setting) => `set ${setting}`).join(' ');
  const text = `${signature} language plpgsql\n${settings}\nas $body$\n${body}\n$body$`.replace(
    /:(?=[a-z])/g,
    '_',
  );
  const name = `a2a_${purpose}_${hash('sha256', text).slice(0, 8)}`;
  return { name, definition: `create function ${name}${text}` };
}
