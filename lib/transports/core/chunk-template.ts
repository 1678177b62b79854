import { randomUUID } from 'node:crypto';
import type { StreamResponse } from '../../protocol/types.js';

/*
 * The events that only append text to one artifact differ in nothing else. So a transport spells one
 * of them, with a mark for its text, and makes the others from that (benchmark: streams).
 */

/** No caller knows it, so no id can hold it. */
export const MARK = randomUUID();

/** A chunk with the mark for its text. */
export function marked({ artifactUpdate: chunk }: StreamResponse): StreamResponse {
  return {
    artifactUpdate: { ...chunk!, artifact: { ...chunk!.artifact, parts: [{ text: MARK }] } },
  };
}
