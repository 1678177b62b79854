import { instanceToPlain, type ClassTransformOptions } from 'class-transformer';
import type { Metadata } from './types.js';

/** Copies parsed JSON. Unlike `structuredClone`, it shares the strings, which may be megabytes. */
export function copyJson<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(copyJson) as T;
  const copy = { ...value } as Metadata;
  for (const key in copy) if (typeof copy[key] === 'object') copy[key] = copyJson(copy[key]);
  return copy as T;
}

/** A value as it reads back from a store or a wire. Throws for what JSON cannot hold. */
export function throughJson<T>(value: T, replacer?: Replacer): T {
  const json = JSON.stringify(value, replacer) as string | undefined;
  return (json === undefined ? undefined : JSON.parse(json)) as T;
}

type Replacer = (this: Metadata, key: string, value: unknown) => unknown;

function isPlain(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return true;
  // Compared by shape, since objects may come from another realm, as they do under jest.
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** A value as a client may see it: class instances at any depth honour `@Exclude()` and `@Expose()`. */
export function serialize(value: unknown, options?: ClassTransformOptions): unknown {
  return throughJson(value, function (this: Metadata, key: string, converted: unknown) {
    const original = this[key];
    if (isPlain(original) || typeof converted !== 'object' || converted === null) return converted;
    if (converted === original) return instanceToPlain(original, options);
    if (Array.isArray(converted) || ArrayBuffer.isView(original)) return converted;
    // What a toJSON() gave is still subject to its class's decorators.
    const prototype = Object.getPrototypeOf(original) as object;
    return instanceToPlain(Object.setPrototypeOf({ ...converted }, prototype), options);
  });
}
