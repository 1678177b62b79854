import { spawnScript } from '../support/spawn-script.js';
import { clientOf } from '../support/start-agent.js';
import { startConformanceAgent } from './agent.js';

const apps = [];
afterAll(() => Promise.all(apps.map((app) => app.close())));

async function start(profile) {
  const app = await startConformanceAgent(profile, 'fastify', 0);
  apps.push(app);
  const origin = await app.getUrl();
  const client = clientOf(`${origin}/a2a`);
  const card = await (await fetch(`${origin}/.well-known/agent-card.json`)).json();
  return {
    card,
    rpc: (method, params) => client.rpc(method, params, card.url ? {} : { 'a2a-version': '1.0' }),
  };
}

const scenario = (messageId) => ({
  message: { messageId, role: 'ROLE_USER', parts: [{ text: 'go' }] },
});
const task = (state, more = {}) => ({
  task: { status: { state: `TASK_STATE_${state}` }, ...more },
});
const artifactOf = (part) => task('COMPLETED', { artifacts: [{ parts: [part] }] });

describe('the v1 profile', () => {
  let agent;
  beforeAll(async () => {
    agent = await start('v1');
  });

  it('declares every capability, and no 0.3 field', () => {
    expect(agent.card.capabilities).toMatchObject({
      streaming: true,
      pushNotifications: true,
      extendedAgentCard: true,
    });
    expect(agent.card).not.toHaveProperty('url');
  });

  it.each([
    ['tck-complete-task', task('COMPLETED')],
    ['tck-input-required', task('INPUT_REQUIRED')],
    ['tck-message-response', { message: { parts: [{ text: 'Direct message response' }] } }],
    ['tck-artifact-file', artifactOf({ raw: expect.any(String), filename: 'output.txt' })],
    ['tck-artifact-file-url', artifactOf({ url: expect.any(String), filename: 'output.txt' })],
    ['tck-artifact-data', artifactOf({ data: { key: 'value', count: 42 } })],
  ])('plays %s', async (prefix, expected) => {
    expect((await agent.rpc('SendMessage', scenario(`${prefix}-1`))).result).toMatchObject(
      expected,
    );
  });
});

it('the bare profile declares no capability', async () => {
  const { streaming, pushNotifications, extendedAgentCard } = (await start('v1-bare')).card
    .capabilities;
  expect([streaming, pushNotifications, extendedAgentCard].map(Boolean)).toEqual([
    false,
    false,
    false,
  ]);
});

it('the extension profile refuses a send that does not name the extension', async () => {
  const { rpc } = await start('v1-extension');
  expect((await rpc('SendMessage', scenario('tck-complete-task'))).error.code).toBe(-32008);
});

it('the 0.3 profile asks for input, whatever it is sent', async () => {
  const { card, rpc } = await start('v0.3');
  const message = { messageId: 'any', role: 'user', parts: [{ kind: 'text', text: 'go' }] };
  expect(card.additionalInterfaces.map(({ transport }) => transport)).toEqual([
    'JSONRPC',
    'HTTP+JSON',
    'GRPC',
  ]);
  expect((await rpc('message/send', { message })).result.status.state).toBe('input-required');
});

it('the script starts the agent', async () => {
  const script = spawnScript('test/conformance/main.ts', { env: { PORT: '0' } });
  const [, origin] = await script.waitFor(/at (http\S+)/);
  expect((await fetch(`${origin}/.well-known/agent-card.json`)).status).toBe(200);
});
