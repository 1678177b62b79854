import { RequestMethod } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';

/** The host's global prefix, and the routes that it leaves out. */
export class GlobalPrefix {
  constructor(private readonly config: ApplicationConfig) {}

  /** An agent's path as clients see it. The host may have excluded it from the prefix. */
  basePath(path: string): string {
    const prefix = this.config.getGlobalPrefix().replace(/^\/|\/$/g, '');
    if (!prefix) return path;
    const { exclude = [] } = this.config.getGlobalPrefixOptions();
    const excluded = exclude.some(
      ({ pathRegex, requestMethod }) =>
        [RequestMethod.ALL, RequestMethod.POST].includes(requestMethod) &&
        (pathRegex.test(path || '/') || (path !== '' && pathRegex.test(`${path}/tasks`))),
    );
    if (!excluded) return `/${prefix}${path}`;
    if (!path) {
      throw new Error(
        `A2AModule: path is '/', which the global prefix excludes for POST. Give the agent a path ` +
          `of its own, or exclude only { path: '/', method: RequestMethod.GET }.`,
      );
    }
    // JSON-RPC and REST share one address, so they leave the prefix together.
    this.exclude(path);
    this.add(`${path}/{*rest}`, `^${literal(path)}/`);
    return path;
  }

  /** Keeps a path at the origin's root. */
  exclude(path: string): void {
    if (this.config.getGlobalPrefix()) this.add(path, `^${literal(path)}$`);
  }

  private add(path: string, pattern: string): void {
    const options = this.config.getGlobalPrefixOptions();
    const route = { path, requestMethod: RequestMethod.ALL, pathRegex: new RegExp(pattern, 'i') };
    this.config.setGlobalPrefixOptions({
      ...options,
      exclude: [...(options.exclude ?? []), route],
    });
  }
}

function literal(text: string): string {
  return text.replace(/[^\w/]/g, '\\$&');
}
