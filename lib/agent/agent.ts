import type { Server } from 'node:net';
import { Logger } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import { AdminRoute } from '../admin-page/admin-route.js';
import { A2AAdmin } from '../admin/a2a-admin.js';
import { Authenticator, unauthenticated } from '../auth/authenticator.js';
import type { AuthenticatedCall } from '../auth/exchange.js';
import { resourceMetadata } from '../auth/resource-metadata.js';
import { AgentCards } from '../card/agent-cards.js';
import type { AgentAddress, PublicDocument } from '../card/public-document.js';
import type { Container } from '../nest/container.js';
import { standInRoute } from '../nest/execution-context.js';
import type { ResolvedOptions } from '../options/resolve-options.js';
import { pageDocuments } from '../playground/page-documents.js';
import type { AgentCard } from '../protocol/card-types.js';
import { AddressPolicy } from '../push/address-policy.js';
import { Deliveries } from '../push/deliveries.js';
import { PushConfigs } from '../push/push-configs.js';
import { SkillRegistry } from '../skills/skill-registry.js';
import type { TaskStore } from '../stores/task-store.js';
import { A2AEventBus } from '../tasks/api/event-bus.js';
import { TaskEngine } from '../tasks/task-engine.js';
import { A2AHealthIndicator, healthDocument } from '../telemetry/health-indicator.js';
import { Telemetry } from '../telemetry/telemetry.js';
import { Gateway } from '../transports/core/gateway.js';
import { HttpEndpoint } from '../transports/http/http-endpoint.js';
import type { Roster } from './roster.js';
import { Takeover } from './takeover.js';

/** One agent: its parts, put together, started and stopped. */
export class Agent {
  readonly bus = new A2AEventBus();
  readonly authenticator: Authenticator;
  readonly skills: SkillRegistry;
  readonly engine: TaskEngine;
  readonly push: PushConfigs | undefined;
  readonly cards: AgentCards;
  readonly health: A2AHealthIndicator;
  readonly gateway: Gateway;
  readonly endpoint: HttpEndpoint;
  readonly takeover: Takeover;
  readonly admin: A2AAdmin;
  private readonly deliveries: Deliveries | undefined;
  private readonly adminRoute: AdminRoute | undefined;
  private served: PublicDocument[] | undefined;

  constructor(
    readonly options: ResolvedOptions,
    store: TaskStore,
    private readonly container: Container,
    private readonly roster: Roster,
    private readonly http: HttpAdapterHost,
  ) {
    const { bus } = this;
    const { auth, name, push, grpc, identity } = options;
    roster.add(this);
    this.authenticator = new Authenticator(
      auth,
      standInRoute(name, 'call', options.routeDecorators),
    );
    const skills = (this.skills = new SkillRegistry(this.authenticator, options));
    const observer = new Telemetry(name);
    this.engine = new TaskEngine(
      { settings: options, skills, bus, observer },
      store,
      options.queue,
    );
    if (push) {
      const policy = new AddressPolicy(push.allowHosts);
      this.push = new PushConfigs(this.engine.parts, push, policy);
      this.deliveries = new Deliveries(this.engine.parts, push, policy, (final) =>
        observer.webhookFailed(final),
      );
    }
    this.cards = new AgentCards({
      ...options,
      schemes: auth === 'none' ? {} : auth.schemes,
      push: push !== undefined,
      identity,
      skills: () => skills.descriptions(),
      grpcAddress: (version, origin) => grpc?.address(version, origin),
    });
    this.health = new A2AHealthIndicator(this.engine.lifecycle);
    const services = {
      engine: this.engine,
      push: this.push,
      cards: this.cards,
      extendedCard: (call: AuthenticatedCall) => this.extendedCard(call),
    };
    this.gateway = new Gateway(options, services, this.authenticator, skills, observer);
    this.takeover = new Takeover(options.recover, () => this.engine.lifecycle.takeOverOthers());
    this.admin = new A2AAdmin(this.engine, () => this.gateway.assertOpen());
    this.adminRoute = options.admin && new AdminRoute(options, this.admin, this.gateway);
    this.endpoint = new HttpEndpoint(
      this.gateway,
      () => this.documents(),
      () => this.takeover.serving(),
      this.adminRoute && [this.adminRoute],
    );
  }

