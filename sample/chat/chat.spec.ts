import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { TaskState } from 'a2a-nest';
import { RemoteAgent } from 'a2a-nest/client';
import { spawnScript } from '../../test/support/spawn-script.js';

const requests = [];
let agent;

/** Stands in for the chat completions API. It repeats the last message, word by word. */
const model = createServer(async (request, response) => {
  const { messages } = await json(request);
  const said = messages.at(-1).content;
  requests.push({ messages, closed: once(response, 'close') });
  if (said === 'fail') {
    const error = { message: 'Incorrect API key provided: test-key' };
    return void response.writeHead(401).end(JSON.stringify({ error }));
  }
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for (const content of [null, ...`Heard: ${said}`.split(/(?<= )/)]) {
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta: { content } }] })}\n\n`);
  }
  if (said !== 'never stop') response.end('data: [DONE]\n\n');
});

beforeAll(async () => {
  await once(model.listen(0, '127.0.0.1'), 'listening');
  const OPENAI_BASE_URL = `http://127.0.0.1:${model.address().port}/v1`;
  const env = { PORT: '0', OPENAI_API_KEY: 'test-key', OPENAI_BASE_URL };
  const [url] = await spawnScript('sample/chat/main.ts', { env }).waitFor(
    /http:\/\/127\.0\.0\.1:\d+/,
  );
  agent = new RemoteAgent('chat', { url });
});

afterAll(() => model.close().closeAllConnections());

it("streams the model's tokens", async () => {
  const tokens = [];
  for await (const { artifactUpdate } of agent.stream('good morning')) {
    tokens.push(artifactUpdate?.artifact.parts[0].text);
  }
  expect(tokens.filter(Boolean)).toEqual(['Heard: ', 'good ', 'morning']);
});

it('gives the model this conversation, and no other', async () => {
  const { task } = await agent.send('I am Ada');
  await agent.send('I am someone else');
  await agent.send('Who am I?', { contextId: task.contextId });
  expect(requests.at(-1).messages.slice(1)).toEqual([
    { role: 'user', content: 'I am Ada' },
    { role: 'assistant', content: 'Heard: I am Ada' },
    { role: 'user', content: 'Who am I?' },
  ]);
});

it('ends the request to the model when the task is canceled', async () => {
  let state;
  for await (const { artifactUpdate, statusUpdate } of agent.stream('never stop')) {
    if (artifactUpdate?.artifact.parts[0].text === 'stop')
      await agent.cancelTask(artifactUpdate.taskId);
    state = statusUpdate?.status.state;
  }
  await requests.at(-1).closed;
  expect(state).toBe(TaskState.Canceled);
});

it("fails the task without passing on the model's error", async () => {
  const reply = await agent.send('fail');
  expect(reply.state).toBe(TaskState.Failed);
  expect(JSON.stringify(reply)).not.toContain('test-key');
});
