let latest = 0;

/**
 * Now, in microseconds. It never repeats in a process and is later than `after`, so that statuses
 * keep their order within a millisecond and across replicas whose clocks differ.
 */
export function stamp(after = 0): number {
  latest = Math.max(Date.now() * 1000, latest + 1);
  return Math.max(latest, after + 1);
}

const MILLISECONDS = Array.from({ length: 1000 }, (_, ms) => `${`${ms}`.padStart(3, '0')}Z`);
let formatted = { second: -1, text: '' };

/** A stamp in ISO 8601. Formatting is slow, and most calls share their second. */
export function timestamp(at: number): string {
  const ms = Math.floor(at / 1000);
  const second = Math.floor(ms / 1000);
  if (second !== formatted.second)
    formatted = { second, text: new Date(ms).toISOString().slice(0, -4) };
  return formatted.text + MILLISECONDS[ms - second * 1000]!;
}
