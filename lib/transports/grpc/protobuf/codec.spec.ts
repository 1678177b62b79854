import * as sdk from '@a2a-js/sdk';
import { A2AService } from '@a2a-js/sdk/server/grpc';
import { A2AService as V03Service } from 'a2a-sdk-v03/server/grpc';
import fc from 'fast-check';
import { protocolValues, seeded, wire } from '../../../../test/support/protocol-arbitraries.js';
import { V03_PROTO } from '../../../protocol/v03/proto-dialect.js';
import { parseParams } from '../../../protocol/validation/parse-params.js';
import { decode, encode } from './codec.js';
import { V03_SERVICE } from './v03-service.js';
import { V1_SERVICE } from './v1-service.js';

const limits = { maxJsonDepth: 100, maxParts: 1000 };
const [Send, Response] = V1_SERVICE.methods.SendStreamingMessage;
const values = protocolValues('1.0');
const userSays = (...parts) => ({ message: { messageId: 'm', role: 'ROLE_USER', parts } });
const roundTrip = (params, bounds = limits) => decode(Send, encode(Send, params), bounds);

/** The official codecs lose some nulls and the key `__proto__`, which have tests of their own. */
const official = (arbitrary, lost = /"data":null|__proto__/) =>
  arbitrary.filter((value) => !lost.test(JSON.stringify(value)));

describe('against the official codecs', () => {
  it('reads any 1.0 send', () => {
    fc.assert(
      fc.property(official(values.send), (send) => {
        const bytes = A2AService.sendMessage.requestSerialize(
          sdk.SendMessageRequest.fromJSON(send),
        );
        expect(decode(Send, bytes, limits)).toEqual(send);
      }),
      seeded,
    );
  });

  it('writes any 1.0 event', () => {
    fc.assert(
      fc.property(official(values.event), (event) => {
        const read = A2AService.sendStreamingMessage.responseDeserialize(encode(Response, event));
        expect(wire(sdk.StreamResponse.toJSON(read))).toEqual(event);
      }),
      seeded,
    );
  });

  it('writes any 0.3 event with no field that the official codec drops', () => {
    const [, V03Response] = V03_SERVICE.methods.SendStreamingMessage;
    const { responseSerialize, responseDeserialize } = V03Service.sendStreamingMessage;
    fc.assert(
      fc.property(official(protocolValues('0.3 proto').event, /null|__proto__/), (event) => {
        const written = V03_PROTO.event(event, true);
        const rewritten = responseSerialize(responseDeserialize(encode(V03Response, written)));
        const read = JSON.stringify(decode(V03Response, rewritten, limits));
        expect(JSON.parse(read.replace(/(:\d\d\.\d{3})0{6}Z/g, '$1Z'))).toEqual(wire(written));
      }),
      seeded,
    );
  });

  it('reads a timestamp filter', () => {
    const filter = {
      status: 'TASK_STATE_CANCELED',
      statusTimestampAfter: '2026-01-31T09:30:00.120Z',
    };
    const bytes = A2AService.listTasks.requestSerialize(sdk.ListTasksRequest.fromJSON(filter));
    const read = decode(V1_SERVICE.methods.ListTasks[0], bytes, limits);
    expect(parseParams('ListTasks', read, limits)).toEqual(filter);
  });

  it('writes every field of a 1.0 card', () => {
    const scopes = { read: 'Reads' };
    const oauth = (flows) => ({
      oauth2SecurityScheme: { description: 'd', flows, oauth2MetadataUrl: 'm' },
    });
    const securityRequirements = [{ schemes: { code: { list: ['read'] } } }];
    const card = {
      name: 'n',
      description: 'd',
      version: '1',
      supportedInterfaces: [
        { url: 'u', protocolBinding: 'GRPC', tenant: 't', protocolVersion: '1.0' },
      ],
      provider: { url: 'u', organization: 'o' },
      documentationUrl: 'docs',
      iconUrl: 'icon',
      capabilities: {
        streaming: true,
        pushNotifications: false,
        extendedAgentCard: true,
        extensions: [{ uri: 'u', description: 'd', required: true, params: { a: 1 } }],
      },
      securitySchemes: {
        key: { apiKeySecurityScheme: { description: 'd', location: 'header', name: 'n' } },
        http: { httpAuthSecurityScheme: { description: 'd', scheme: 's', bearerFormat: 'f' } },
        oidc: { openIdConnectSecurityScheme: { description: 'd', openIdConnectUrl: 'u' } },
        mtls: { mtlsSecurityScheme: { description: 'd' } },
        code: oauth({
          authorizationCode: {
            authorizationUrl: 'a',
            tokenUrl: 't',
            refreshUrl: 'r',
            scopes,
            pkceRequired: true,
          },
        }),
        client: oauth({ clientCredentials: { tokenUrl: 't', refreshUrl: 'r', scopes } }),
        implicit: oauth({ implicit: { authorizationUrl: 'a', scopes } }),
        password: oauth({ password: { tokenUrl: 't', scopes } }),
        device: oauth({
          deviceCode: { deviceAuthorizationUrl: 'd', tokenUrl: 't', refreshUrl: 'r', scopes },
        }),
      },
      securityRequirements,
      defaultInputModes: ['in'],
      defaultOutputModes: ['out'],
      skills: [
        {
          id: 'i',
          name: 'n',
          description: 'd',
          tags: ['t'],
          examples: ['e'],
          inputModes: ['in'],
          outputModes: ['out'],
          securityRequirements,
        },
      ],
      signatures: [{ protected: 'p', signature: 's', header: { kid: 'k' } }],
    };
    const bytes = encode(V1_SERVICE.methods.GetExtendedAgentCard[1], card);
    expect(
      sdk.AgentCard.toJSON(A2AService.getExtendedAgentCard.responseDeserialize(bytes)),
    ).toEqual(card);
  });
});

