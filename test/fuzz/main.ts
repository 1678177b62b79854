import { parseArgs } from 'node:util';
import { sendAlteredRequests } from './altered-requests.js';
import { finishTasks } from './finished-tasks.js';

const { values } = parseArgs({
  options: {
    requests: { type: 'string', default: '100000' },
    seed: { type: 'string', default: '1' },
    memory: { type: 'boolean' },
  },
});
const [requests, seed] = [Number(values.requests), Number(values.seed)];
if (!Number.isInteger(requests) || requests < 1 || !Number.isInteger(seed)) {
  console.error('Usage: npm run fuzz -- [--requests N] [--seed N], or npm run fuzz -- --memory');
  process.exit(2);
}

console.log(values.memory ? 'A million tasks' : `${requests} altered requests, seed ${seed}`);
const faults = await (values.memory ? finishTasks(1_000_000) : sendAlteredRequests(requests, seed));
for (const fault of faults.slice(0, 20)) console.error(`FAULT ${fault.slice(0, 2000)}`);
console.log(faults.length > 0 ? `FAILED: ${faults.length} faults` : 'passed');
process.exit(faults.length > 0 ? 1 : 0);
