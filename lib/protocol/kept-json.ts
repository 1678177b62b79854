import { copyJson, isPlain, serialize, throughJson } from './json.js';

/** The keys that lead to a property. */
export type Path = string[];

/** A value of a skill's own, such as a step's result, as it is stored. */
export interface KeptJson<T = unknown> {
  value: T;
  /** The properties that their classes hide from clients, as `@Exclude()` does. */
  hidden?: Path[];
}

/** The properties that {@link revive} has made non-enumerable. */
const hiddenKeys = new WeakMap<object, string[]>();

/**
 * A value as JSON. That loses its classes, and with them what keeps a `passwordHash` from clients, so
 * the hidden properties are noted. Throws for what JSON cannot hold.
 */
export function keep<T>(given: T): KeptJson<T> {
  if (typeof given === 'string') return { value: given };
  if (typeof given !== 'object' || given === null) return { value: throughJson(given) };
  let mayHide = false;
  const value = throughJson(given, function (key, converted) {
    if (typeof converted !== 'object' || converted === null) return converted;
    const keys = hiddenKeys.get(converted);
    mayHide ||= keys !== undefined || !isPlain(this[key]);
    const own = converted as Record<string, unknown>;
    return keys ? { ...own, ...Object.fromEntries(keys.map((one) => [one, own[one]])) } : own;
  });
  const hidden = mayHide ? missingIn(serialize(given), value, []) : [];
  return hidden.length > 0 ? { value, hidden } : { value };
}

/** A copy for the skill. It can read the hidden properties, but no serialiser and no spread sees them. */
export function revive<T>({ value, hidden }: KeptJson<T>): T {
  const copy = copyJson(value);
  for (const path of hidden ?? []) {
    const key = path.at(-1)!;
    let holder = copy as Record<string, unknown>;
    for (const step of path.slice(0, -1)) holder = holder[step] as typeof holder;
    Object.defineProperty(holder, key, { enumerable: false });
    hiddenKeys.set(holder, [...(hiddenKeys.get(holder) ?? []), key]);
  }
  return copy;
}

function missingIn(shown: unknown, whole: unknown, path: Path, found: Path[] = []): Path[] {
  if (typeof whole !== 'object' || typeof shown !== 'object' || !whole || !shown) return found;
  for (const [key, value] of Object.entries(whole)) {
    if (Object.hasOwn(shown, key)) {
      const inner = (shown as Record<string, unknown>)[key];
      if (typeof value === 'object') missingIn(inner, value, [...path, key], found);
    } else if (!Array.isArray(whole)) found.push([...path, key]);
  }
  return found;
}
