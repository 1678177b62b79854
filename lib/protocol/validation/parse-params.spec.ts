import fc from 'fast-check';
import {
  protocolValues,
  seeded,
  violationOf,
  wire,
} from '../../../test/support/protocol-arbitraries.js';
import { checkDepth, parseParams, parseParts } from './parse-params.js';

const limits = { maxJsonDepth: 8, maxParts: 4 };
const message = { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hi' }] };
const parse = (operation, params) => parseParams(operation, params, limits);
const send = (params) => parse('SendMessage', params);
const withMessage = (fields) => ({ message: { ...message, ...fields } });
const withPart = (part) => withMessage({ parts: [part] });
const withConfiguration = (configuration) => ({ message, configuration });
const withWebhook = (fields) =>
  withConfiguration({ taskPushNotificationConfig: { url: 'u', ...fields } });
const nested = (levels) => JSON.parse('['.repeat(levels) + ']'.repeat(levels));

describe('a send', () => {
  const values = protocolValues('1.0');

  it('comes back as an equal, fresh object when it is clean', () => {
    fc.assert(
      fc.property(values.send, (params) => {
        const parsed = send(params);
        expect(parsed).toStrictEqual(params);
        expect(parsed.message.parts[0]).not.toBe(params.message.parts[0]);
      }),
      seeded,
    );
  });

  it('reads the same with proto names, numeric enums, nulls and unknown fields', () => {
    const respell = (value, key = '') => {
      if (key === 'data' || key === 'metadata') return value;
      if (key === 'role') return value === 'ROLE_USER' ? 1 : 2;
      if (key === 'historyLength') return String(value);
      if (key === 'raw') return Buffer.from(value, 'base64').toString('base64url');
      if (Array.isArray(value)) return value.map((item) => respell(item));
      if (typeof value !== 'object') return value;
      const fields = Object.entries(value).map(([name, field]) => [
        name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`),
        respell(field, name),
      ]);
      const unset = {
        text: null,
        data: null,
        metadata: null,
        taskId: null,
        tenant: '',
        extensions: [],
      };
      return { unknown: 1, ...unset, ...Object.fromEntries(fields) };
    };
    fc.assert(
      fc.property(values.send, (params) => {
        expect(send(respell(params))).toStrictEqual(params);
      }),
      seeded,
    );
  });

  it('is accepted or refused as invalid params, whichever field holds whatever JSON', () => {
    const slots = (value) =>
      value && typeof value === 'object'
        ? Object.keys(value).flatMap((key) => [[value, key], ...slots(value[key])])
        : [];
    const outcomes = new Set();
    fc.assert(
      fc.property(values.send.map(wire), fc.nat(), fc.jsonValue(), (params, at, junk) => {
        const all = slots(params);
        const [owner, key] = all[at % all.length];
        owner[key] = junk;
        try {
          send(params);
          outcomes.add('accepted');
        } catch (error) {
          outcomes.add(error.reason);
        }
      }),
      { ...seeded, numRuns: 1000 },
    );
    expect(outcomes).toEqual(new Set(['accepted', 'INVALID_PARAMS']));
  });

  it.each([
    ['params', []],
    ['message', undefined],
    ['message', { message: 'hi' }],
    ['message.messageId', withMessage({ messageId: '' })],
    ['message.role', withMessage({ role: 'banana' })],
    ['message.role', withMessage({ role: 'ROLE_UNSPECIFIED' })],
    ['message.role', withMessage({ role: 7 })],
    ['message.parts', withMessage({ parts: [] })],
    ['message.parts', withMessage({ parts: 'hi' })],
    ['message.parts[0]', withPart(null)],
    ['message.parts[0]', withPart({ filename: 'a.txt' })],
    ['message.parts[0]', withPart({ text: '', url: 'u' })],
    ['message.parts[0].text', withPart({ text: {} })],
    ['message.parts[0].url', withPart({ url: '' })],
    ['message.parts[0].raw', withPart({ raw: 'not base64!' })],
    ['message.parts[0].raw', withPart({ raw: 'YQ==YQ==' })],
    ['message.parts[0].raw', withPart({ raw: 'YWJjZ' })],
    ['message.parts[0].metadata', withPart({ text: 'hi', metadata: [] })],
    ['message.taskId', withMessage({ taskId: 7 })],
    ['message.extensions[1]', withMessage({ extensions: ['a', 1] })],
    ['configuration.historyLength', withConfiguration({ historyLength: -1 })],
    ['configuration.historyLength', withConfiguration({ historyLength: 1.5 })],
    ['configuration.historyLength', withConfiguration({ historyLength: '' })],
    ['configuration.historyLength', withConfiguration({ historyLength: 2 ** 31 })],
    ['configuration.returnImmediately', withConfiguration({ returnImmediately: 'false' })],
    ['configuration.taskPushNotificationConfig.url', withWebhook({ url: null })],
    ['configuration.taskPushNotificationConfig.token', withWebhook({ token: 'a\r\nX-Other: b' })],
    [
      'configuration.taskPushNotificationConfig.authentication.scheme',
      withWebhook({ authentication: { scheme: 'Bearer x' } }),
    ],
    [
      'configuration.taskPushNotificationConfig.authentication.scheme',
      withWebhook({ authentication: { credentials: 'x' } }),
    ],
    [
      'configuration.taskPushNotificationConfig.authentication.credentials',
      withWebhook({ authentication: { scheme: 'Bearer', credentials: 'пароль' } }),
    ],
    ['tenant', { message, tenant: 1 }],
  ])('is refused at %s: %j', (field, params) => {
    expect(violationOf(() => send(params)).field).toBe(field);
  });

  it('keeps the falsy values that mean something', () => {
    const parts = [{ text: '' }, { raw: '' }, { data: null }, { data: false }];
    const params = { message: { ...message, parts }, configuration: { historyLength: 0 } };
    expect(send(params)).toStrictEqual(params);
  });

  it('reads base64 that is wrapped in lines', () => {
    expect(send(withPart({ raw: 'YWJj\r\nZA==\n' })).message.parts).toEqual([{ raw: 'YWJjZA==' }]);
  });

  it('reads and refuses files of 10 MiB', () => {
    const file = Buffer.alloc(10 * 2 ** 20, 0xfb);
    const [part] = send(withPart({ raw: file.toString('base64url') })).message.parts;
    expect(part.raw === file.toString('base64')).toBe(true);
    expect(violationOf(() => send(withPart({ raw: `${part.raw}!` }))).description).toMatch(
      'base64',
    );
  });

  it('keeps __proto__ as data', () => {
    const text = '{"__proto__":{"admin":true}}';
    const [part] = send(withPart({ data: JSON.parse(text), metadata: JSON.parse(text) })).message
      .parts;
    expect(JSON.stringify(part)).toBe(`{"data":${text},"metadata":${text}}`);
    expect(part.data.admin).toBeUndefined();
  });
});

describe('limits', () => {
  it('allow what reaches them exactly', () => {
    const params = withMessage({ parts: Array(4).fill({ data: nested(8) }) });
    expect(send(params)).toEqual(params);
  });

  it.each([
    ['message.parts', 'limits.maxParts', withMessage({ parts: Array(5).fill({ text: '' }) })],
    ['message.parts[0].data', 'limits.maxJsonDepth', withPart({ data: nested(9) })],
    [
      'message.parts[0].metadata',
      'limits.maxJsonDepth',
      withPart({ text: '', metadata: { a: nested(8) } }),
    ],
    ['message.metadata', 'limits.maxJsonDepth', withMessage({ metadata: { a: nested(8) } })],
    ['metadata', 'limits.maxJsonDepth', { message, metadata: { a: nested(100_000) } }],
  ])('refuse %s, and name %s', (field, option, params) => {
    expect(violationOf(() => send(params))).toEqual({
      field,
      description: expect.stringContaining(option),
    });
  });

  it('can be applied to any value, and do not apply to parts checked alone', () => {
    expect(violationOf(() => checkDepth(nested(3), 'params', 2)).field).toBe('params');
    expect(parseParts([{ data: nested(200), extra: 1 }], 'parts')).toEqual([{ data: nested(200) }]);
    expect(violationOf(() => parseParts([{}], 'artifact.parts')).field).toBe('artifact.parts[0]');
  });
});

describe('the other operations', () => {
  it.each([
    [
      'GetTask',
      { id: 't', history_length: '0', tenant: 'a' },
      { id: 't', historyLength: 0, tenant: 'a' },
    ],
    ['CancelTask', { id: 't', metadata: { a: 1 } }, { id: 't', metadata: { a: 1 } }],
    ['SubscribeToTask', { id: 't', other: 1 }, { id: 't' }],
    ['GetExtendedAgentCard', undefined, {}],
    ['ListTasks', { contextId: '', pageToken: '', status: 'TASK_STATE_UNSPECIFIED' }, {}],
    [
      'ListTasks',
      { status: 6, page_size: '100' },
      { status: 'TASK_STATE_INPUT_REQUIRED', pageSize: 100 },
    ],
    [
      'ListTasks',
      { statusTimestampAfter: '2026-01-31T10:30:00+01:00' },
      { statusTimestampAfter: '2026-01-31T09:30:00.000Z' },
    ],
    [
      'ListTasks',
      { statusTimestampAfter: '2026-01-31T09:30:00.123001Z' },
      { statusTimestampAfter: '2026-01-31T09:30:00.124Z' },
    ],
    [
      'CreateTaskPushNotificationConfig',
      { task_id: 't', id: '', url: 'u', authentication: {} },
      { taskId: 't', url: 'u' },
    ],
    ['GetTaskPushNotificationConfig', { task_id: 't', id: 'c' }, { taskId: 't', id: 'c' }],
    ['ListTaskPushNotificationConfigs', { taskId: 't', pageSize: 0 }, { taskId: 't' }],
  ])('%s reads %j', (operation, params, expected) => {
    expect(parse(operation, params)).toStrictEqual(expected);
  });

  it.each([
    ['GetTask', 'id', {}],
    ['ListTasks', 'pageSize', { pageSize: 0 }],
    ['ListTasks', 'pageSize', { pageSize: 101 }],
    ['ListTasks', 'status', { status: 'TASK_STATE_RUNNING' }],
    ['ListTasks', 'includeArtifacts', { includeArtifacts: 1 }],
    ['ListTasks', 'statusTimestampAfter', { statusTimestampAfter: 'yesterday' }],
    ['ListTasks', 'statusTimestampAfter', { statusTimestampAfter: '2026-02-30T00:00:00Z' }],
    ['ListTasks', 'statusTimestampAfter', { statusTimestampAfter: '2026-01-01T25:00:00Z' }],
    ['ListTasks', 'statusTimestampAfter', { statusTimestampAfter: '9999-12-31T23:59:59-01:00' }],
    ['CreateTaskPushNotificationConfig', 'taskId', { url: 'u' }],
    ['DeleteTaskPushNotificationConfig', 'id', { taskId: 't' }],
  ])('%s refuses a bad %s: %j', (operation, field, params) => {
    expect(violationOf(() => parse(operation, params)).field).toBe(field);
  });
});
