import { sign, type KeyObject } from 'node:crypto';
import canonicalizeModule from 'canonicalize';
import type { AgentCardSignature } from '../../protocol/card-types.js';

// The package is CommonJS, and its types declare an ES default export.
const canonicalize = canonicalizeModule as unknown as (json: unknown) => string;

/** A key, and how verifiers find its public half. */
export interface Signer {
  privateKey: KeyObject;
  kid: string;
  jku: string;
}

/** The RFC 8785 form of a card without its signatures, which is what the specification signs. */
export function specifiedPayload(card: object): string {
  return canonicalize({ ...card, signatures: undefined });
}

/**
 * What the official SDK verifies. Unlike the specification, it also drops every null, empty string,
 * empty list and empty object, such as a security requirement that names no scope.
 */
export function officialPayload(card: object): string {
  return canonicalize(withoutEmpty({ ...card, signatures: undefined }));
}

/** A JWS with a detached payload. Ed25519 is deterministic, so replicas serve the same bytes. */
export function signPayload(payload: string, { privateKey, kid, jku }: Signer): AgentCardSignature {
  const header = base64url(JSON.stringify({ alg: 'EdDSA', typ: 'JOSE', kid, jku }));
  const signature = sign(null, Buffer.from(`${header}.${base64url(payload)}`), privateKey);
  return { protected: header, signature: signature.toString('base64url') };
}

function withoutEmpty(json: unknown): unknown {
  if (json === null || json === '') return undefined;
  if (typeof json !== 'object') return json;
  const kept = Object.entries(json)
    .map(([key, value]) => [key, withoutEmpty(value)] as const)
    .filter(([, value]) => value !== undefined);
  if (kept.length === 0) return undefined;
  return Array.isArray(json) ? kept.map(([, value]) => value) : Object.fromEntries(kept);
}

function base64url(text: string): string {
  return Buffer.from(text).toString('base64url');
}
