import { UnauthorizedException } from '@nestjs/common';
import passportJwt from 'passport-jwt';
import type { SecurityScheme } from '../../protocol/card-types.js';
import type { CallRequest } from '../exchange.js';
import { jwtKeys, type JwtKeyOptions } from './jwt-keys.js';
import { MissingCredential, PassportGuard } from './passport-guard.js';
import { isText, optionErrors, type ReadyAuth, type SchemeOptions } from './ready-auth.js';

/** The `@Caller()` of a call made with a token: its verified claims. */
export interface JwtClaims {
  iss: string;
  aud: string | string[];
  exp: number;
  sub?: string;
  [claim: string]: unknown;
}

/** The options of {@link jwtAuth}. The scheme's name is `bearer` by default. */
export interface JwtAuthOptions extends JwtKeyOptions, SchemeOptions {
  /** The exact `iss` of a token. It may come from the environment: unset fails at boot. */
  issuer: string | undefined;
  /** What a token's `aud` must include; of a list, any one. Unset fails at boot. */
  audience: string | readonly string[] | undefined;
  /** How far the issuer's clock may be from this one, up to 300. By default 5. */
  clockToleranceSeconds?: number;
  /** Whose tasks a token reaches. By default `sub ?? id ?? userId`. */
  owner?(this: void, claims: JwtClaims): string | number | null | undefined;
  /** For the card, in place of plain bearer: an `oauth2` or `openIdConnect` scheme. */
  scheme?: SecurityScheme;
}

const MAX_TOLERANCE_SECONDS = 300;

const wrong = optionErrors('jwtAuth');
const bearerToken: (request: CallRequest) => string | null =
  passportJwt.ExtractJwt.fromAuthHeaderAsBearerToken();

/** Admits callers who send a valid, unexpired JWT as `Authorization: Bearer`. */
export function jwtAuth(options: JwtAuthOptions): ReadyAuth {
  const { issuer, name = 'bearer', description, clockToleranceSeconds = 5 } = options;
  const audience = [options.audience].flat();
  if (!isText(issuer)) throw wrong('issuer', "is required. Set it to the tokens' `iss`.");
  if (audience.length === 0 || !audience.every(isText)) {
    throw wrong(
      'audience',
      "is required, or tokens made for other services would work here. Set it to the tokens' `aud`.",
    );
  }
  if (
    typeof clockToleranceSeconds !== 'number' ||
    !(clockToleranceSeconds >= 0 && clockToleranceSeconds <= MAX_TOLERANCE_SECONDS)
  ) {
    throw wrong('clockToleranceSeconds', `must be a number from 0 to ${MAX_TOLERANCE_SECONDS}.`);
  }
  const keys = jwtKeys(options);

  const strategy = new passportJwt.Strategy(
    {
      jwtFromRequest: bearerToken,
      secretOrKeyProvider: (_request, token: string, done) => {
        keys
          .find(token)
          // passport-jwt hands the key to jsonwebtoken untouched, though its types omit KeyObject.
          .then((key) => (key ? done(null, key as never) : done('no known key signed it')))
          .catch(done);
      },
      issuer,
      audience,
      algorithms: keys.algorithms,
      jsonWebTokenOptions: { clockTolerance: clockToleranceSeconds },
    },
    (claims: Partial<JwtClaims>, done) =>
      claims.exp === undefined ? done(null, false, 'it has no expiry (exp)') : done(null, claims),
  );
  const scheme = options.scheme ?? { type: 'http', scheme: 'bearer', bearerFormat: 'JWT' };
  return {
    schemes: { [name]: { description, ...scheme } },
    guards: [new PassportGuard(strategy, refusal)],
    owner: options.owner,
  };
}

function refusal(failure: unknown, request: CallRequest): UnauthorizedException {
  if (!bearerToken(request)) return new MissingCredential('A bearer token is required');
  return new UnauthorizedException(`The bearer token is not valid: ${reason(failure)}`);
}

/** jsonwebtoken's own errors have fixed texts. Any other, such as a parser's, may quote the token. */
function reason(failure: unknown): string {
  if (typeof failure === 'string') return failure;
  const { name, message } = failure as Error;
  return /^(JsonWebToken|TokenExpired|NotBefore)Error$/.test(name) ? message : 'it is malformed';
}
