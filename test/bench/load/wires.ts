import { randomUUID } from 'node:crypto';
import type { Child } from '../child.js';
import type { Config } from '../processes/control.js';
import { field, flag, GrpcChannel } from './grpc-channel.js';
import { type Channel, HttpChannel, type Request } from './http-channel.js';

/** One transport in one version of the protocol. */
export interface Wire {
  name: string;
  title: string;
  /** What a server needs in order to speak it. */
  config: Config;
  open(server: Child): Channel;
  /** A blocking or a streaming send of `text`, with a new message id. */
  send(text: string, streaming?: boolean): Request;
  /** Matches an answer that holds the state `completed`. */
  completed: RegExp;
}

/** A 1.0 JSON-RPC call. */
export const rpc = (method: string, params: object): Request => ({
  path: '/a2a',
  version: '1.0',
  body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
});

/** A 1.0 message with a new id. */
export const message = (part: object, extra?: object) => ({
  messageId: randomUUID(),
  role: 'ROLE_USER',
  parts: [part],
  ...extra,
});

const http = {
  open: (server: Child) => new HttpChannel(server.facts.port),
  completed: /"state":"(TASK_STATE_COMPLETED|completed)"/,
};

const grpc = {
  open: (server: Child) => new GrpcChannel(server.facts.grpcPort),
  // In both versions: a status in field 3, which begins with the state 3.
  completed: new RegExp(`${String.fromCharCode(0x1a)}.${String.fromCharCode(8, 3)}`, 's'),
};

const grpcMessage = (text: string) => field(1, randomUUID()) + flag(4) + field(5, field(1, text));
const method = (streaming?: boolean) => (streaming ? 'SendStreamingMessage' : 'SendMessage');

export const JSON_RPC: Wire = {
  ...http,
  name: 'json-rpc',
  title: 'JSON-RPC',
  config: {},
  send: (text, streaming) => rpc(method(streaming), { message: message({ text }) }),
};

export const OTHER_WIRES: Wire[] = [
  {
    ...http,
    name: 'rest',
    title: 'REST',
    config: { binding: 'HTTP+JSON' },
    send: (text, streaming) => ({
      path: `/a2a/message:${streaming ? 'stream' : 'send'}`,
      version: '1.0',
      body: JSON.stringify({ message: message({ text }) }),
    }),
  },
  {
    ...grpc,
    name: 'grpc',
    title: 'gRPC',
    config: { grpc: true },
    send: (text, streaming) => ({
      path: `/lf.a2a.v1.A2AService/${method(streaming)}`,
      version: '1.0',
      body: field(2, grpcMessage(text)),
    }),
  },
  {
    ...http,
    name: '0.3-json-rpc',
    title: '0.3 JSON-RPC',
    config: { legacy: true },
    send: (text, streaming) => ({
      ...rpc(streaming ? 'message/stream' : 'message/send', {
        message: message({ kind: 'text', text }, { kind: 'message', role: 'user' }),
        configuration: { blocking: true },
      }),
      version: '0.3',
    }),
  },
  {
    ...http,
    name: '0.3-rest',
    title: '0.3 REST',
    config: { binding: 'HTTP+JSON', legacy: true },
    send: (text, streaming) => ({
      path: `/a2a/v1/message:${streaming ? 'stream' : 'send'}`,
      version: '0.3',
      body: JSON.stringify({
        message: { messageId: randomUUID(), role: 'ROLE_USER', content: [{ text }] },
        configuration: { blocking: true },
      }),
    }),
  },
  {
    ...grpc,
    name: '0.3-grpc',
    title: '0.3 gRPC',
    config: { grpc: true, legacy: true },
    send: (text, streaming) => ({
      path: `/a2a.v1.A2AService/${method(streaming)}`,
      version: '0.3',
      body: field(1, grpcMessage(text)) + field(2, flag(4)),
    }),
  },
];
