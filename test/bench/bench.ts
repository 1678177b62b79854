import { mkdirSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { Child } from './child.js';
import { type Database, startDatabase } from './database.js';
import type { Line } from './lines.js';
import type { Config, StoreConfig } from './processes/control.js';
import type { Sample } from './statistics.js';

/** One set-up, and the lines of the report that it gives. */
export interface Row {
  name: string;
  run(bench: Bench): Promise<Line[]>;
}

export interface Settings {
  /** Where the built code is. */
  folder: string;
  rounds: number;
  /** How long a round of requests lasts. */
  seconds: number;
  /** What every size is multiplied by. */
  scale: number;
  profile: boolean;
}

type Process =
  'ours' | 'admin' | 'suspended' | 'sdk' | 'floor' | 'client' | 'durable-ours' | 'durable-dbos';

/** A contender whose rounds have taken this long, in rounds of the usual length, gets no more. */
const PATIENCE = 3;

/** What a row runs on. It stops everything that the row started. */
export class Bench {
  private readonly started: { stop(): Promise<unknown> }[] = [];
  private readonly profiled = new Map<Child, string>();
  private measurements = 0;

  constructor(
    private readonly row: string,
    readonly settings: Settings,
  ) {}

  /** A row's size, which a quick run shrinks. */
  size(full: number): number {
    return Math.ceil(full * this.settings.scale);
  }

  /** Starts one of the files in processes/. */
  async start(name: Process, config: Config = {}): Promise<Child> {
    const child = new Child(join(this.settings.folder, 'processes', `${name}.js`), config);
    this.started.push(child);
    if (this.settings.profile && (name.endsWith('ours') || config.client === 'ours')) {
      this.profiled.set(child, `${this.profiled.size + 1}-${config.platform ?? name}`);
    }
    return child.whenReady();
  }

  async stop(child: Child): Promise<void> {
    this.profiled.delete(child);
    await child.stop();
  }

  /** An empty store that syncs each write to disk before it answers. */
  async store(kind: StoreConfig['kind']): Promise<StoreConfig> {
    if (kind === 'memory') return { kind };
    if (kind === 'sqlite') {
      return { kind, location: join(mkdtempSync(`${this.settings.folder}/sqlite-`), 'tasks.db') };
    }
    return (await this.database(kind)).store;
  }

  async database(kind: 'postgres' | 'redis'): Promise<Database> {
    const database = await startDatabase(kind);
    this.started.push(database);
    return database;
  }

  /** Runs `round` on each contender in turn, again and again, after `warmUp` on each. */
  async alternate<T>(
    contenders: T[],
    round: (contender: T) => Promise<Sample>,
    { warmUp = round, rounds = this.settings.rounds } = {},
  ): Promise<Sample[][]> {
    for (const contender of contenders) await warmUp(contender);

    const patienceMs = PATIENCE * rounds * this.settings.seconds * 1000;
    const entries = contenders.map((contender) => ({ contender, samples: [], spentMs: 0 }));
    await this.profile(async () => {
      for (let index = 0; index < rounds; index++) {
        // Reversed every other time, so that a drift in the machine's speed favours nobody.
        for (const entry of index % 2 ? entries.toReversed() : entries) {
          if (entry.spentMs > patienceMs) continue;
          const start = performance.now();
          entry.samples.push(await round(entry.contender));
          entry.spentMs += performance.now() - start;
        }
      }
    });
    return entries.map(({ samples }) => samples);
  }

  /** Alternates rounds of a set length, after a warm-up that lets the compiler settle. */
  alternateTimed<T>(
    contenders: T[],
    round: (contender: T, seconds: number) => Promise<Sample>,
    { length = 1, rounds = this.settings.rounds } = {},
  ): Promise<Sample[][]> {
    const { seconds } = this.settings;
    return this.alternate(contenders, (contender) => round(contender, seconds * length), {
      warmUp: (contender) => round(contender, seconds * 2),
      rounds,
    });
  }

  async close(): Promise<void> {
    for (const started of this.started.toReversed()) await started.stop();
  }

  private async profile(work: () => Promise<void>): Promise<void> {
    const profiled = [...this.profiled];
    const title = `${this.row.replaceAll('/', '-')}.${++this.measurements}`;
    for (const [child] of profiled) await child.ask('startProfile');
    await work();
    for (const [child, name] of profiled) {
      const path = `build/profiles/${title}.${name}.cpuprofile`;
      mkdirSync('build/profiles', { recursive: true });
      await child.ask('stopProfile', path);
      console.error(`Wrote ${path}`);
    }
  }
}
