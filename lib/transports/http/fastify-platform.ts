import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import type { NestEndpoint } from './nest-endpoint.js';
import type { FastifyReply, HostRequest } from './node-exchange.js';
import { Platform } from './platform.js';
import type { BodyCallback } from './request-body.js';

type Request = HostRequest & { readonly raw: IncomingMessage; readonly is404: boolean };
type Done = (error?: unknown, value?: unknown) => void;

interface RouteOptions {
  readonly method: string | string[];
  readonly url: string;
  readonly config?: { readonly a2a?: () => NestEndpoint };
  preParsing?: unknown;
  errorHandler?: unknown;
}

interface RouterOptions {
  readonly ignoreTrailingSlash?: boolean;
}

/** What is used of a Fastify instance. */
export interface FastifyApp {
  readonly initialConfig: RouterOptions & { readonly routerOptions?: RouterOptions };
  addHook(name: string, hook: (...args: never[]) => void): unknown;
  addContentTypeParser(type: string, parser: (...args: never[]) => void): unknown;
  route(options: RouteOptions): unknown;
}

/** The metadata behind `@RouteConfig()`, which cannot be imported where Express is used. */
const ROUTE_CONFIG = '__fastify_route_config__';

/** Fastify picks its parser by media type, so a body that is read already goes under this one. */
const ALREADY_READ = 'application/x.a2a-nest.read';
const SENT_TYPE = Symbol('content-type');

/** The agents of an app on Fastify. Their hooks are on their own routes only. */
export class FastifyPlatform extends Platform {
  constructor(private readonly app: FastifyApp) {
    super();
  }

  /** Ids fall under a wildcard: Fastify limits a parameter's length, and prefers other routes. */
  pattern(path: string): string {
    return path.replaceAll(':', '::').replace('{tenant}', ':tenant').replace(/\{.*/, '*');
  }

  override prepare(handler: object, endpoint: NestEndpoint): void {
    const config = Reflect.getMetadata(ROUTE_CONFIG, handler) as object | undefined;
    Reflect.defineMetadata(ROUTE_CONFIG, { ...config, a2a: () => endpoint }, handler);
  }

  protected beforeRoutes(): void {
    this.app.addHook('onRoute', (route: RouteOptions) => this.equip(route));
    this.app.addContentTypeParser(ALREADY_READ, passBody);
    this.app.addHook('onRequest', (request: Request, reply: FastifyReply, done: Done) => {
      const owner = request.is404 ? this.ownerOf(request.url) : undefined;
      if (owner?.find(request).kind === 'unknown') owner.serve(request, reply).catch(done);
      else done();
    });
  }

  private equip(route: RouteOptions): void {
    const endpoint = route.config?.a2a?.();
    if (!endpoint || route.errorHandler) return;
    route.errorHandler = (error: unknown, request: Request, reply: FastifyReply) =>
      endpoint.refuse(error, request, reply);
    if (route.method === 'POST' || route.method === 'DELETE') {
      route.preParsing = [route.preParsing ?? [], bodyHook(endpoint)].flat();
    }
    const { initialConfig } = this.app;
    const lenient =
      initialConfig.ignoreTrailingSlash || initialConfig.routerOptions?.ignoreTrailingSlash;
    if (!lenient && route.method !== 'HEAD' && !/[/*]$/.test(route.url)) {
      this.app.route({ ...route, url: `${route.url}/` });
    }
  }
}

function bodyHook(endpoint: NestEndpoint) {
  const { bodies } = endpoint.edge;
  return (request: Request, reply: FastifyReply, payload: Readable, done: Done): void => {
    const { raw } = request;
    const read: BodyCallback = (refusal, body) => {
      if (refusal) return endpoint.refuseBody(refusal, request, reply);
      endpoint.keepBody(request, body);
      (raw as Marked)[SENT_TYPE] = raw.headers['content-type'];
      raw.headers['content-type'] = ALREADY_READ;
      done();
    };
    if (payload === raw) bodies.read(raw, read);
    // A plugin of the host has put a stream in between, which is how Fastify decompresses.
    else bodies.readStream(payload, { 'content-type': raw.headers['content-type'] }, read);
  };
}

type Marked = IncomingMessage & { [SENT_TYPE]?: string };

function passBody({ raw, body }: Request, _payload: Readable, done: Done): void {
  if (!(SENT_TYPE in raw)) {
    return done(Object.assign(new Error('Unsupported Media Type'), { statusCode: 415 }));
  }
  raw.headers['content-type'] = (raw as Marked)[SENT_TYPE];
  done(null, body);
}
