import fc from 'fast-check';
import { TaskState } from '../../lib/protocol/task-state.js';

/** Settings that make a property test repeatable and quick. */
export const seeded = { seed: 20_260_131, numRuns: 200 };

/** A value as it reads after a trip through JSON. */
export const wire = (value: unknown) => JSON.parse(JSON.stringify(value));

const text = fc.string({ unit: 'grapheme', maxLength: 12 });
const name = fc.string({ unit: 'grapheme', minLength: 1, maxLength: 8 });
const names = fc.array(name, { minLength: 1, maxLength: 3 });
const json = fc.jsonValue({ maxDepth: 2 }).map(wire);
const struct = fc.dictionary(name, json, { minKeys: 1, maxKeys: 3 }).map(wire);
const base64 = fc
  .uint8Array({ maxLength: 20 })
  .map((bytes) => Buffer.from(bytes).toString('base64'));
const record = (required: object, optional: object = {}) =>
  fc.record(
    { ...required, ...optional },
    { requiredKeys: Object.keys(required) as never[], noNullPrototype: true },
  );

/** Clean 1.0 values that use only what `wireName` can carry. */
export function protocolValues(wireName: '1.0' | '0.3 JSON' | '0.3 proto') {
  const proto = wireName === '0.3 proto';
  const any = proto ? {} : { metadata: struct };
  const file = { ...any, mediaType: name, ...(!proto && { filename: name }) };
  const inline = wireName === '1.0' ? file : any;
  const part = fc.oneof(
    record({ text }, inline),
    record({ data: proto ? struct : json }, inline),
    record({ raw: base64 }, file),
    record({ url: name }, file),
  );
  const parts = fc.array(part, { minLength: 1, maxLength: 3 });
  const message = record(
    { messageId: name, role: fc.constantFrom('ROLE_USER', 'ROLE_AGENT'), parts },
    {
      contextId: name,
      taskId: name,
      metadata: struct,
      extensions: names,
      ...(!proto && { referenceTaskIds: names }),
    },
  );
  const artifact = record(
    { artifactId: name, parts },
    { name, description: name, metadata: struct, extensions: names },
  );
  const timestamp = fc.integer({ min: 0, max: 4e12 }).map((time) => new Date(time).toISOString());
  const status = record(
    { state: fc.constantFrom(...Object.values(TaskState)), timestamp },
    { message },
  );
  const some = (item: fc.Arbitrary<unknown>) => fc.array(item, { minLength: 1, maxLength: 2 });
  const task = record(
    { id: name, contextId: name, status },
    { artifacts: some(artifact), history: some(message), metadata: struct },
  );
  const ids = { taskId: name, contextId: name };
  const yes = fc.constant(true);
  const event = fc.oneof(
    record({ task }),
    record({ message }),
    record({ statusUpdate: record({ ...ids, status }, { metadata: struct }) }),
    record({
      artifactUpdate: record(
        { ...ids, artifact },
        { append: yes, lastChunk: yes, metadata: struct },
      ),
    }),
  );
  const token = fc.stringMatching(/^[\w.=-]{1,12}$/);
  const webhook = record(
    { id: name, url: name },
    {
      token,
      authentication: record(
        { scheme: fc.constantFrom('Bearer', 'Basic') },
        { credentials: token },
      ),
    },
  );
  const configuration = record(
    { returnImmediately: yes },
    {
      acceptedOutputModes: names,
      taskPushNotificationConfig: webhook,
      historyLength: fc.integer({ min: 1 }),
    },
  );
  const send = record({ message }, { configuration, metadata: struct });
  return { message, task, event, webhook, send };
}

/** The `BadRequest` violation of the invalid-params error that `run` throws. */
export function violationOf(run: () => unknown) {
  try {
    run();
  } catch (error) {
    if (error.reason !== 'INVALID_PARAMS') throw error;
    return error.violations[0];
  }
  throw new Error('The input was accepted');
}
