// The agent on a2a-nest. Optional entries are loaded only where a row asks for them.
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { A2AModule, TaskStore } from 'a2a-nest';
import { release } from './behaviour.js';
import { config, ready } from './control.js';
import { listen } from './nest-app.js';
import { BenchSkills, extraSkill } from './our-skills.js';
import { OWNER_AUTH } from './owner-auth.js';

async function createStore({ store } = config) {
  switch (store?.kind) {
    case 'sqlite': {
      const { SqliteTaskStore } = await import('a2a-nest/sqlite');
      return new SqliteTaskStore({ path: store.location });
    }
    case 'postgres': {
      const { PostgresTaskStore } = await import('a2a-nest/postgres');
      const { Pool } = await import('pg');
      return new PostgresTaskStore(new Pool({ connectionString: store.location }));
    }
    case 'redis': {
      const { RedisTaskStore } = await import('a2a-nest/redis');
      const { Redis } = await import('ioredis');
      return new RedisTaskStore(new Redis(store.location));
    }
  }
}

async function createAuth({ auth } = config) {
  if (!auth) return 'none';
  if (auth !== 'owner') {
    const { jwtAuth } = await import('a2a-nest/passport');
    return jwtAuth({ secret: auth.jwtSecret, issuer: 'bench', audience: 'bench' });
  }
  return OWNER_AUTH;
}

async function createGrpc() {
  const { GrpcTransport } = await import('a2a-nest/grpc');
  return new GrpcTransport({ host: '127.0.0.1', port: 0 });
}

async function createQueue({ url, concurrency } = config.queue) {
  const { BullMqTurnQueue } = await import('a2a-nest/bullmq');
  const { hostname, port } = new URL(url);
  return new BullMqTurnQueue({ connection: { host: hostname, port: Number(port) }, concurrency });
}

/** Telemetry has no switch, since it is meant to cost nothing. This is the agent without it. */
async function removeTelemetry() {
  const { Telemetry } = await import('../dist/esm/telemetry/telemetry.js');
  const hooks = { call: (_name, _call, run) => run(), trace() {}, turn() {}, streams() {} };
  assert(Object.keys(hooks).every((name) => name in Telemetry.prototype));
  Object.assign(Telemetry.prototype, hooks);
}

/** The agent as it would be if it never found the store busy. */
async function removeGathering() {
  const { ChunkPace } = await import('../dist/esm/tasks/log/chunk-pace.js');
  assert('streamed' in ChunkPace.prototype);
  ChunkPace.prototype.streamed = () => undefined;
}

if (config.withoutGathering) await removeGathering();
if (config.withoutTelemetry) await removeTelemetry();
const grpc = config.grpc ? await createGrpc() : undefined;
const { app, port, bootMs } = await listen({
  imports: [
    A2AModule.forRoot({
      card: { name: 'Bench', description: 'Is measured', version: '1.0.0' },
      auth: await createAuth(),
      store: await createStore(),
      grpc,
      compactAfterMs: config.compactAfterMs,
      ...(config.push && { push: { allowHosts: ['127.0.0.1'] } }),
      ...(config.queue && { queue: await createQueue() }),
    }),
  ],
  providers: [
    BenchSkills,
    ...(config.runs ? [(await import('./run-skills.js')).RunSkills] : []),
    ...(config.models ? [(await import('./model-skills.js')).ModelSkills] : []),
    ...Array.from({ length: config.extraSkills ?? 0 }, (_, index) => extraSkill(index)),
  ],
});

/** No request can turn the exact `totalSize` off, so the list rows ask the store to. */
function countTasks(count: boolean) {
  const store = app.get(TaskStore);
  store.list = (query) => Object.getPrototypeOf(store).list.call(store, { ...query, count });
}

let commits: number;

/** How many commits the store has been sent since this was first asked. */
function countCommits() {
  if (commits !== undefined) return commits;
  const store = app.get(TaskStore);
  const append = store.append.bind(store);
  store.append = (batch) => ((commits += batch.length), append(batch));
  return (commits = 0);
}

/** Waits until every task that has ended by now is compacted. */
async function untilCompacted() {
  await setTimeout(config.compactAfterMs);
  do await setTimeout(200);
  while ((await app.get(TaskStore).due('default', 'background', 1)).length > 0);
}

ready(
  { port, grpcPort: grpc?.port, bootMs },
  { release, countTasks, countCommits, untilCompacted },
);
