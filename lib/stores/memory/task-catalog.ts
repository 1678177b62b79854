import { isFinal } from '../../protocol/task-state.js';
import { isStale, refuseNewTask } from '../commit-rules.js';
import type { AppendResult, Commit, LogCursor, TaskKey, TaskQuery } from '../task-store.js';
import { DueTasks } from './due-tasks.js';
import { ScopeIndex } from './scope-index.js';
import { advance, isLive, type TaskEntry } from './task-entry.js';

interface AgentTasks<Task extends TaskEntry<unknown>> {
  /** Anonymous callers make a scope for each task, so a lone task stands for its index. */
  readonly scopes: Map<string, Task | ScopeIndex<Task>>;
  readonly due: DueTasks;
}

/** Every index that the store contract needs, in memory. What a `Log` is, the store decides. */
export class TaskCatalog<Log> {
  /** The heap that indexes take, beyond each task's own entries in them. */
  indexBytes = 0;
  /** Of the tasks that are not live, the one whose last commit is the oldest. */
  oldest: TaskEntry<Log> | undefined;
  private newest: TaskEntry<Log> | undefined;
  private readonly agents = new Map<string, AgentTasks<TaskEntry<Log>>>();

  find(key: TaskKey): TaskEntry<Log> | undefined {
    const scope = this.scopeOf(key);
    if (scope instanceof ScopeIndex) return scope.tasks.get(key.id);
    return scope?.id === key.id ? scope : undefined;
  }

  /** Why a commit to `task`, which is what `find` gave, must not be stored; nothing if it may. */
  refuse(commit: Commit, task: TaskEntry<Log> | undefined, now: number): AppendResult | undefined {
    if (isStale(commit, task)) return { outcome: 'stale' };
    if (task) return undefined;
    const scope = this.scopeOf(commit.key);
    const { claim } = commit;
    const indexed = scope instanceof ScopeIndex;
    const rival = indexed ? claim && scope.claims.get(claim.key) : scope;
    const holds = rival && rival.claim === claim?.key && now < rival.claimedUntil;
    const unfinished = indexed ? scope.unfinished : scope && !isFinal(scope.state) ? 1 : 0;
    return refuseNewTask(commit, holds ? rival.id : undefined, unfinished);
  }

  /** Takes in a new task. Those that are not live must come in the order of their last commits. */
  add(task: TaskEntry<Log>): void {
    let agent = this.agents.get(task.agent);
    if (!agent) this.agents.set(task.agent, (agent = { scopes: new Map(), due: new DueTasks() }));
    let scope = agent.scopes.get(task.scope);
    if (!scope) {
      agent.scopes.set(task.scope, task);
    } else {
      if (scope instanceof ScopeIndex) this.indexBytes -= scope.bytes;
      else agent.scopes.set(task.scope, (scope = new ScopeIndex(scope)));
      scope.add(task);
      this.indexBytes += scope.bytes;
    }
    if (task.dueAt !== null) agent.due.update(task);
    if (!isLive(task)) this.link(task);
  }

  /** Applies a commit that was not refused to a task that exists. */
  apply(task: TaskEntry<Log>, commit: Commit, now: number): void {
    const agent = this.agents.get(task.agent)!;
    const scope = commit.head && agent.scopes.get(task.scope);
    if (!isLive(task)) this.unlink(task);
    if (scope instanceof ScopeIndex) scope.unlist(task);
    advance(task, commit, now);
    if (scope instanceof ScopeIndex) scope.list(task);
    if (commit.dueInMs !== undefined) agent.due.update(task);
    if (!isLive(task)) this.link(task);
  }

  /** Forgets a task, with its claim and any index that it leaves empty. */
  remove(task: TaskEntry<Log>): void {
    const { scopes, due } = this.agents.get(task.agent)!;
    const scope = scopes.get(task.scope);
    if (isLive(task)) due.remove(task);
    else this.unlink(task);
    if (scope instanceof ScopeIndex) {
      this.indexBytes -= scope.bytes;
      scope.remove(task);
      if (scope.tasks.size > 0) {
        this.indexBytes += scope.bytes;
        return;
      }
    }
    scopes.delete(task.scope);
  }

  select(query: TaskQuery): { tasks: TaskEntry<Log>[]; total: number } {
    const scope = this.scopeOf(query);
    if (!scope) return { tasks: [], total: 0 };
    return (scope instanceof ScopeIndex ? scope : new ScopeIndex(scope)).select(query);
  }

  due(agent: string, limit: number, now: number): LogCursor[] {
    return this.agents.get(agent)?.due.overdue(now, limit) ?? [];
  }

  private scopeOf({ agent, scope }: Pick<TaskKey, 'agent' | 'scope'>) {
    return this.agents.get(agent)?.scopes.get(scope);
  }

  private link(task: TaskEntry<Log>): void {
    task.older = this.newest;
    if (this.newest) this.newest.newer = task;
    else this.oldest = task;
    this.newest = task;
  }

  private unlink(task: TaskEntry<Log>): void {
    if (task.older) task.older.newer = task.newer;
    else this.oldest = task.newer;
    if (task.newer) task.newer.older = task.older;
    else this.newest = task.older;
    task.older = task.newer = undefined;
  }
}
