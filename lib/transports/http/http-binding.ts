import { Inject, Injectable, type OnModuleInit, type Provider, type Type } from '@nestjs/common';
import { PATH_METADATA } from '@nestjs/common/constants.js';
import { type AbstractHttpAdapter, ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import type { Verb } from '../rest/rest-routes.js';
import { agentController, type Handler } from './controllers.js';
import { ExpressPlatform } from './express-platform.js';
import { FastifyPlatform } from './fastify-platform.js';
import { GlobalPrefix } from './global-prefix.js';
import { NestEndpoint } from './nest-endpoint.js';
import type { Platform } from './platform.js';

const CONTROLLER = Symbol('A2A controller');

const platforms = new WeakMap<AbstractHttpAdapter, Platform>();

/** The controllers and providers that put one agent on Nest's HTTP server. */
export function httpBinding(): { controllers: Type[]; providers: Provider[] } {
  const controller = agentController();
  return {
    controllers: [controller],
    providers: [HttpMount, NestEndpoint, { provide: CONTROLLER, useValue: controller }],
  };
}

/** Gives an agent's controller its routes. */
@Injectable()
export class HttpMount implements OnModuleInit {
  private platform: Platform | undefined;

  constructor(
    @Inject(NestEndpoint) private readonly endpoint: NestEndpoint,
    @Inject(CONTROLLER) private readonly controller: Type,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
    @Inject(HttpAdapterHost) host: HttpAdapterHost,
  ) {
    // A testing module gets its adapter later, and an application context never does.
    host.init$.subscribe(() => (this.platform = host.httpAdapter && platformOf(host.httpAdapter)));
  }

  /** To be called after `main.ts` has set the global prefix, and before Nest maps the routes. */
  mount(): void {
    const { endpoint, platform } = this;
    if (!platform) return;
    const { gateway, edge } = endpoint;
    const { path, publicDecorators } = gateway.settings;
    const prefix = new GlobalPrefix(this.config);
    gateway.basePath = prefix.basePath(path);
    platform.add(endpoint);

    const documents = gateway.documents();
    for (const each of documents) if (each.atRoot) prefix.exclude(each.path);
    // Under `path: '/'` the card has one path both ways. Nest tests the exclusion and only then
    // drops a trailing slash, so a slash keeps the agent's own copy below the prefix.
    const slash = gateway.basePath === path ? '' : '/';
    const documentPaths = (all: typeof documents) =>
      all.map((each) => (each.atRoot ? each.path : path + each.path + slash));
    const restPaths = (verb: Verb) =>
      edge.routes.rest.filter((route) => route.verb === verb).map((route) => path + route.path);

    this.route(platform, 'post', [path || '/', ...restPaths('POST')]);
    this.route(platform, 'get', restPaths('GET'));
    this.route(platform, 'delete', restPaths('DELETE'));
    this.route(platform, 'document', documentPaths(documents), publicDecorators);
    const shared = documents.filter(({ cors }) => cors);
    this.route(platform, 'preflight', documentPaths(shared), publicDecorators);
  }

  onModuleInit(): void {
    this.platform?.afterRoutes?.();
  }

  private route(
    platform: Platform,
    name: Handler,
    paths: string[],
    decorators: readonly MethodDecorator[] = [],
  ): void {
    const handlers = this.controller.prototype as Record<Handler, object>;
    const plain = Object.getOwnPropertyDescriptor(handlers, name);
    Object.defineProperty(handlers, name, Reflect.decorate([...decorators], handlers, name, plain));
    const patterns = new Set(paths.map((path) => platform.pattern(path)));
    Reflect.defineMetadata(PATH_METADATA, [...patterns], handlers[name]);
    platform.prepare?.(handlers[name], this.endpoint);
  }
}

function platformOf(adapter: AbstractHttpAdapter): Platform {
  const platform = platforms.get(adapter) ?? createPlatform(adapter);
  platforms.set(adapter, platform);
  return platform;
}

function createPlatform(adapter: AbstractHttpAdapter): Platform {
  const type = adapter.getType();
  if (type === 'express') return new ExpressPlatform(adapter.getInstance());
  if (type === 'fastify') return new FastifyPlatform(adapter.getInstance());
  throw new Error(
    `A2AModule serves Express and Fastify, not '${type}'. On another server, create an ` +
      'application context and pass its requests to A2AService.fetch().',
  );
}
