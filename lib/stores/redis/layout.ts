import type { TaskKey } from '../task-store.js';

/*
 * Format 1. Each scope belongs to one of 32 shards, whose keys start with `PREFIX:{SHARD}:`, so a
 * script can change a task and all of its indexes at once, on a cluster too. Under a shard:
 *
 *   format               string  the format of the shard's data
 *   due:AGENT            zset    `SCOPE:ID`, by due time
 *   log:AGENT:SCOPE:ID   stream  entry N-0 is commit N; its field names the last commit before it
 *                                that is not `artifacts`, so that a listing can step over those
 *   tasks:AGENT:SCOPE    hash    `ID` for a task's facts, `claim:KEY` for `UNTIL:ID`, and `:counts`
 *   order:AGENT:SCOPE    zset    `CONTEXT:STATE:TIME:ID`, in lexical order: four for each task, with
 *                                and without its context and state
 *   expiry:AGENT:SCOPE   zset    `ID`, by the time at which its log expires
 *
 * Redis expires a log, and a scope's three keys with its last log. While a scope lives on, the
 * scripts prune its expired tasks. No part of a task's key holds a colon or a brace.
 */
export const FORMAT = 1;

const SHARDS = 32;

/** The names of one store's keys. */
export class Layout {
  /** The start of each shard's keys. */
  readonly shards: readonly string[];
  /** Carries a line `AGENT:SCOPE:ID:VERSION` for each stored commit. */
  readonly channel: string;

  constructor(readonly prefix: string) {
    this.shards = Array.from({ length: SHARDS }, (_, shard) => `${prefix}:{${shard}}:`);
    this.channel = `${prefix}:commits`;
  }

  /** Where the scripts find a scope. The hash (FNV-1a) is part of the format. */
  place({ agent, scope }: Pick<TaskKey, 'agent' | 'scope'>) {
    let hash = 0x811c9dc5;
    for (let at = 0; at < scope.length; at++) {
      hash = Math.imul(hash ^ scope.charCodeAt(at), 0x01000193);
    }
    return { shard: this.shards[(hash >>> 0) % SHARDS]!, agent, scope };
  }
}

/** A time as text of a fixed width, which sorts as the number does. */
export function sortableTime(microseconds: number): string {
  const time = Math.min(Math.max(Math.ceil(microseconds), 0), Number.MAX_SAFE_INTEGER);
  return `${time}`.padStart(16, '0');
}
