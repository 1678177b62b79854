import { SendMessageRequest, StreamResponse } from '@a2a-js/sdk';
import { ClientFactory } from '@a2a-js/sdk/client';
import { spawnScript } from '../../test/support/spawn-script.js';

describe('the Hono sample', () => {
  let url: string;
  let body: string;

  beforeAll(async () => {
    const sample = spawnScript('sample/hono/main.ts', { env: { PORT: '0' } });
    [, url, body] = await sample.waitFor(/curl (\S+) .* -d '(.*)'\n/);
  });

  it('answers the request that it prints', async () => {
    const headers = { 'content-type': 'application/json' };
    const { task } = await (await fetch(url, { method: 'POST', headers, body })).json();
    expect(task.artifacts[0].parts).toMatchObject([{ data: { words: 3 } }]);
  });

  it('is found by the official client, and streams to it', async () => {
    const client = await new ClientFactory().createFromUrl(new URL(url).origin);
    const message = { messageId: '2', role: 'ROLE_USER', parts: [{ text: 'two words' }] };
    const events = [];
    for await (const event of client.sendMessageStream(SendMessageRequest.fromJSON({ message }))) {
      events.push(StreamResponse.toJSON(event));
    }
    expect(events.slice(-2)).toMatchObject([
      { artifactUpdate: { artifact: { parts: [{ data: { words: 2 } }] } } },
      { statusUpdate: { status: { state: 'TASK_STATE_COMPLETED' } } },
    ]);
  });

  it("keeps Hono's own route", async () => {
    expect(await (await fetch(new URL(url).origin)).text()).toContain('Hono');
  });
});
