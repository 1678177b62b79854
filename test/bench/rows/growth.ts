// Each row does some work, and a tenth of it. Nothing may grow faster than its work.
import { randomBytes, randomUUID } from 'node:crypto';
import jwt from 'jsonwebtoken';
import type { Bench, Row } from '../bench.js';
import { count, growth } from '../lines.js';
import { type Call, resultOf, runLoad } from '../load/requests.js';
import { JSON_RPC, message, rpc } from '../load/wires.js';
import type { Sample } from '../statistics.js';

/** A row whose `prepare` starts what it needs and gives the round to run at each size. */
export function growthRow(
  name: string,
  fullSize: number,
  title: (size: string) => string,
  prepare: (bench: Bench) => Promise<(size: number) => Promise<Sample>>,
): Row {
  return {
    name: `growth/${name}`,
    async run(bench) {
      const tenth = bench.size(fullSize / 10);
      const samples = await bench.alternate([tenth * 10, tenth], await prepare(bench));
      return [growth(title(count(tenth * 10)), samples, 'A tenth of it')];
    },
  };
}

function callSkill(skillId: string, part: object, expected: string, extra?: object): Call {
  return {
    request: rpc('SendMessage', { message: message(part, { metadata: { skillId }, ...extra }) }),
    isRight: (body) => body.includes(`"${expected}"`) && JSON_RPC.completed.test(body),
  };
}

const oneByOne = (bench: Bench) => ({ seconds: bench.settings.seconds / 2, connections: 1 });

/** One run of a skill of processes/run-skills.ts, which is given a size and must give it back. */
function runRow(skillId: string, fullSize: number, title: (size: string) => string): Row {
  return growthRow(skillId, fullSize, title, async (bench) => {
    const server = await bench.start('ours', { runs: true });
    return (size) =>
      runLoad(server, () => callSkill(skillId, { text: `${size}` }, `counted ${size}`), {
        count: 1,
        connections: 1,
      });
  });
}

export const growthRows: Row[] = [
  runRow('steps', 10_000, (size) => `A run of ${size} steps in a row`),
  runRow('branches', 5000, (size) => `A run of ${size} parallel branches, with its replay`),
  runRow('wakes', 100, (size) => `A run of ${size} waits in a row, each with a replay`),

  growthRow(
    'file',
    5000,
    (size) => `A send with a file of ${size} kB`,
    async (bench) => {
      const server = await bench.start('ours');
      return (kilobytes) => {
        const bytes = kilobytes * 1000;
        const raw = randomBytes(bytes).toString('base64');
        const next = () => {
          const call = callSkill('weigh', { raw: 'FILE' }, `bytes ${bytes}`);
          // Spliced in, because serialising it would cost the generator half of what the server spends.
          call.request.body = call.request.body.replace('FILE', () => raw);
          return call;
        };
        return runLoad(server, next, oneByOne(bench));
      };
    },
  ),

  growthRow(
    'turns',
    1000,
    (size) => `A conversation of ${size} turns in one task`,
    async (bench) => {
      const server = await bench.start('ours');
      const ask = (taskId?: string) => ({
        message: message({ text: 'ask' }, { taskId }),
        // Otherwise each answer repeats the whole history, and the work itself is quadratic.
        configuration: { historyLength: 0 },
      });
      const isRight = (body: string) => body.includes('TASK_STATE_INPUT_REQUIRED');
      return async (turns) => {
        const { task } = await resultOf(server, 'SendMessage', ask());
        const next = () => ({ request: rpc('SendMessage', ask(task.id)), isRight });
        return runLoad(server, next, { count: turns, connections: 1 });
      };
    },
  ),

  growthRow(
    'context',
    1000,
    (size) => `A conversation of ${size} tasks in one context`,
    async (bench) => {
      const server = await bench.start('ours');
      return (turns) => {
        const contextId = randomUUID();
        const next = (index: number) =>
          callSkill('recall', { text: 'and?' }, `messages ${Math.min(2 * index + 1, 10)}`, {
            contextId,
          });
        return runLoad(server, next, { count: turns, connections: 1 });
      };
    },
  ),

  growthRow(
    'jwt-dto',
    100,
    (size) => `A send with a JWT and a DTO of ${size} items`,
    async (bench) => {
      const jwtSecret = randomBytes(32).toString('hex');
      const bearer = jwt.sign({ sub: 'bench', iss: 'bench', aud: 'bench' }, jwtSecret, {
        expiresIn: '1h',
      });
      const server = await bench.start('ours', { auth: { jwtSecret } });
      return (length) => {
        const items = Array.from({ length }, (_, index) => ({ sku: `sku-${index}`, quantity: 1 }));
        const next = () => {
          const { request, isRight } = callSkill('order', { data: { items } }, `items ${length}`);
          return { request: { ...request, bearer }, isRight };
        };
        return runLoad(server, next, oneByOne(bench));
      };
    },
  ),

  growthRow(
    'boot',
    200,
    (size) => `Boot with ${size} more skills`,
    async (bench) => async (extraSkills) => {
      const server = await bench.start('ours', { extraSkills });
      const last = () => callSkill(`extra-${extraSkills - 1}`, { data: { items: [] } }, 'items 0');
      await runLoad(server, last, { count: 1, connections: 1 });
      await bench.stop(server);
      return { ms: server.facts.bootMs };
    },
  ),
];
