import type { Type } from '@nestjs/common';
import type { Authenticator } from '../auth/authenticator.js';
import { standInFor, type AuthenticatedCall, type Exchange } from '../auth/exchange.js';
import { refusalOfException } from '../auth/http-refusals.js';
import type { SkillDescription } from '../card/card-settings.js';
import type { Container } from '../nest/container.js';
import { allIfAny, instanceOf, type Source } from '../nest/sources.js';
import { A2AError, invalidParams } from '../protocol/errors.js';
import type { Limits } from '../protocol/limits.js';
import type { Call } from '../tasks/call.js';
import type { AgentContext } from '../tasks/api/agent-context.js';
import type { AgentResponse } from '../tasks/api/agent-response.js';
import { concealed } from '../tasks/turns/failures.js';
import type { HandlerName, Skill, Skills } from '../tasks/turns/skill.js';
import { checkSkills } from './check-skills.js';
import { callMethod } from './custom-method.js';
import { NestSkill } from './nest-skill.js';
import type { MarkedMethod } from './discovery.js';
import type { EnhancerClass } from './enhancers/global-enhancers.js';
import { OperationInterceptors } from './enhancers/operation-interceptors.js';
import { Handler, Invocation } from './handler.js';
import type { SkillRouter } from './skill.decorators.js';

/** The `router` option: a function, an object with `route`, or a class of one that DI builds. */
export type RouterOption = SkillRouter['route'] | SkillRouter | Type<SkillRouter>;

/** The `router` option as an object with `route`, or the class of one. */
export function routerOf(option: RouterOption): SkillRouter | Type<SkillRouter> {
  const isFunction = typeof option === 'function' && !('route' in Object(option.prototype));
  return isFunction ? { route: option as SkillRouter['route'] } : (option as SkillRouter);
}

/** The options of an agent that its skills go by. */
export interface SkillSettings {
  readonly name: string;
  readonly limits: Limits;
  readonly router?: RouterOption;
  readonly skipOnSkills: readonly EnhancerClass[];
}

/** The skills, cancel hooks and custom methods of one agent. */
export class SkillRegistry implements Skills {
  /** Set at boot if the app has global interceptors. */
  operationInterceptors: OperationInterceptors | undefined;
  hasConcurrency = false;
  /** The highest version of each skill, by its id. */
  private readonly skills = new Map<string, NestSkill>();
  /** Every version of each skill, by its id. */
  private readonly versions = new Map<string, NestSkill[]>();
  /** The present id for each earlier one. */
  private readonly aliases = new Map<string, string>();
  private readonly methods = new Map<string, Handler>();
  /** The cancel hooks of each handler. Those under none are for a skill that is gone. */
  private readonly hooks = new Map<Skill | undefined, Handler[]>();
  /** The hooks that cancel a task's calls to other agents, however the task has ended. */
  private readonly callHooks = new Set<Handler>();
  private fallback: NestSkill | undefined;
  private router: Source<SkillRouter> | undefined;
  /** Kept only if a cancel hook is request-scoped. */
  private exchanges: WeakMap<AgentContext, Exchange> | undefined;

  constructor(
    private readonly authenticator: Authenticator,
    private readonly settings: SkillSettings,
  ) {}

  async boot(methods: readonly MarkedMethod[], container: Container): Promise<void> {
    const { name, limits, router, skipOnSkills } = this.settings;
    checkSkills(methods, router !== undefined);
    const marked = methods.flatMap((method) => method.marks.map((mark) => ({ method, mark })));
    const began = (context: AgentContext, exchange: Exchange) =>
      this.exchanges?.set(context, exchange);
    const cancels = marked.flatMap(({ method, mark }) =>
      mark.kind === 'cancel' ? { method, mark } : [],
    );
    const hooksOf = async (skill: Skill | undefined, skip: readonly EnhancerClass[]) => {
      const { id, version } = skill ?? {};
      const hooks: Handler[] = [];
      for (const { method, mark } of cancels) {
        if ((mark.skillId ?? id) !== id || (mark.version ?? version) !== version) continue;
        hooks.push(await new Handler(method, container, skip).bootExecution());
        if (mark.ofCalls) this.callHooks.add(hooks.at(-1)!);
      }
      return hooks;
    };
    for (const { method, mark } of marked) {
      if (mark.kind === 'method') {
        this.methods.set(mark.name, await new Handler(method, container, skipOnSkills).boot());
      }
      if (mark.kind !== 'skill') continue;
      const { options } = mark;
      const skip = [...skipOnSkills, ...(options.skip ?? [])];
      const handler = await new Handler(method, container, skip).boot();
      const skill = new NestSkill(options, handler, this.authenticator, limits, began);
      const { id, version } = skill;
      this.hasConcurrency ||= skill.concurrency !== undefined;
      this.versions.set(id, [...(this.versions.get(id) ?? []), skill]);
      if (version > (this.skills.get(id)?.version ?? 0)) this.skills.set(id, skill);
      for (const alias of options.aliases ?? []) this.aliases.set(alias, id);
      this.hooks.set(skill, await hooksOf(skill, skip));
    }
    this.hooks.set(undefined, await hooksOf(undefined, skipOnSkills));
    const hooks = [...this.hooks.values()].flat();
    if (hooks.some((hook) => hook.isRequestScoped)) this.exchanges = new WeakMap();
    const interceptors = allIfAny(container.globals('interceptor'));
    this.operationInterceptors = interceptors && new OperationInterceptors(name, interceptors);
    const skills = [...this.skills.values()];
    this.fallback = skills.length === 1 ? skills[0] : skills.find((skill) => skill.options.default);
    if (router) this.router = await container.option(routerOf(router));
  }

