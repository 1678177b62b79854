import type { Dialect } from '../dialect.js';
import { isObject } from '../json.js';
import { stateName } from '../task-state.js';
import {
  type Message,
  type Part,
  Role,
  type StreamResponse,
  type Task,
  type TaskPushNotificationConfig,
} from '../types.js';
import { type Fields } from '../validation/fields.js';
import { toV03Card } from './card.js';
import {
  DEFAULT_WEBHOOK_ID,
  paramsReader,
  readFile,
  readListTasks,
  readSend,
  readWebhook,
} from './read-requests.js';
import type { Spelling } from './spelling.js';
import {
  resultWriter,
  writeArtifactUpdate,
  writeData,
  writeStatusUpdate,
  writeTask,
  writeWebhook,
} from './write-results.js';

/** The metadata key by which the official SDKs mark data that was wrapped as `{ value }`. */
const WRAPPED = 'data_part_compat';
const KINDS = ['text', 'file', 'data'] as const;

/** The spelling of 0.3's JSON Schema. */
export const JSON_SPELLING: Spelling = {
  partsField: 'parts',
  webhookField: 'pushNotificationConfig',
  // The 0.3 specification names no default. Its servers wait, and its clients rely on that.
  blocksByDefault: true,
  readRole,
  readPart,
  writeState: stateName,
  writePart,
  writeMessage,
};

/** A2A 0.3 as JSON-RPC and webhooks spell it. */
export const V03_JSON: Dialect = {
  version: '0.3',
  params: paramsReader({
    SendMessage: readJsonSend,
    SendStreamingMessage: readJsonSend,
    GetTask: (fields) => ({ id: fields.get('id'), historyLength: fields.get('historyLength') }),
    ListTasks: (fields) => readListTasks(fields, JSON_SPELLING),
    CancelTask: (fields) => ({ id: fields.get('id'), metadata: fields.get('metadata') }),
    SubscribeToTask: (fields) => ({ id: fields.get('id') }),
    CreateTaskPushNotificationConfig: (fields) => ({
      taskId: fields.requiredString('taskId'),
      ...readWebhook(fields.requiredObject('pushNotificationConfig')),
    }),
    GetTaskPushNotificationConfig: (fields) => ({
      taskId: fields.requiredString('id'),
      id: fields.string('pushNotificationConfigId') ?? DEFAULT_WEBHOOK_ID,
    }),
    ListTaskPushNotificationConfigs: (fields) => ({ taskId: fields.requiredString('id') }),
    DeleteTaskPushNotificationConfig: (fields) => ({
      taskId: fields.requiredString('id'),
      id: fields.requiredString('pushNotificationConfigId'),
    }),
    GetExtendedAgentCard: () => ({}),
  }),
  result: resultWriter({
    SendMessage: (response) => writeEvent(response, true),
    GetTask: writeJsonTask,
    ListTasks: (page) => ({ ...page, tasks: page.tasks.map(writeJsonTask) }),
    CancelTask: writeJsonTask,
    CreateTaskPushNotificationConfig: writeConfig,
    GetTaskPushNotificationConfig: writeConfig,
    ListTaskPushNotificationConfigs: ({ configs }) => configs.map(writeConfig),
    DeleteTaskPushNotificationConfig: () => null,
    GetExtendedAgentCard: (card) => toV03Card(card),
  }),
  event: writeEvent,
};

function readJsonSend(fields: Fields): object {
  const send = readSend(fields, fields.requiredObject('message'), JSON_SPELLING);
  // Task-style clients put these beside the message.
  send.message.contextId ??= fields.string('contextId');
  send.message.taskId ??= fields.string('taskId');
  const historyLength = fields.integer('historyLength', 0);
  if (historyLength !== undefined) (send.configuration ??= {}).historyLength ??= historyLength;
  return send;
}

function readRole(message: Fields): Role {
  const role = message.requiredString('role');
  if (role === 'user') return Role.User;
  if (role === 'agent') return Role.Agent;
  throw message.invalid('role', 'must be one of user, agent');
}

function readPart(fields: Fields): Part {
  const metadata = fields.struct('metadata');
  // Clients whose models give `kind` a default value often leave it out.
  switch (fields.string('kind') ?? fields.oneOf(KINDS)) {
    case 'text':
      return { text: fields.text('text') ?? fields.missing('text'), metadata };
    case 'file':
      return { ...readFile(fields.requiredObject('file'), 'bytes', 'uri'), metadata };
    case 'data': {
      const data = fields.struct('data') ?? fields.missing('data');
      if (metadata?.[WRAPPED] !== true || data.value === undefined) return { data, metadata };
      const rest = Object.entries(metadata).filter(([key]) => key !== WRAPPED);
      return { data: data.value, metadata: rest.length ? Object.fromEntries(rest) : undefined };
    }
    default:
      throw fields.invalid('kind', `must be one of ${KINDS.join(', ')}`);
  }
}

function writePart({ text, raw, url, data, filename, mediaType, metadata }: Part): object {
  if (text !== undefined) return { kind: 'text', text, metadata };
  if (data !== undefined) {
    const marked = isObject(data) ? metadata : { ...metadata, [WRAPPED]: true };
    return { kind: 'data', data: writeData(data), metadata: marked };
  }
  const file = { bytes: raw, uri: url, name: filename, mimeType: mediaType };
  return { kind: 'file', file, metadata };
}

function writeMessage(message: Message): object {
  const role = message.role === Role.User ? 'user' : 'agent';
  return { kind: 'message', ...message, role, parts: message.parts.map(writePart) };
}

function writeJsonTask(task: Task): object {
  return writeTask(task, JSON_SPELLING, 'task');
}

function writeEvent(event: StreamResponse, final: boolean): object | undefined {
  const { artifactUpdate, statusUpdate, task, message } = event;
  if (artifactUpdate) return writeArtifactUpdate(artifactUpdate, JSON_SPELLING, 'artifact-update');
  if (statusUpdate) return writeStatusUpdate(statusUpdate, final, JSON_SPELLING, 'status-update');
  return task ? writeJsonTask(task) : message && writeMessage(message);
}

function writeConfig(config: TaskPushNotificationConfig): object {
  return { taskId: config.taskId, pushNotificationConfig: writeWebhook(config) };
}
