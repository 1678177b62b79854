import { get } from 'node:http';
import { AgentCard, SendMessageRequest } from '@a2a-js/sdk';
import { ClientFactory } from '@a2a-js/sdk/client';
import { Injectable } from '@nestjs/common';
import { A2AService, AgentSkill, ExtensionUri, InputData, InputText } from 'a2a-nest';
import { ClientFactory as ClientFactory03 } from 'a2a-sdk-v03/client';
import { z } from 'zod';
import { message, startAgent } from '../support/start-agent.js';

const CARD = '/.well-known/agent-card.json';

@Injectable()
class Skills {
  @AgentSkill({ id: 'echo', description: 'Repeats the text', default: true })
  echo(@InputText() text: string) {
    return text;
  }

  @AgentSkill({ id: 'book', description: 'Books a seat', scopes: ['book'] })
  book(@InputData(z.object({ seat: z.string() })) booking: object) {
    return booking;
  }

  @AgentSkill({
    id: 'covert',
    description: 'Covert work',
    public: false,
    scopes: ['covert:run'],
    inputModes: ['application/json', 'application/x-covert'],
  })
  covert(@InputData(z.object({ covertField: z.string() })) input: object) {
    return input;
  }
}

const authorizationCode = {
  authorizationUrl: 'https://id.example/authorize',
  tokenUrl: 'https://id.example/token',
  scopes: { book: 'Book seats' },
};
const schemes = {
  key: { type: 'apiKey', in: 'header', name: 'X-Key', description: 'Ask us for one' },
  bearer: { type: 'http', scheme: 'bearer', bearerFormat: 'JWT' },
  oauth: { type: 'oauth2', flows: { authorizationCode } },
  oidc: { type: 'openIdConnect', openIdConnectUrl: 'https://id.example/.well-known/openid' },
  tls: { type: 'mutualTLS' },
};
const everyoneIsAda = {
  canActivate(context) {
    context.switchToHttp().getRequest().user = { sub: 'ada' };
    return true;
  },
};
const auth = { schemes, guards: [everyoneIsAda] };

const start = (options = {}, rest = {}) => startAgent({ providers: [Skills], options, ...rest });
const fetchCard = (agent, version?, path = CARD) =>
  fetch(agent.origin + path, { headers: version ? { 'A2A-Version': version } : {} });
const readCard = async (agent, version?, path?) => (await fetchCard(agent, version, path)).json();

