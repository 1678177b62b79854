import type { IncomingMessage, ServerResponse } from 'node:http';
import { invalidParams } from '../../protocol/errors.js';
import type { HostRequest } from './node-exchange.js';
import { Platform } from './platform.js';
import { splitUrl } from './request-target.js';
import { toDictionary } from './to-dictionary.js';

type Request = IncomingMessage & HostRequest & { _body?: boolean };
type Next = (error?: unknown) => void;

interface Layer {
  readonly route?: { readonly path: unknown };
  /** Whether it is middleware for every path. */
  readonly slash: boolean;
  match(path: string): boolean;
}

/** What is used of an Express app. */
export interface ExpressApp {
  readonly router: { readonly stack: Layer[] };
  use(handler: (...args: never[]) => void): unknown;
}

const TENANT = ':a2aTenant';

/** The agents of an app on Express. Made before `main.ts` or Nest can add a body parser. */
export class ExpressPlatform extends Platform {
  private readonly refusals = new WeakMap<Request, () => void>();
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

  protected beforeRoutes(): void {
    this.app.use(this.refuseBody);
  }

  override afterRoutes(): void {
    if (this.finished) return;
    this.finished = true;
    // Express takes the first route that fits, and any segment fits a tenant. The routes of the
    // host and of other agents go first, as they do on Fastify.
    const { stack } = this.app.router;
    const isTenants = ({ route }: Layer) => String(route?.path).includes(TENANT);
    stack.sort((a, b) => Number(isTenants(a)) - Number(isTenants(b)));
    this.app.use(this.answerUnknown);
    this.app.use(this.answerError);
  }

  private readonly readBody = (request: Request, response: ServerResponse, next: Next): void => {
    // Where a server in front has read the body, such as a cloud function's, its result stands.
    const unread = request.method === 'POST' && !request.readableEnded;
    const endpoint = this.endpointAt(request.url);
    if (!endpoint || endpoint.find(request).kind === 'unknown') return next();
    toDictionary(request, 'method');
    if (!unread) return next();
    // body-parser 1 skips a request by this flag; version 2 sees that it has ended.
    request._body = true;
    endpoint.edge.bodies.read(request, (refusal, body) => {
      if (refusal) {
        this.refusals.set(request, () => endpoint.refuseBody(refusal, request, response));
        // Without these headers, the host's parser sees no body to read.
        delete request.headers['content-length'];
        delete request.headers['transfer-encoding'];
      } else {
        endpoint.keepBody(request, body);
      }
      next();
    });
  };

  /** Comes after the host's CORS and logging, so that they apply to a refusal too. */
  private readonly refuseBody = (request: Request, _response: ServerResponse, next: Next): void =>
    (this.refusals.get(request) ?? next)();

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
    if (!endpoint) return next(error);
    if (endpoint.find(request).kind === 'unknown') {
      // The host's parser has failed on the body, but the wrong address is what the caller must know.
      const [path] = splitUrl(request.url);
      const unparsed = error instanceof Error && 'type' in error && 'expose' in error;
      const lost = unparsed && !this.app.router.stack.some((at) => !at.slash && at.match(path));
      return lost ? this.answerUnknown(request, response, () => next(error)) : next(error);
    }
    const undecodable = error instanceof URIError && 'status' in error;
    const thrown = undecodable ? invalidParams('path', 'is not validly percent-encoded') : error;
    endpoint.refuse(thrown, request, response);
  };
}
