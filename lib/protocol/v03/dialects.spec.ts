import fc from 'fast-check';
import {
  protocolValues,
  seeded,
  violationOf,
  wire,
} from '../../../test/support/protocol-arbitraries.js';
import { parseParams } from '../validation/parse-params.js';
import { V03_JSON } from './json-dialect.js';
import { V03_PROTO } from './proto-dialect.js';
import { TASK_STYLE } from './task-style-dialect.js';

const limits = { maxJsonDepth: 100, maxParts: 1000 };
const reader = (dialect) => (operation, params) =>
  parseParams(operation, dialect.params(operation, params), limits);
const ids = { taskId: 't', contextId: 'c' };
const canceled = { state: 'TASK_STATE_CANCELED' };
const task = { id: 't', contextId: 'c', status: canceled };
const artifact = { artifactId: 'a', parts: [{ text: 'hi' }] };
const agentSays = (...parts) => ({ message: { messageId: 'm', role: 'ROLE_AGENT', parts } });

describe.each([
  ['0.3 JSON', V03_JSON, (written) => ({ message: written })],
  ['0.3 proto', V03_PROTO, (written) => written],
])('%s', (name, dialect, asSend) => {
  const values = protocolValues(name);
  const read = reader(dialect);

  it('reads back any message that it writes', () => {
    fc.assert(
      fc.property(values.message, (message) => {
        const written = wire(dialect.result('SendMessage', { message }));
        expect(read('SendMessage', asSend(written))).toStrictEqual({ message });
      }),
      seeded,
    );
  });

  it('reads back any webhook that it writes', () => {
    const operation = 'CreateTaskPushNotificationConfig';
    fc.assert(
      fc.property(values.webhook, (webhook) => {
        const config = { taskId: 't', ...webhook };
        const written = wire(dialect.result(operation, config));
        expect(read(operation, { ...written, parent: 'tasks/t' })).toStrictEqual(config);
      }),
      seeded,
    );
  });

  it('never changes an event, which other readers share', () => {
    fc.assert(
      fc.property(values.event, (event) => {
        const before = JSON.stringify(event);
        dialect.event(event, true);
        expect(JSON.stringify(event)).toBe(before);
      }),
      seeded,
    );
  });

  it('passes the tenant on', () => {
    expect(read('GetTask', { id: 't', name: 'tasks/t', tenant: 'a' })).toEqual({
      id: 't',
      tenant: 'a',
    });
  });
});

describe('0.3 JSON', () => {
  const read = reader(V03_JSON);
  const message = {
    kind: 'message',
    messageId: 'm',
    role: 'user',
    parts: [{ kind: 'text', text: 'hi' }],
  };
  const withPart = (part) => ({ message: { ...message, parts: [part] } });

  it.each([
    [undefined, false],
    [{}, false],
    [{ blocking: true }, false],
    [{ blocking: false }, true],
  ])('with the configuration %j, returns immediately: %s', (configuration, expected) => {
    const send = read('SendMessage', { message, configuration });
    expect(send.configuration?.returnImmediately ?? false).toBe(expected);
  });

  it('reads parts that have no kind', () => {
    const parts = [{ text: '' }, { file: { uri: 'u', bytes: null } }, { data: {} }];
    expect(read('SendMessage', { message: { ...message, parts } }).message.parts).toEqual([
      { text: '' },
      { url: 'u' },
      { data: {} },
    ]);
  });

  it('reads what task-style clients put beside the message', () => {
    expect(read('SendMessage', { message, ...ids, historyLength: 0 })).toMatchObject({
      message: ids,
      configuration: { historyLength: 0 },
    });
  });

  it('calls a webhook without an id "default"', () => {
    const pushNotificationConfig = { url: 'u' };
    const inline = read('SendMessage', { message, configuration: { pushNotificationConfig } });
    expect(inline.configuration.taskPushNotificationConfig.id).toBe('default');
    expect(
      read('CreateTaskPushNotificationConfig', { taskId: 't', pushNotificationConfig }).id,
    ).toBe('default');
    expect(read('GetTaskPushNotificationConfig', { id: 't' })).toEqual({
      taskId: 't',
      id: 'default',
    });
  });

  it('lists whole tasks, by a 0.3 state', () => {
    expect(read('ListTasks', { status: 'input-required', pageSize: 2 })).toEqual({
      status: 'TASK_STATE_INPUT_REQUIRED',
      pageSize: 2,
      includeArtifacts: true,
    });
    const page = { tasks: [task], nextPageToken: '', pageSize: 2, totalSize: 1 };
    expect(V03_JSON.result('ListTasks', page)).toEqual({
      ...page,
      tasks: [{ kind: 'task', ...task, status: { state: 'canceled' } }],
    });
  });

  it.each([
    ['SendMessage', 'message.role', { message: { ...message, role: 'ROLE_USER' } }],
    ['SendMessage', 'message.parts[0].kind', withPart({ kind: 'video', text: 'hi' })],
    ['SendMessage', 'message.parts[0].text', withPart({ kind: 'text' })],
    ['SendMessage', 'message.parts[0].data', withPart({ kind: 'data', data: 'hi' })],
    ['SendMessage', 'message.parts[0].file', withPart({ kind: 'file', file: { name: 'a' } })],
    [
      'SendMessage',
      'message.parts[0].file.bytes',
      withPart({ kind: 'file', file: { bytes: '!' } }),
    ],
    [
      'SendMessage',
      'message.parts[0].file.mimeType',
      withPart({ file: { uri: 'u', mimeType: 1 } }),
    ],
    ['SendMessage', 'configuration.blocking', { message, configuration: { blocking: 'false' } }],
    [
      'SendMessage',
      'configuration.pushNotificationConfig.url',
      { message, configuration: { pushNotificationConfig: {} } },
    ],
    ['ListTasks', 'status', { status: 'running' }],
    [
      'CreateTaskPushNotificationConfig',
      'pushNotificationConfig.authentication.schemes',
      { taskId: 't', pushNotificationConfig: { url: 'u', authentication: { credentials: 'x' } } },
    ],
    ['ListTaskPushNotificationConfigs', 'id', {}],
    ['DeleteTaskPushNotificationConfig', 'pushNotificationConfigId', { id: 't' }],
  ])('%s names the 0.3 field %s', (operation, field, params) => {
    expect(violationOf(() => read(operation, params)).field).toBe(field);
  });

  it('spells files, and wraps data that is not an object', () => {
    const event = agentSays(
      { raw: 'aGk=', filename: 'a.txt', mediaType: 'text/plain' },
      { data: [1] },
    );
    expect(V03_JSON.event(event, true)).toEqual({
      kind: 'message',
      messageId: 'm',
      role: 'agent',
      parts: [
        { kind: 'file', file: { bytes: 'aGk=', name: 'a.txt', mimeType: 'text/plain' } },
        { kind: 'data', data: { value: [1] }, metadata: { data_part_compat: true } },
      ],
    });
  });

  it.each([true, false])('spells a status update with final: %s', (final) => {
    expect(V03_JSON.event({ statusUpdate: { ...ids, status: canceled } }, final)).toEqual({
      kind: 'status-update',
      ...ids,
      status: { state: 'canceled' },
      final,
    });
  });
});

