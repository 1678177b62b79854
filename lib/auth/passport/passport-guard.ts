import { UnauthorizedException, type CanActivate, type ExecutionContext } from '@nestjs/common';
import passport from 'passport';
import { A2AError } from '../../protocol/errors.js';
import type { CallRequest } from '../exchange.js';

const STRATEGY = 'strategy';

type Middleware = (request: CallRequest, response: unknown, next: (error: Error) => void) => void;

/** A 401 for a call that brought no credential of this kind, as opposed to a bad one. */
export class MissingCredential extends UnauthorizedException {}

/** Runs one passport strategy. Each guard has a passport of its own, so nothing is global. */
export class PassportGuard implements CanActivate {
  private readonly passport = new passport.Authenticator();

  /** `refusal` makes the error for a failure that the strategy reports. */
  constructor(
    strategy: passport.Strategy,
    private readonly refusal: (failure: unknown, request: CallRequest) => UnauthorizedException,
  ) {
    // By name, because passport then gives each call its own copy of the strategy.
    this.passport.use(STRATEGY, strategy);
  }

  canActivate(context: ExecutionContext): Promise<boolean> {
    const http = context.switchToHttp();
    const request = http.getRequest<CallRequest>();
    return new Promise((resolve, reject) => {
      const done = (error: Error | null, user?: unknown, failure?: unknown) => {
        if (error) return reject(error);
        if (!user) {
          // passport-jwt reports a key that it could not get as if the token were at fault.
          return reject(failure instanceof A2AError ? failure : this.refusal(failure, request));
        }
        request.user = user;
        resolve(true);
      };
      const run = this.passport.authenticate(STRATEGY, { session: false }, done) as Middleware;
      run(request, http.getResponse(), reject);
    });
  }
}
