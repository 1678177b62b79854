import { median, type Metric, type Sample } from './statistics.js';

/** One line of the report. */
export interface Line {
  work: string;
  metric: Metric;
  samples: Sample[];
  peer: { name: string; samples: Sample[] };
  ratio: number;
  target?: { text: string; met: boolean };
}

/** How many times better ours is than the peer, which is the official SDK unless named. */
export function advantage(
  work: string,
  metric: Metric,
  [samples, theirs]: Sample[][],
  atLeast?: number,
  name = 'SDK',
): Line {
  const quotient = median(samples, metric) / median(theirs, metric);
  const ratio = metric === 'rate' ? quotient : 1 / quotient;
  const target = atLeast && { text: `≥ ${atLeast}x`, met: ratio >= atLeast };
  return { work, metric, samples, peer: { name, samples: theirs }, ratio, target };
}

/** How many times more the work costs than the baseline called `name`. */
export function cost(
  work: string,
  metric: Metric,
  [samples, baseline]: Sample[][],
  name: string,
  atMost?: number,
): Line {
  const ratio = median(samples, metric) / median(baseline, metric);
  const target = atMost && { text: `≤ ${atMost}x`, met: ratio <= atMost };
  return { work, metric, samples, peer: { name, samples: baseline }, ratio, target };
}

/** Work that is ten times the baseline may take twelve times as long. */
export function growth(work: string, samples: Sample[][], baseline: string): Line {
  return cost(work, 'ms', samples, baseline, 12);
}

/** A line with a bound on our own p99 for its target. */
export function withP99Under(line: Line, limitMs: number): Line {
  const met = median(line.samples, 'p99Ms') < limitMs;
  return { ...line, target: { text: `< ${limitMs} ms`, met } };
}

/** A line with a bound on our own figure for its target. */
export function withAtMost(line: Line, limit: number, unit: string): Line {
  const met = median(line.samples, line.metric) <= limit;
  return { ...line, target: { text: `≤ ${limit} ${unit}`, met } };
}

/** A count as the report writes it. */
export const count = (value: number) => value.toLocaleString('en');