describe('0.3 proto', () => {
  const read = reader(V03_PROTO);
  const message = { message_id: 'm', role: 1, content: [{ text: 'hi' }] };
  const withPart = (part) => ({ message: { ...message, content: [part] } });
  const webhook = { pushNotificationConfig: { url: 'u' } };

  it.each([
    [undefined, false],
    [{}, true],
    [{ blocking: true }, false],
  ])('with the configuration %j, returns immediately: %s', (configuration, expected) => {
    const send = read('SendMessage', { request: message, configuration });
    expect(send.configuration?.returnImmediately ?? false).toBe(expected);
  });

  it("takes a send's history length of 0 as unlimited", () => {
    expect(
      read('SendMessage', { message, configuration: { history_length: 0 } }).configuration,
    ).not.toHaveProperty('historyLength');
  });

  it.each([
    ['wrapped', { config_id: 'c', config: webhook }, 'c'],
    ['bare', { name: 'tasks/t/pushNotificationConfigs/c', ...webhook }, 'c'],
    ['bare, with no id', { name: 'tasks/t/pushNotificationConfigs/', ...webhook }, 'default'],
    ['as the webhook alone', { id: 'c', url: 'u' }, 'c'],
  ])('reads a push config that is %s', (_form, body, id) => {
    expect(read('CreateTaskPushNotificationConfig', { ...body, parent: 'tasks/t' })).toEqual({
      taskId: 't',
      id,
      url: 'u',
    });
  });

  it('reads resource names whose ids hold slashes', () => {
    expect(
      read('DeleteTaskPushNotificationConfig', { name: 'tasks/a/b/pushNotificationConfigs/c/d' }),
    ).toEqual({ taskId: 'a/b', id: 'c/d' });
  });

  it.each([
    ['SendMessage', 'message.content', { message: { ...message, content: [] } }],
    [
      'SendMessage',
      'message.content[0].file.fileWithBytes',
      withPart({ file: { fileWithBytes: '!' } }),
    ],
    ['SendMessage', 'message.content[0].data.data', withPart({ data: { key: 'value' } })],
    [
      'SendMessage',
      'configuration.pushNotification.url',
      { message, configuration: { pushNotification: {} } },
    ],
    ['GetTask', 'name', { name: 't' }],
    [
      'CreateTaskPushNotificationConfig',
      'config.pushNotificationConfig',
      { parent: 'tasks/t', config: {} },
    ],
  ])('%s names the 0.3 field %s', (operation, field, params) => {
    expect(violationOf(() => read(operation, params)).field).toBe(field);
  });

  it('spells states and parts as its proto does', () => {
    expect(V03_PROTO.result('CancelTask', task).status.state).toBe('TASK_STATE_CANCELLED');
    expect(
      V03_PROTO.event(agentSays({ url: 'u', filename: 'a' }, { data: 1 }), true).message.content,
    ).toEqual([{ file: { fileWithUri: 'u' } }, { data: { data: { value: 1 } } }]);
  });
});

describe('task-style frames', () => {
  it.each([
    [{ task }, { kind: 'task', task: { kind: 'task', ...task, status: { state: 'canceled' } } }],
    [
      { statusUpdate: { ...ids, status: canceled } },
      { kind: 'status', ...ids, status: { state: 'canceled' }, final: true },
    ],
    [
      { artifactUpdate: { ...ids, artifact, append: true } },
      {
        kind: 'artifact',
        ...ids,
        append: true,
        artifact: { artifactId: 'a', parts: [{ kind: 'text', text: 'hi' }] },
      },
    ],
    [
      agentSays({ text: 'hi' }),
      {
        kind: 'message',
        message: {
          kind: 'message',
          messageId: 'm',
          role: 'agent',
          parts: [{ kind: 'text', text: 'hi' }],
        },
      },
    ],
  ])('spell %j', (event, frame) => {
    expect(TASK_STYLE.event(event, true)).toEqual(frame);
  });
});
