import type { Child } from '../child.js';
import { nowUs, TOKEN } from '../processes/token.js';
import type { Sample } from '../statistics.js';
import type { Request } from './http-channel.js';
import { JSON_RPC, rpc, type Wire } from './wires.js';

/** More than a token or a final status takes up, so neither is lost between two pieces. */
const OVERLAP = 400;

export interface Expectation {
  tokens: number;
  wire?: Wire;
  /** Gets each token's delay, in milliseconds. */
  delays?: number[];
}

/** A stream that is being read. */
export interface Reading {
  /** Its first event has come. */
  opened: Promise<void>;
  /** It ended, with every token in order and the task completed. */
  done: Promise<void>;
  close(): void;
}

/** Reads a stream without parsing it: a scan for tokens costs far less than serving them. */
export function readStream(server: Child, request: Request, expectation: Expectation): Reading {
  const { tokens, wire = JSON_RPC, delays } = expectation;
  const channel = wire.open(server);
  let seen = 0;
  let rest = '';
  let onOpen: () => void;

  function scan(piece: string) {
    const text = rest + piece;
    let end = 0;
    TOKEN.lastIndex = 0;
    for (let match; (match = TOKEN.exec(text)); end = TOKEN.lastIndex) {
      if (Number(match[1]) !== seen++) throw new Error(`Token ${seen - 1} came as ${match[1]}.`);
      delays?.push((nowUs() - Number(match[2])) / 1000);
    }
    rest = text.slice(Math.max(end, text.length - OVERLAP));
    if (onOpen && text.includes('"task"')) onOpen = void onOpen();
  }

  const done = channel
    .call(request, scan)
    .then(() => {
      if (seen === tokens && wire.completed.test(rest)) return;
      throw new Error(`The stream ended after ${seen} of ${tokens} tokens, with: ${rest}`);
    })
    .finally(() => channel.close());
  const opened = Promise.race([new Promise<void>((resolve) => (onOpen = resolve)), done]);
  // A caller waits for one of the two, or for each in turn; a failure shows in both.
  opened.catch(() => {});
  return { opened, done, close: () => channel.close() };
}

/** Subscribes to each task, a few at a time so that the server's backlog never overflows. */
export async function subscribe(server: Child, ids: string[], expectation: Expectation) {
  const readings: Reading[] = [];
  for (const id of ids) {
    readings.push(readStream(server, rpc('SubscribeToTask', { id }), expectation));
    await readings.at(-100)?.opened;
  }
  await Promise.all(readings.map(({ opened }) => opened));
  return readings;
}

/** One streaming send of `tokens` chunks, a turn of the event loop apart. */
export async function runStream(server: Child, tokens: number, wire = JSON_RPC): Promise<Sample> {
  const { ms, cpuUs, loadCpuUs } = await server.measure(
    () => readStream(server, wire.send(`chunks ${tokens}`, true), { tokens, wire }).done,
  );
  return { ms, cpuUs: cpuUs / tokens, loadCpuUs: loadCpuUs / tokens };
}
