import fc from 'fast-check';
import { V1 } from '../../protocol/dialect.js';
import { V03_JSON } from '../../protocol/v03/json-dialect.js';
import { V03_PROTO } from '../../protocol/v03/proto-dialect.js';
import { TASK_STYLE } from '../../protocol/v03/task-style-dialect.js';
import { StreamEvent } from '../../tasks/streams/stream-event.js';
import { EventMessages } from '../grpc/event-messages.js';
import { V03_SERVICE } from '../grpc/protobuf/v03-service.js';
import { V1_SERVICE } from '../grpc/protobuf/v1-service.js';
import { EventFrames } from '../http/event-frames.js';
import { JsonRpcEnvelope } from '../json-rpc/json-rpc-envelope.js';

const awkward = ['', ' ', '"', '\\', '\n', '\ud800', '\ufffd', '\u2028', '\x85', '€', 'abc'];
const text = fc.oneof(
  fc.constantFrom(...awkward),
  fc.string({ unit: 'binary', maxLength: 3 }),
  fc.string({ maxLength: 300, size: 'max' }),
);
const streams = fc.record({
  id: text,
  contextId: text,
  artifactIds: fc.tuple(text, text),
  chunks: fc.array(fc.tuple(fc.nat(9), text), { maxLength: 60, size: 'max' }),
});

/** `spellerFor` gives what spells one stream. Each chunk must come out as it would without a template. */
function expectSameChunks(spellerFor) {
  const property = fc.property(streams, ({ id, contextId, artifactIds, chunks }) => {
    const speller = spellerFor(id);
    chunks.forEach(([die, one], seq) => {
      const artifact = { artifactId: artifactIds[die ? 0 : 1], parts: [{ text: one }] };
      const response = { artifactUpdate: { taskId: 'task', contextId, artifact, append: true } };
      const quick = speller.of(new StreamEvent(seq, response, 0, true), false);
      const plain = spellerFor(id).of(new StreamEvent(seq, response), false);
      expect(quick.toString('hex')).toBe(plain.toString('hex'));
    });
  });
  fc.assert(property, { seed: 1 });
}

it.each(Object.entries({ V1, V03_JSON, V03_PROTO, TASK_STYLE }))(
  'spells any chunk as a server-sent event of %s',
  (_name, dialect) =>
    expectSameChunks((id) => new EventFrames(dialect, new JsonRpcEnvelope({ id }))),
);

it.each([V1_SERVICE, V03_SERVICE])('encodes any chunk for $name', ({ dialect, methods }) =>
  expectSameChunks(() => new EventMessages(dialect, methods.SendStreamingMessage[1])),
);