  handlerOf({ skillId, skillVersion = 1 }: HandlerName): Skill | undefined {
    const versions = this.versions.get(this.aliases.get(skillId) ?? skillId);
    return versions?.find(({ version }) => version === skillVersion);
  }

  assertScopes(id: string, { owner, user }: Call): void {
    // An anonymous caller's task began while its skill had no scopes.
    if (owner !== undefined) this.latest(id)?.assertScopes(user);
  }

  hiddenFrom({ owner, user }: Call): string[] | undefined {
    let hidden: string[] | undefined;
    if (owner === undefined) return undefined;
    for (const [id, skill] of this.skills) {
      if (skill.missingScopes(user).length > 0) (hidden ??= []).push(id);
    }
    for (const [alias, id] of this.aliases) if (hidden?.includes(id)) hidden.push(alias);
    return hidden;
  }

  descriptions(): SkillDescription[] {
    return [...this.skills.values()].map((skill) => skill.description);
  }

  /** The public skills, and the others that this caller may use. */
  async visibleTo(call: AuthenticatedCall): Promise<SkillDescription[]> {
    const visible = [];
    for (const skill of this.skills.values()) {
      if (skill.description.public || (await skill.mayUse(call))) visible.push(skill.description);
    }
    return visible;
  }

  route(context: AgentContext, call: Call): Skill | Promise<Skill> {
    const named = context.requestedSkill;
    if (!named && !this.router) return this.fallback!;
    const authenticated = call as AuthenticatedCall;
    if (!named) return this.ask(context, authenticated);
    const skill = typeof named.id === 'string' ? this.latest(named.id) : undefined;
    if (skill?.description.public) return skill;
    const unknown = () => this.refuse(named.field, 'is not a skill of this agent', authenticated);
    if (!skill) return unknown();
    // To a caller who may not use it, a skill that is not public does not exist.
    const admit = async () => {
      try {
        return await skill.admit(context, call);
      } catch (error) {
        const { httpStatus } =
          error instanceof A2AError ? error : (refusalOfException(error) ?? {});
        if (httpStatus === 401 || httpStatus === 403) return unknown();
        throw error;
      }
    };
    return Object.create(skill, { admit: { value: admit } }) as Skill;
  }

  hasCancelHooks(task: HandlerName): boolean {
    return this.hooks.get(this.handlerOf(task))!.some((hook) => !this.callHooks.has(hook));
  }

  async canceled(
    task: HandlerName & { readonly cleanup?: { callsOnly?: boolean } },
    context: AgentContext,
    response: AgentResponse,
    reason: string,
  ): Promise<void> {
    const hooks = this.hooks
      .get(this.handlerOf(task))!
      .filter((hook) => !task.cleanup?.callsOnly || this.callHooks.has(hook));
    if (hooks.length === 0) return;
    const exchange = this.exchanges?.get(context) ?? standInFor(context);
    const run = async (hook: Handler) => {
      const invocation = new Invocation(hook, exchange, context);
      const call = async () =>
        void (await hook.call(invocation, response, [context, response, reason]));
      const intercepted = async () => (await hook.chain(invocation)).around(call);
      await (hook.isIntercepted ? intercepted() : call())
        .catch((error: unknown) => hook.filter(invocation, error))
        .catch((error: unknown) => {
          concealed(`${hook.method.label} threw for task ${context.taskId}`, error);
        });
    };
    await Promise.all(hooks.map(run));
  }

  hasMethod(name: string): boolean {
    return this.methods.has(name);
  }

  callMethod(name: string, params: unknown, call: AuthenticatedCall): Promise<unknown> {
    return callMethod(this.methods.get(name)!, params, call);
  }

  private latest(id: string): NestSkill | undefined {
    return this.skills.get(this.aliases.get(id) ?? id);
  }

  private async ask(context: AgentContext, call: AuthenticatedCall): Promise<Skill> {
    const id = await (await instanceOf(this.router!, call.exchange.request)).route(context);
    const skill = id ? this.latest(id) : this.fallback;
    if (skill) return skill;
    if (id)
      throw new Error(`The router chose the skill ${JSON.stringify(id)}, which does not exist`);
    return this.refuse('message.metadata.skillId', 'is needed for this message', call);
  }

  private async refuse(field: string, why: string, call: AuthenticatedCall): Promise<never> {
    const ids = (await this.visibleTo(call)).map(({ id }) => id);
    throw invalidParams(field, `${why}; the skills are: ${ids.join(', ')}`);
  }
}
