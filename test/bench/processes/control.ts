// The runner's channel to a measured process. It is idle while a round runs.
import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';

export type StoreConfig =
  | { kind: 'memory' }
  | { kind: 'sqlite' | 'postgres' | 'redis'; /** A path or a URL. */ location: string };

/** How a process is set up. Whatever is left out stays at its default. */
export interface Config {
  platform?: 'express' | 'fastify';
  store?: StoreConfig;
  grpc?: boolean;
  /** The SDK's handler, and whether its 0.3 layer is on. Ours always serves all of them. */
  binding?: 'JSONRPC' | 'HTTP+JSON';
  legacy?: boolean;
  /** An owner, since anonymous callers cannot list, which `x-owner` may name; or real tokens. */
  auth?: 'owner' | { jwtSecret: string };
  extraSkills?: number;
  /** Adds the skills that call a model. */
  models?: boolean;
  /** Adds the skills that have steps and waits. */
  runs?: boolean;
  push?: boolean;
  queue?: { url: string; concurrency: number };
  /** Empties the telemetry's hooks before the agent boots. */
  withoutTelemetry?: boolean;
  /** Makes the agent store each token as it comes, however busy the store is. */
  withoutGathering?: boolean;
  /** Sends signals through a second replica. */
  signalsElsewhere?: boolean;
  compactAfterMs?: number;
  /** For a client: the agent to call, and whose client to use. */
  origin?: string;
  client?: 'ours' | 'sdk';
}

export const config: Config = JSON.parse(process.argv[2]);

let profiler: Session;

const COMMANDS = {
  cpuUs() {
    const { user, system } = process.cpuUsage();
    return user + system;
  },
  memory() {
    // The second collection frees what the first one's finalisers let go.
    globalThis.gc();
    globalThis.gc();
    const { heapUsed, external, rss } = process.memoryUsage();
    return { live: heapUsed + external, rss };
  },
  async startProfile() {
    profiler = new Session();
    profiler.connect();
    await profiler.post('Profiler.enable');
    await profiler.post('Profiler.start');
  },
  async stopProfile(path: string) {
    writeFileSync(path, JSON.stringify((await profiler.post('Profiler.stop')).profile));
  },
};

/** Tells the runner that this process is up, and answers its commands from then on. */
export function ready(facts: object, ownCommands: object = {}): void {
  const commands = { ...COMMANDS, ...ownCommands };
  process.on('message', async ({ number, command, argument }) => {
    process.send({ number, result: await commands[command](argument) });
  });
  process.on('disconnect', () => process.exit());
  process.send({ number: 0, result: facts });
}
