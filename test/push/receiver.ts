import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { A2AEventBus, TaskState } from 'a2a-nest';
import { skill } from '../support/skills.js';
import { message, startAgent, until } from '../support/start-agent.js';

const servers: Server[] = [];
afterAll(() => servers.forEach((server) => server.close().closeAllConnections()));

/**
 * A webhook on loopback. `answer(call, response)` gives a status, or nothing for 200, unless it has
 * written the response itself. `calls` has every call, and `accepted()` the bodies that got a 2xx.
 */
export async function startReceiver(answer: (call, response) => unknown = () => 200) {
  const calls = [];
  const server = createServer(async (request, response) => {
    const bytes = Buffer.concat(await request.toArray());
    const call = {
      number: calls.length + 1,
      at: performance.now(),
      path: request.url,
      headers: request.headers,
      size: bytes.length,
      body: JSON.parse(bytes.toString()),
      status: undefined,
      closed: false,
    };
    calls.push(call);
    response.on('close', () => (call.closed = true));
    const status = await answer(call, response);
    if (!response.headersSent) response.writeHead(typeof status === 'number' ? status : 200).end();
    call.status = response.statusCode;
  });
  servers.push(server);
  let connections = 0;
  server.on('connection', () => connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const accepted = () => calls.filter(({ status }) => status < 300).map(({ body }) => body);
  return {
    port,
    url: `http://127.0.0.1:${port}/hook`,
    calls,
    accepted,
    connections: () => connections,
    /** Waits for the call to this path that tells of a completed 1.0 task, and gives it. */
    completionAt: (path: string) =>
      until(() =>
        calls.find(
          (call) =>
            call.path === path &&
            (call.body.task ?? call.body.statusUpdate)?.status.state === TaskState.Completed,
        ),
      ),
    /** Waits until a state has been accepted, in either version's spelling, and gives all bodies. */
    async heard(state = 'completed') {
      const spelling = new RegExp(`${state.replace('-', '.')}$`, 'i');
      const stateOf = (body) => (body.task ?? body.statusUpdate ?? body).status?.state;
      await until(() => accepted().some((body) => spelling.test(stateOf(body))));
      return accepted();
    },
  };
}

/** An answer that never comes. */
export const never = () => new Promise(() => undefined);

/** An agent with one skill, which may call loopback. `givenUp` has its `push.failed` events. */
export async function startPusher(handler, { push = {}, ...options } = {}) {
  const agent = await startAgent({
    providers: [skill(handler)],
    options: { push: { allowHosts: ['127.0.0.1'], backoffMs: 5, ...push }, ...options },
  });
  const givenUp = [];
  agent.app.get(A2AEventBus).on('push.failed', (event) => givenUp.push(event));
  /** A blocking send that carries a webhook. */
  const sendWith = async (config, extra = {}, headers = {}) => {
    const configuration = { taskPushNotificationConfig: config };
    const params = { message: message('go', extra), configuration };
    return (await agent.call('SendMessage', params, headers)).task;
  };
  return { ...agent, givenUp, sendWith };
}

/** A skill that pauses, and then repeats the answer. */
export const asks = (context, response) =>
  context.textContent === 'go' ? response.inputRequired('Which?') : context.textContent;