  documents(): readonly PublicDocument[] {
    return (this.served ??= [
      ...this.cards.documents().filter(({ atRoot }) => !atRoot || this.roster.holdsRoot(this)),
      ...this.resourceDocuments(),
      healthDocument(this.health),
      ...(this.options.playground ? pageDocuments('playground') : []),
      ...(this.adminRoute ? pageDocuments('admin') : []),
    ]);
  }

  async extendedCard(call: AuthenticatedCall): Promise<AgentCard> {
    if (call.owner === undefined) throw unauthenticated();
    const { transport } = call.exchange;
    const origin = call.exchange.origin();
    const overHttp = transport === 'JSONRPC' || transport === 'HTTP+JSON';
    const address = overHttp ? this.addressAt(origin) : this.ownAddress(origin);
    return this.cards.extendedCard(address, await this.skills.visibleTo(call));
  }

  /** Where the agent is, for a caller that did not come through its HTTP server. */
  ownAddress(origin = 'http://localhost'): AgentAddress {
    const server = this.http.httpAdapter?.getHttpServer() as Server | undefined;
    const bound = server?.address();
    if (!bound || typeof bound === 'string') return this.addressAt(origin);
    return this.addressAt(Object.assign(new URL(origin), { port: bound.port }).origin);
  }

  async start(): Promise<void> {
    const { options, container, engine } = this;
    await this.authenticator.boot(container);
    await this.adminRoute?.boot(container);
    await this.skills.boot(this.roster.methodsOf(this), container);
    try {
      await engine.lifecycle.open();
      await options.grpc?.start(this.gateway);
      this.gateway.open();
      await engine.lifecycle.start();
    } catch (error) {
      // Nest calls no shutdown hook after a failed start, and open sockets would hold the process.
      await Promise.allSettled([this.stop(), options.grpc?.stop()]);
      await engine.lifecycle.close();
      throw error;
    }
    const skills = this.skills.descriptions().map(({ id }) => id);
    const base = this.gateway.basePath;
    new Logger('A2A').log(
      `${options.card.name} is at ${base || '/'}, with ${engine.logs.client.store.constructor.name} and the skills ` +
        `${skills.join(', ')}${options.playground ? `. Try it at ${base}/playground` : ''}`,
    );
    // On a timer, so that listeners which subscribe in their own start-up hooks hear it.
    setImmediate(() => this.bus.publish({ type: 'agent.start', name: options.name }));
  }

  /** Called once every provider of the app has booted. */
  booted(): void {
    const server = this.http.httpAdapter?.getHttpServer() as Server | undefined;
    if (this.options.grpc || server?.listening) this.takeover.serving();
    else server?.once('listening', () => this.takeover.serving());
    this.takeover.booted();
  }

  /** Comes before the HTTP server closes, which would wait for open streams. */
  async stop(): Promise<void> {
    if (!this.gateway.isOpen || this.engine.lifecycle.closing) return;
    await this.engine.lifecycle.drain((ms) => this.deliveries?.stop(ms));
    await this.options.grpc?.stop();
    this.bus.publish({ type: 'agent.stop', name: this.options.name });
  }

  async close(): Promise<void> {
    await this.engine.lifecycle.close();
  }

  private resourceDocuments(): PublicDocument[] {
    const { authorizationServers } = this.authenticator;
    if (authorizationServers.length === 0) return [];
    const { name } = this.options.card;
    const { basePath } = this.gateway;
    const skills = () => this.skills.descriptions();
    return [resourceMetadata({ name, basePath, authorizationServers, skills })];
  }

  private addressAt(origin: string): AgentAddress {
    return { origin: this.options.url ?? origin, basePath: this.gateway.basePath };
  }
}
