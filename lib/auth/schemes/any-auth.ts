import { UnauthorizedException } from '@nestjs/common';
import { checkNames } from '../../protocol/option-rules.js';
import type { CallRequest } from '../exchange.js';
import { identify } from '../owner.js';
import { CredentialGuard, ForeignCredential, MissingCredential } from './credential-guard.js';
import { optionErrors, type ReadyAuth } from './ready-auth.js';

/** The options of {@link anyAuth}. */
export interface AnyAuthOptions {
  /**
   * Whether an owner's name means the same party under every scheme. By default it does not, and
   * owners are `scheme:name`, so a token whose `sub` is `billing` cannot reach a key's tasks.
   */
  sharedOwners?: boolean;
}

const wrong = optionErrors('anyAuth');

/**
 * Admits a caller whom any one of `methods` admits, each an `apiKeyAuth()` or a `jwtAuth()`.
 * The user gains `authScheme`, the name of the scheme that identified it.
 */
export function anyAuth(methods: readonly ReadyAuth[], options: AnyAuthOptions = {}): ReadyAuth {
  if (!Array.isArray(methods) || methods.length === 0) {
    throw wrong('methods', 'must be a list: anyAuth([apiKeyAuth(...), jwtAuth(...)]).');
  }
  checkNames('anyAuth', options, ['sharedOwners']);
  const guards = new Map<string, CredentialGuard>();
  const owners = new Map<unknown, ReadyAuth['owner']>();
  methods.forEach((method: ReadyAuth, index) => {
    const [name = ''] = Object.keys(method.schemes);
    const [guard, ...others] = method.guards;
    const altered = others.length > 0 || 'scopes' in method || 'serializeUser' in method;
    if (!(guard instanceof CredentialGuard) || altered) {
      throw wrong(
        `methods[${index}]`,
        'must be what apiKeyAuth() or jwtAuth() returned. Add guards, `scopes` and ' +
          '`serializeUser` to the result: { ...anyAuth([...]), scopes }.',
      );
    }
    checkNames(
      'anyAuth',
      method,
      ['schemes', 'guards', 'owner', 'authorizationServers'],
      `methods[${index}].`,
    );
    if (guards.has(name) || name.includes(':')) {
      throw wrong(
        `methods[${index}]`,
        `needs a \`name\` of its own, with no colon, not "${name}".`,
      );
    }
    guards.set(name, guard);
    owners.set(name, method.owner?.bind(method));
  });

  return {
    schemes: Object.fromEntries(methods.flatMap((each: ReadyAuth) => Object.entries(each.schemes))),
    guards: [new CredentialGuard((request) => userOfAny(guards, request))],
    authorizationServers: methods.flatMap((each: ReadyAuth) => each.authorizationServers ?? []),
    owner(user) {
      const scheme = (user as { authScheme?: string } | undefined)?.authScheme;
      const owner = identify(user, owners.get(scheme));
      // A user that no scheme identified is one that app code vouches for, under its full name.
      if (owner === undefined || options.sharedOwners || !owners.has(scheme)) return owner;
      return `${scheme}:${owner}`;
    },
  };
}

async function userOfAny(
  guards: ReadonlyMap<string, CredentialGuard>,
  request: CallRequest,
): Promise<object> {
  const refusals: Error[] = [];
  for (const [authScheme, guard] of guards) {
    try {
      return Object.assign(await guard.userOf(request), { authScheme });
    } catch (error) {
      refusals.push(error as Error);
    }
  }
  // Of the schemes' refusals, an outage is reported first, since the credential may be good.
  // Otherwise the refusal is that of the scheme which the credential was meant for.
  const faults = refusals.filter((error) => !(error instanceof MissingCredential));
  throw (
    faults.find((error) => !(error instanceof UnauthorizedException)) ??
    faults.find((error) => !(error instanceof ForeignCredential)) ??
    faults[0] ??
    new MissingCredential(`A credential is required: ${[...guards.keys()].join(' or ')}`)
  );
}
