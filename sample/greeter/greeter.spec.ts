import { SendMessageRequest, StreamResponse } from '@a2a-js/sdk';
import { ClientFactory } from '@a2a-js/sdk/client';
import { spawnScript } from '../../test/support/spawn-script.js';

it('streams a greeting to the official client, and serves the playground it prints', async () => {
  const script = spawnScript('sample/greeter/main.ts', { env: { PORT: '0' } });
  const [playground, origin] = await script.waitFor(/(http:\/\/127\.0\.0\.1:\d+)\S+/);
  const client = await new ClientFactory().createFromUrl(origin);
  const message = { messageId: '1', role: 'ROLE_USER', parts: [{ text: 'Ada' }] };

  const events = [];
  for await (const event of client.sendMessageStream(SendMessageRequest.fromJSON({ message }))) {
    events.push(StreamResponse.toJSON(event));
  }

  const chunks = events.map((event) => event.artifactUpdate?.artifact.parts[0].text);
  expect(chunks.filter(Boolean)).toEqual(['Hello, ', 'Ada!']);
  expect(events.at(-1).statusUpdate.status.state).toBe('TASK_STATE_COMPLETED');
  expect((await fetch(playground)).status).toBe(200);
});
