import type { CanActivate } from '@nestjs/common';
import type { A2AAdmin } from '../admin/a2a-admin.js';
import { denied, unauthenticated } from '../auth/authenticator.js';
import type { Exchange } from '../auth/exchange.js';
import { passes } from '../auth/guards.js';
import { identify, userOf } from '../auth/owner.js';
import type { Container } from '../nest/container.js';
import { executionContext, standInRoute, type Route } from '../nest/execution-context.js';
import { all, type Sources } from '../nest/sources.js';
import type { ResolvedOptions } from '../options/resolve-options.js';
import { invalidParams } from '../protocol/errors.js';
import { isObject } from '../protocol/json.js';
import { checkDepth } from '../protocol/validation/parse-params.js';
import type { Gateway } from '../transports/core/gateway.js';
import type { Incoming } from '../transports/core/incoming.js';
import { throwOwn } from '../transports/core/visible-error.js';
import type { Reply } from '../transports/http/reply.js';
import type { PageRoute } from '../transports/http/route-table.js';
import type { AdminMethod, ParamsOf, ResultOf } from './admin-calls.js';
import { assertNotRebound, assertSameOrigin } from './same-origin.js';

/** A smaller reply is sent however full the memory is, which is when an operator needs it. */
const LARGE_REPLY_LENGTH = 64 * 1024;

type Handlers = {
  readonly [Method in AdminMethod]: (
    admin: A2AAdmin,
    params: ParamsOf<Method>,
    by: string,
  ) => Promise<ResultOf<Method>>;
};

// `A2AAdmin` checks its own arguments. `by` never comes from the request's body.
const HANDLERS: Handlers = {
  list: (admin, query) => admin.list(query),
  counts: (admin, filter) => admin.counts(filter),
  inspect: (admin, { taskId }) => admin.inspect(taskId),
  cancel: (admin, { taskId }, by) => admin.cancel(taskId, { by }),
  retry: (admin, { taskId, rewind }, by) => admin.retry(taskId, { rewind, by }),
  delete: (admin, { taskId }, by) => admin.delete(taskId, { by }),
  signal: (admin, { taskId, name, data, id }, by) => admin.signal(taskId, name, data, { id, by }),
  erase: (admin, whose, by) => admin.erase(whose, { by }),
};

/** Answers the admin page's calls, for those who pass the guards of the option `admin`. */
export class AdminRoute implements PageRoute {
  readonly path = '/admin/call';
  private readonly route: Route;
  private guards: Record<'routed' | 'unrouted', Sources<CanActivate>> | undefined;

  constructor(
    private readonly options: ResolvedOptions,
    private readonly admin: A2AAdmin,
    private readonly gateway: Gateway,
  ) {
    this.route = standInRoute(options.name, 'admin', options.routeDecorators);
  }

  async boot(container: Container): Promise<void> {
    const own = [];
    for (const guard of this.options.admin!.guards) own.push(await container.option(guard));
    // Nest's router runs the global guards itself, but `A2AService.fetch` goes past it.
    this.guards = { routed: all(own), unrouted: all([...container.globals('guard'), ...own]) };
  }

  async answer({ exchange, memory, body, fault }: Incoming): Promise<Reply> {
    const { gateway, options } = this;
    gateway.assertOpen();
    assertSameOrigin(exchange, options.url);
    const by = await this.admit(exchange);
    if (fault) throw fault;
    const { method, params } = readCall(body);
    checkDepth(params, 'params', options.limits.maxJsonDepth);
    const run = () => HANDLERS[method](this.admin, params as never, by).catch(throwOwn);
    const result = await gateway.intercepted<unknown>(
      'admin',
      options.routeDecorators,
      exchange,
      run,
    );
    const json = JSON.stringify({ result: result ?? null });
    if (json.length > LARGE_REPLY_LENGTH) memory?.reserveReply(json.length);
    const headers = {
      'content-type': 'application/json',
      'cache-control': 'no-store',
      'x-content-type-options': 'nosniff',
    };
    return { status: 200, headers, body: json };
  }

  /** Runs the guards, and names the operator. */
  private async admit(exchange: Exchange): Promise<string> {
    const { request, response, routed } = exchange;
    const guards = await this.guards![routed ? 'routed' : 'unrouted'](request);
    const context = executionContext([request, response], this.route.type, this.route.handler);
    const isAdmitted = await passes(guards, context);
    const user = userOf(request);
    if (!isAdmitted) throw user === undefined ? unauthenticated() : denied();
    if (user === undefined) assertNotRebound(exchange, this.options.url);
    const { ip = 'an unknown address' } = request as { ip?: string };
    return nameOf(user) ?? `unnamed, from ${ip}`;
  }
}

function readCall(body: unknown): { method: AdminMethod; params: object } {
  const { method, params = {} } = isObject(body) ? body : {};
  if (typeof method !== 'string' || !Object.hasOwn(HANDLERS, method)) {
    throw invalidParams('method', `must be one of ${Object.keys(HANDLERS).join(', ')}`);
  }
  if (!isObject(params)) throw invalidParams('params', 'must be an object');
  return { method: method as AdminMethod, params };
}

/**
 * Names the operator for the audit event. `auth.owner` is not used, since it may name a whole
 * organisation.
 */
function nameOf(user: unknown): string | undefined {
  const { email, username, name } = isObject(user) ? user : {};
  const names = [identify(user, undefined), user, email, username, name];
  return names.find((one): one is string => typeof one === 'string' && one !== '');
}
