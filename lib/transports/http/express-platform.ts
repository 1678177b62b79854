import type { IncomingMessage, ServerResponse } from 'node:http';
import { invalidParams } from '../../protocol/errors.js';
import type { HostRequest } from './node-exchange.js';
import { Platform } from './platform.js';

type Request = IncomingMessage & HostRequest & { _body?: boolean };
type Next = (error?: unknown) => void;

/** What is used of an Express app. */
export interface ExpressApp {
  readonly router: { readonly stack: { route?: { path: unknown } }[] };
  use(handler: (...args: never[]) => void): unknown;
}

const TENANT = ':a2aTenant';

/** The agents of an app on Express. Made before `main.ts` or Nest can add a body parser. */
export class ExpressPlatform extends Platform {
  private finished = false;

  constructor(private readonly app: ExpressApp) {
    super();
    app.use(this.readBody);
  }

  pattern(path: string): string {
    return path
      .replaceAll(':', '\\:')
      .replace('{tenant}', TENANT)
      .replace(/\{(\w+)\}/g, ':$1');
  }

  override finish(): void {
    if (this.finished) return;
    this.finished = true;
    // Express takes the first route that fits, and any segment fits a tenant. The routes of the
    // host and of other agents go first, as they do on Fastify.
    const { stack } = this.app.router;
    const isTenants = ({ route }: (typeof stack)[number]) => String(route?.path).includes(TENANT);
    stack.sort((a, b) => Number(isTenants(a)) - Number(isTenants(b)));
    this.app.use(this.answerUnknown);
    this.app.use(this.answerError);
  }

  private readonly readBody = (request: Request, response: ServerResponse, next: Next): void => {
    // Where a server in front has read the body, such as a cloud function's, its result stands.
    const unread = request.method === 'POST' && !request.readableEnded;
    const endpoint = unread ? this.endpointAt(request.url) : undefined;
    if (!endpoint || endpoint.find(request).kind === 'unknown') return next();
    // body-parser 1 skips a request by this flag; version 2 sees that it has ended.
    request._body = true;
    endpoint.edge.bodies.read(request, endpoint.onBody(request, response, next));
  };

  private readonly answerUnknown = (request: Request, response: ServerResponse, next: Next) => {
    const endpoint = this.ownerOf(request.url);
    if (endpoint?.find(request).kind === 'unknown') endpoint.serve(request, response).catch(next);
    else next();
  };

  /** Errors of the host's Express middleware, and of the router, pass Nest's route filters by. */
  private readonly answerError = (
    error: unknown,
    request: Request,
    response: ServerResponse,
    next: Next,
  ): void => {
    const endpoint = this.endpointAt(request.url);
    if (!endpoint || endpoint.find(request).kind === 'unknown') return next(error);
    const undecodable = error instanceof URIError && 'status' in error;
    const thrown = undecodable ? invalidParams('path', 'is not validly percent-encoded') : error;
    endpoint.refuse(thrown, request, response);
  };
}
