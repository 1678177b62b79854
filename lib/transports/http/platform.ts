import type { NestEndpoint } from './nest-endpoint.js';
import { below, splitUrl } from './request-target.js';

/** What Express and Fastify each need beside Nest's controllers. One serves all of an app's agents. */
export abstract class Platform {
  private readonly endpoints: NestEndpoint[] = [];

  /** A route's path in the syntax of the platform's router. */
  abstract pattern(path: string): string;

  /** Called for each of an agent's handlers, before Nest maps its routes. */
  prepare?(handler: object, endpoint: NestEndpoint): void;

  /** Called once, after the host's own set-up and before Nest maps the routes. */
  protected abstract beforeRoutes(): void;

  /** Called for each agent, once Nest has mapped every route. */
  afterRoutes?(): void;

  add(endpoint: NestEndpoint): void {
    if (this.endpoints.length === 0) this.beforeRoutes();
    this.endpoints.push(endpoint);
    this.endpoints.sort((a, b) => b.gateway.basePath.length - a.gateway.basePath.length);
  }

  /** The agent with the longest path that a URL is at or below. */
  protected endpointAt(url: string): NestEndpoint | undefined {
    const [path] = splitUrl(url);
    return this.endpoints.find(({ gateway }) => below(gateway.basePath, path) !== undefined);
  }

  /** The agent that answers for a URL which has no route. At the root, that is left to the host. */
  protected ownerOf(url: string): NestEndpoint | undefined {
    const endpoint = this.endpointAt(url);
    return endpoint?.gateway.settings.path ? endpoint : undefined;
  }
}
