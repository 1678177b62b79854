import { invalidParams } from '../../protocol/errors.js';

/** Names one pause of one task. `input` is the random id of the turn's input. */
export interface PauseRef {
  readonly scope: string;
  readonly id: string;
  readonly input: string;
}

/** Users store refs, so the format carries its version. */
const REF = /^1:([\w.~-]{1,200}):([\da-f-]{36}):([\w-]{1,64})$/;

export function encodeRef({ scope, id, input }: PauseRef): string {
  return Buffer.from(`1:${scope}:${id}:${input}`).toString('base64url');
}

export function decodeRef(ref: unknown): PauseRef {
  const match = typeof ref === 'string' && REF.exec(Buffer.from(ref, 'base64url').toString());
  if (!match) throw invalidParams('ref', 'must be the value of context.ref');
  return { scope: match[1]!, id: match[2]!, input: match[3]! };
}
