import { UnauthorizedException } from '@nestjs/common';
import jwt from 'jsonwebtoken';
import type { SecurityScheme } from '../../protocol/card-types.js';
import { checkNames } from '../../protocol/option-rules.js';
import { bearerToken } from '../bearer.js';
import type { CallRequest } from '../exchange.js';
import { identify } from '../owner.js';
import { audiencesOf, kindOf, type Claims } from '../token-kinds.js';
import { CredentialGuard, ForeignCredential, MissingCredential } from './credential-guard.js';
import { jwtKeys, secureUrl, type JwtKeyOptions } from './jwt-keys.js';
import { isText, optionErrors, type ReadyAuth, type SchemeOptions } from './ready-auth.js';
import { RemoteKeySet } from './remote-key-set.js';

/** The `@Caller()` of a call made with a token: its verified claims. */
export interface JwtClaims {
  iss: string;
  /** A Cognito access token may have none. */
  aud?: string | string[];
  exp: number;
  sub?: string;
  [claim: string]: unknown;
}

/** The options of {@link jwtAuth}. The scheme's name is `bearer` by default. */
export interface JwtAuthOptions extends JwtKeyOptions, SchemeOptions {
  /**
   * The exact `iss` of a token, or a list of issuers that sign with the same keys. It may come from
   * the environment: unset fails at boot.
   */
  issuer: string | readonly (string | undefined)[] | undefined;
  /**
   * What a token's `aud` must include; of a list, any one. A Cognito access token with no `aud`
   * must have it as its `client_id`. Unset fails at boot.
   */
  audience: string | readonly (string | undefined)[] | undefined;
  /**
   * Checks further claims of a token that is otherwise valid. `false` refuses it with a 401, and
   * an `HttpException` that it throws is answered with its own status.
   */
  accept?(this: void, claims: JwtClaims): boolean | Promise<boolean>;
  /** Whether OpenID Connect ID tokens are admitted too. By default only access tokens are. */
  idTokens?: boolean;
  /** How far the issuer's clock may be from this one, up to 300. By default 5. */
  clockToleranceSeconds?: number;
  /**
   * Whose tasks a token reaches. By default `sub ?? id ?? userId`. With several issuers the default
   * is `<iss>#<sub>`, since a subject is unique only at its own issuer.
   */
  owner?(this: void, claims: JwtClaims): string | number | null | undefined;
  /** For the card, in place of plain bearer: an `oauth2` or `openIdConnect` scheme. */
  scheme?: SecurityScheme;
}

const OPTIONS = [
  'issuer',
  'audience',
  'secret',
  'publicKey',
  'jwksUri',
  'algorithms',
  'owner',
  'accept',
  'idTokens',
  'clockToleranceSeconds',
  'scheme',
  'name',
  'description',
] as const;
const MAX_TOLERANCE_SECONDS = 300;
const INVALID = 'The bearer token is not valid';

const wrong = optionErrors('jwtAuth');
const invalid = (reason: string) => new UnauthorizedException(`${INVALID}: ${reason}`);

