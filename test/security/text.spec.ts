import { randomUUID } from 'node:crypto';
import { A2AEventBus, A2AService } from 'a2a-nest';
import { startReceiver } from '../push/receiver.js';
import { artifactText, as, HEADER_AUTH, skill } from '../support/skills.js';
import { message, startAgent } from '../support/start-agent.js';
import { onEveryStore } from './each-store.js';
import { startOnEveryWire, textOf, WIRES } from './wires.js';

/** Texts that a careless key, query or encoding would merge, cut or read as syntax. */
const TEXTS = [
  ...['a', 'A', 'a ', 'a\0', 'a\0b', '\ud800', '\ud801', '\ufffd', '\u00e9', 'e\u0301'],
  ...['a:b', 'a.b', 'b', '.', ':', '{a}', '{}', '}{', '%', '_', '*', "'--", '\\u0000', '\r\n'],
  ...[
    '__proto__',
    'constructor',
    'undefined',
    'null',
    `${'x'.repeat(200)}1`,
    `${'x'.repeat(200)}2`,
  ],
];

const KEYS =
  '{"7":5,"1000":6,"__proto__":{"polluted":1},"constructor":{"prototype":{"polluted":2}},"toJSON":3,"then":4}';

onEveryStore((connect) => {
  const agents = [];
  const start = async (starter, handler, options = {}) => {
    const all = { store: connect(), auth: HEADER_AUTH, push: { allowHosts: ['127.0.0.1'] } };
    agents.push(await starter({ providers: [skill(handler)], options: { ...all, ...options } }));
    return agents.at(-1);
  };
  afterEach(() => Promise.all(agents.splice(0).map((agent) => agent.close())));

  it('reads odd text back exactly, and keeps odd owners, tenants and contexts apart', async () => {
    const handler = async ({ textContent: text }, response) =>
      response.artifact({ artifactId: text, parts: [{ text }] });
    const service = async () =>
      (await start(startAgent, handler, { tenants: true })).app.get(A2AService);
    const [writer, reader] = [await service(), await service()];
    const places = TEXTS.flatMap((text) => [
      { text, owner: text, contextId: 'shared' },
      { text, owner: 'one', tenant: text, contextId: 'shared' },
      { text, owner: 'one', contextId: text },
    ]).concat(
      [':', '.', '\0'].flatMap((mark) => [
        { text: 'same', tenant: `x${mark}y`, owner: 'z', contextId: 'shared' },
        { text: 'same', tenant: 'x', owner: `y${mark}z`, contextId: 'shared' },
      ]),
    );
    const send = ({ text, owner, tenant, contextId }) =>
      writer.sendMessage(
        { message: message(text, { messageId: text, contextId }), tenant },
        { user: { id: owner } },
      );
    const sent = await Promise.all(places.map(send));

    const check = async ({ text, owner, tenant, contextId }, index) => {
      const request = { tenant, contextId, includeArtifacts: true };
      const { tasks } = await reader.listTasks(request, { user: { id: owner } });
      expect(tasks).toEqual([sent[index].task]);
      expect(tasks[0]).toMatchObject({
        contextId,
        history: [{ messageId: text, parts: [{ text }] }],
        artifacts: [{ artifactId: text, parts: [{ text }] }],
      });
    };
    await Promise.all(places.map(check));
  });

  it('keeps __proto__ and its like as data, from each wire to the store and a webhook', async () => {
    const handler = async (context, response) => {
      if (context.textContent === 'again') return JSON.stringify(context.state.kept);
      context.state.kept = await context.step('__proto__', () => context.dataContent);
      const { metadata } = context.message;
      const artifact = {
        artifactId: '__proto__',
        parts: [{ data: context.dataContent }],
        metadata,
      };
      await response.artifact(artifact);
      await response.artifact({ ...artifact, parts: [{ text: 'more' }] }, { append: true });
      return response.inputRequired('Again?');
    };
    const agent = await start(startOnEveryWire, handler);
    const other = await start(startAgent, handler);
    const count = (value) => JSON.stringify(value).split(KEYS).length - 1;

    for (const wire of WIRES) {
      const [owner, receiver] = [as(randomUUID()), await startReceiver()];
      const parts = [{ data: JSON.parse(KEYS) }];
      const params = {
        message: message('', { parts, metadata: JSON.parse(KEYS) }),
        configuration: { taskPushNotificationConfig: { url: receiver.url } },
      };
      const { body } = await wire.call(agent, 'SendMessage', params, owner);
      // The data and the metadata, of the message and of the artifact.
      expect([wire.name, count(body)]).toEqual([wire.name, 4]);
      expect(count(await receiver.heard('input-required'))).toBeGreaterThanOrEqual(4);
      const [{ id: taskId }] = (await other.call('ListTasks', {}, owner)).tasks;
      const task = await other.send('again', { taskId }, owner);
      expect(count(task)).toBe(4);
      expect(artifactText(task)).toBe(`more|${KEYS}`);
    }
    expect({}.polluted).toBeUndefined();
  });

  it("writes a caller's credentials to no answer, stored log, event or log line", async () => {
    const store = connect();
    const append = jest.spyOn(store, 'append');
    const seen = [];
    const refs = [];
    const handler = (context, response) => {
      if (context.resumed) throw new Error(`Failed with ${context.resumed.secret.length} letters`);
      refs.push(context.ref);
      return response.authRequired('Sign in');
    };
    const agent = await start(startOnEveryWire, handler, { store });
    agent.app.get(A2AEventBus).on('*', (event) => seen.push(event));
    const receiver = await startReceiver(() => 401);
    const headers = { ...as('carol'), authorization: 'Bearer hush-1', cookie: 'session=hush-2' };
    const authentication = { scheme: 'Bearer', credentials: 'webhook-key' };
    const webhook = { url: `${receiver.url}?webhook-key`, token: 'webhook-key', authentication };

    for (const wire of WIRES) {
      const params = {
        message: message('go'),
        configuration: { taskPushNotificationConfig: webhook },
      };
      seen.push(textOf(await wire.call(agent, 'SendMessage', params, headers)));
      seen.push(await agent.service.resume(refs.at(-1), { secret: 'hush-3' }));
    }
    seen.push(await agent.call('ListTasks', {}, headers));
    await agent.close();

    expect(agent.logs.join()).toMatch(/Failed with 6 letters[^]*was given up/);
    const shown = JSON.stringify([seen, agent.logs, receiver.calls.map(({ body }) => body)]);
    expect(shown).not.toMatch(/hush|token-of|webhook-key/);
    const stored = JSON.stringify(append.mock.calls);
    append.mockRestore();
    expect(stored).toContain('carol');
    expect(stored).not.toMatch(/hush|token-of/);
  });
});
