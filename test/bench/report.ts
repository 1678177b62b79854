import { availableParallelism, cpus, totalmem } from 'node:os';
import type { Line } from './lines.js';
import { median, type Metric, type Sample, spread } from './statistics.js';

const digits = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 }).format;

const FORMATS: Record<Metric, (value: string) => string> = {
  rate: (value) => `${value}/s`,
  ms: (value) => `${value} ms`,
  p99Ms: (value) => `p99 ${value} ms`,
  cpuUs: (value) => `CPU ${value} µs`,
  loadCpuUs: (value) => `load generator ${value} µs`,
  databaseCpuUs: (value) => `database CPU ${value} µs`,
  loggedBytes: (value) => `${value} bytes`,
  commits: (value) => `${value} commits`,
  storeCalls: (value) => `${value} calls`,
  rows: (value) => `${value} rows read`,
  wakeRate: (value) => `${value} runs/s`,
  wakeCpuUs: (value) => `CPU ${value} µs a run`,
  liveMb: (value) => `${value} MB`,
  rssMb: (value) => `RSS ${value} MB`,
};

const DETAILS: Metric[] = ['p99Ms', 'cpuUs', 'commits', 'rows', 'wakeRate', 'wakeCpuUs', 'rssMb'];

function figures(samples: Sample[], metric: Metric, details: Metric[]): string {
  const show = (shown: Metric) => FORMATS[shown](digits(median(samples, shown)));
  const range = samples.length > 1 ? `±${Math.round(spread(samples, metric) * 100)}%` : '(1 round)';
  const others = details.filter((detail) => detail !== metric && detail in samples[0]);
  return [`${show(metric)} ${range}`, ...others.map(show)].join(', ');
}

const ratioOf = ({ ratio }: Line) => `${digits(ratio)}x`;
const resultOf = ({ target }: Line) => (target ? (target.met ? 'met' : 'MISSED') : '');

export function describeMachine(): string {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${availableParallelism()} cores of ${cpus()[0].model}, ${memory}, Node ${process.version}`;
}

/** A line for the terminal. */
export function asText(line: Line): string {
  const { work, metric, samples, peer, target } = line;
  const side = (name: string, of: Sample[]) =>
    `    ${name.padEnd(20)} ${figures(of, metric, [...DETAILS, 'loadCpuUs'])}`;
  const verdict = target ? `  (target ${target.text}: ${resultOf(line)})` : '';
  return [
    `  ${work}: ${ratioOf(line)}${verdict}`,
    side('a2a-nest', samples),
    side(peer.name, peer.samples),
  ].join('\n');
}

/** The table for docs/performance.md. */
export function asMarkdown(lines: Line[]): string {
  const head = ['Work', 'a2a-nest', 'Compared with', 'Ratio', 'Target', 'Result'];
  const body = lines.map((line) => [
    line.work,
    figures(line.samples, line.metric, DETAILS),
    `${line.peer.name}: ${figures(line.peer.samples, line.metric, DETAILS)}`,
    ratioOf(line),
    line.target?.text ?? '',
    resultOf(line).toLowerCase(),
  ]);
  return [head, head.map(() => '---'), ...body].map((row) => `| ${row.join(' | ')} |`).join('\n');
}
