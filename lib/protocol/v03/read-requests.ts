import type { Dialect } from '../dialect.js';
import type { Operation, SendMessageConfiguration } from '../requests.js';
import { TaskState } from '../task-state.js';
import type { Part, TaskPushNotificationConfig } from '../types.js';
import { Fields } from '../validation/fields.js';
import { readAuthentication } from '../validation/parse-params.js';
import { readParts } from '../validation/parts.js';
import type { Spelling } from './spelling.js';

// A field that 1.0 spells differently is checked here, so that the error names it as the caller
// did. The others are passed on as they came, to the validation that all dialects share.

/** The id of a webhook that a 0.3 client sets, or asks for, without one. */
export const DEFAULT_WEBHOOK_ID = 'default';

/** A dialect's `params`, from its reader of each operation. */
export function paramsReader(
  readers: Record<Operation, (fields: Fields) => object>,
): Dialect['params'] {
  return (operation, params) => {
    const fields = Fields.of(params);
    return Object.assign(readers[operation](fields), { tenant: fields.get('tenant') });
  };
}

/** Reads a send, whose message is `message`. */
export function readSend(fields: Fields, message: Fields, spelling: Spelling) {
  const { partsField } = spelling;
  const configuration = fields.object('configuration');
  return {
    message: {
      messageId: message.requiredString('messageId'),
      role: spelling.readRole(message) ?? message.missing('role'),
      parts: readParts(message.get(partsField), message.pathOf(partsField), spelling.readPart),
      contextId: message.string('contextId'),
      taskId: message.string('taskId'),
      metadata: message.get('metadata'),
      extensions: message.get('extensions'),
      referenceTaskIds: message.get('referenceTaskIds'),
    },
    configuration: configuration && readConfiguration(configuration, spelling),
    metadata: fields.get('metadata'),
  };
}

function readConfiguration(fields: Fields, spelling: Spelling): SendMessageConfiguration {
  const webhook = fields.object(spelling.webhookField);
  return {
    acceptedOutputModes: fields.strings('acceptedOutputModes'),
    taskPushNotificationConfig: webhook && readWebhook(webhook),
    historyLength: fields.integer('historyLength', 0),
    returnImmediately: !(fields.boolean('blocking') ?? spelling.blocksByDefault),
  };
}

/** Reads a 0.3 `PushNotificationConfig`. Of several schemes, the first is the one used. */
export function readWebhook(fields: Fields, id = DEFAULT_WEBHOOK_ID): TaskPushNotificationConfig {
  const authentication = fields.object('authentication');
  return {
    id: fields.string('id') ?? id,
    url: fields.requiredString('url'),
    token: fields.headerValue('token'),
    authentication:
      authentication &&
      readAuthentication(authentication, 'schemes', authentication.strings('schemes')?.[0]),
  };
}

/** Reads a file, whose bytes and address are in the named fields. */
export function readFile(file: Fields, bytes: string, uri: string): Part {
  const part: Part =
    file.oneOf([bytes, uri]) === bytes
      ? { raw: file.bytes(bytes) }
      : { url: file.requiredString(uri) };
  part.filename = file.string('name');
  part.mediaType = file.string('mimeType');
  return part;
}

/** Reads a listing. 0.3 clients expect whole tasks, so artifacts are in unless they say not. */
export function readListTasks(fields: Fields, spelling: Spelling): object {
  const wanted = fields.string('status');
  const states = Object.values(TaskState);
  const status = states.find((state) => spelling.writeState(state) === wanted);
  if (wanted && !status) {
    throw fields.invalid('status', `must be one of ${states.map(spelling.writeState).join(', ')}`);
  }
  return { ...fields.source, status, includeArtifacts: fields.boolean('includeArtifacts') ?? true };
}
