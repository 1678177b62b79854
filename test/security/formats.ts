/** How each wire spells a call, given its 1.0 parameters. `undefined` if it lacks the operation. */

export interface HttpCall {
  verb: string;
  /** Below the agent's path. */
  path: string;
  body?: unknown;
}

export const isStreaming = (operation: string) => /Streaming|Subscribe/.test(operation);

const webhookV03 = ({ id, url, token, authentication: auth }) => ({
  id,
  url,
  token,
  authentication: auth && { schemes: [auth.scheme], credentials: auth.credentials },
});

function sendV03({ message, configuration = {}, ...rest }, spellMessage, webhookField: string) {
  const { returnImmediately, taskPushNotificationConfig: webhook, ...options } = configuration;
  const inline = webhook && { [webhookField]: webhookV03(webhook) };
  return {
    ...rest,
    message: spellMessage(message),
    configuration: { ...options, ...inline, blocking: !returnImmediately },
  };
}

function jsonPart({ text, data, raw, mediaType, metadata }) {
  if (raw) return { kind: 'file', file: { bytes: raw, mimeType: mediaType }, metadata };
  return data ? { kind: 'data', data, metadata } : { kind: 'text', text, metadata };
}

function protoPart({ text, data, raw, mediaType }) {
  if (raw) return { file: { fileWithBytes: raw, mimeType: mediaType } };
  return data ? { data: { data } } : { text };
}

const jsonMessage = (message) => ({ ...message, role: 'user', parts: message.parts.map(jsonPart) });
const protoMessage = ({ parts, ...message }) => ({ ...message, content: parts.map(protoPart) });

/** The method and parameters in 0.3 JSON-RPC. */
function jsonV03(operation: string, params): [string, object] {
  const { taskId, id, tenant } = params;
  const config = { id: taskId, pushNotificationConfigId: id, tenant };
  const send = () => sendV03(params, jsonMessage, 'pushNotificationConfig');
  return {
    SendMessage: () => ['message/send', send()],
    SendStreamingMessage: () => ['message/stream', send()],
    GetTask: () => ['tasks/get', params],
    ListTasks: () => ['tasks/list', params],
    CancelTask: () => ['tasks/cancel', params],
    SubscribeToTask: () => ['tasks/resubscribe', params],
    CreateTaskPushNotificationConfig: () => [
      'tasks/pushNotificationConfig/set',
      { taskId, tenant, pushNotificationConfig: webhookV03(params) },
    ],
    GetTaskPushNotificationConfig: () => ['tasks/pushNotificationConfig/get', config],
    ListTaskPushNotificationConfigs: () => ['tasks/pushNotificationConfig/list', config],
    DeleteTaskPushNotificationConfig: () => ['tasks/pushNotificationConfig/delete', config],
    GetExtendedAgentCard: () => ['agent/getAuthenticatedExtendedCard', params],
  }[operation]();
}

/** The request message of 0.3's proto. */
export function protoV03(operation: string, params): object {
  if (params.message) return sendV03(params, protoMessage, 'pushNotification');
  const { taskId, id, tenant } = params;
  if (!taskId) return id ? { ...params, name: `tasks/${id}` } : params;
  const parent = `tasks/${taskId}`;
  if (!operation.startsWith('Create')) {
    return { tenant, parent, name: `${parent}/pushNotificationConfigs/${id}` };
  }
  return { tenant, parent, config: { pushNotificationConfig: webhookV03(params) } };
}

function rest(prefix: string, operation: string, params, body): HttpCall {
  const { taskId, id, ...query } = params;
  const segment = (text = '') => encodeURIComponent(text.toWellFormed());
  const task = `/tasks/${segment(taskId ?? id)}`;
  const configs = `${task}/pushNotificationConfigs`;
  const [verb, path] = {
    SendMessage: ['POST', '/message:send'],
    SendStreamingMessage: ['POST', '/message:stream'],
    GetTask: ['GET', task],
    ListTasks: ['GET', '/tasks'],
    CancelTask: ['POST', `${task}:cancel`],
    SubscribeToTask: ['POST', `${task}:subscribe`],
    CreateTaskPushNotificationConfig: ['POST', configs],
    GetTaskPushNotificationConfig: ['GET', `${configs}/${segment(id)}`],
    ListTaskPushNotificationConfigs: ['GET', configs],
    DeleteTaskPushNotificationConfig: ['DELETE', `${configs}/${segment(id)}`],
    GetExtendedAgentCard: ['GET', prefix === '/v1' ? '/card' : '/extendedAgentCard'],
  }[operation];
  if (verb === 'POST') return { verb, path: prefix + path, body };
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return { verb, path: `${prefix}${path}?${new URLSearchParams(given)}` };
}

const jsonRpc = (method: string, params): HttpCall => ({
  verb: 'POST',
  path: '',
  body: { jsonrpc: '2.0', id: 1, method, params },
});

export const FORMATS: Record<string, (operation: string, params) => HttpCall | undefined> = {
  'JSON-RPC 1.0': jsonRpc,
  'JSON-RPC 0.3': (operation, params) => jsonRpc(...jsonV03(operation, params)),
  'REST 1.0': (operation, { tenant, ...params }) =>
    rest(tenant ? `/${encodeURIComponent(tenant)}` : '', operation, params, params),
  'REST 0.3': (operation, params) => rest('/v1', operation, params, protoV03(operation, params)),
  'task-style': (operation, params) => {
    const [, body] = jsonV03(operation, params);
    const { id, tenant = '' } = params;
    return {
      SendMessage: jsonRpc('tasks/send', body),
      SendStreamingMessage: { verb: 'POST', path: '/tasks/sendSubscribe', body },
      SubscribeToTask: { verb: 'GET', path: `/tasks/${id}/subscribe?tenant=${tenant}` },
    }[operation];
  },
};
