import { TaskState } from '../../protocol/task-state.js';
import type { ListPosition, TaskQuery } from '../task-store.js';
import type { TaskFacts } from './task-facts.js';

type Place = Pick<TaskFacts, 'state' | 'updatedAt' | 'id' | 'scope'>;
type Position = readonly [block: number, index: number];

/** What a listing can select by itself. */
export type Selection = Pick<TaskQuery, 'state' | 'updatedSince' | 'before' | 'limit'> & {
  readonly count?: boolean;
};

const BLOCK_SIZE = 512;

// Running tasks sort last, where adding and removing them moves the fewest others.
const STATES = [
  TaskState.Rejected,
  TaskState.Canceled,
  TaskState.Failed,
  TaskState.AuthRequired,
  TaskState.InputRequired,
  TaskState.Completed,
  TaskState.Submitted,
  TaskState.Working,
];

/**
 * Tasks sorted by state, `updatedAt` and id, in blocks so that a change moves few of them. Each
 * state is one range, so a single structure serves every filter. Remove a task before changing it.
 */
export class Listing<Task extends Place> {
  /** None is empty. */
  private blocks: Task[][] = [];

  get isEmpty(): boolean {
    return this.blocks.length === 0;
  }

  add(task: Task): void {
    if (this.isEmpty) {
      this.blocks = [[task]];
      return;
    }
    const at = this.blockOf(task);
    const block = this.blocks[at]!;
    if (precedes(block[block.length - 1]!, task)) block.push(task);
    else block.splice(indexIn(block, task), 0, task);
    if (block.length > BLOCK_SIZE) {
      this.blocks.splice(at, 1, block.slice(0, BLOCK_SIZE / 2), block.slice(BLOCK_SIZE / 2));
    }
  }

  remove(task: Task): void {
    const at = this.blockOf(task);
    const block = this.blocks[at]!;
    if (block.length === 1) this.blocks.splice(at, 1);
    else if (block[block.length - 1] === task) block.pop();
    else if (block[0] === task) block.shift();
    else block.splice(indexIn(block, task), 1);
  }

  /** One page. Tasks that `accepts` turns down are passed over one by one, but count in `total`. */
  select(query: Selection, accepts?: (task: Task) => boolean): { tasks: Task[]; total: number } {
    const tasks: Task[] = [];
    let total = 0;
    if (this.isEmpty) return { tasks, total };
    for (const state of query.state ? [query.state] : STATES) {
      const start = this.locate({
        state,
        updatedAt: query.updatedSince ?? -Infinity,
        id: '',
        scope: '',
      });
      // Most states have no task (benchmark: hold/memory).
      const first = this.blocks[start[0]]![start[1]] ?? this.blocks[start[0] + 1]?.[0];
      if (first?.state !== state) continue;
      const end = this.locate({ state, updatedAt: Infinity, id: '', scope: '' });
      if (query.count) total += this.distance(start, end);
      const from = query.before ? this.locate({ ...query.before, state, scope: '' }) : end;
      this.collectBackwards(from, start, query.limit, tasks, accepts);
    }
    return { tasks: newest(tasks, query.limit), total };
  }

  private collectBackwards(
    from: Position,
    to: Position,
    limit: number,
    into: Task[],
    accepts?: (task: Task) => boolean,
  ): void {
    for (let at = from[0]; at >= to[0] && limit > 0; at--) {
      const block = this.blocks[at]!;
      const first = at === to[0] ? to[1] : 0;
      let index = at === from[0] ? from[1] : block.length;
      while (index > first && limit > 0) {
        const task = block[--index]!;
        if (accepts && !accepts(task)) continue;
        into.push(task);
        limit--;
      }
    }
  }

  private distance(start: Position, end: Position): number {
    let count = end[1] - start[1];
    for (let at = start[0]; at < end[0]; at++) count += this.blocks[at]!.length;
    return count;
  }

  private locate(place: Place): Position {
    const at = this.blockOf(place);
    return [at, indexIn(this.blocks[at]!, place)];
  }

  /** The last block that starts at or before `place`, or else the first. */
  private blockOf(place: Place): number {
    let low = 0;
    let high = this.blocks.length - 1;
    if (!precedes(place, this.blocks[high]![0]!)) return high;
    while (low < high) {
      const middle = (low + high + 1) >>> 1;
      if (precedes(place, this.blocks[middle]![0]!)) high = middle - 1;
      else low = middle;
    }
    return low;
  }
}

/** How many tasks of the block precede `place`. */
function indexIn(block: readonly Place[], place: Place): number {
  let low = 0;
  let high = block.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (precedes(block[middle]!, place)) low = middle + 1;
    else high = middle;
  }
  return low;
}

function precedes(a: Place, b: Place): boolean {
  if (a.state !== b.state) return STATES.indexOf(a.state) < STATES.indexOf(b.state);
  // Two owners may use one id, and each task needs a place of its own.
  return a.updatedAt === b.updatedAt && a.id === b.id ? a.scope < b.scope : isOlder(a, b);
}

/** The first `limit` of some tasks in the order of a listing. It sorts them in place. */
export function newest<Task extends ListPosition>(tasks: Task[], limit: number): Task[] {
  return tasks.sort((a, b) => (isOlder(a, b) ? 1 : -1)).slice(0, limit);
}

/** Whether `a` comes after `b` in the order of a listing. */
export function isOlder(a: ListPosition, b: ListPosition): boolean {
  return a.updatedAt === b.updatedAt ? a.id < b.id : a.updatedAt < b.updatedAt;
}