/** Admits callers who send a valid, unexpired access token as `Authorization: Bearer`. */
export function jwtAuth(options: JwtAuthOptions): ReadyAuth {
  if ((options as { scopes?: unknown }).scopes !== undefined) {
    throw wrong('scopes', 'belongs on the result: { ...jwtAuth({ ... }), scopes }.');
  }
  checkNames('jwtAuth', options, OPTIONS);
  const { name = 'bearer', description, accept, idTokens = false } = options;
  const { clockToleranceSeconds: clockTolerance = 5 } = options;
  const issuers = textsOf(options.issuer);
  const audiences = textsOf(options.audience);
  if (!issuers) throw wrong('issuer', "is required. Set it to the tokens' `iss`.");
  if (!audiences) {
    throw wrong(
      'audience',
      "is required, or tokens made for other services would work here. Set it to the tokens' `aud`.",
    );
  }
  if (
    typeof clockTolerance !== 'number' ||
    !(clockTolerance >= 0 && clockTolerance <= MAX_TOLERANCE_SECONDS)
  ) {
    throw wrong('clockToleranceSeconds', `must be a number from 0 to ${MAX_TOLERANCE_SECONDS}.`);
  }
  if (accept !== undefined && typeof accept !== 'function') {
    throw wrong('accept', 'must be a function of the claims.');
  }
  if (typeof idTokens !== 'boolean') throw wrong('idTokens', 'must be true or false.');
  const { algorithms, keys } = jwtKeys(options);

  const guard = new CredentialGuard(async (request: CallRequest) => {
    const token = bearerToken(request);
    if (!token) throw new MissingCredential('A bearer token is required');
    // The issuer comes before a JWKS, so that another issuer's tokens never wait for this one's
    // server. A fixed key needs no look at the token, which saves parsing a valid one twice.
    const key = keys instanceof RemoteKeySet ? await keys.find(screen(token, issuers)) : keys;
    if (!key) throw invalid('no known key signed it');

    let claims: JwtClaims;
    try {
      claims = jwt.verify(token, key, { algorithms, clockTolerance, issuer: issuers }) as JwtClaims;
    } catch (error) {
      screen(token, issuers);
      // jsonwebtoken's own errors have fixed texts. Any other, such as a parser's, may quote the token.
      throw invalid(error instanceof jwt.JsonWebTokenError ? error.message : 'it is malformed');
    }
    if (claims.exp === undefined) throw invalid('it has no expiry (exp)');
    const kind = kindOf(claims);
    if (kind === 'other') throw invalid('it is not an access token');
    if (kind === 'id' && !idTokens) {
      throw invalid('it is an ID token, and this agent takes only access tokens (idTokens)');
    }
    // The rightful holder of a DPoP-bound token sends it with a proof, so one that comes as a
    // bearer token may be stolen (RFC 9449, 7.2).
    if ((claims.cnf as Claims | undefined)?.jkt !== undefined) {
      throw invalid('it is bound to a DPoP key (cnf.jkt), and this agent takes only bearer tokens');
    }
    if (!audiencesOf(claims).some((audience) => audiences.includes(audience as string))) {
      throw invalid(`jwt audience invalid. expected: ${audiences.join(' or ')}`);
    }
    if (accept && !(await accept(claims))) throw invalid('its claims are not accepted');
    return claims;
  });

  const scheme = options.scheme ?? { type: 'http', scheme: 'bearer', bearerFormat: 'JWT' };
  return {
    schemes: { [name]: { description, ...scheme } },
    guards: [guard],
    owner: options.owner ?? (issuers.length > 1 ? ownerAtIssuer : undefined),
    authorizationServers: issuers.filter(secureUrl),
  };
}

/** An option that is one text or several, as a list. Gives nothing if any of them is unset. */
function textsOf(option: JwtAuthOptions['issuer']): [string, ...string[]] | undefined {
  const texts = [...new Set([option].flat())];
  return texts.length > 0 && texts.every(isText) ? (texts as [string, ...string[]]) : undefined;
}

/** Refuses a token that is malformed or another issuer's, and gives the unverified header of any other. */
function screen(token: string, issuers: readonly string[]): Claims {
  const [header, claims] = token.split('.', 2).map(decoded);
  if (!header || !claims) throw invalid('it is malformed');
  if (issuers.includes(claims.iss as string)) return header;
  throw new ForeignCredential(`${INVALID}: jwt issuer invalid`);
}

/** The JSON object in one part of a token. */
function decoded(part: string): Claims | undefined {
  try {
    const value: unknown = JSON.parse(Buffer.from(part, 'base64url').toString());
    return typeof value === 'object' && value !== null ? (value as Claims) : undefined;
  } catch {
    return undefined;
  }
}

/** A user with no `iss` is one that app code vouches for, under its full name. */
function ownerAtIssuer(user: unknown): string | undefined {
  const subject = identify(user, undefined);
  const { iss } = user as Partial<JwtClaims>;
  return subject !== undefined && iss !== undefined ? `${iss}#${subject}` : subject;
}
