import { TaskState } from '../../protocol/task-state.js';
import { StoreFormatError, type TaskKey } from '../task-store.js';

/*
 * Format 2. Each scope belongs to one of 32 shards, whose keys start with `PREFIX:{SHARD}:`, so a
 * script can change a task and all of its indexes at once, on a cluster too. A task's NAME is
 * `SCOPE:ID`. No part of a key holds a colon or a brace.
 *
 * A shard has the key `format`, and six indexes for each agent:
 *
 *   records:AGENT     hash    NAME for a task's record, `claim:SCOPE:KEY` for `UNTIL:ID`,
 *                             `unfinished:SCOPE` and `:held` for counts
 *   lists:AGENT       zset    `LIST:STATE:TIME:ID:SCOPE:SKILL` for each list that a task is in, and
 *                             `i:ID:SCOPE`, in lexical order
 *   due:AGENT         zset    NAME, by due time in the urgent lane
 *   wakes:AGENT       zset    the same for the lane of wakes
 *   background:AGENT  zset    the same for the background lane
 *   expiring:AGENT    zset    NAME, by the time at which the task expires
 *
 * A log is cut into segments, each of which starts with commit 1 or with a snapshot. A trim deletes
 * whole segments, because XTRIM only marks entries and would leave their bytes in memory.
 *
 *   log:AGENT:NAME[:FIRST]    stream  a segment, in which entry N-0 is commit N
 *   large:AGENT:NAME[:FIRST]  hash    the segment's large commits, of which the stream has the size
 *   extras:AGENT:NAME         hash    `summary`, and `blob:NAME` for each blob
 *
 * Redis expires a task's own keys, and the indexes after their last task. While the indexes live
 * on, the scripts prune expired tasks from them.
 */
export const FORMAT = 2;

/** What a shard's `format` key holds during the migration. Format 1's scripts refuse it too. */
export const MIGRATING = 1.5;

/** A state as one character, which keeps the lists small. */
export const STATE_CODES: Record<TaskState, string> = {
  [TaskState.Completed]: 'c',
  [TaskState.Failed]: 'f',
  [TaskState.Canceled]: 'x',
  [TaskState.Rejected]: 'r',
  [TaskState.Submitted]: 's',
  [TaskState.Working]: 'w',
  [TaskState.InputRequired]: 'i',
  [TaskState.AuthRequired]: 'a',
};

/** Why a task fails whose keys are not as they are described here. */
export const DAMAGED = "The task's keys in Redis are damaged, or were changed by something else.";

const SHARDS = 32;

/** Where the scripts find a task. */
export interface Address {
  readonly shard: string;
  readonly agent: string;
  readonly name: string;
}

/** The names of one store's keys. */
export class Layout {
  /** The start of each shard's keys. */
  readonly shards: readonly string[];
  /** Carries a line `AGENT:SCOPE:ID:VERSION` for each stored commit and each deletion. */
  readonly channel: string;

  constructor(readonly prefix: string) {
    this.shards = Array.from({ length: SHARDS }, (_, shard) => `${prefix}:{${shard}}:`);
    this.channel = `${prefix}:commits`;
  }

  /** The hash (FNV-1a) is part of the format. */
  shardOf(scope: string): string {
    let hash = 0x811c9dc5;
    for (let at = 0; at < scope.length; at++) {
      hash = Math.imul(hash ^ scope.charCodeAt(at), 0x01000193);
    }
    return this.shards[(hash >>> 0) % SHARDS]!;
  }

  addressOf({ agent, scope, id }: TaskKey): Address {
    return { shard: this.shardOf(scope), agent, name: `${scope}:${id}` };
  }

  formatError(found: number): StoreFormatError {
    return new StoreFormatError(`The data under "${this.prefix}" in Redis`, found, FORMAT);
  }
}

/** A time as text of a fixed width, which sorts as the number does. */
export function sortableTime(microseconds: number): string {
  return `${finite(Math.max(Math.ceil(microseconds), 0))}`.padStart(16, '0');
}

/** A number for a script's JSON, which has no Infinity. */
export function finite(value: number): number {
  return Math.min(value, Number.MAX_SAFE_INTEGER);
}
