import { Logger, type CanActivate } from '@nestjs/common';
import type { Container } from '../nest/container.js';
import { executionContext, type Route } from '../nest/execution-context.js';
import { all, type Sources } from '../nest/sources.js';
import { A2AError } from '../protocol/errors.js';
import { serialize } from '../protocol/json.js';
import type { AuthOptions } from './auth-options.js';
import { bearerToken } from './bearer.js';
import { Challenges } from './challenge.js';
import type { Exchange } from './exchange.js';
import { passes, passesGlobal } from './guards.js';
import { refusalOfException } from './http-refusals.js';
import { identify, OWNER, ownerAlone, userOf, usualScopes } from './owner.js';
import { metadataPath } from './resource-metadata.js';

/** Who is calling. */
export interface Identity {
  readonly user: unknown;
  readonly owner: string | undefined;
  readonly storedUser: unknown;
}

const ANONYMOUS: Identity = { user: undefined, owner: undefined, storedUser: undefined };

/** Runs an agent's guards on a call, on any transport, and names its owner. */
export class Authenticator {
  /** The issuers that the agent's protected resource metadata names. With none, it serves none. */
  readonly authorizationServers: readonly string[];
  private readonly challenges: Challenges;
  private readonly options: AuthOptions | undefined;
  private guards: Sources<CanActivate> | undefined;
  private globals: Sources<CanActivate> | undefined;
  private warned = false;
  private advisedOnRoutes = false;

  constructor(
    auth: AuthOptions | 'none',
    /** The route that guards see. */
    private readonly route: Route,
  ) {
    this.options = auth === 'none' ? undefined : auth;
    this.authorizationServers = this.options?.authorizationServers ?? [];
    this.challenges = new Challenges(Object.values(this.options?.schemes ?? {}));
  }

  async boot(container: Container): Promise<void> {
    const guards = [];
    for (const guard of this.options?.guards ?? []) guards.push(await container.option(guard));
    const globals = container.globals('guard');
    if (guards.length > 0) this.guards = all(guards);
    if (globals.length > 0) this.globals = all(globals);
  }

  /** Gives no promise when there is no guard to run. */
  identify(exchange: Exchange): Identity | Promise<Identity> {
    const { options } = this;
    if (options?.owner) Object.assign(exchange.request, { [OWNER]: options.owner.bind(options) });
    const globals = exchange.routed ? undefined : this.globals;
    const guards = exchange.trusted ? undefined : this.guards;
    if (!globals && !guards) return this.identityOf(exchange);
    return this.guard(exchange, globals, guards).then(() => this.identityOf(exchange));
  }

  scopesOf(user: unknown): readonly string[] {
    if (user === undefined) return [];
    return this.options?.scopes ? this.options.scopes(user) : usualScopes(user);
  }

  /** The `WWW-Authenticate` header that goes with a refusal, if any does. */
  challenge(error: A2AError, exchange: Exchange | undefined, basePath: string): string | undefined {
    if (error.httpStatus !== 401 && error.httpStatus !== 403) return undefined;
    const hasToken = !!exchange && bearerToken(exchange.request) !== undefined;
    const metadataUrl = exchange && this.metadataUrl(exchange, basePath);
    return this.challenges.for(error, { hasToken, metadataUrl });
  }

  /**
   * Called when a global guard refuses a call on the agent's route. If the route has no metadata,
   * the first 403 logs advice to set `routeDecorators`.
   */
  globalGuardRefused(thrown: unknown): void {
    const refusal = thrown instanceof A2AError ? thrown : refusalOfException(thrown);
    if (this.advisedOnRoutes || refusal?.httpStatus !== 403) return;
    this.advisedOnRoutes = true;
    if (Reflect.getMetadataKeys(this.route.handler).length > 0) return;
    new Logger('A2A').warn(
      "A global guard refused a call on the agent's route, before auth.guards and any skill's " +
        'guards. If it denies routes that have no metadata, set the option ' +
        "routeDecorators: [Roles('agent')], with your own decorator.",
    );
  }

  private metadataUrl(exchange: Exchange, basePath: string): string | undefined {
    // A gRPC call names the gRPC port, where no document is served.
    if (this.authorizationServers.length === 0 || exchange.transport === 'GRPC') return undefined;
    try {
      return exchange.origin() + metadataPath(basePath);
    } catch {
      // The request's Host is not valid, and the refusal must still be sent.
      return undefined;
    }
  }

  private async guard(
    exchange: Exchange,
    globals: Sources<CanActivate> | undefined,
    guards: Sources<CanActivate> | undefined,
  ): Promise<void> {
    const { request, response } = exchange;
    const { type, handler } = this.route;
    const context = executionContext([request, response], type, handler);
    try {
      if (globals && !(await passesGlobal(await globals(request), context, exchange)))
        throw denied();
    } catch (error) {
      this.globalGuardRefused(error);
      throw error;
    }
    if (guards && !(await passes(await guards(request), context))) {
      throw userOf(request) === undefined ? unauthenticated() : denied();
    }
  }

  private identityOf({ request }: Exchange): Identity {
    const { options } = this;
    const user = userOf(request);
    if (user === undefined && !options) return ANONYMOUS;
    const owner = identify(user, options?.owner?.bind(options));
    if (owner !== undefined) {
      const kept = options?.serializeUser && serialize(options.serializeUser(user));
      return { user, owner, storedUser: kept ?? ownerAlone(user, owner) };
    }
    if (!options) return { ...ANONYMOUS, user };
    if (!this.warned && (user !== undefined || this.guards)) {
      this.warned = true;
      new Logger('A2A').warn(
        'A call passed the guards but has no owner, and was refused. A guard must set ' +
          'request.user, with a sub, id or userId, or auth.owner must give a string for it.',
      );
    }
    throw unauthenticated();
  }
}

/** The caller has not shown who it is. */
export function unauthenticated(): A2AError {
  return new A2AError('UNAUTHENTICATED', 'Authentication is required');
}

/** The caller may not do this. */
export function denied(message = 'Forbidden'): A2AError {
  return new A2AError('PERMISSION_DENIED', message);
}

/** The caller lacks `missing`. The refusal lists all of `required`, which a new token must have. */
export function lacksScopes(required: readonly string[], missing: readonly string[]): A2AError {
  return new A2AError('PERMISSION_DENIED', `The caller lacks the scope ${missing.join(', ')}`, {
    metadata: { scope: required.join(' ') },
  });
}
