import { createPrivateKey, createPublicKey, KeyObject } from 'node:crypto';
import { Logger } from '@nestjs/common';
import { describeKey, generateAgentKeyPair, type AgentKey } from './agent-key.js';
import { didWebUrl } from './did-web.js';
import type { IdentityOptions } from './identity-options.js';

/** The `identity` option, checked and complete. */
export interface ResolvedIdentity extends Omit<IdentityOptions, 'privateKey' | 'previousKey'> {
  did: string;
  /** The current key comes first. */
  keys: readonly [AgentKey, ...AgentKey[]];
}

const OPTIONS: readonly string[] = [
  'privateKey',
  'previousKey',
  'did',
  'owner',
  'livenessPingUrl',
  'registryUrl',
] satisfies (keyof IdentityOptions)[];

const MAKE_A_KEY =
  'Make one with generateAgentKeyPair(), and keep its privateKey in a secret store.';

const logger = new Logger('A2AIdentity');

/** Checks the `identity` option, and throws an error that names the fault and its remedy. */
export function resolveIdentity(
  options: IdentityOptions,
  url: string | undefined,
): ResolvedIdentity {
  if (typeof options !== 'object') throw wrong('identity', 'must be an object: { privateKey }.');
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw wrong(`identity.${unknown}`, `is unknown. Use ${OPTIONS.join(', ')}.`);
  if (!url) {
    throw wrong(
      'identity',
      "needs `url`, because a caller's Host is never signed. Set `url` to the agent's public origin.",
    );
  }
  const { owner, registryUrl, livenessPingUrl: ping } = options;
  if (owner !== undefined && !/^0x[0-9a-fA-F]{40}$/.test(owner)) {
    throw wrong('identity.owner', 'must be an Ethereum address: 0x and 40 hexadecimal digits.');
  }
  const livenessPingUrl = typeof ping === 'string' && ping.startsWith('/') ? url + ping : ping;
  checkUrl('livenessPingUrl', livenessPingUrl);
  checkUrl('registryUrl', registryUrl);

  const key = currentKey(options);
  const keys = [key, ...previousKeys(options, key)] as const;
  return { did: resolveDid(options.did, key, url), keys, owner, livenessPingUrl, registryUrl };
}

function currentKey({ privateKey, previousKey, did }: IdentityOptions): AgentKey {
  if (privateKey !== undefined) {
    const key = readKey('privateKey', privateKey);
    if (key.privateKey) return key;
    throw wrong('identity.privateKey', 'is a public key, which cannot sign. Give the private one.');
  }
  const required = (when: string) =>
    wrong('identity.privateKey', `is required ${when}. ${MAKE_A_KEY}`);
  if (did !== undefined) throw required('with `identity.did`');
  if (previousKey !== undefined) throw required('with `identity.previousKey`');
  if (process.env.NODE_ENV === 'production') {
    throw required('in production, where each replica and restart would be another agent');
  }
  const generated = generateAgentKeyPair();
  logger.warn(`No identity.privateKey: ${generated.did} lasts until the next start. ${MAKE_A_KEY}`);
  return readKey('privateKey', generated.privateKey);
}

function previousKeys({ previousKey }: IdentityOptions, current: AgentKey): AgentKey[] {
  if (previousKey === undefined) return [];
  const key = readKey('previousKey', previousKey);
  if (key.multibase !== current.multibase) return [key];
  throw wrong('identity.previousKey', 'is the same key as `privateKey`. Leave it out.');
}

function readKey(name: string, given: string | KeyObject): AgentKey {
  let key: KeyObject;
  try {
    if (given instanceof KeyObject) key = given;
    else key = given.includes('PRIVATE KEY') ? createPrivateKey(given) : createPublicKey(given);
  } catch {
    throw wrong(
      `identity.${name}`,
      `must be a KeyObject, or unencrypted PEM with its line breaks. ${MAKE_A_KEY}`,
    );
  }
  if (key.asymmetricKeyType === 'ed25519') return describeKey(key);
  const kind = key.asymmetricKeyType ?? key.type;
  throw wrong(`identity.${name}`, `must be an Ed25519 key, not ${kind}. ${MAKE_A_KEY}`);
}

function resolveDid(did: string | undefined, key: AgentKey, url: string): string {
  if (did === undefined || did === key.didKey) return key.didKey;
  const location = didWebUrl(did);
  if (!location) {
    throw wrong(
      'identity.did',
      'must be a did:web with a domain name, such as did:web:agent.example or ' +
        `did:web:agent.example%3A8443. Leave it out for the key's own DID, ${key.didKey}.`,
    );
  }
  if (location.origin !== new URL(url).origin) {
    logger.warn(
      `${did} resolves at ${location.href}, which is not below \`url\`. ` +
        'Publish a copy of the DID document there, or route that address to the agent.',
    );
  }
  return did;
}

function checkUrl(name: string, value: string | undefined): void {
  if (value === undefined) return;
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return;
  throw wrong(
    `identity.${name}`,
    'is published, so it must be an http(s) URL with no credentials.',
  );
}

function wrong(option: string, problem: string): Error {
  return new Error(`A2AModule: \`${option}\` ${problem}`);
}
