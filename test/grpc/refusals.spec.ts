import { A2AService } from '@a2a-js/sdk/server/grpc';
import { compressionAlgorithms, status } from '@grpc/grpc-js';
import { Injectable } from '@nestjs/common';
import { AgentSkill } from 'a2a-nest';
import protobuf from 'protobufjs';
import { A2AError, invalidFields } from '../../lib/protocol/errors.js';
import { toStatus } from '../../lib/transports/grpc/status.js';
import { collect } from '../support/start-agent.js';
import { call, metadataOf, sendOf, startGrpcAgent } from './grpc-agent.js';

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Status { int32 code = 1; string message = 2; repeated Any details = 3; }
  message Any { string type_url = 1; bytes value = 2; }
  message ErrorInfo { string reason = 1; string domain = 2; map<string, string> metadata = 3; }
  message BadRequest { repeated Violation field_violations = 1; }
  message Violation { string field = 1; string description = 2; }
  message RetryInfo { Duration retry_delay = 1; }
  message Duration { int64 seconds = 1; int32 nanos = 2; }
`);

/** A status's `google.rpc` details, by their short names. */
function detailsOf({ metadata }) {
  const { details } = root.lookupType('Status').decode(metadata.get('grpc-status-details-bin')[0]);
  return Object.fromEntries(
    details.map(({ typeUrl, value }) => {
      const name = typeUrl.replace('type.googleapis.com/google.rpc.', '');
      return [name, root.lookupType(name).decode(value).toJSON()];
    }),
  );
}

@Injectable()
class Skills {
  @AgentSkill({ id: 'extensions', description: 'Names the active extensions' })
  extensions({ extensions }) {
    return extensions.join();
  }
}

const nested = (levels) => JSON.parse('['.repeat(levels) + ']'.repeat(levels));
const limits = { maxBodyBytes: 64 * 1024, maxJsonDepth: 10, maxParts: 3 };
let agent;

beforeAll(async () => {
  const extensions = [{ uri: 'urn:test:a' }, { uri: 'urn:test:b' }];
  agent = await startGrpcAgent({ providers: [Skills], options: { limits, extensions } });
});

describe('errors', () => {
  it('carry an ErrorInfo', async () => {
    const { error } = await call(agent.v1, 'getTask', { tenant: '', id: 'nöne' });
    expect(error.code).toBe(status.NOT_FOUND);
    expect(detailsOf(error)).toEqual({
      ErrorInfo: {
        reason: 'TASK_NOT_FOUND',
        domain: 'a2a-protocol.org',
        metadata: { taskId: 'nöne' },
      },
    });
  });

  it("name the field at fault, in the caller's version", async () => {
    const v1 = await call(agent.v1, 'sendMessage', sendOf('', { parts: [] }));
    const v03 = await call(agent.v03, 'getTask', { name: 'nothing', historyLength: 0 });
    expect(
      [v1, v03].map(({ error }) => [
        error.code,
        detailsOf(error).BadRequest.fieldViolations[0].field,
      ]),
    ).toEqual([
      [status.INVALID_ARGUMENT, 'message.parts'],
      [status.INVALID_ARGUMENT, 'name'],
    ]);
  });

  it('blame broken protobuf on the caller', async () => {
    const sendMessage = { ...A2AService.sendMessage, requestSerialize: (bytes) => bytes };
    const raw = agent.connect({}, undefined, { sendMessage });
    const { error } = await call(raw, 'sendMessage', Buffer.from([0x12, 0x7f, 0x01]));
    expect([error.code, detailsOf(error).ErrorInfo.reason]).toEqual([
      status.INVALID_ARGUMENT,
      'PARSE_ERROR',
    ]);
  });

  it.each([0, 2])('refuse a call with %i request messages', async (count) => {
    const sendMessage = { ...A2AService.sendMessage, requestStream: true };
    const error = await new Promise((resolve) => {
      const stream = agent.connect({}, undefined, { sendMessage }).sendMessage(resolve);
      for (let sent = 0; sent < count; sent++) stream.write(sendOf('hi'));
      stream.end();
    });
    expect(detailsOf(error).ErrorInfo.reason).toBe('INVALID_REQUEST');
  });

  it('say when to retry', () => {
    const error = new A2AError('UNAVAILABLE', 'Later', { retryAfterSeconds: 3 });
    expect(detailsOf(toStatus(error, '1.0')).RetryInfo.retryDelay.seconds).toBe('3');
  });

  it('fit in 8 KiB of trailers, whatever their text', () => {
    const violations = Array(500).fill({ field: '名前\ud83d', description: 'は必須です' });
    const sent = toStatus(invalidFields(violations), '1.0');
    const trailers = encodeURI(sent.details) + JSON.stringify(sent.metadata.toHttp2Headers());
    expect(trailers.length).toBeLessThan(7680);
    expect(detailsOf(sent).BadRequest.fieldViolations.length).toBeGreaterThan(10);
  });
});

describe('limits', () => {
  it.each([
    ['plain', {}],
    ['compressed', { 'grpc.default_compression_algorithm': compressionAlgorithms.gzip }],
  ])('refuse a large %s request by name, and the connection goes on', async (_form, channel) => {
    const client = agent.connect(channel);
    const { error } = await call(client, 'sendMessage', sendOf('a'.repeat(2 ** 20)));
    expect(error).toMatchObject({
      code: status.RESOURCE_EXHAUSTED,
      details: expect.stringContaining('limits.maxBodyBytes'),
    });
    expect((await call(client, 'sendMessage', sendOf('a'.repeat(60_000)))).error).toBeNull();
  });

  it.each([
    ['limits.maxJsonDepth', [{ data: nested(10) }], [{ data: nested(11) }]],
    ['limits.maxParts', Array(3).fill({ text: 'a' }), Array(500).fill({ text: 'a' })],
  ])('name %s', async (option, within, beyond) => {
    expect((await call(agent.v1, 'sendMessage', sendOf('', { parts: within }))).error).toBeNull();
    const { error } = await call(agent.v1, 'sendMessage', sendOf('', { parts: beyond }));
    expect(error).toMatchObject({
      code: status.INVALID_ARGUMENT,
      details: expect.stringContaining(option),
    });
  });
});

describe('versions', () => {
  it.each(['', '1.0', '1.0.3'])('serve the header "%s"', async (version) => {
    expect(
      (await call(agent.v1, 'sendMessage', sendOf('hi'), { 'a2a-version': version })).error,
    ).toBeNull();
  });

  it('refuse a header that names an unknown one', async () => {
    const { error } = await call(agent.v1, 'sendMessage', sendOf('hi'), { 'a2a-version': '99.0' });
    expect([error.code, detailsOf(error).ErrorInfo.reason]).toEqual([
      status.FAILED_PRECONDITION,
      'VERSION_NOT_SUPPORTED',
    ]);
  });

  it('refuse the package of one that is turned off, whatever the header says', async () => {
    const { v03 } = await startGrpcAgent({ providers: [Skills], options: { protocols: ['1.0'] } });
    const { error } = await call(v03, 'cancelTask', { name: 'tasks/t' }, { 'a2a-version': '1.0' });
    expect(detailsOf(error).ErrorInfo.reason).toBe('VERSION_NOT_SUPPORTED');
  });
});

describe('extensions', () => {
  it('reach the skill and are echoed, without the unknown ones', async () => {
    const { response, headers } = await call(agent.v1, 'sendMessage', sendOf('hi'), {
      'a2a-extensions': 'urn:test:b, urn:test:unknown',
    });
    expect(response.payload.value.artifacts[0].parts[0].content.value).toBe('urn:test:b');
    expect(headers['a2a-extensions']).toBe('urn:test:b');
  });

  it("are echoed on a stream, under 0.3's name there", async () => {
    const request = {
      messageId: 'm',
      contextId: '',
      taskId: '',
      role: 1,
      extensions: [],
      content: [{ part: { $case: 'text', value: 'hi' } }],
    };
    const stream = agent.v03.sendStreamingMessage(
      { request },
      metadataOf({ 'x-a2a-extensions': 'urn:test:a' }),
    );
    let echoed;
    await collect(stream.on('metadata', (metadata) => (echoed = metadata.get('x-a2a-extensions'))));
    expect(echoed).toEqual(['urn:test:a']);
  });
});
