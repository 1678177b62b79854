import { collect } from '../support/start-agent.js';
import { ask, askV03, frames, type Host, HOSTS, json, rpc, startHost, V1 } from './hosts.js';

const EXTENSION = 'https://extensions.example/trace/v1';

describe.each(HOSTS)('JSON-RPC on %s', (name) => {
  let host: Host;
  const call = (method, params, headers = {}) =>
    json(host.post('/a2a', rpc(method, params), headers));

  beforeAll(async () => {
    host = await startHost(name, { options: { extensions: [{ uri: EXTENSION }] } });
  });

  describe('versions', () => {
    it('answers each version in its own shape, on one URL and over the same tasks', async () => {
      const { result: old } = await call('message/send', askV03());
      const { result: current } = await call('SendMessage', ask(), V1);
      expect((await call('GetTask', { id: old.id }, V1)).result.status.state).toBe(
        'TASK_STATE_COMPLETED',
      );
      expect((await call('tasks/get', { id: current.task.id })).result).toMatchObject({
        kind: 'task',
        status: { state: 'completed' },
      });
    });

    it.each([
      ['a patch number', '/a2a', { 'A2A-Version': '1.0.0' }],
      ['the query', '/a2a?A2A-Version=1.0', {}],
      ['the method name alone', '/a2a', {}],
      ['an empty header', '/a2a', { 'A2A-Version': '' }],
    ])('serves 1.0 when asked by %s', async (_, path, headers) => {
      const { result } = await json(host.post(path, rpc('SendMessage', ask()), headers));
      expect(result.task.status.state).toBe('TASK_STATE_COMPLETED');
    });

    it.each([
      ['/a2a', { 'A2A-Version': '99.0' }],
      ['/a2a?a2a-version=99.0', {}],
    ])('refuses an unknown version at %s', async (path, headers) => {
      const { error } = await json(host.post(path, rpc('SendMessage', ask()), headers));
      expect(error.code).toBe(-32009);
      expect(error.data[0]).toMatchObject({ reason: 'VERSION_NOT_SUPPORTED' });
    });

    it('says so when a method belongs to another version', async () => {
      const { error } = await call('message/send', askV03(), V1);
      expect(error).toMatchObject({ code: -32601, message: expect.stringContaining('A2A 0.3') });
    });

    it.each([
      ['1.0', rpc('message/send', askV03())],
      ['1.0', rpc('SendMessage', ask())],
      ['0.3', rpc('SendMessage', ask())],
    ] as const)('as an agent of %s alone, refuses %j with no header', async (version, body) => {
      const only = await startHost(name, { options: { protocols: [version] } });
      expect((await json(only.post('/a2a', body))).error.code).toBe(-32009);
    });
  });

  describe('bad input', () => {
    const send = (message, configuration = {}) =>
      rpc('SendMessage', { message: { ...ask().message, ...message }, configuration });

    it.each([
      ['broken JSON', '{"jsonrpc":', -32700, null, 'Parse error'],
      ['an empty body', '', -32700, null, 'empty'],
      ['a batch', [rpc('GetTask')], -32600, null, 'batches'],
      ['a bare value', '42', -32600, null, 'object'],
      ['another jsonrpc', { ...rpc('GetTask'), jsonrpc: '1.0' }, -32600, 1, 'jsonrpc'],
      ['no method and no id', { jsonrpc: '2.0' }, -32600, null, 'method'],
      ['an object for an id', rpc('GetTask', {}, {}), -32600, null, 'id'],
      ['an unknown method', rpc('Nope', {}, 'a"b'), -32601, 'a"b', 'Nope'],
      ['a method of Object', rpc('constructor'), -32601, 1, 'constructor'],
      ['params in an array', rpc('GetTask', ['x']), -32602, 1, 'params'],
      ['an unknown role', send({ role: 'banana' }), -32602, 1, 'message.role'],
      ['no parts', send({ parts: [] }), -32602, 1, 'message.parts'],
      ['an object for a text', send({ parts: [{ text: {} }] }), -32602, 1, 'message.parts[0].text'],
      ['a negative length', send({}, { historyLength: -1 }), -32602, 1, 'historyLength'],
      [
        'a quoted boolean',
        send({}, { returnImmediately: 'false' }),
        -32602,
        1,
        'returnImmediately',
      ],
    ])('refuses %s, and runs no skill', async (_, body, code, id, cause) => {
      const turns = host.skills.seen.length;
      const response = await host.post('/a2a', body, V1);
      expect([response.status, response.headers.get('content-type')]).toEqual([
        200,
        'application/json',
      ]);
      expect(await response.json()).toMatchObject({
        jsonrpc: '2.0',
        id,
        error: { code, message: expect.stringContaining(cause) },
      });
      expect(host.skills.seen).toHaveLength(turns);
    });

    it('takes unknown fields, nulls, snake_case and numeric enums as ProtoJSON does', async () => {
      const message = { message_id: 'm', role: 1, parts: [{ text: 'hi' }], task_id: null, more: 1 };
      const { result } = await call('SendMessage', {
        message,
        configuration: { history_length: 0 },
      });
      expect(result.task.artifacts[0].parts).toEqual([{ text: 'hi' }]);
      expect(result.task.history ?? []).toEqual([]);
    });

    it('answers another verb with 405', async () => {
      const response = await host.get('/a2a');
      expect([response.status, response.headers.get('allow')]).toEqual([405, 'POST']);
      expect(await response.json()).toMatchObject({ jsonrpc: '2.0', error: { code: -32601 } });
    });
  });

  it.each([0, '', 'é"\n', -1.5, null])('gives the id %j back, also in streams', async (id) => {
    expect((await json(host.post('/a2a', rpc('SendMessage', ask(), id)))).id).toBe(id);
    const events = await collect(frames(host.post('/a2a', rpc('SendStreamingMessage', ask(), id))));
    expect(new Set(events.map(({ data }) => data.id))).toEqual(new Set([id]));
  });

  it.each([{}, V1])('runs an @A2AMethod with the headers %j', async (headers) => {
    expect((await call('test/double', { value: 21 }, headers)).result).toEqual({ value: 42 });
  });

  it.each([
    ['SendMessage', ask(), 'A2A-Extensions'],
    ['SendStreamingMessage', ask(), 'A2A-Extensions'],
    ['message/send', askV03(), 'X-A2A-Extensions'],
    ['message/stream', askV03(), 'X-A2A-Extensions'],
  ])('echoes the extensions that %s activates', async (method, params, header) => {
    const response = await host.post('/a2a', rpc(method, params), {
      [header]: `urn:unknown, ${EXTENSION}`,
    });
    await response.text();
    expect(response.headers.get(header)).toBe(EXTENSION);
    expect(host.skills.seen.at(-1).extensions).toEqual([EXTENSION]);
  });

  it('gives a large task in the version and state that each poll asks for', async () => {
    const text = 'é'.repeat(100_000);
    const { id } = (await call('SendMessage', ask('ask'))).result.task;
    expect((await call('GetTask', { id })).result.artifacts ?? []).toEqual([]);
    await call('SendMessage', ask('ask', text, { taskId: id }));
    const part = { text: `Hello, ${text}` };
    for (let poll = 0; poll < 2; poll++) {
      expect((await call('GetTask', { id })).result.artifacts[0].parts).toEqual([part]);
      expect((await json(host.get(`/a2a/tasks/${id}`))).artifacts[0].parts).toEqual([part]);
      const old = await call('tasks/get', { id });
      expect(old.result.artifacts[0].parts).toEqual([{ kind: 'text', ...part }]);
    }
  });

  describe('the task-style wire', () => {
    it('sends and lists', async () => {
      const contextId = crypto.randomUUID();
      const { result } = await call('tasks/send', { ...askV03(), contextId });
      expect(result).toMatchObject({ kind: 'task', contextId, status: { state: 'completed' } });
      const listed = await call('tasks/list', { contextId });
      expect(listed.result.tasks).toMatchObject([
        { id: result.id, status: { state: 'completed' } },
      ]);
    });

    it('streams bare frames', async () => {
      const events = await collect(frames(host.post('/a2a/tasks/sendSubscribe', askV03())));
      expect(events.map(({ data }) => data)).toMatchObject([
        { kind: 'task', task: { status: { state: 'submitted' } } },
        { kind: 'status', status: { state: 'working' } },
        { kind: 'artifact', artifact: { parts: [{ kind: 'text', text: 'hi' }] } },
        { kind: 'status', status: { state: 'completed' }, final: true },
      ]);
    });

    it('subscribes', async () => {
      const { id } = (await call('tasks/send', askV03('ask'))).result;
      const events = frames(host.get(`/a2a/tasks/${id}/subscribe`));
      expect((await events.next()).value.data).toMatchObject({ kind: 'task', task: { id } });
      await call('tasks/cancel', { id });
      expect((await collect(events)).at(-1).data).toMatchObject({ kind: 'status', final: true });
    });
  });
});
