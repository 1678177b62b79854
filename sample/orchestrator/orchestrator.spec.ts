import { TaskState } from 'a2a-nest';
import { RemoteAgent } from 'a2a-nest/client';
import { spawnScript } from '../../test/support/spawn-script.js';

it("relays one agent's question to the caller, and the other's answer", async () => {
  const script = spawnScript('sample/orchestrator/main.ts', { env: { PORT: '0' } });
  const [url] = await script.waitFor(/http:\/\/127\.0\.0\.1:\d+/);
  const planner = new RemoteAgent('planner', { url });

  const question = await planner.send('I am in Paris and want to travel');
  expect(question.state).toBe(TaskState.InputRequired);
  expect(question.text).toContain('From Paris to where?');

  const plan = await planner.send('london, please', { taskId: question.task.id });
  expect(plan.state).toBe(TaskState.Completed);
  expect(plan.text).toMatch(/^Paris to London is 34\d km\.\nBy car: .*\nBy train: .*\nBy plane: /);
});