describe.each(['express', 'fastify'])('the card on %s', (platform) => {
  let agent;
  beforeAll(async () => {
    agent = await start({ auth }, { platform });
  });

  it('is the same at each well-known address and below the agent', async () => {
    const card = await readCard(agent);
    expect(card.skills.map(({ id }) => id)).toEqual(['echo', 'book']);
    for (const path of ['/.well-known/agent.json', '/.well-known/agent-card', `/a2a${CARD}`]) {
      expect(await readCard(agent, undefined, path)).toEqual(card);
    }
  });

  it('leads the official 1.0 client to the agent', async () => {
    const client = await new ClientFactory().createFromUrl(agent.origin);
    const task = await client.sendMessage(SendMessageRequest.fromJSON({ message: message('hi') }));
    expect(client.protocolVersion).toBe('1.0');
    expect(task.artifacts[0].parts[0].content.value).toBe('hi');
  });

  it('leads the official 1.0 client there when it was fetched with no version', async () => {
    const client = await new ClientFactory().createFromAgentCard(await readCard(agent));
    const task = await client.sendMessage(SendMessageRequest.fromJSON({ message: message('hi') }));
    expect(client.protocolVersion).toBe('1.0');
    expect(task.artifacts[0].parts[0].content.value).toBe('hi');
  });

  it('leads the official 0.3 client to the agent, with every scheme readable', async () => {
    const client = await new ClientFactory03().createFromUrl(agent.origin);
    expect(client.agentCard.securitySchemes).toMatchObject(schemes);
    expect(client.agentCard.security).toEqual(Object.keys(schemes).map((name) => ({ [name]: [] })));
    const task = await client.sendMessage({
      message: {
        kind: 'message',
        messageId: 'm1',
        role: 'user',
        parts: [{ kind: 'text', text: 'hi' }],
      },
    });
    expect(task.artifacts[0].parts[0]).toEqual({ kind: 'text', text: 'hi' });
  });

  it('can be read by a page of another origin, which may name a version', async () => {
    const origin = 'https://page.example';
    const preflight = await fetch(agent.origin + CARD, {
      method: 'OPTIONS',
      headers: {
        origin,
        'access-control-request-method': 'GET',
        'access-control-request-headers': 'a2a-version',
      },
    });
    expect(preflight.ok).toBe(true);
    expect(preflight.headers.get('access-control-allow-origin')).toBe('*');
    expect(preflight.headers.get('access-control-allow-headers')).toMatch(/\*|a2a-version/i);
    const response = await fetch(agent.origin + CARD, { headers: { origin } });
    expect(response.headers.get('access-control-allow-origin')).toBe('*');
  });

  it('is revalidated by ETag or date, and one form never passes for another', async () => {
    const { headers } = await fetchCard(agent);
    expect(headers.get('cache-control')).toBe('private, max-age=300');
    expect(headers.get('vary')).toMatch(/A2A-Version/i);
    const status = async (sent) => (await rawGet(agent, sent)).status;
    const etag = headers.get('etag');
    expect(await status({ 'if-none-match': etag })).toBe(304);
    expect(await status({ 'if-modified-since': headers.get('last-modified') })).toBe(304);
    expect(await status({ 'if-none-match': etag, 'a2a-version': '1.0' })).toBe(200);
  });

  it("shows each caller the host that it asked for, and never another caller's", async () => {
    for (const host of ['one.example', 'two.example:8080', 'one.example']) {
      expect((await rawGet(agent, { host })).card.url).toBe(`http://${host}/a2a`);
    }
    const forwarded = await rawGet(agent, { 'x-forwarded-host': 'other.example' });
    expect(forwarded.card.url).toBe(`${agent.origin}/a2a`);
  });

  it('shows the public URL behind a load balancer, and may then be shared', async () => {
    const balanced = await start({ url: 'https://agent.example' }, { platform });
    const { card, headers } = await rawGet(balanced, { host: 'pod-7.internal' });
    expect(card.url).toBe('https://agent.example/a2a');
    expect(JSON.stringify(card)).not.toContain('pod-7');
    expect(headers['cache-control']).toBe('public, max-age=300');
  });

  it("stays at the root under a global prefix, and shows the prefix in the agent's URL", async () => {
    const prefixed = await start({}, { platform, setup: (app) => app.setGlobalPrefix('v2') });
    const card = await readCard(prefixed);
    expect(card.url).toBe(`${prefixed.origin}/v2/a2a`);
    expect(await readCard(prefixed, undefined, `/v2/a2a${CARD}`)).toEqual(card);
  });

  it('is served by an agent at the root path', async () => {
    const rooted = await start({ path: '/' }, { platform });
    expect((await readCard(rooted)).url).toBe(rooted.origin);
  });
});

