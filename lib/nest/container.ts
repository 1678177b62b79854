import {
  Inject,
  Injectable,
  type InjectionToken,
  type OnModuleInit,
  type Type,
} from '@nestjs/common';
import { ApplicationConfig, ContextIdFactory, ModuleRef, type ContextId } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';
import type { Component } from './discovery.js';
import { dependenciesOf, type Enhancers, type InstanceOrClass } from './metadata.js';
import { canInject, injectorOf, moduleOf, modulesOf } from './modules.js';
import { isPlaceholder } from './placeholders.js';
import type { Source } from './sources.js';

const contextIds = new WeakMap<object, ContextId>();

/** Gets providers and enhancers from the app's container, for one agent. */
@Injectable()
export class Container {
  constructor(
    @Inject(ModuleRef) private readonly ref: ModuleRef,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
  ) {}

  /** The instances of a provider or a controller. */
  component<T>({ wrapper }: Component): Source<T> {
    return this.sourceOf(wrapper);
  }

  /** The app's global enhancers of one kind, in Nest's order. */
  globals<Kind extends keyof Enhancers>(kind: Kind): Source<Enhancers[Kind]>[] {
    const { config } = this;
    const [singletons, scoped] = {
      guard: [config.getGlobalGuards(), config.getGlobalRequestGuards()] as const,
      interceptor: [config.getGlobalInterceptors(), config.getGlobalRequestInterceptors()] as const,
      pipe: [config.getGlobalPipes(), config.getGlobalRequestPipes()] as const,
      filter: [config.getGlobalFilters(), config.getGlobalRequestFilters()] as const,
    }[kind];
    return [
      ...singletons.map((instance) => ({ instance: instance as Enhancers[Kind] })),
      ...scoped.map((wrapper) => this.sourceOf<Enhancers[Kind]>(wrapper)),
    ];
  }

  /**
   * An enhancer that a decorator on a component names. Nest registers none for a `useFactory` or
   * `useValue` provider, or for our parameter decorators, so such a class is registered here.
   */
  async enhancer<T extends object>(named: InstanceOrClass<T>, on: Component): Promise<Source<T>> {
    if (typeof named !== 'function') return { instance: named };
    const host = on.wrapper.host!;
    const known = host.injectables.get(named);
    if (known) return this.sourceOf(known);
    host.addInjectable(named, 'guard');
    const source = await this.build<T>(host.injectables.get(named)!);
    // Nest has already called `onModuleInit` on its providers by now, so this one gets the call
    // here. Nest calls the later hooks itself.
    if ('instance' in source) await (source.instance as Partial<OnModuleInit>).onModuleInit?.();
    return source;
  }

  /**
   * What an option names. A class stands for a test's override of it, or else for the app's provider
   * of it. Failing both, it becomes a provider: of the A2A module, or else of the first module that
   * can inject all that it needs.
   */
  async option<T extends object>(named: InstanceOrClass<T>): Promise<Source<T>> {
    if (typeof named !== 'function') return { instance: named };
    const own = moduleOf(this.ref);
    if (isPlaceholder(own.providers.get(named))) own.providers.delete(named);
    if (own.injectables.get(named)?.metatype === named) own.injectables.delete(named);
    const modules = modulesOf(this.ref);
    const override = modules
      .map((module) => module.injectables.get(named))
      .find((wrapper) => wrapper && wrapper.metatype !== named);
    const provided = modules
      .map((module) => module.providers.get(named))
      .find((wrapper) => wrapper && !isPlaceholder(wrapper));
    const known = override ?? provided;
    if (known) return this.load(known);
    const host = this.hostFor(named);
    host.addProvider(named);
    return this.build(host.providers.get(named)!);
  }

  /**
   * Makes a provider of the A2A module an alias if another provider holds the same instance, since
   * Nest 11 would call the instance's hooks once for each.
   */
  aliasIfShared(token: InjectionToken): void {
    const own = moduleOf(this.ref).providers.get(token)!;
    const shared = modulesOf(this.ref)
      .flatMap((module) => [...module.providers.values()])
      .some((other) => other !== own && !other.isAlias && other.instance === own.instance);
    if (shared) Object.assign(own, { isAlias: true, inject: [] });
  }

  private hostFor(type: Type): Module {
    const own = moduleOf(this.ref);
    const modules = modulesOf(this.ref);
    // A token that no module provides is optional, or left for Nest to report.
    const needed = dependenciesOf(type).filter((token) =>
      modules.some((module) => module.providers.has(token as Type)),
    );
    return [own, ...modules].find((host) => needed.every((token) => canInject(host, token))) ?? own;
  }

  private build<T>(wrapper: InstanceWrapper): Promise<Source<T>> {
    injectorOf(this.ref).loadPrototype(wrapper, collectionOf(wrapper));
    return this.load(wrapper);
  }

  /** Waits until Nest has built a singleton, or has found that it is request-scoped. */
  private async load<T>(wrapper: InstanceWrapper): Promise<Source<T>> {
    await injectorOf(this.ref).loadInstance(wrapper, collectionOf(wrapper), wrapper.host!);
    return this.sourceOf(wrapper);
  }

  private sourceOf<T>(wrapper: InstanceWrapper): Source<T> {
    if (wrapper.isDependencyTreeStatic() && !wrapper.isTransient) {
      return { instance: wrapper.instance as T };
    }
    const injector = injectorOf(this.ref);
    const collection = collectionOf(wrapper);
    return {
      prototype: wrapper.inject ? null : (wrapper.metatype!.prototype as object),
      resolve: (request) => {
        const contextId = this.contextIdOf(request, wrapper.isDependencyTreeDurable());
        const { instance, host } = wrapper as InstanceWrapper<T>;
        return injector.loadPerContext(instance, host!, collection, contextId, wrapper);
      },
    };
  }

  private contextIdOf(request: object, durable: boolean): ContextId {
    let contextId = contextIds.get(request);
    if (!contextId) {
      contextIds.set(request, (contextId = ContextIdFactory.getByRequest(request)));
      const value = durable ? contextId.payload : Object.assign(request, contextId.payload);
      this.ref.registerRequestByContextId(value, contextId);
    }
    return contextId;
  }
}

function collectionOf(wrapper: InstanceWrapper): Map<InjectionToken, InstanceWrapper> {
  const { providers, injectables, controllers } = wrapper.host!;
  return [injectables, controllers].find((map) => map.get(wrapper.token) === wrapper) ?? providers;
}
