import fc from 'fast-check';
import { V1 } from '../../protocol/dialect.js';
import { V03_JSON } from '../../protocol/v03/json-dialect.js';
import { V03_PROTO } from '../../protocol/v03/proto-dialect.js';
import { TASK_STYLE } from '../../protocol/v03/task-style-dialect.js';
import { ChunkJson } from './chunk-json.js';

it('spells any chunk as its dialect does', () => {
  const text = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('', '"', '\\', '\ud800'));
  const property = fc.property(text, text, fc.array(text), (contextId, artifactId, texts) => {
    const chunks = new ChunkJson();
    for (const one of texts) {
      const artifact = { artifactId, parts: [{ text: one }] };
      const artifactUpdate = { taskId: 'task', contextId, artifact, append: true };
      for (const dialect of [V1, V03_JSON, V03_PROTO, TASK_STYLE]) {
        const plain = JSON.stringify(dialect.event({ artifactUpdate }, false));
        expect(chunks.of(dialect, artifactUpdate)).toBe(plain);
      }
    }
  });
  fc.assert(property, { seed: 1 });
});
