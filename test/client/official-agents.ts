import { randomUUID } from 'node:crypto';
import * as v1 from '@a2a-js/sdk';
import * as v1Server from '@a2a-js/sdk/server';
import * as v1Express from '@a2a-js/sdk/server/express';
import * as v03Server from 'a2a-sdk-v03/server';
import * as v03Express from 'a2a-sdk-v03/server/express';
import express from 'express';
import { listen } from './servers.js';

const BASICS = {
  name: 'Official',
  description: 'An agent on the official SDK',
  version: '1.0.0',
  defaultInputModes: ['text/plain'],
  defaultOutputModes: ['text/plain'],
  skills: [{ id: 'work', name: 'Work', description: 'Works', tags: ['work'] }],
};

const V1 = {
  server: v1Server,
  express: v1Express,
  card: (url, protocolBinding, streaming) =>
    v1.AgentCard.fromJSON({
      ...BASICS,
      capabilities: { streaming },
      supportedInterfaces: [{ url, protocolBinding, protocolVersion: '1.0' }],
    }),
  text: (message) => message.parts[0].content.value,
  events(ids) {
    const { AgentEvent } = v1Server;
    const said = (text) =>
      text && { messageId: randomUUID(), role: 'ROLE_AGENT', parts: [{ text }] };
    const status = (state, text) => ({
      state: `TASK_STATE_${state.toUpperCase().replace('-', '_')}`,
      message: said(text),
      timestamp: new Date().toISOString(),
    });
    return {
      open: (task) =>
        AgentEvent.task(
          task ?? v1.Task.fromJSON({ ...ids, id: ids.taskId, status: status('submitted') }),
        ),
      message: (text) => AgentEvent.message(v1.Message.fromJSON(said(text))),
      status: (state, text) =>
        AgentEvent.statusUpdate(
          v1.TaskStatusUpdateEvent.fromJSON({ ...ids, status: status(state, text) }),
        ),
      chunk: (text, append, artifactId = 'out') =>
        AgentEvent.artifactUpdate(
          v1.TaskArtifactUpdateEvent.fromJSON({
            ...ids,
            append,
            artifact: { artifactId, parts: [{ text }] },
          }),
        ),
    };
  },
};

const V03 = {
  server: v03Server,
  express: v03Express,
  card: (url, preferredTransport, streaming) => ({
    ...BASICS,
    url,
    preferredTransport,
    protocolVersion: '0.3.0',
    capabilities: { streaming },
  }),
  text: (message) => message.parts[0].text,
  events(ids) {
    const said = (text) =>
      text && {
        kind: 'message',
        messageId: randomUUID(),
        role: 'agent',
        parts: [{ kind: 'text', text }],
      };
    return {
      // A 0.3 agent does not announce a task a second time.
      open: (task) =>
        !task && {
          kind: 'task',
          id: ids.taskId,
          contextId: ids.contextId,
          status: { state: 'submitted' },
        },
      message: said,
      status: (state, text) => ({
        kind: 'status-update',
        ...ids,
        status: { state, message: said(text), timestamp: new Date().toISOString() },
        final: state !== 'working',
      }),
      chunk: (text, append, artifactId = 'out') => ({
        kind: 'artifact-update',
        ...ids,
        append,
        artifact: { artifactId, parts: [{ kind: 'text', text }] },
      }),
    };
  },
};

/** Each version and HTTP binding of the official servers. */
export const OFFICIAL = [
  { version: '1.0', binding: 'JSONRPC' },
  { version: '1.0', binding: 'HTTP+JSON' },
  { version: '0.3', binding: 'JSONRPC' },
  { version: '0.3', binding: 'HTTP+JSON' },
];

/**
 * Starts an agent on an official server, behind `proxy` if one is given. `script` gets
 * `{ text, task, contextId, open, status, chunk, message }` for each message.
 */
export async function startOfficial(
  { version = '1.0', binding = 'JSONRPC', streaming = true, proxy },
  script,
) {
  const sdk = version === '1.0' ? V1 : V03;
  const app = express().use(express.json({ limit: '20mb' }));
  const { origin } = await listen(app);
  if (proxy) proxy.target = origin;
  const url = proxy?.origin ?? origin;
  const canceled = [];
  const contexts = new Map();
  const executor = {
    async execute({ taskId, contextId, task, userMessage }, bus) {
      contexts.set(taskId, contextId);
      const events = sdk.events({ taskId, contextId });
      const publish =
        (make) =>
        (...args) => {
          const event = make(...args);
          if (event) bus.publish(event);
        };
      await script({
        text: sdk.text(userMessage),
        task,
        contextId,
        open: publish(() => events.open(task)),
        status: publish(events.status),
        chunk: publish(events.chunk),
        message: publish(events.message),
      });
    },
    async cancelTask(taskId, bus) {
      canceled.push(taskId);
      bus.publish(sdk.events({ taskId, contextId: contexts.get(taskId) }).status('canceled'));
    },
  };
  const { DefaultRequestHandler, InMemoryTaskStore } = sdk.server;
  const card = sdk.card(`${url}/a2a`, binding, streaming);
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
  const { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } = sdk.express;
  const handler = binding === 'JSONRPC' ? jsonRpcHandler : restHandler;
  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
  app.use('/a2a', handler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
  return { url, canceled };
}
