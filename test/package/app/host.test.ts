// Run by the outside app's own jest, never by this project's.
import { randomUUID } from 'node:crypto';
import type { INestApplication } from '@nestjs/common';
import { type AgentCard, type Task, TaskState } from 'a2a-nest';
import { startHost } from './host.js';

let app: INestApplication;
let origin: string;

beforeAll(async () => {
  app = await startHost();
  origin = await app.getUrl();
});

afterAll(() => app.close());

async function book(data: object, name?: string) {
  const message = { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ data }] };
  const response = await fetch(`${origin}/api/a2a`, {
    method: 'POST',
    headers: {
      'Content-Type': 'application/json',
      'A2A-Version': '1.0',
      ...(name && { 'X-Name': name }),
    },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SendMessage', params: { message } }),
  });
  const body = (await response.json()) as { result?: { task: Task }; error?: { code: number } };
  return { status: response.status, task: body.result?.task, error: body.error };
}

it('keeps the card at the root, and shows the global prefix in it', async () => {
  const response = await fetch(`${origin}/.well-known/agent-card.json`);
  const card = (await response.json()) as AgentCard;
  expect(card.supportedInterfaces[0]?.url).toBe(`${origin}/api/a2a`);
});

it('builds a request-scoped skill for each call, and strips unknown input', async () => {
  for (const name of ['first', 'second']) {
    const { task } = await book({ seats: 2, unknown: true }, name);
    expect(task?.status.state).toBe(TaskState.Completed);
    expect(task?.artifacts?.[0]?.parts[0]?.data).toEqual({ seats: 2, name, calls: 1 });
  }
});

it('refuses input that the DTO does not allow', async () => {
  expect((await book({ seats: 0 }, 'member')).error?.code).toBe(-32602);
});

it("runs the agent's guard and the skill's", async () => {
  expect((await book({ seats: 1 })).status).toBe(401);
  expect((await book({ seats: 1 }, 'guest')).status).toBe(403);
});
