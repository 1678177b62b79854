import { Inject, Scope, type Type } from '@nestjs/common';
import {
  PARAMTYPES_METADATA,
  PROPERTY_DEPS_METADATA,
  SCOPE_OPTIONS_METADATA,
  SELF_DECLARED_DEPS_METADATA,
} from '@nestjs/common/constants.js';
import { ContextIdFactory, ModuleRef, type ContextId, type ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';

/** Something from Nest's container: a singleton, or one that is made for each request. */
export type Source<T> = { readonly instance: T } | { resolve(request: object): Promise<T> };

/** Gives instances for a request, with no promise when all are singletons. */
export type Sources<T> = (request: object) => readonly T[] | Promise<readonly T[]>;

type Hook = 'onModuleInit' | 'onModuleDestroy' | 'onApplicationShutdown';

/** Joins sources into one look-up. */
export function all<T>(sources: readonly Source<T>[]): Sources<T> {
  const singletons = sources.flatMap((source) => ('instance' in source ? [source.instance] : []));
  if (singletons.length === sources.length) return () => singletons;
  return async (request) => {
    const instances = [];
    for (const source of sources) instances.push(await instanceOf(source, request));
    return instances;
  };
}

/** The instance of a source for a request. */
export function instanceOf<T>(source: Source<T>, request: object): T | Promise<T> {
  return 'instance' in source ? source.instance : source.resolve(request);
}

const contextIds = new WeakMap<object, ContextId>();

/**
 * Gets providers, guards and the like from the host's container. A class that Nest has not
 * registered is built here, so that an enhancer is never skipped for being unknown.
 */
export class Injector {
  private readonly built: Partial<Record<Hook, () => unknown>>[] = [];

  constructor(
    readonly modules: ModulesContainer,
    private readonly own: ModuleRef,
  ) {}

  /** A provider, controller or enhancer that Nest has registered. */
  registered<T>(wrapper: InstanceWrapper): Source<T> {
    if (wrapper.isDependencyTreeStatic() && !wrapper.isTransient) {
      return { instance: wrapper.instance as T };
    }
    const ref = refOf(wrapper.host!);
    return {
      resolve: (request) => {
        const contextId = this.contextIdOf(request, wrapper.isDependencyTreeDurable());
        return ref.resolve<unknown, T>(wrapper.token, contextId, { strict: true });
      },
    };
  }

  /** A guard, pipe, interceptor or filter, as a decorator in `host` names it. */
  async enhancer<T extends object>(named: T | Type<T>, host: Module): Promise<Source<T>> {
    if (typeof named !== 'function') return { instance: named };
    const wrapper = host.injectables.get(named);
    return wrapper ? this.registered(wrapper) : this.build(named, [refOf(host)]);
  }

  /**
   * An instance, or a class that an option names: the app's own provider of it, or else one built
   * with what the A2A module, or a module that imports it, can inject.
   */
  async option<T extends object>(named: T | Type<T>): Promise<Source<T>> {
    if (typeof named !== 'function') return { instance: named };
    const modules = [...this.modules.values()];
    const host = modules.find((module) => module.providers.has(named));
    if (!host) {
      const importers = modules.filter((module) =>
        [...module.imports].some((imported) => refOf(imported) === this.own),
      );
      return this.build(named, [this.own, ...importers.map(refOf)]);
    }
    // Asked for through a dependent, since Nest may still be constructing it.
    class Dependent {
      constructor(@Inject(named as Type) readonly instance: T) {}
    }
    const source = await this.build(Dependent, [refOf(host)]);
    if ('instance' in source) return source.instance;
    return { resolve: async (request) => (await source.resolve(request)).instance };
  }

  /** Nest calls no lifecycle hook on what was built here. */
  async callHook(hook: Hook): Promise<void> {
    for (const instance of this.built) await instance[hook]?.();
  }

  private async build<T extends object>(type: Type<T>, refs: ModuleRef[]): Promise<Source<T>> {
    const tokens = dependenciesOf(type);
    const ref =
      refs.find((candidate) => tokens.every((t) => this.sees(candidate, t))) ?? refs.at(-1)!;
    const { scope } = (Reflect.getMetadata(SCOPE_OPTIONS_METADATA, type) ?? {}) as {
      scope?: Scope;
    };
    const scoped = (token: unknown) =>
      this.providersOf(token).some((w) => !w.isDependencyTreeStatic());
    if (scope === Scope.REQUEST || tokens.some(scoped)) {
      return { resolve: (request) => ref.create(type, this.contextIdOf(request, false)) };
    }
    const instance = await ref.create(type);
    this.built.push(instance);
    return { instance };
  }

  private providersOf(token: unknown): InstanceWrapper[] {
    return [...this.modules.values()].flatMap(
      (module) => module.providers.get(token as Type) ?? [],
    );
  }

  /** A token that no module provides is optional, or left for Nest to report. */
  private sees(ref: ModuleRef, token: unknown): boolean {
    const exported = (module: Module, seen = new Set<Module>()): boolean =>
      module.exports.has(token as Type) ||
      [...module.imports].some(
        (next) =>
          module.exports.has(next.metatype) && !seen.has(next) && exported(next, seen.add(next)),
      );
    const module = [...this.modules.values()].find((candidate) => refOf(candidate) === ref)!;
    return (
      this.providersOf(token).length === 0 ||
      module.providers.has(token as Type) ||
      [...module.imports].some((imported) => exported(imported))
    );
  }

  private contextIdOf(request: object, durable: boolean): ContextId {
    let contextId = contextIds.get(request);
    if (!contextId) {
      contextIds.set(request, (contextId = ContextIdFactory.getByRequest(request)));
      const value = durable ? contextId.payload : Object.assign(request, contextId.payload);
      this.own.registerRequestByContextId(value, contextId);
    }
    return contextId;
  }
}

function refOf(module: Module): ModuleRef {
  return module.getProviderByKey<ModuleRef>(ModuleRef).instance;
}

function dependenciesOf(type: Type): unknown[] {
  const read = <T>(key: string) => (Reflect.getMetadata(key, type) ?? []) as T[];
  const tokens = [...read<unknown>(PARAMTYPES_METADATA)];
  for (const { index, param } of read<{ index: number; param: unknown }>(
    SELF_DECLARED_DEPS_METADATA,
  )) {
    tokens[index] = param;
  }
  return [...tokens, ...read<{ type: unknown }>(PROPERTY_DEPS_METADATA).map((dep) => dep.type)];
}
