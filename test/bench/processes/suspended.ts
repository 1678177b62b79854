// An agent on PostgreSQL whose runs wait, for a signal or for a time.
import 'reflect-metadata';
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { A2AModule, A2AService, type AgentContext, AgentSkill, Ctx, Role } from 'a2a-nest';
import { PostgresTaskStore } from 'a2a-nest/postgres';
import { config, ready } from './control.js';
import { listen } from './nest-app.js';
import { BenchSkills } from './our-skills.js';
import { OWNER_AUTH } from './owner-auth.js';
import { idOf, PATTERN, type WaitKind } from './suspended-runs.js';

/** How long a run works after its wait, as if it called another service. */
const WORK_MS = 500;

let worked = 0;
let storeCalls = 0;

@Injectable()
class WaitingSkills {
  @AgentSkill({ id: 'wait', description: 'Waits, works, and says what it has had', retry: true })
  async wait(@Ctx() context: AgentContext) {
    const { number, time } = await context.step('find', () => PATTERN);
    const given =
      context.textContent === 'timer'
        ? await context.sleep('rest', new Date(time)).then(() => 'timer')
        : await context.waitFor('go');
    await context.step('work', () => setTimeout(WORK_MS).then(() => void worked++));
    return `run ${number} had ${given}.`;
  }
}

const store = new PostgresTaskStore(config.store.location);
for (const name of ['append', 'read', 'readBlobs', 'list', 'search', 'due', 'now']) {
  const method = store[name].bind(store);
  store[name] = (...given: unknown[]) => (storeCalls++, method(...given));
}
const card = { name: 'Bench', description: 'Is measured', version: '1.0.0' };
const { compactAfterMs } = config;
const { app, port } = await listen({
  imports: [A2AModule.forRoot({ card, auth: OWNER_AUTH, store, compactAfterMs })],
  providers: [BenchSkills, WaitingSkills],
});
const agent = app.get(A2AService);

/** Begins a run that others will be copies of, and gives its task's id. */
async function begin(text: WaitKind): Promise<string> {
  const message = {
    messageId: randomUUID(),
    role: Role.User,
    parts: [{ text }],
    metadata: { skillId: 'wait' },
  };
  const request = { message, configuration: { returnImmediately: true } };
  return (await agent.sendMessage(request, { user: { sub: PATTERN.owner } })).task.id;
}

/** Signals the first `count` runs all at once, and gives the reasons of those that were refused. */
async function signal(count: number): Promise<string[]> {
  const results = await Promise.allSettled(
    Array.from({ length: count }, (_, number) =>
      agent.signal(idOf(number), 'go', `signal ${number}`),
    ),
  );
  return results.flatMap((result) => (result.status === 'rejected' ? String(result.reason) : []));
}

ready({ port }, { begin, signal, worked: () => worked, storeCalls: () => storeCalls });
