import type { PublicDocument } from '../card/public-document.js';
import type { Lifecycle } from '../tasks/lifecycle.js';

/** An agent's health, in the shape that `@nestjs/terminus` takes from an indicator. */
export type A2AHealth<Key extends string> = Record<
  Key,
  { status: 'up' | 'down'; store: 'reachable' | 'unreachable'; draining: boolean }
>;

/** Tells whether the agent can take work: its store answers, and it is not shutting down. */
export class A2AHealthIndicator {
  /** Checks that overlap share one call to the store. */
  private asking: Promise<boolean> | undefined;

  /** @internal */
  constructor(private readonly lifecycle: Lifecycle) {}

  /** For `HealthCheckService.check`. */
  async isHealthy<Key extends string = 'a2a'>(key = 'a2a' as Key): Promise<A2AHealth<Key>> {
    this.asking ??= this.lifecycle.reachesStore().finally(() => (this.asking = undefined));
    const reachable = await this.asking;
    const { closing: draining } = this.lifecycle;
    const status = reachable && !draining ? 'up' : 'down';
    const store = reachable ? 'reachable' : 'unreachable';
    return { [key]: { status, store, draining } } as A2AHealth<Key>;
  }
}

/** `<path>/health`: 200 or 503, for a balancer or a registry. */
export function healthDocument(indicator: A2AHealthIndicator): PublicDocument {
  return {
    path: '/health',
    atRoot: false,
    cors: false,
    async render() {
      const { a2a } = await indicator.isHealthy();
      return {
        status: a2a.status === 'up' ? 200 : 503,
        headers: { 'content-type': 'application/json', 'cache-control': 'no-store' },
        body: JSON.stringify(a2a),
      };
    },
  };
}
