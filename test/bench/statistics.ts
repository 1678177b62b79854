/** What one round measured. CPU is for each unit of work: a request, a token or an event. */
export interface Sample {
  rate?: number;
  ms?: number;
  p99Ms?: number;
  cpuUs?: number;
  loadCpuUs?: number;
  databaseCpuUs?: number;
  /** Bytes of the database's own log. */
  loggedBytes?: number;
  commits?: number;
  storeCalls?: number;
  /** Rows and index entries that the database has read. */
  rows?: number;
  /** Runs woken and ended in a second. */
  wakeRate?: number;
  wakeCpuUs?: number;
  liveMb?: number;
  rssMb?: number;
}

export type Metric = keyof Sample;

/** The value that `fraction` of the values do not exceed. */
export function percentile(values: number[], fraction: number): number {
  return Float64Array.from(values).sort()[Math.ceil(values.length * fraction) - 1];
}

export function median(samples: Sample[], metric: Metric): number {
  const sorted = Float64Array.from(samples, (sample) => sample[metric]).sort();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Half the distance from the best round to the worst, as a share of the median. */
export function spread(samples: Sample[], metric: Metric): number {
  const values = samples.map((sample) => sample[metric]);
  return (Math.max(...values) - Math.min(...values)) / 2 / median(samples, metric);
}
