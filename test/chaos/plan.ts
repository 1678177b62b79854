import fc from 'fast-check';

const FAULT_KINDS = ['kill a replica', 'freeze a replica', 'restart the store'] as const;
const TASKS_PER_ROUND = 1_000;

export const REPLICAS = 3;

export interface PlannedTask {
  /** Only `recount` has `retry`. */
  readonly skill: 'count' | 'recount';
  readonly chunks: number;
  readonly user: string;
  /** The replica that is tried first. */
  readonly replica: number;
}

export interface PlannedFault {
  readonly kind: (typeof FAULT_KINDS)[number];
  /** It strikes once this many tasks have been started. */
  readonly after: number;
  readonly replica: number;
  /** How long a freeze or an outage lasts, in leases. */
  readonly leases: number;
}

export const USERS = ['alice', 'bob', 'carol', 'dave'];

/** What a run does. The seed fixes all of it; how the processes interleave is still up to chance. */
export function plan(count: number, seed: number) {
  const sample = <T>(arbitrary: fc.Arbitrary<T>, numRuns: number) =>
    fc.sample(arbitrary, { seed, numRuns, unbiased: true });
  const replica = fc.nat(REPLICAS - 1);
  const tasks: PlannedTask[] = sample(
    fc.record({
      skill: fc.constantFrom('count', 'recount'),
      chunks: fc.integer({ min: 5, max: 40 }),
      user: fc.constantFrom(...USERS),
      replica,
    }),
    count,
  );

  // Each round has a kill, and a freeze and an outage both within a lease and past it.
  const round = FAULT_KINDS.flatMap((kind) =>
    (kind === 'kill a replica' ? [0] : [0.2, 1.8]).map((leases) => ({ kind, leases })),
  );
  const shuffled = fc.shuffledSubarray(round, { minLength: round.length });
  const strikes = sample(shuffled, Math.ceil(count / TASKS_PER_ROUND)).flat();
  const victims = sample(replica, strikes.length);
  const faults: PlannedFault[] = strikes.map((strike, at) => ({
    ...strike,
    replica: victims[at]!,
    after: Math.floor(((at + 1) * count) / (strikes.length + 1)),
  }));
  return { tasks, faults };
}
