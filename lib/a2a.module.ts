import {
  ConfigurableModuleBuilder,
  Inject,
  Module,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
  type InjectionToken,
  type NestModule,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type Provider,
} from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { A2AService } from './a2a.service.js';
import { A2AAdmin } from './admin/a2a-admin.js';
import { Agent } from './agent/agent.js';
import { LastModule } from './agent/last.module.js';
import { buildClasses, overridable, storeOf } from './agent/option-classes.js';
import { keepTicksQuick } from './agent/quick-ticks.js';
import { Roster, RosterModule } from './agent/roster.js';
import { Container } from './nest/container.js';
import type { A2AOptions } from './options/a2a-options.js';
import { resolveOptions, type ResolvedOptions } from './options/resolve-options.js';
import { TaskStore } from './stores/task-store.js';
import { A2AEventBus } from './tasks/api/event-bus.js';
import { A2AHealthIndicator } from './telemetry/health-indicator.js';
import { HttpEndpoint } from './transports/http/http-endpoint.js';
import { httpBinding, HttpMount } from './transports/http/node/http-binding.js';

/** The options of `forRootAsync`. Tokens are needed before any factory runs, so `name` is here. */
export type A2AAsyncOptions = ConfigurableModuleAsyncOptions<A2AOptions, 'createA2AOptions'> &
  Pick<A2AOptions, 'name'>;

const EXPORTS = { A2AService, A2AAdmin, A2AEventBus, TaskStore, A2AHealthIndicator };

/** What each agent lets the app inject. */
export type A2AInjectable = (typeof EXPORTS)[keyof typeof EXPORTS];

/** The token of a named agent's service, admin, bus, store or health indicator. */
export function getA2AToken(name: string, what: A2AInjectable = A2AService): string {
  return `A2A ${name}: ${what.name}`;
}

/** Injects a named agent's `A2AService`, or what else is asked for. */
export function InjectA2A(
  name: string,
  what?: A2AInjectable,
): PropertyDecorator & ParameterDecorator {
  return Inject(getA2AToken(name, what));
}

const builder = new ConfigurableModuleBuilder<A2AOptions>()
  .setFactoryMethodName('createA2AOptions')
  .build();

const RESOLVED = Symbol('A2A options');

keepTicksQuick();

/** Makes the app's `@AgentSkill` providers an A2A agent. Import it once for each agent. */
@Module({ imports: [RosterModule, LastModule] })
export class A2AModule implements NestModule, OnApplicationBootstrap, OnApplicationShutdown {
  /** @internal */
  constructor(
    @Inject(Agent) private readonly agent: Agent,
    @Inject(HttpMount) private readonly http: HttpMount,
  ) {}

  static forRoot(options: A2AOptions): DynamicModule {
    const given = { ...options };
    return define(
      builder.ConfigurableModuleClass.register(options),
      given.name,
      overridable(given),
    );
  }

  static forRootAsync({ name, ...options }: A2AAsyncOptions): DynamicModule {
    return define(builder.ConfigurableModuleClass.registerAsync(options), name);
  }

  configure(): void {
    this.http.mount();
  }

  onApplicationBootstrap(): Promise<void> {
    return this.agent.start();
  }

  onApplicationShutdown(): Promise<void> {
    return this.agent.close();
  }
}

function define(
  { imports, providers = [] }: DynamicModule,
  name: string | undefined,
  placeholders: Provider[] = [],
): DynamicModule {
  const http = httpBinding();
  // A named agent's providers have tokens of their own, so that no one gets another agent's.
  const tokenOf = (what: A2AInjectable): InjectionToken => (name ? getA2AToken(name, what) : what);
  const fromAgent = (provide: InjectionToken, pick: (agent: Agent) => unknown): Provider => ({
    provide,
    inject: [Agent],
    useFactory: pick,
  });
  return {
    module: A2AModule,
    global: true,
    imports,
    controllers: http.controllers,
    providers: [
      ...providers,
      ...placeholders,
      ...http.providers,
      {
        provide: RESOLVED,
        inject: [builder.MODULE_OPTIONS_TOKEN],
        useFactory: (options?: A2AOptions) =>
          resolveOptions({ ...options, name: name ?? options?.name } as A2AOptions),
      },
      Container,
      { provide: tokenOf(TaskStore), inject: [RESOLVED, Container], useFactory: storeOf },
      {
        provide: 'A2A option classes',
        inject: [RESOLVED, Container, tokenOf(TaskStore)],
        useFactory: (options: ResolvedOptions, container: Container) => {
          container.aliasIfShared(tokenOf(TaskStore));
          return buildClasses(options, container);
        },
      },
      {
        provide: Agent,
        inject: [RESOLVED, tokenOf(TaskStore), Container, Roster, HttpAdapterHost],
        useFactory: (...parts: ConstructorParameters<typeof Agent>) => new Agent(...parts),
      },
      fromAgent(HttpEndpoint, (agent) => agent.endpoint),
      fromAgent(tokenOf(A2AService), (agent) => new A2AService(agent)),
      fromAgent(tokenOf(A2AAdmin), (agent) => agent.admin),
      fromAgent(tokenOf(A2AEventBus), (agent) => agent.bus),
      fromAgent(tokenOf(A2AHealthIndicator), (agent) => agent.health),
    ],
    exports: Object.values(EXPORTS).map(tokenOf),
  };
}
