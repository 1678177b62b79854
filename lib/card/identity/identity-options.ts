import type { KeyObject } from 'node:crypto';

/** A verifiable identity for the agent: a signed card, its public keys and a DID. Needs `url`. */
export interface IdentityOptions {
  /**
   * The Ed25519 key that signs the card, as PEM or a `KeyObject`: see `generateAgentKeyPair()`.
   * Outside production it may be left out, and each start then makes a new one.
   */
  privateKey?: string | KeyObject;
  /** The key being retired. It stays published and, given as a private key, also signs. */
  previousKey?: string | KeyObject;
  /** A `did:web`, whose document the agent then serves. By default the key's own `did:key`. */
  did?: string;
  /** The Ethereum address of the agent's owner. It is published, and proves nothing. */
  owner?: string;
  /** Where to check that the agent is up: a URL, or a path below `url`. `<path>/health` by default. */
  livenessPingUrl?: string;
  /** The registry that lists the agent. It is published, and nothing is sent to it. */
  registryUrl?: string;
}
