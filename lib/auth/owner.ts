import type { AuthOptions } from './auth-options.js';
import type { CallRequest } from './exchange.js';
import { isEntraAppToken, type Claims } from './token-kinds.js';

const ID_CLAIMS = ['sub', 'id', 'userId'];
const SCOPE_CLAIMS = ['scope', 'scp', 'scopes', 'permissions'];

/** The property of a request that holds its agent's `owner` function, for {@link ownerOf}. */
export const OWNER = Symbol('a2a-nest owner');

function firstClaim(user: unknown, names: readonly string[]): string | undefined {
  if (typeof user !== 'object' || user === null) return undefined;
  return names.find((name) => ((user as Claims)[name] ?? undefined) !== undefined);
}

/** The user that a guard, or under Fastify a middleware, has put on a request. */
export function userOf(request: CallRequest): unknown {
  return request.user ?? (request as { raw?: CallRequest }).raw?.user ?? undefined;
}

/**
 * The owner of a user, or nothing. An id such as an object is not taken: as `[object Object]` it
 * would make all users one owner.
 */
export function identify(user: unknown, owner: AuthOptions['owner']): string | undefined {
  if (user === undefined) return undefined;
  const id: unknown = owner ? owner(user) : (user as Claims)[firstClaim(user, ID_CLAIMS) ?? 'sub'];
  if (typeof id === 'string') return id || undefined;
  if (typeof id === 'bigint' || Number.isFinite(id)) return String(id);
  // Such as MongoDB's ObjectId.
  const hex = (id as { toHexString?: () => string } | null | undefined)?.toHexString?.();
  return hex;
}

/** What is stored of a user by default: the owner, under the name that the user had it by. */
export function ownerAlone(user: unknown, owner: string): unknown {
  const claim = firstClaim(user, ID_CLAIMS);
  const id = claim && (user as Claims)[claim];
  return claim && String(id) === owner
    ? { [claim]: typeof id === 'number' ? id : owner }
    : { id: owner };
}

/** The scopes in the usual claims: a list, or a string with spaces between them. */
export function usualScopes(user: unknown): readonly string[] {
  if (typeof user !== 'object' || user === null) return [];
  // Entra grants an app its permissions as `roles`. A user's roles are not scopes: they would give
  // a client more than the user consented to.
  const names = isEntraAppToken(user as Claims) ? [...SCOPE_CLAIMS, 'roles'] : SCOPE_CLAIMS;
  return names.flatMap((name) => {
    const claim = (user as Claims)[name];
    return typeof claim === 'string'
      ? claim.split(' ')
      : Array.isArray(claim)
        ? (claim as string[])
        : [];
  });
}

/**
 * The owner of the call on a request, once a guard has identified its user. It is what to give
 * `@nestjs/throttler` as the tracker, to limit by owner.
 */
export function ownerOf(request: object): string | undefined {
  const owner = (request as { [OWNER]?: AuthOptions['owner'] })[OWNER];
  return identify(userOf(request as CallRequest), owner);
}
