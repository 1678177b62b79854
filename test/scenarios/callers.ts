import * as sdk from '@a2a-js/sdk';
import * as current from '@a2a-js/sdk/client';
import * as currentGrpc from '@a2a-js/sdk/client/grpc';
import * as old from 'a2a-sdk-v03/client';
import * as oldGrpc from 'a2a-sdk-v03/client/grpc';

/** A send, with its parts in the 1.0 JSON shape. */
export interface Send {
  skill?: string;
  text?: string;
  parts?: Record<string, unknown>[];
  taskId?: string;
  contextId?: string;
  returnImmediately?: boolean;
}

export const WIRES = ['1.0', '0.3'].flatMap((version) =>
  ['JSONRPC', 'HTTP+JSON', 'GRPC'].map((transport) => ({ version, transport })),
);

/**
 * An official client that has found the agent by its card. Both versions give their answers in one
 * plain form, `{ kind, id, contextId, state, said, parts, history }`, so scenarios are written once.
 */
export function connect(origin: string, { version, transport }: (typeof WIRES)[number]) {
  return version === '1.0' ? connectCurrent(origin, transport) : connectOld(origin, transport);
}

async function* mapped(events, view) {
  for await (const event of events) yield view(event);
}

async function connectCurrent(origin: string, transport: string) {
  const factory = {
    JSONRPC: current.JsonRpcTransportFactory,
    'HTTP+JSON': current.RestTransportFactory,
    GRPC: currentGrpc.GrpcTransportFactory,
  }[transport];
  const client = await new current.ClientFactory({ transports: [new factory()] }).createFromUrl(
    origin,
  );

  const request = ({ skill, text = 'hi', parts = [{ text }], returnImmediately, ...ids }: Send) =>
    sdk.SendMessageRequest.fromJSON({
      message: {
        messageId: crypto.randomUUID(),
        role: 'ROLE_USER',
        parts,
        metadata: skill && { skillId: skill },
        ...ids,
      },
      configuration: { returnImmediately },
    });
  const status = ({ state, message }) => ({
    state: state.replace('TASK_STATE_', '').replace('_', '-').toLowerCase(),
    said: message?.parts[0].text,
  });
  const view = ({ task, message, statusUpdate, artifactUpdate }) => {
    if (message) return { kind: 'message', parts: message.parts };
    if (statusUpdate) return { kind: 'status', ...status(statusUpdate.status) };
    if (artifactUpdate) {
      const { artifact, lastChunk = false } = artifactUpdate;
      return { kind: 'artifact', parts: artifact.parts, lastChunk };
    }
    const { id, contextId, artifacts = [], history = [] } = task;
    const parts = artifacts.flatMap((artifact) => artifact.parts);
    const texts = history.map((each) => each.parts[0].text);
    return { kind: 'task', id, contextId, ...status(task.status), parts, history: texts };
  };
  const event = (response) => view(sdk.StreamResponse.toJSON(response));
  const result = (value) => event({ payload: { $case: value.status ? 'task' : 'message', value } });

  return {
    card: () => client.getAgentCard(),
    send: async (send: Send) => result(await client.sendMessage(request(send))),
    stream: (send: Send) => mapped(client.sendMessageStream(request(send)), event),
    get: async (id: string, historyLength?: number) =>
      result(await client.getTask({ tenant: '', id, historyLength })),
    cancel: async (id: string) => result(await client.cancelTask({ tenant: '', id, metadata: {} })),
    subscribe: (id: string) => mapped(client.resubscribeTask({ tenant: '', id }), event),
    async list(filter) {
      const page = await client.listTasks(sdk.ListTasksRequest.fromJSON(filter));
      return { ...page, tasks: page.tasks.map(result) };
    },
  };
}

async function connectOld(origin: string, transport: string) {
  const factory = {
    JSONRPC: old.JsonRpcTransportFactory,
    'HTTP+JSON': old.RestTransportFactory,
    GRPC: oldGrpc.GrpcTransportFactory,
  }[transport];
  const client = await new old.ClientFactory({ transports: [new factory()] }).createFromUrl(origin);

  const toPart = ({ text, data, raw, url, mediaType }) => {
    if (text !== undefined) return { kind: 'text', text };
    if (data) return { kind: 'data', data };
    return {
      kind: 'file',
      file: { ...(raw ? { bytes: raw } : { uri: url }), mimeType: mediaType },
    };
  };
  const fromPart = ({ text, data, file }) =>
    file ? { raw: file.bytes, url: file.uri, mediaType: file.mimeType } : { text, data };
  const request = ({
    skill,
    text = 'hi',
    parts = [{ text }],
    returnImmediately,
    ...ids
  }: Send) => ({
    message: {
      kind: 'message',
      messageId: crypto.randomUUID(),
      role: 'user',
      parts: parts.map(toPart),
      metadata: skill && { skillId: skill },
      ...ids,
    },
    configuration: { blocking: !returnImmediately },
  });
  const status = ({ state, message }) => ({ state, said: message?.parts[0].text });
  const view = (value) => {
    if (value.kind === 'message') return { kind: 'message', parts: value.parts.map(fromPart) };
    if (value.kind === 'status-update') return { kind: 'status', ...status(value.status) };
    if (value.kind === 'artifact-update') {
      const { artifact, lastChunk = false } = value;
      return { kind: 'artifact', parts: artifact.parts.map(fromPart), lastChunk };
    }
    const { id, contextId, artifacts = [], history = [] } = value;
    const parts = artifacts.flatMap((artifact) => artifact.parts.map(fromPart));
    const texts = history.map((each) => each.parts[0].text);
    return { kind: 'task', id, contextId, ...status(value.status), parts, history: texts };
  };

  return {
    card: () => client.getAgentCard(),
    send: async (send: Send) => view(await client.sendMessage(request(send))),
    stream: (send: Send) => mapped(client.sendMessageStream(request(send)), view),
    get: async (id: string, historyLength?: number) =>
      view(await client.getTask({ id, historyLength })),
    cancel: async (id: string) => view(await client.cancelTask({ id })),
    subscribe: (id: string) => mapped(client.resubscribeTask({ id }), view),
  };
}