describe("the card's forms", () => {
  let agent;
  beforeAll(async () => {
    agent = await start({ auth, extensions: [{ uri: 'urn:example:geo', required: false }] });
  });

  it.each(['1.0', '1.0.0'])('holds only 1.0 fields when %s is asked for', async (version) => {
    const card = await readCard(agent, version);
    expect(AgentCard.toJSON(AgentCard.fromJSON(card))).toEqual(card);
    expect(card.securitySchemes).toEqual({
      key: {
        apiKeySecurityScheme: { location: 'header', name: 'X-Key', description: 'Ask us for one' },
      },
      bearer: { httpAuthSecurityScheme: { scheme: 'bearer', bearerFormat: 'JWT' } },
      oauth: { oauth2SecurityScheme: { flows: { authorizationCode } } },
      oidc: { openIdConnectSecurityScheme: { openIdConnectUrl: schemes.oidc.openIdConnectUrl } },
      tls: { mtlsSecurityScheme: {} },
    });
  });

  it('holds only 0.3 fields when 0.3 is asked for', async () => {
    const card = await readCard(agent, '0.3');
    expect(card).toMatchObject({
      protocolVersion: '0.3.0',
      url: agent.url,
      preferredTransport: 'JSONRPC',
      additionalInterfaces: [
        { url: agent.url, transport: 'JSONRPC' },
        { url: agent.url, transport: 'HTTP+JSON' },
      ],
      supportsAuthenticatedExtendedCard: true,
    });
    expect(card.securitySchemes).toEqual(schemes);
    expect(JSON.stringify(card)).not.toMatch(
      /supportedInterfaces|securityRequirements|"extendedAgentCard/,
    );
  });

  it('reads as the 1.0 card to a 1.0 parser when no version, or an unknown one, is named', async () => {
    const dual = await readCard(agent);
    expect(AgentCard.toJSON(AgentCard.fromJSON(dual))).toEqual(await readCard(agent, '1.0'));
    expect(dual).toMatchObject(await readCard(agent, '0.3'));
    expect(await readCard(agent, '99.0')).toEqual(dual);
  });

  it('has one form when one version is served', async () => {
    const modern = await readCard(await start({ protocols: ['1.0'] }));
    expect(AgentCard.toJSON(AgentCard.fromJSON(modern))).toEqual(modern);
    expect(modern.supportedInterfaces.map((each) => each.protocolVersion)).toEqual(['1.0', '1.0']);

    const old = await readCard(await start({ protocols: ['0.3'] }), '1.0');
    expect(old.protocolVersion).toBe('0.3.0');
    expect(old.supportedInterfaces).toBeUndefined();
  });

  it('lists 1.0 first, and gRPC where its transport says that it is', async () => {
    const grpc = {
      start: async () => {},
      stop: async () => {},
      address: (v) => `rpc.example/${v}`,
    };
    const card = await readCard(await start({ protocols: ['0.3', '1.0'], grpc }));
    expect(
      card.supportedInterfaces.map((i) => `${i.protocolVersion} ${i.protocolBinding}`),
    ).toEqual([
      '1.0 JSONRPC',
      '1.0 HTTP+JSON',
      '1.0 GRPC',
      '0.3 JSONRPC',
      '0.3 HTTP+JSON',
      '0.3 GRPC',
    ]);
    expect(card.additionalInterfaces[2]).toEqual({ url: 'rpc.example/0.3', transport: 'GRPC' });
  });

  it('lists each OAuth flow as a scheme, since a 1.0 scheme holds one', async () => {
    const clientCredentials = { tokenUrl: 'https://id.example/token', scopes: {} };
    const oauth = { type: 'oauth2', flows: { authorizationCode, clientCredentials } };
    const card = await readCard(await start({ auth: { ...auth, schemes: { oauth } } }), '1.0');
    expect(card.securitySchemes).toEqual({
      oauth: { oauth2SecurityScheme: { flows: { authorizationCode } } },
      'oauth-clientCredentials': { oauth2SecurityScheme: { flows: { clientCredentials } } },
    });
    expect(card.securityRequirements).toHaveLength(2);
  });

  it("advertises a skill's scopes under every scheme", async () => {
    const [echo, book] = (await readCard(agent)).skills;
    const names = Object.keys(schemes);
    expect(echo).toEqual({
      id: 'echo',
      name: 'echo',
      description: 'Repeats the text',
      tags: ['echo'],
    });
    expect(book.security).toEqual(names.map((name) => ({ [name]: ['book'] })));
    expect(book.securityRequirements).toEqual(
      names.map((name) => ({ schemes: { [name]: { list: ['book'] } } })),
    );
  });

  it("declares the app's extensions, input schemas and resumable streams", async () => {
    const { extensions } = (await readCard(agent, '1.0')).capabilities;
    expect(extensions.map(({ uri }) => uri)).toEqual([
      'urn:example:geo',
      ExtensionUri.InputSchemas,
      ExtensionUri.ResumableStreams,
    ]);
    expect(extensions[1].params.skills).toEqual({
      book: expect.objectContaining({ properties: { seat: { type: 'string' } } }),
    });
  });

  it('offers neither streams nor their resumption when streaming is off', async () => {
    const card = { name: 'Quiet', description: 'No streams', version: '1.0.0' };
    const quiet = await start({ card: { ...card, capabilities: { streaming: false } } });
    const { capabilities } = await readCard(quiet);
    expect(capabilities.streaming).toBe(false);
    expect(JSON.stringify(capabilities)).not.toContain(ExtensionUri.ResumableStreams);
  });

  it.each([undefined, '1.0', '0.3'])('has no trace of a non-public skill (%s)', async (version) => {
    const text = await (await fetchCard(agent, version)).text();
    expect(text).toContain('Books a seat');
    expect(text).not.toMatch(/covert/i);
  });

  it('is served by A2AService.fetch too', async () => {
    const service = agent.app.get(A2AService);
    const response = await service.fetch(new Request(agent.origin + CARD));
    expect(await response.json()).toEqual(await readCard(agent));
  });
});

/** `fetch` sends no `Host` of the caller's choosing, and adds `no-cache` to a conditional request. */
function rawGet(agent, headers) {
  return new Promise((resolve, reject) => {
    get(agent.origin + CARD, { headers }, async (response) => {
      const body = Buffer.concat(await response.toArray()).toString();
      const card = body && JSON.parse(body);
      resolve({ status: response.statusCode, headers: response.headers, card });
    }).on('error', reject);
  });
}
