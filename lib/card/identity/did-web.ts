import { isIP } from 'node:net';
import type { AgentKey } from './agent-key.js';

const DID_WEB = /^did:web:([A-Za-z0-9.-]+)(?:%3[Aa](\d+))?((?::[\w-][\w.-]*)*)$/;

/** Where resolvers look for the document of a `did:web`. Undefined if `did` is not a valid one. */
export function didWebUrl(did: string): URL | undefined {
  const [, host, port = '443', path] = DID_WEB.exec(did) ?? [];
  if (!host || isIP(host)) return undefined;
  const url = `https://${host}:${port}${path ? path.replaceAll(':', '/') : '/.well-known'}/did.json`;
  return URL.canParse(url) ? new URL(url) : undefined;
}

/** A key's id in the DID document, the JWKS and a signature. A `did:key` names one key alone. */
export function keyId(did: string, key: AgentKey): string {
  return `${did.startsWith('did:web:') ? did : key.didKey}#${key.multibase}`;
}

/** The DID document of an agent that has these keys and answers at `endpoint`. */
export function didDocument(did: string, keys: readonly AgentKey[], endpoint: string): object {
  const ids = keys.map((key) => keyId(did, key));
  return {
    '@context': [
      'https://www.w3.org/ns/did/v1',
      'https://w3id.org/security/suites/ed25519-2020/v1',
    ],
    id: did,
    verificationMethod: keys.map((key) => ({
      id: keyId(did, key),
      type: 'Ed25519VerificationKey2020',
      controller: did,
      publicKeyMultibase: key.multibase,
    })),
    authentication: ids,
    assertionMethod: ids,
    service: [{ id: `${did}#a2a`, type: 'A2AAgent', serviceEndpoint: endpoint }],
  };
}
