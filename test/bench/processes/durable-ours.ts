// Durable work on a2a-nest, called through A2AService.
import 'reflect-metadata';
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import {
  A2AModule,
  A2AService,
  type AgentContext,
  AgentSkill,
  Ctx,
  Role,
  TaskState,
} from 'a2a-nest';
import { PostgresTaskStore } from 'a2a-nest/postgres';
import { Pool } from 'pg';
import { config } from './control.js';
import { POOL_SIZE, serve, tokenAt, wentOn } from './durable-work.js';
import { listen } from './nest-app.js';

@Injectable()
class DurableSkills {
  @AgentSkill({
    id: 'steps',
    description: 'Adds numbers, each in a step',
    retry: true,
    default: true,
  })
  async steps(@Ctx() context: AgentContext) {
    let sum = 0;
    for (let n = 1; n <= Number(context.textContent); n++)
      sum += await context.step('add', () => n);
    return `${sum}`;
  }

  @AgentSkill({ id: 'tokens', description: 'Streams tokens from a step', retry: true })
  tokens(@Ctx() context: AgentContext) {
    return context.stream('write', async function* () {
      for (let index = 0; index < Number(context.textContent); index++) yield tokenAt(index);
    });
  }

  @AgentSkill({ id: 'waits', description: 'Waits for a signal', retry: true })
  async waits(@Ctx() context: AgentContext) {
    wentOn(await context.waitFor('go'));
  }
}

async function startReplica(): Promise<A2AService> {
  const pool = new Pool({ connectionString: config.store.location, max: POOL_SIZE });
  const card = { name: 'Bench', description: 'Is measured', version: '1.0.0' };
  const { app } = await listen({
    imports: [A2AModule.forRoot({ card, auth: 'none', store: new PostgresTaskStore(pool) })],
    providers: [DurableSkills],
  });
  return app.get(A2AService);
}

const agent = await startReplica();
/** Another replica knows nothing of a task that waits, so it wakes the task from the store alone. */
const signaller = config.signalsElsewhere ? await startReplica() : agent;

const messageFor = (skillId: string, count = 0) => ({
  messageId: randomUUID(),
  role: Role.User,
  parts: [{ text: `${count}` }],
  metadata: { skillId },
});

serve({
  async steps(count) {
    const { task } = await agent.sendMessage({ message: messageFor('steps', count) });
    assert.equal(task.status.state, TaskState.Completed);
    return Number(task.artifacts[0].parts[0].text);
  },
  async *tokens(count) {
    let state;
    for await (const event of agent.sendStreamingMessage({
      message: messageFor('tokens', count),
    })) {
      for (const { text } of event.artifactUpdate?.artifact.parts ?? []) yield text;
      state = event.statusUpdate?.status.state ?? state;
    }
    assert.equal(state, TaskState.Completed);
  },
  async waiting() {
    const configuration = { returnImmediately: true };
    const { id } = (await agent.sendMessage({ message: messageFor('waits'), configuration })).task;
    return {
      signal: (value) => signaller.signal(id, 'go', value),
      async ended() {
        do await setTimeout(5);
        while ((await agent.getTask({ id })).status.state !== TaskState.Completed);
      },
    };
  },
});
