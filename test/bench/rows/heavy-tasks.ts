// ListTasks and conversation() must cost the same whether or not tasks hold files or were streamed.
import { randomBytes, randomUUID } from 'node:crypto';
import type { Bench, Row } from '../bench.js';
import type { Child } from '../child.js';
import { cost, count, type Line } from '../lines.js';
import { resultOf, runLoad } from '../load/requests.js';
import { JSON_RPC, message, rpc } from '../load/wires.js';
import type { Sample } from '../statistics.js';
import { STORE_TITLES } from './stores.js';

const TASKS = 20;
/** What counts as the same cost, given the noise of short rounds. */
const AT_MOST = 1.25;

/** What each task of a context is sent. */
interface Send {
  skillId: string;
  parts: object[];
}

/** Heavy tasks, and plain ones of which a listing and a conversation show the same text. */
interface Pair {
  title: string;
  baseline: string;
  sends: [heavy: Send, plain: Send];
}

const answer = (text: string): Send => ({ skillId: 'answer', parts: [{ text }] });

async function send(server: Child, { skillId, parts }: Send, contextId?: string) {
  const { task } = await resultOf(server, 'SendMessage', {
    message: message({}, { parts, contextId, metadata: { skillId } }),
    configuration: { historyLength: 0 },
  });
  if (task.status.state !== 'TASK_STATE_COMPLETED') throw new Error(JSON.stringify(task.status));
  return task;
}

function pairsFor(bench: Bench): Pair[] {
  const [kilobytes, chunks] = [bench.size(200), bench.size(2000)];
  const raw = randomBytes(kilobytes * 1000).toString('base64');
  const mirror = (...more: object[]) => ({ skillId: 'mirror', parts: [{ text: 'hi' }, ...more] });
  return [
    {
      title: `with two files of ${count(kilobytes)} kB each`,
      baseline: 'Without files',
      sends: [mirror({ raw }), mirror()],
    },
    {
      title: `streamed in ${count(chunks)} chunks`,
      baseline: 'Not streamed',
      // The same tokens in one piece. PostgreSQL would compress any simpler text far better.
      sends: [answer(`chunks ${chunks}`), answer(`whole ${chunks}`)],
    },
  ];
}

async function fillContext(server: Child, each: Send, length = TASKS): Promise<string> {
  const contextId = randomUUID();
  await Promise.all(Array.from({ length }, () => send(server, each, contextId)));
  return contextId;
}

/** It asks for no history, since a page with a history has to carry the files that were sent. */
function runLists(server: Child, contextId: string, seconds: number): Promise<Sample> {
  const call = {
    request: rpc('ListTasks', { contextId, historyLength: 0 }),
    isRight: (body: string) => body.split('TASK_STATE_COMPLETED').length === TASKS + 1,
  };
  return runLoad(server, () => call, { seconds, connections: 1 });
}

/** One turn reads its conversation many times. It joins the context, so each round has a new one. */
async function runConversations(
  server: Child,
  each: Send,
  reads: number,
  tasks = TASKS,
): Promise<Sample> {
  const extra = {
    contextId: await fillContext(server, each, tasks),
    metadata: { skillId: 'reread' },
  };
  const call = {
    request: rpc('SendMessage', { message: message({ text: `${reads}` }, extra) }),
    isRight: (body: string) =>
      body.includes(`"messages ${reads * (2 * tasks + 1)}"`) && JSON_RPC.completed.test(body),
  };
  const { ms, cpuUs } = await runLoad(server, () => call, { count: 1, connections: 1 });
  return { ms: ms / reads, cpuUs: cpuUs / reads };
}

const KINDS = ['memory', 'postgres'] as const;

const answerRows = KINDS.map((kind): Row => ({
  name: `heavy/answers/${kind}`,
  async run(bench) {
    const server = await bench.start('ours', { store: await bench.store(kind) });
    const [answers, tokens] = [bench.size(100), bench.size(200)];
    // The answers are too long for a summary to hold, so each task's log has to be read.
    const sends = [answer(`paced ${tokens} 3`), answer(`whole ${tokens}`)];
    const samples = await bench.alternate(sends, (each) =>
      runConversations(server, each, bench.size(30), answers),
    );
    const work = `conversation() over ${answers} streamed answers, ${STORE_TITLES[kind]}`;
    return [cost(work, 'ms', samples, 'Not streamed', 2)];
  },
}));

const heavyRows = KINDS.map((kind): Row => ({
  name: `heavy/${kind}`,
  async run(bench) {
    const server = await bench.start('ours', { store: await bench.store(kind), auth: 'owner' });
    const lines: Line[] = [];
    for (const { title, baseline, sends } of pairsFor(bench)) {
      const contexts = [await fillContext(server, sends[0]), await fillContext(server, sends[1])];
      const lists = await bench.alternateTimed(
        contexts,
        (contextId, seconds) => runLists(server, contextId, seconds),
        { length: 1 / 4 },
      );
      const conversations = await bench.alternate(sends, (each) =>
        runConversations(server, each, bench.size(100)),
      );
      const tasks = `${TASKS} tasks ${title}, ${STORE_TITLES[kind]}`;
      lines.push(
        cost(`ListTasks, ${tasks}`, 'ms', lists, baseline, AT_MOST),
        cost(`conversation(), ${tasks}`, 'ms', conversations, baseline, AT_MOST),
      );
    }
    return lines;
  },
}));

export const heavyTaskRows = [...answerRows, ...heavyRows];
