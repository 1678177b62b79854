import { compact } from '../json.js';
import type { Limits } from '../limits.js';
import type {
  Operation,
  OperationParams,
  PushConfigRequest,
  SendMessageConfiguration,
  SendMessageRequest,
} from '../requests.js';
import type { Message, TaskPushNotificationConfig } from '../types.js';
import { ROLES, STATES } from './enums.js';
import { Fields } from './fields.js';
import { readPart, readParts } from './parts.js';

export { checkDepth } from './fields.js';
export { parseParts } from './parts.js';

type ParseLimits = Pick<Limits, 'maxJsonDepth' | 'maxParts'>;

const MAX_PAGE_SIZE = 100;
/** Every event and message of a task repeats its context's id. */
const MAX_CONTEXT_ID_LENGTH = 1024;

const READERS: {
  [O in Operation]: (fields: Fields, limits: ParseLimits) => OperationParams[O];
} = {
  SendMessage: readSend,
  SendStreamingMessage: readSend,
  GetTask: (fields) => ({
    id: fields.requiredString('id'),
    historyLength: fields.integer('historyLength', 0),
  }),
  ListTasks: (fields) => ({
    contextId: fields.string('contextId'),
    status: fields.enum('status', STATES),
    pageSize: fields.integer('pageSize', 1, MAX_PAGE_SIZE),
    pageToken: fields.string('pageToken'),
    historyLength: fields.integer('historyLength', 0),
    statusTimestampAfter: fields.timestamp('statusTimestampAfter'),
    includeArtifacts: fields.boolean('includeArtifacts'),
  }),
  CancelTask: (fields) => ({
    id: fields.requiredString('id'),
    metadata: fields.struct('metadata'),
  }),
  SubscribeToTask: (fields) => ({ id: fields.requiredString('id') }),
  CreateTaskPushNotificationConfig: (fields) => ({
    taskId: fields.requiredString('taskId'),
    ...readPushConfig(fields),
  }),
  GetTaskPushNotificationConfig: readPushConfigName,
  ListTaskPushNotificationConfigs: (fields) => ({
    taskId: fields.requiredString('taskId'),
    // Unlike that of ListTasks, this field has no presence in the proto, so 0 means unset.
    pageSize: fields.integer('pageSize', 0) || undefined,
    pageToken: fields.string('pageToken'),
  }),
  DeleteTaskPushNotificationConfig: readPushConfigName,
  GetExtendedAgentCard: () => ({}),
};

/**
 * Checks an operation's 1.0 parameters, in any spelling that ProtoJSON allows, and gives a fresh
 * object of the known fields that are set. Throws invalid params with the path of the first fault.
 */
export function parseParams<O extends Operation>(
  operation: O,
  params: unknown,
  limits: ParseLimits,
): OperationParams[O] {
  const fields = Fields.of(params, limits.maxJsonDepth);
  const parsed: OperationParams[O] = compact(READERS[operation](fields, limits));
  const tenant = fields.string('tenant');
  if (tenant) parsed.tenant = tenant;
  return parsed;
}

function readSend(fields: Fields, limits: ParseLimits): SendMessageRequest {
  const message = readMessage(fields.requiredObject('message'), limits);
  const configuration = fields.object('configuration');
  return {
    message,
    configuration: configuration && readConfiguration(configuration),
    metadata: fields.struct('metadata'),
  };
}

function readMessage(fields: Fields, { maxParts, maxJsonDepth }: ParseLimits): Message {
  const parts = fields.array('parts');
  if (parts && parts.length > maxParts) {
    throw fields.invalid('parts', `has more than ${maxParts} parts (limits.maxParts)`);
  }
  const contextId = fields.string('contextId');
  if (contextId && contextId.length > MAX_CONTEXT_ID_LENGTH) {
    throw fields.invalid('contextId', `is longer than ${MAX_CONTEXT_ID_LENGTH} characters`);
  }
  return compact({
    messageId: fields.requiredString('messageId'),
    role: fields.enum('role', ROLES) ?? fields.missing('role'),
    parts: readParts(parts, fields.pathOf('parts'), readPart, maxJsonDepth),
    contextId,
    taskId: fields.string('taskId'),
    metadata: fields.struct('metadata'),
    extensions: fields.strings('extensions'),
    referenceTaskIds: fields.strings('referenceTaskIds'),
  });
}

function readConfiguration(fields: Fields): SendMessageConfiguration {
  const webhook = fields.object('taskPushNotificationConfig');
  return compact({
    acceptedOutputModes: fields.strings('acceptedOutputModes'),
    taskPushNotificationConfig: webhook && readPushConfig(webhook),
    historyLength: fields.integer('historyLength', 0),
    returnImmediately: fields.boolean('returnImmediately'),
  });
}

/** Leaves out `taskId` and `tenant`: an inline config takes both from the send that carries it. */
function readPushConfig(fields: Fields): Omit<TaskPushNotificationConfig, 'taskId' | 'tenant'> {
  const authentication = fields.object('authentication');
  return compact({
    id: fields.string('id'),
    url: fields.requiredString('url'),
    token: fields.headerValue('token'),
    authentication:
      authentication &&
      readAuthentication(authentication, 'scheme', authentication.string('scheme')),
  });
}

/** Reads a webhook's credentials, given its scheme and the field that held it. */
export function readAuthentication(
  fields: Fields,
  schemeField: string,
  scheme: string | undefined,
): TaskPushNotificationConfig['authentication'] {
  const credentials = fields.headerValue('credentials');
  if (!scheme && !credentials) return undefined;
  return compact({ scheme: fields.authScheme(schemeField, scheme), credentials });
}

function readPushConfigName(fields: Fields): PushConfigRequest {
  return { taskId: fields.requiredString('taskId'), id: fields.requiredString('id') };
}
