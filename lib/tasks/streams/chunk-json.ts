import { randomUUID } from 'node:crypto';
import type { Dialect } from '../../protocol/dialect.js';
import type { TaskArtifactUpdateEvent } from '../../protocol/types.js';

/** Stands for a chunk's text. No caller knows it, so no id can hold it. */
const MARK = randomUUID();

/** Spells the events that only append text to one artifact, and so differ in nothing else (benchmark: streams). */
export class ChunkJson {
  /** For each dialect, the JSON before the text and after it. */
  private readonly around = new Map<Dialect, string[]>();

  of(dialect: Dialect, chunk: TaskArtifactUpdateEvent): string {
    let around = this.around.get(dialect);
    if (!around) {
      const artifactUpdate = { ...chunk, artifact: { ...chunk.artifact, parts: [{ text: MARK }] } };
      around = JSON.stringify(dialect.event({ artifactUpdate }, false)).split(`"${MARK}"`);
      this.around.set(dialect, around);
    }
    return around[0]! + JSON.stringify(chunk.artifact.parts[0]!.text) + around[1]!;
  }
}
