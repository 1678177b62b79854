import { collect } from '../support/start-agent.js';
import { ask, frames, type Host, HOSTS, json, startHost, V1 } from './hosts.js';

const reasonOf = async (response) => {
  const { error } = await json(response);
  return [(await response).status, error.details[0].reason];
};

describe.each(HOSTS)('REST on %s', (name) => {
  let host: Host;
  const start = async (skill, extra = {}, base = '/a2a') =>
    (await json(host.post(`${base}/message:send`, ask(skill, 'hi', extra), V1))).task;

  beforeAll(async () => {
    host = await startHost(name);
  });

  it('writes errors as google.rpc.Status in 1.0, and with the JSON-RPC code in 0.3', async () => {
    const [current, old] = await Promise.all([
      host.get('/a2a/tasks/x'),
      host.get('/a2a/v1/tasks/x'),
    ]);
    expect([current.status, old.status]).toEqual([404, 404]);
    expect((await current.json()).error).toMatchObject({
      code: 404,
      status: 'NOT_FOUND',
      details: [{ reason: 'TASK_NOT_FOUND', domain: 'a2a-protocol.org' }],
    });
    expect(await old.json()).toMatchObject({ code: -32001, message: 'Task not found' });
  });

  it.each([
    [{}, 'application/json'],
    [{ 'content-type': 'application/a2a+json' }, 'application/a2a+json'],
    [{ accept: 'application/a2a+json, application/json' }, 'application/a2a+json'],
  ])('answers %j in %s, and keeps it out of caches', async (headers, type) => {
    const response = await host.post('/a2a/message:send', ask(), headers);
    expect([response.status, response.headers.get('content-type')]).toEqual([200, type]);
    expect(response.headers.get('cache-control')).toBe('no-store');
  });

  it('reads typed values from the query, in both spellings', async () => {
    const contextId = crypto.randomUUID();
    await Promise.all(['echo', 'echo', 'ask'].map((skill) => start(skill, { contextId })));
    for (const query of [
      `contextId=${contextId}&status=TASK_STATE_COMPLETED&pageSize=1&includeArtifacts=true&historyLength=0`,
      `context_id=${contextId}&status=3&page_size=1&include_artifacts=True&history_length=0&page_token=`,
    ]) {
      const page = await json(host.get(`/a2a/tasks?${query}`));
      expect(page).toMatchObject({ totalSize: 2, tasks: [{ artifacts: [{}] }] });
      expect(page.tasks[0].history ?? []).toEqual([]);
    }
    expect(await json(host.get(`/a2a/v1/tasks?contextId=${contextId}`))).toHaveLength(3);
  });

  it.each(['pageSize=many', 'includeArtifacts=yes', 'status=asleep'])(
    'refuses %s',
    async (query) => {
      const { error } = await json(host.get(`/a2a/tasks?${query}`));
      expect(error).toMatchObject({
        code: 400,
        message: expect.stringContaining(query.split('=')[0]),
      });
    },
  );

  it.each([
    ['no body', undefined, {}],
    ['no body, but a type', '', {}],
    ['no body, as curl posts it', '', { 'content-type': 'application/x-www-form-urlencoded' }],
    ['an id in the body that the path overrules', { id: 'other' }, {}],
  ])('cancels with %s', async (_, body, headers) => {
    const { id } = await start('ask');
    const task = await json(host.post(`/a2a/tasks/${id}:cancel`, body, headers));
    expect(task).toMatchObject({ id, status: { state: 'TASK_STATE_CANCELED' } });
  });

  it.each(['GET', 'POST'])('subscribes by %s', async (verb) => {
    const { id } = await start('ask');
    const events = frames(host.send(verb, `/a2a/tasks/${id}:subscribe`));
    expect((await events.next()).value.data.task.id).toBe(id);
    await host.post(`/a2a/tasks/${id}:cancel`);
    const [last] = await collect(events);
    expect(last.data.statusUpdate.status.state).toBe('TASK_STATE_CANCELED');
  });

  it('takes a trailing slash on every kind of route', async () => {
    const { task } = await json(host.post('/a2a/message:send/', ask('ask')));
    const { id, contextId } = task;
    expect((await json(host.get(`/a2a/tasks/${id}/`))).id).toBe(id);
    expect((await json(host.get(`/a2a/tasks/?contextId=${contextId}`))).totalSize).toBe(1);
    expect((await json(host.post(`/a2a/tasks/${id}:cancel/`))).id).toBe(id);
  });

  it.each(['x'.repeat(150), 'a%2Fb%3Acancel', 'urn:x'])('looks the id %s up', async (id) => {
    const { error } = await json(host.get(`/a2a/tasks/${id}`));
    expect(error.details[0].metadata).toEqual({ taskId: decodeURIComponent(id) });
  });

  it.each([
    ['POST', '/tasks/t/pushNotificationConfigs'],
    ['GET', '/tasks/t/pushNotificationConfigs'],
    ['GET', '/tasks/t/pushNotificationConfigs/c'],
    ['DELETE', '/tasks/t/pushNotificationConfigs/c'],
  ])('routes %s %s to the webhook operations', async (verb, path) => {
    const body = verb === 'POST' ? { url: 'https://hooks.example' } : undefined;
    const current = host.send(verb, `/a2a${path}`, body);
    expect(await reasonOf(current)).toEqual([400, 'PUSH_NOTIFICATION_NOT_SUPPORTED']);
    expect((await json(host.send(verb, `/a2a/v1${path}`, body))).code).toBe(-32003);
  });

  it.each([
    ['broken JSON', 'POST', '/message:send', '{', {}, 400, 'PARSE_ERROR'],
    ['an array', 'POST', '/message:send', '[]', {}, 400, 'INVALID_REQUEST'],
    ['no message', 'POST', '/message:stream', {}, {}, 400, 'INVALID_PARAMS'],
    [
      '0.3 on a 1.0 route',
      'GET',
      '/tasks?A2A-Version=0.3',
      undefined,
      {},
      400,
      'VERSION_NOT_SUPPORTED',
    ],
    ['an extended card', 'GET', '/extendedAgentCard', undefined, {}, 400, 'UNSUPPORTED_OPERATION'],
    ['an unknown route', 'POST', '/message:shout', {}, {}, 404, 'METHOD_NOT_FOUND'],
    ['an unknown route and broken JSON', 'POST', '/nope', '{', {}, 404, 'METHOD_NOT_FOUND'],
    ['an unknown action', 'POST', '/tasks/x/y:z', {}, {}, 404, 'METHOD_NOT_FOUND'],
    ['a tenant', 'GET', '/acme/tasks', undefined, {}, 404, 'METHOD_NOT_FOUND'],
    ['another verb', 'PUT', '/tasks/x', {}, {}, 405, 'METHOD_NOT_FOUND'],
    ['a cancel by GET', 'GET', '/tasks/x:cancel', undefined, {}, 405, 'METHOD_NOT_FOUND'],
  ])('refuses %s in its own format', async (_, verb, path, body, headers, status, reason) => {
    expect(await reasonOf(host.send(verb, `/a2a${path}`, body, headers))).toEqual([status, reason]);
  });

  it('refuses a path that cannot be decoded', async () => {
    const response = await host.get('/a2a/tasks/%ff');
    expect(response.status).toBe(400);
    expect(response.headers.get('content-type')).toContain('application/json');
  });

  it('keeps each tenant to its own tasks, also one that is named v1', async () => {
    const tenanted = await startHost(name, { options: { tenants: true } });
    for (const tenant of ['acme', 'v1', 'a b']) {
      const base = `/a2a/${encodeURIComponent(tenant)}`;
      const body = { ...ask(), tenant: 'overruled' };
      const { task } = await json(tenanted.post(`${base}/message:send`, body, V1));
      expect(tenanted.skills.seen.at(-1).tenant).toBe(tenant);
      const bases = [base, '/a2a', '/a2a/other'];
      const reads = await Promise.all(
        bases.map((at) => tenanted.get(`${at}/tasks/${task.id}`, V1)),
      );
      expect(reads.map(({ status }) => status)).toEqual([200, 404, 404]);
    }
    expect((await json(tenanted.get('/a2a/v1/tasks/x'))).code).toBe(-32001);
  });
});
