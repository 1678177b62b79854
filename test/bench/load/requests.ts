import type { Child } from '../child.js';
import { percentile, type Sample } from '../statistics.js';
import type { Channel, Request } from './http-channel.js';
import { JSON_RPC, rpc, type Wire } from './wires.js';

/** A request, and how to tell that its answer is right. */
export interface Call {
  request: Request;
  isRight(body: string): boolean;
}

/** How much to send: for a time, or a number of calls. */
export interface Load {
  seconds?: number;
  count?: number;
  connections?: number;
  wire?: Wire;
}

async function perform(channel: Channel, { request, isRight }: Call): Promise<string> {
  let body = '';
  await channel.call(request, (piece) => (body += piece));
  if (!isRight(body)) throw new Error(`Wrong answer: ${body.slice(0, 600)}`);
  return body;
}

/** One JSON-RPC call outside the measurement, for its parsed result. */
export async function resultOf(server: Child, method: string, params: object) {
  const channel = JSON_RPC.open(server);
  try {
    const isRight = (body: string) => body.includes('"result"');
    return JSON.parse(await perform(channel, { request: rpc(method, params), isRight })).result;
  } finally {
    channel.close();
  }
}

/** Keeps every connection busy with the calls that `next` makes, and checks each answer. */
export async function runLoad(
  server: Child,
  next: (index: number) => Call,
  { seconds = Infinity, count = Infinity, connections = 32, wire = JSON_RPC }: Load,
): Promise<Sample> {
  const channels = Array.from({ length: connections }, () => wire.open(server));
  const latencies: number[] = [];
  let started = 0;

  async function keepBusy(channel: Channel, end: number) {
    for (let now = performance.now(); now < end && started < count;) {
      const sent = now;
      await perform(channel, next(started++));
      now = performance.now();
      latencies.push(now - sent);
    }
  }

  try {
    const { ms, cpuUs, loadCpuUs } = await server.measure(() => {
      const end = performance.now() + seconds * 1000;
      return Promise.all(channels.map((channel) => keepBusy(channel, end)));
    });
    return {
      rate: (started / ms) * 1000,
      // A fixed number of calls is one piece of work; otherwise the time is for each call.
      ms: count === Infinity ? ms / started : ms,
      p99Ms: percentile(latencies, 0.99),
      cpuUs: cpuUs / started,
      loadCpuUs: loadCpuUs / started,
    };
  } finally {
    for (const channel of channels) channel.close();
  }
}

/** Blocking sends that each make a task, and must each get their own text back. */
export function runSends(server: Child, load: Load): Promise<Sample> {
  const { wire = JSON_RPC } = load;
  const next = (index: number): Call => ({
    request: wire.send(`hello-${index}!`),
    isRight: (body) => body.includes(`echo hello-${index}!`) && wire.completed.test(body),
  });
  return runLoad(server, next, load);
}
