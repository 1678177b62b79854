import type { Dialect } from '../dialect.js';
import { TaskState } from '../task-state.js';
import type { Message, Part, StreamResponse, TaskPushNotificationConfig } from '../types.js';
import { ROLES } from '../validation/enums.js';
import type { Fields } from '../validation/fields.js';
import { writeProtoCard } from './proto-card.js';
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

const RESOURCE_NAME = /^tasks\/(.+?)(?:\/pushNotificationConfigs(?:\/(.*))?)?$/s;
const CONTENTS = ['text', 'file', 'data'] as const;

/** A state as the 0.3 proto names it, which differs from 1.0 by one letter. */
export function protoStateName(state: string): string {
  return state === TaskState.Canceled ? 'TASK_STATE_CANCELLED' : state;
}

const SPELLING: Spelling = {
  partsField: 'content',
  webhookField: 'pushNotification',
  // Protobuf leaves out `false`, so a client that polls sends a configuration with no `blocking`.
  blocksByDefault: false,
  readRole: (message) => message.enum('role', ROLES),
  readPart,
  writeState: protoStateName,
  writePart,
  writeMessage,
};

/** A2A 0.3 as REST and gRPC spell it: the ProtoJSON of the package `a2a.v1`. */
export const V03_PROTO: Dialect = {
  version: '0.3',
  params: paramsReader({
    SendMessage: readProtoSend,
    SendStreamingMessage: readProtoSend,
    GetTask: (fields) => ({
      id: readName(fields, 'name').taskId,
      historyLength: fields.get('historyLength'),
    }),
    ListTasks: (fields) => readListTasks(fields, SPELLING),
    CancelTask: (fields) => ({ id: readName(fields, 'name').taskId }),
    SubscribeToTask: (fields) => ({ id: readName(fields, 'name').taskId }),
    CreateTaskPushNotificationConfig: readCreateConfig,
    GetTaskPushNotificationConfig: (fields) => readName(fields, 'name'),
    ListTaskPushNotificationConfigs: (fields) => ({
      taskId: readName(fields, 'parent').taskId,
      pageSize: fields.get('pageSize'),
      pageToken: fields.get('pageToken'),
    }),
    DeleteTaskPushNotificationConfig: (fields) => readName(fields, 'name'),
    GetExtendedAgentCard: () => ({}),
  }),
  result: resultWriter({
    SendMessage: (response) => writeEvent(response, true),
    GetTask: (task) => writeTask(task, SPELLING),
    // The 0.3 specification gives a bare array here.
    ListTasks: ({ tasks }) => tasks.map((task) => writeTask(task, SPELLING)),
    CancelTask: (task) => writeTask(task, SPELLING),
    CreateTaskPushNotificationConfig: writeConfig,
    GetTaskPushNotificationConfig: writeConfig,
    ListTaskPushNotificationConfigs: (page) => ({
      ...page,
      configs: page.configs.map(writeConfig),
    }),
    DeleteTaskPushNotificationConfig: () => ({}),
    GetExtendedAgentCard: writeProtoCard,
  }),
  event: writeEvent,
};

/** Reads `tasks/TASK` or `tasks/TASK/pushNotificationConfigs/ID`. */
function readName(fields: Fields, field: string): { taskId: string; id: string } {
  const [, taskId, id] = RESOURCE_NAME.exec(fields.requiredString(field)) ?? [];
  if (!taskId) throw fields.invalid(field, 'must be a resource name that starts with tasks/{id}');
  return { taskId, id: id || DEFAULT_WEBHOOK_ID };
}

function readProtoSend(fields: Fields): object {
  // `request` is the field's name in the proto, and `message` its name in JSON.
  const message = fields.object('message') ?? fields.object('request') ?? fields.missing('message');
  const send = readSend(fields, message, SPELLING);
  // The proto defines 0 as "unlimited".
  if (send.configuration) send.configuration.historyLength ||= undefined;
  return send;
}

/** REST clients send either the whole request message or, as its binding says, just `config`. */
function readCreateConfig(fields: Fields): object {
  const { taskId } = readName(fields, 'parent');
  const config = fields.object('config') ?? fields;
  const id = fields.string('configId') ?? RESOURCE_NAME.exec(config.string('name') ?? '')?.[2];
  const webhook = config.get('url') ? config : config.requiredObject('pushNotificationConfig');
  return { taskId, ...readWebhook(webhook, id || undefined) };
}

function readPart(fields: Fields): Part {
  const metadata = fields.struct('metadata');
  switch (fields.oneOf(CONTENTS)) {
    case 'text':
      return { text: fields.text('text'), metadata };
    case 'file':
      return {
        ...readFile(fields.requiredObject('file'), 'fileWithBytes', 'fileWithUri'),
        metadata,
      };
    case 'data': {
      const data = fields.requiredObject('data');
      return { data: data.struct('data') ?? data.missing('data'), metadata };
    }
  }
}

/** The 0.3.0 proto has no place for a part's metadata or file name, and strict parsers mind. */
function writePart({ text, raw, url, data, mediaType }: Part): object {
  if (text !== undefined) return { text };
  if (data !== undefined) return { data: { data: writeData(data) } };
  return { file: { fileWithBytes: raw, fileWithUri: url, mimeType: mediaType } };
}

function writeMessage(message: Message): object {
  const { messageId, contextId, taskId, role, parts, metadata, extensions } = message;
  const content = parts.map(writePart);
  return { messageId, contextId, taskId, role, content, metadata, extensions };
}

function writeEvent(event: StreamResponse, final: boolean): object {
  const { artifactUpdate, statusUpdate, task, message } = event;
  if (artifactUpdate) return { artifactUpdate: writeArtifactUpdate(artifactUpdate, SPELLING) };
  if (statusUpdate) return { statusUpdate: writeStatusUpdate(statusUpdate, final, SPELLING) };
  return task ? { task: writeTask(task, SPELLING) } : { message: message && writeMessage(message) };
}

function writeConfig(config: TaskPushNotificationConfig): object {
  const name = `tasks/${config.taskId}/pushNotificationConfigs/${config.id}`;
  return { name, pushNotificationConfig: writeWebhook(config) };
}
