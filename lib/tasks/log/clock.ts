let latest = 0;

/**
 * Now, in microseconds. It never repeats in a process and is later than `after`, so that statuses
 * keep their order within a millisecond and across replicas whose clocks differ.
 */
export function stamp(after = 0): number {
  latest = Math.max(Date.now() * 1000, latest + 1);
  return Math.max(latest, after + 1);
}

let formatted = { ms: -1, text: '' };

/** A stamp in ISO 8601. Formatting is slow, and most calls share their millisecond. */
export function timestamp(at: number): string {
  const ms = Math.floor(at / 1000);
  if (ms !== formatted.ms) formatted = { ms, text: new Date(ms).toISOString() };
  return formatted.text;
}
