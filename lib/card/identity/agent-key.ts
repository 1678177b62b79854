import { createPublicKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { base58 } from '@scure/base';

/** The multicodec `ed25519-pub` (0xed), as a varint. */
const ED25519_PUBLIC = Uint8Array.of(0xed, 0x01);

/** A new key for the `identity` option. */
export interface AgentKeyPair {
  /** PKCS #8 PEM. Keep it secret. */
  privateKey: string;
  /** SPKI PEM. */
  publicKey: string;
  /** The public key as DID documents spell it. */
  publicKeyMultibase: string;
  /** The key's `did:key`. */
  did: string;
}

/** An Ed25519 key, in the forms in which it is published. */
export interface AgentKey {
  /** Absent for a key that is published and does not sign. */
  readonly privateKey: KeyObject | undefined;
  readonly jwk: { kty: 'OKP'; crv: 'Ed25519'; x: string };
  readonly multibase: string;
  readonly didKey: string;
}

/** Makes an Ed25519 key pair for `identity.privateKey`. */
export function generateAgentKeyPair(): AgentKeyPair {
  const pair = generateKeyPairSync('ed25519', {
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
    publicKeyEncoding: { type: 'spki', format: 'pem' },
  });
  const { multibase, didKey } = describeKey(createPublicKey(pair.publicKey));
  return { ...pair, publicKeyMultibase: multibase, did: didKey };
}

/** Derives the published forms of an Ed25519 key, private or public. */
export function describeKey(key: KeyObject): AgentKey {
  const x = key.export({ format: 'jwk' }).x as string;
  const bytes = Uint8Array.of(...ED25519_PUBLIC, ...Buffer.from(x, 'base64url'));
  const multibase = `z${base58.encode(bytes)}`;
  return {
    privateKey: key.type === 'private' ? key : undefined,
    jwk: { kty: 'OKP', crv: 'Ed25519', x },
    multibase,
    didKey: `did:key:${multibase}`,
  };
}
