import type { Type } from '@nestjs/common';
import { MetadataScanner, type ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { marksOf, type Mark } from '../skill.decorators.js';

/** A method of a provider. */
export interface Method {
  readonly wrapper: InstanceWrapper;
  readonly type: Type;
  readonly name: string;
  /** `Class.method`, for messages. */
  readonly label: string;
}

/** A method with its marks. A class's own marks are given for its `execute`. */
export interface MarkedMethod extends Method {
  readonly marks: Mark[];
}

/** Every marked method of every provider and controller in the app. */
export function discover(modules: ModulesContainer): MarkedMethod[] {
  const scanner = new MetadataScanner();
  const found: MarkedMethod[] = [];
  const seen = new Set<unknown>();
  const wrappers = [...modules.values()].flatMap((module) => [
    ...module.providers.values(),
    ...module.controllers.values(),
  ]);
  // A factory may hand out another provider's instance, which its own class then stands for.
  wrappers.sort((a, b) => Number(isClassProvider(b)) - Number(isClassProvider(a)));
  for (const wrapper of wrappers) {
    const prototype = prototypeOf(wrapper);
    if (!prototype || wrapper.isAlias || seen.has(wrapper.instance ?? wrapper)) continue;
    seen.add(wrapper.instance ?? wrapper);
    const type = prototype.constructor as Type;
    const add = (name: string, marks: Mark[]) => {
      if (marks.length > 0)
        found.push({ wrapper, type, name, label: `${type.name}.${name}`, marks });
    };
    const skills = typeof type === 'function' ? marksOf(type) : [];
    if (skills.length > 0 && typeof prototype.execute !== 'function') {
      throw new Error(`${type.name} has @AgentSkill on the class, so it needs an execute() method`);
    }
    add('execute', skills);
    if (typeof prototype.cancelTask === 'function') {
      add('cancelTask', skills.flatMap(cancelMarkOf));
    }
    for (const name of scanner.getAllMethodNames(prototype)) {
      add(name, marksOf(prototype[name] as object));
    }
  }
  return found;
}

function cancelMarkOf(mark: Mark): Mark[] {
  if (mark.kind !== 'skill') return [];
  return [{ kind: 'cancel', skillId: mark.options.id, options: mark.options }];
}

function isClassProvider(wrapper: InstanceWrapper): boolean {
  return typeof wrapper.metatype === 'function' && !wrapper.inject;
}

function prototypeOf(wrapper: InstanceWrapper): Record<string, unknown> | undefined {
  const instance: unknown = wrapper.instance;
  if (isClassProvider(wrapper))
    return (wrapper.metatype as Type).prototype as Record<string, unknown>;
  if (typeof instance !== 'object' || instance === null) return undefined;
  return (Object.getPrototypeOf(instance) as Record<string, unknown> | null) ?? undefined;
}
