// npm run bench -- [filter...] [--list] [--quick] [--rounds N] [--seconds S] [--markdown] [--profile]
import { parseArgs } from 'node:util';
import { Bench, type Row, type Settings } from './bench.js';
import { build } from './build.js';
import type { Line } from './lines.js';
import { asMarkdown, asText, describeMachine } from './report.js';
import { adminRows } from './rows/admin.js';
import { deliveryRows } from './rows/delivery.js';
import { durableRows } from './rows/durable.js';
import { growthRows } from './rows/growth.js';
import { heavyTaskRows } from './rows/heavy-tasks.js';
import { holdingRows } from './rows/holding.js';
import { modelRows } from './rows/models.js';
import { overheadRows } from './rows/overhead.js';
import { readRows } from './rows/reads.js';
import { sendRows } from './rows/sends.js';
import { shareRows } from './rows/shares.js';
import { storeRows } from './rows/stores.js';
import { streamRows } from './rows/streams.js';
import { suspendedRows } from './rows/suspended.js';
import { tokenRows } from './rows/tokens.js';

const ROWS = [
  ...durableRows,
  ...tokenRows,
  ...suspendedRows,
  ...sendRows,
  ...streamRows,
  ...readRows,
  ...holdingRows,
  ...heavyTaskRows,
  ...storeRows,
  ...growthRows,
  ...adminRows,
  ...deliveryRows,
  ...shareRows,
  ...overheadRows,
  ...modelRows,
];

const ROW_TIMEOUT_MS = 600_000;

const { values: flags, positionals: filters } = parseArgs({
  allowPositionals: true,
  options: {
    list: { type: 'boolean' },
    quick: { type: 'boolean' },
    markdown: { type: 'boolean' },
    profile: { type: 'boolean', default: false },
    rounds: { type: 'string' },
    seconds: { type: 'string' },
  },
});

function refuse(reason: string): never {
  console.error(reason);
  process.exit(2);
}

function positive(flag: 'rounds' | 'seconds', usual: number): number {
  const value = Number(flags[flag] ?? usual);
  return value > 0 ? value : refuse(`--${flag} takes a number above 0.`);
}

async function runRow(row: Row, settings: Settings): Promise<Line[]> {
  const bench = new Bench(row.name, settings);
  // Stopping its servers fails whatever the row is waiting for.
  const watchdog = setTimeout(() => bench.close(), ROW_TIMEOUT_MS);
  try {
    return await row.run(bench);
  } finally {
    clearTimeout(watchdog);
    await bench.close();
  }
}

const rows = ROWS.filter(({ name }) => !filters.length || filters.some((f) => name.includes(f)));
if (rows.length === 0) refuse(`No row's name holds "${filters.join('" or "')}". Try --list.`);
if (flags.list) {
  console.log(rows.map(({ name }) => name).join('\n'));
  process.exit();
}

const settings: Settings = {
  rounds: positive('rounds', flags.quick ? 1 : 5),
  seconds: positive('seconds', flags.quick ? 0.2 : 0.8),
  scale: flags.quick ? 0.05 : 1,
  profile: flags.profile,
  folder: build(),
};

// The exit handlers are what remove the build and the databases.
process.on('SIGINT', () => process.exit(130));

const progress = flags.markdown ? console.error : console.log;
const lines: Line[] = [];
progress(describeMachine());
if (flags.quick) progress('A quick run shows that the rows work. Its figures mean nothing.');

for (const row of rows) {
  const start = performance.now();
  progress(`\n${row.name}`);
  try {
    const own = await runRow(row, settings);
    if (flags.quick) for (const line of own) delete line.target;
    lines.push(...own);
    progress(own.map(asText).join('\n'));
    progress(`  took ${Math.round((performance.now() - start) / 1000)} s`);
  } catch (error) {
    console.error('  FAILED:', error);
    process.exitCode = 1;
  }
}

const targets = lines.flatMap(({ target }) => target || []);
if (!flags.quick)
  progress(`\n${targets.filter(({ met }) => met).length} of ${targets.length} targets met`);
if (flags.markdown) console.log(`${asMarkdown(lines)}\n\nMeasured on ${describeMachine()}.`);
