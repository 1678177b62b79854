import { fork, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import jwt from 'jsonwebtoken';
import { AUDIENCE, ISSUER } from './countdown.module.js';

/** A Redis of the sample's own, on a Unix socket, for when REDIS_URL names none. */
async function startRedis(): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'countdown-'));
  const socket = join(folder, 'redis.sock');
  const redis = spawn('redis-server', ['--port', '0', '--unixsocket', socket, '--save', '']);
  redis.on('error', () => {
    console.error('This sample needs redis-server on the PATH, or REDIS_URL.');
    process.exit(1);
  });
  process.on('exit', () => {
    redis.kill();
    rmSync(folder, { recursive: true });
  });
  await new Promise((resolve) => {
    redis.stdout.on('data', (line) => /ready to accept/i.test(String(line)) && resolve(socket));
  });
  return socket;
}

const REDIS_URL = process.env.REDIS_URL ?? (await startRedis());
const JWT_SECRET = randomBytes(32).toString('hex');
const port = Number(process.env.PORT ?? 3000);

const replicas = [port, port && port + 1].map((each) =>
  fork(new URL('replica.ts', import.meta.url), {
    env: { ...process.env, REDIS_URL, JWT_SECRET, PORT: `${each}` },
  }),
);
process.on('exit', () => replicas.forEach((replica) => replica.kill('SIGKILL')));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit());
const [a, b] = await Promise.all(
  replicas.map(async (replica) => String((await once(replica, 'message'))[0])),
);

const claims = { subject: 'you', issuer: ISSUER, audience: AUDIENCE, expiresIn: '1h' } as const;
const auth = `-H 'Authorization: Bearer ${jwt.sign({}, JWT_SECRET, claims)}'`;
const message = { messageId: '1', role: 'ROLE_USER', parts: [{ text: '240' }] };
const body = JSON.stringify({ message, configuration: { returnImmediately: true } });

console.log(`Replica A is at ${a} (process ${replicas[0]?.pid}), and replica B at ${b}.

Start a countdown on A:

curl ${a}/a2a/message:send ${auth} -H 'Content-Type: application/json' -d '${body}'

Follow it on B, with the task's id. Then kill -9 A's process, and B carries on:

curl -N ${b}/a2a/tasks/TASK_ID:subscribe ${auth}
`);
