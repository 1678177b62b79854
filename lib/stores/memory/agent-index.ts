import { isFinal } from '../../protocol/task-state.js';
import { refuseNewTask } from '../commit-rules.js';
import type {
  AppendResult,
  Commit,
  DueLane,
  TaskKey,
  TaskQuery,
  TaskSearch,
} from '../task-store.js';
import { DueTasks } from './due-tasks.js';
import { isOlder, Listing, newest } from './listing.js';
import { listingOf, ScopeIndex } from './scope-index.js';
import { advance, type IndexedTask } from './task-facts.js';

/** One agent's tasks, by id, scope, skill and due time. */
export class AgentIndex<Task extends IndexedTask> {
  /** The heap that the scopes' indexes take, beyond each task's own share of them. */
  bytes = 0;
  readonly lanes: Record<DueLane, DueTasks<Task>> = {
    urgent: new DueTasks(),
    wakes: new DueTasks(),
    background: new DueTasks(),
  };
  /** An id has an array only while several scopes use it. */
  private readonly ids = new Map<string, Task | Task[]>();
  /** Many scopes have one task, which then stands for its index. */
  private readonly scopes = new Map<string, Task | ScopeIndex<Task>>();
  /** An agent has few skills, so a search for any skill merges a page of each. */
  private readonly skills = new Map<string, { skill: string; listing: Listing<Task> }>();

  find({ scope, id }: TaskKey): Task | undefined {
    const found = this.ids.get(id);
    if (Array.isArray(found)) return found.find((task) => task.scope === scope);
    return found?.scope === scope ? found : undefined;
  }

  /** Why the scope does not take the task that a commit would create; nothing if it does. */
  refuse(commit: Commit, now: number): AppendResult | undefined {
    const scope = this.scopes.get(commit.key.scope);
    const { claim } = commit;
    const indexed = scope instanceof ScopeIndex;
    const rival = indexed ? claim && scope.claims.get(claim.key) : scope;
    const holds = rival && rival.claim === claim?.key && now < rival.claimedUntil;
    const unfinished = indexed ? scope.unfinished : scope && !isFinal(scope.state) ? 1 : 0;
    return refuseNewTask(commit, holds ? rival.id : undefined, unfinished);
  }

  add(task: Task): void {
    const twins = this.ids.get(task.id);
    this.ids.set(task.id, twins ? [...this.withId(task.id), task] : task);

    let scope = this.scopes.get(task.scope);
    if (!scope) {
      this.scopes.set(task.scope, task);
    } else {
      if (scope instanceof ScopeIndex) this.bytes -= scope.bytes;
      else this.scopes.set(task.scope, (scope = new ScopeIndex(scope)));
      scope.add(task);
      this.bytes += scope.bytes;
    }

    let bySkill = this.skills.get(task.skill);
    if (!bySkill)
      this.skills.set(task.skill, (bySkill = { skill: task.skill, listing: new Listing() }));
    // One copy of the text serves all of the skill's tasks.
    task.skill = bySkill.skill;
    bySkill.listing.add(task);

    if (task.due) this.lanes[task.due.lane].add(task);
  }

  /** Brings a task up to a commit, and files it anew wherever that moves it. */
  apply(task: Task, commit: Commit, now: number): void {
    const scope = commit.head && this.scopes.get(task.scope);
    const bySkill = commit.head && this.skills.get(task.skill)!.listing;
    const changesDue = commit.due !== undefined;
    if (scope instanceof ScopeIndex) scope.unlist(task);
    bySkill?.remove(task);
    if (changesDue && task.due) this.lanes[task.due.lane].remove(task);
    advance(task, commit, now);
    if (scope instanceof ScopeIndex) scope.list(task);
    bySkill?.add(task);
    if (changesDue && task.due) this.lanes[task.due.lane].add(task);
  }

  /** Forgets a task, with its claim and any index that it leaves empty. */
  remove(task: Task): void {
    const twins = this.withId(task.id).filter((other) => other !== task);
    if (twins.length > 0) this.ids.set(task.id, twins);
    else this.ids.delete(task.id);

    const scope = this.scopes.get(task.scope);
    if (scope instanceof ScopeIndex) {
      this.bytes -= scope.bytes;
      scope.remove(task);
    }
    if (scope instanceof ScopeIndex && !scope.all.isEmpty) this.bytes += scope.bytes;
    else this.scopes.delete(task.scope);

    const { listing } = this.skills.get(task.skill)!;
    listing.remove(task);
    if (listing.isEmpty) this.skills.delete(task.skill);

    if (task.due) this.lanes[task.due.lane].remove(task);
  }

  select(query: TaskQuery): { tasks: Task[]; total: number } {
    const scope = this.scopes.get(query.scope);
    if (!scope) return { tasks: [], total: 0 };
    return (scope instanceof ScopeIndex ? scope : new ScopeIndex(scope)).select(query);
  }

  search(search: TaskSearch): Task[] {
    const { id, tenant, owner, skill, state, before, limit } = search;
    const [prefix, suffix] = [`${tenant}.`, `.${owner}`];
    const accepts = (task: Task) =>
      (tenant === undefined || task.scope.startsWith(prefix)) &&
      (owner === undefined || task.scope.endsWith(suffix)) &&
      (skill === undefined || task.skill === skill) &&
      (state === undefined || task.state === state) &&
      (before === undefined || isOlder(task, before));
    const found =
      id === undefined
        ? this.listingsFor(search).flatMap((listing) => listing.select(search, accepts).tasks)
        : this.withId(id).filter(accepts);
    return newest(found, limit);
  }

  /**
   * The listings that hold all that a search can select. No index is kept by tenant or by owner
   * alone, since every send would pay for it: an owner is looked for among the scopes, and a tenant
   * among the tasks.
   */
  private listingsFor({ tenant, owner, skill }: TaskSearch): Listing<Task>[] {
    if (owner === undefined) {
      const skills = [...this.skills.values()];
      return skills.filter((one) => one.skill === (skill ?? one.skill)).map((one) => one.listing);
    }
    const suffix = `.${owner}`;
    const listings: Listing<Task>[] = [];
    for (const name of tenant === undefined ? this.scopes.keys() : [tenant + suffix]) {
      if (!name.endsWith(suffix)) continue;
      const scope = this.scopes.get(name);
      listings.push(scope instanceof ScopeIndex ? scope.all : listingOf(scope));
    }
    return listings;
  }

  private withId(id: string): Task[] {
    const found = this.ids.get(id) ?? [];
    return Array.isArray(found) ? found : [found];
  }
}
