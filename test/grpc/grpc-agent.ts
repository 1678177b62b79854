import { A2AService } from '@a2a-js/sdk/server/grpc';
import { SendMessageRequest } from '@a2a-js/sdk';
import {
  type ChannelOptions,
  Client,
  credentials,
  makeClientConstructor,
  Metadata,
} from '@grpc/grpc-js';
import { GrpcTransport } from 'a2a-nest/grpc';
import { A2AService as V03Service } from 'a2a-sdk-v03/server/grpc';
import { message, startAgent } from '../support/start-agent.js';

const clients: Client[] = [];
afterAll(() => clients.forEach((client) => client.close()));

/** An agent that also serves gRPC, with the official SDKs' generated stubs to call it. */
export async function startGrpcAgent({ options = {}, transport = {}, ...rest }) {
  const grpc = new GrpcTransport({ port: 0, ...transport });
  const agent = await startAgent({ ...rest, options: { ...options, grpc } });
  const address = `127.0.0.1:${grpc.port}`;
  const connect = (
    channel: ChannelOptions = {},
    security = credentials.createInsecure(),
    service: object = A2AService,
  ) => {
    const Stub = makeClientConstructor(service as never, 'A2AService');
    const client = new Stub(address, security, { 'grpc.enable_http_proxy': 0, ...channel });
    clients.push(client);
    return client;
  };
  return {
    ...agent,
    grpc,
    address,
    connect,
    v1: connect(),
    v03: connect({}, undefined, V03Service),
  };
}

/** A 1.0 send, as the generated stub takes it. */
export function sendOf(text: string, extra?: object, configuration?: object) {
  return SendMessageRequest.fromJSON({ message: message(text, extra), configuration });
}

export function metadataOf(headers: Record<string, string> = {}): Metadata {
  return Metadata.fromHttp2Headers(headers);
}

/** Makes a unary call, and gives its response or error with the response's headers. */
export function call(client, method: string, request: unknown, headers?: Record<string, string>) {
  return new Promise((resolve) => {
    let echoed;
    client[method](request, metadataOf(headers), (error, response) =>
      resolve({ error, response, headers: echoed }),
    ).on('metadata', (metadata) => (echoed = metadata.getMap()));
  });
}
