import { once } from 'node:events';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { A2AModule, AgentSkill } from 'a2a-nest';
import { BullMqTurnQueue } from 'a2a-nest/bullmq';
import { RedisTaskStore } from 'a2a-nest/redis';
import { Redis } from 'ioredis';

@AgentSkill({ id: 'test', description: 'Runs on a worker', retry: true })
class Work {
  async *execute(context, response) {
    const { textContent, signal, user } = context;
    if (textContent === 'ask') return response.inputRequired('Which?');
    const first = await context.step('pid', () => process.pid);
    yield textContent === 'hang once' ? `hang once by ${first}` : textContent;
    if (textContent.startsWith('hang') && first === process.pid) await once(signal, 'abort');
    yield ` for ${JSON.stringify(user)}`;
  }

  cancelTask({ taskId }) {
    console.log(`cleaned ${taskId}`);
  }
}

const connection = { host: '127.0.0.1', port: Number(process.env.REDIS_PORT) };

@Module({
  imports: [
    A2AModule.forRoot({
      card: { name: 'Worker', description: 'Runs turns', version: '1.0.0' },
      auth: 'none',
      store: new RedisTaskStore(new Redis(connection)),
      queue: new BullMqTurnQueue({ connection, concurrency: 2 }),
      leaseMs: 2000,
    }),
  ],
  providers: [Work],
})
class WorkerModule {}

await NestFactory.createApplicationContext(WorkerModule, { logger: ['error'] });
console.log('ready');
