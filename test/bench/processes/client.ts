// A caller of an agent, through a2a-nest/client or through the official client beneath it.
import 'reflect-metadata';
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { config, ready } from './control.js';

async function ourClient() {
  const { RemoteAgent } = await import('a2a-nest/client');
  const agent = new RemoteAgent('bench', { url: config.origin });
  return {
    send: async (text) => (await agent.send(text)).task.artifacts[0].parts[0].text,
    stream: (text) => agent.stream(text),
    chunkOf: (event) => event.artifactUpdate?.artifact.parts[0].text,
  };
}

async function sdkClient() {
  const { Role } = await import('@a2a-js/sdk');
  const { ClientFactory } = await import('@a2a-js/sdk/client');
  const client = await new ClientFactory().createFromUrl(config.origin);
  const request = (value) => ({
    message: {
      messageId: randomUUID(),
      role: Role.ROLE_USER,
      parts: [{ content: { $case: 'text', value } }],
    },
  });
  return {
    send: async (text) =>
      (await client.sendMessage(request(text))).artifacts[0].parts[0].content.value,
    stream: (text) => client.sendMessageStream(request(text)),
    chunkOf: ({ payload }) => payload.value.artifact?.parts[0].content.value,
  };
}

const client = await (config.client === 'ours' ? ourClient() : sdkClient());

async function send() {
  assert.equal(await client.send('hello'), 'echo hello');
}

async function stream(chunks: number) {
  let seen = 0;
  for await (const event of client.stream(`chunks ${chunks}`)) {
    if (client.chunkOf(event)) seen++;
  }
  assert.equal(seen, chunks);
}

/** Calls one after another for `seconds`, and gives the number of calls. */
async function repeat({ seconds, chunks }) {
  const end = performance.now() + seconds * 1000;
  let calls = 0;
  for (; performance.now() < end; calls++) await (chunks ? stream(chunks) : send());
  return calls;
}

ready({}, { repeat });
