import type { IncomingMessage, ServerResponse } from 'node:http';
import { invalidParams } from '../../../protocol/errors.js';
import { splitUrl } from '../request-target.js';
import { type HostRequest, NodeExchange } from './node-exchange.js';
import { isUnknownToAgent, Platform } from './platform.js';

type Request = IncomingMessage & HostRequest & { _body?: boolean };
type Next = (error?: unknown) => void;
type Middleware = (request: Request, response: ServerResponse, next: Next) => void;

interface Layer {
  /** Whether it is middleware for every path. */
  readonly slash: boolean;
  match(path: string): boolean;
}

/** What is used of an Express app. */
export interface ExpressApp {
  readonly router: { readonly stack: readonly Layer[] };
  use(handler: (...args: never[]) => void): unknown;
}

/** The agents of an app on Express. Made before `main.ts` or Nest can add a body parser. */
export class ExpressPlatform extends Platform {
  private readonly refusals = new WeakMap<Request, () => void>();
  private readonly tenantRoutes: (() => void)[] = [];
  private finished = false;

  constructor(private readonly app: ExpressApp) {
    super();
    app.use(this.readBody);
  }

  pattern(path: string): string {
    return path.replaceAll(':', '\\:').replace(/\{(\w+)\}/g, ':$1');
  }

  /** Express takes the first route that fits, so these wait until Nest has mapped all others. */
  addTenantRoute(add: () => void): void {
    this.tenantRoutes.push(add);
  }

  protected beforeRoutes(): void {
    this.app.use(this.refuseBody);
  }

  override afterRoutes(): void {
    if (this.finished) return;
    this.finished = true;
    for (const add of this.tenantRoutes) add();
    this.app.use(this.answerUnknown);
    this.app.use(this.answerError);
  }

  private readonly readBody: Middleware = (request, response, next) => {
    const endpoint = this.endpointOf(request);
    if (!endpoint) return next();
    const exchange = NodeExchange.of(endpoint, request, response);
    if (exchange.to.kind === 'unknown') return next();
    // Where a server in front has read the body, such as a cloud function's, its result stands.
    if (request.method !== 'POST' || request.readableEnded) return next();
    // body-parser 1 skips a request by this flag; version 2 sees that it has ended.
    request._body = true;
    exchange.readBody(request, request.headers, (refusal) => {
      if (refusal) {
        this.refusals.set(request, () => exchange.refuseBody(refusal));
        // Without these headers, the host's parser sees no body to read.
        delete request.headers['content-length'];
        delete request.headers['transfer-encoding'];
      }
      next();
    });
  };

  /** Comes after the host's CORS and logging, so that they apply to a refusal too. */
  private readonly refuseBody: Middleware = (request, _response, next) =>
    (this.refusals.get(request) ?? next)();

  /** Gets the requests that no route has taken. */
  private readonly answerUnknown: Middleware = (request, response, next) => {
    const exchange = this.exchangeOf(request, response);
    if (exchange && isUnknownToAgent(exchange)) exchange.serve().catch(next);
    else next();
  };

  /** Errors of the host's Express middleware, and of the router, pass Nest's route filters by. */
  private readonly answerError = (
    error: unknown,
    request: Request,
    response: ServerResponse,
    next: Next,
  ): void => {
    const exchange = this.exchangeOf(request, response);
    if (!exchange) return next(error);
    if (exchange.to.kind !== 'unknown') {
      const undecodable = error instanceof URIError && 'status' in error;
      const cause = 'is not validly percent-encoded';
      return exchange.refuse(undecodable ? invalidParams('path', cause) : error);
    }
    // The host's parser has failed on the body, but the wrong address is what the caller must know.
    const [path] = splitUrl(request.url);
    const unparsed = error instanceof Error && 'type' in error && 'expose' in error;
    const lost = unparsed && !this.app.router.stack.some((at) => !at.slash && at.match(path));
    if (lost) this.answerUnknown(request, response, () => next(error));
    else next(error);
  };
}