describe('JSON values', () => {
  it('keep null, and __proto__ as a key', () => {
    const send = userSays({ data: null }, { data: JSON.parse('{"__proto__":{"admin":true}}') });
    const read = roundTrip(send);
    expect(JSON.stringify(read)).toBe(JSON.stringify(send));
    expect(read.message.parts[1].data.admin).toBeUndefined();
  });

  it('are written as JSON.stringify would', () => {
    const send = userSays({ data: { at: new Date(0), gone: undefined, list: [undefined, NaN] } });
    expect(roundTrip(send)).toEqual(wire(send));
  });

  it('are valid UTF-8 when a string holds half a surrogate pair', () => {
    const bytes = encode(Send, userSays({ text: 'a\ud83d' }));
    expect(bytes.includes(Buffer.from('a\ufffd'))).toBe(true);
  });
});

describe('bad bytes', () => {
  it('are built no further than one step past a limit', () => {
    const send = userSays({ data: [[[[[1]]]]] }, { text: 'b' }, { text: 'c' }, { text: 'd' });
    expect(roundTrip(send, { maxJsonDepth: 2, maxParts: 1 })).toEqual(
      userSays({ data: [[[]]] }, { text: 'b' }),
    );
  });

  it('are refused when they end early', () => {
    const bytes = encode(Send, userSays({ text: 'hello' }));
    for (let length = 1; length < bytes.length; length++) {
      expect(() => decode(Send, bytes.subarray(0, length), limits)).toThrow('not a valid protobuf');
    }
  });

  it("are read or refused as the caller's fault, whichever byte is wrong", () => {
    const outcomes = new Set();
    fc.assert(
      fc.property(values.send, fc.nat(), fc.nat(255), (send, at, byte) => {
        const bytes = encode(Send, send);
        bytes[at % bytes.length] = byte;
        try {
          parseParams('SendMessage', decode(Send, bytes, limits), limits);
          outcomes.add('read');
        } catch (error) {
          outcomes.add(error.reason);
        }
      }),
      { ...seeded, numRuns: 1000 },
    );
    expect(outcomes).toEqual(new Set(['read', 'PARSE_ERROR', 'INVALID_PARAMS']));
  });
});
