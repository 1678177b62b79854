import type { IncomingHttpHeaders } from 'node:http';
import type { Authenticator, Identity } from '../../auth/authenticator.js';
import type { AuthenticatedCall, Exchange } from '../../auth/exchange.js';
import { A2AError, invalidParams, unavailable } from '../../protocol/errors.js';
import { ExtensionUri } from '../../protocol/extensions.js';
import type { Operation } from '../../protocol/requests.js';
import type { ProtocolVersion } from '../../protocol/types.js';
import { checkDepth, parseParams } from '../../protocol/validation/parse-params.js';
import type { SkillRegistry } from '../../skills/skill-registry.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import { CallMemory } from './call-memory.js';
import {
  type Capability,
  lacking,
  OPERATIONS,
  type OperationResult,
  type Services,
} from './operations.js';
import type { TransportSettings } from './transport-settings.js';
import { throwOwn, visibleError } from './visible-error.js';

const NONE: readonly string[] = [];

/** Hears when a blocking send can no longer be refused, and only waits for its answer. */
export interface SendWatcher {
  accepted(call: AuthenticatedCall, taskId: string | undefined): void;
}

/**
 * The one door to an agent, with the checks that come before every operation. A transport reads
 * bytes, then calls `negotiate`, `authenticate` and `invoke`, and writes the result, or what
 * `refusal` makes of anything thrown.
 */
export class Gateway {
  /** The agent's path as clients see it. Mounting it on Nest's server adds the global prefix. */
  basePath: string;
  private opened = false;
  private readonly declared: ReadonlySet<string>;
  private readonly required: readonly string[];

  constructor(
    readonly settings: TransportSettings,
    private readonly services: Services,
    readonly authenticator: Authenticator,
    private readonly skills: SkillRegistry,
    private readonly telemetry: Telemetry,
  ) {
    const { path, extensions } = settings;
    this.basePath = path;
    this.declared = new Set([...extensions.map(({ uri }) => uri), ...Object.values(ExtensionUri)]);
    this.required = extensions.filter(({ required }) => required).map(({ uri }) => uri);
  }

  /** Whether the agent has booted. Until then no guard is resolved, so no call may pass. */
  get isOpen(): boolean {
    return this.opened;
  }

  /** Whether shutdown has begun. */
  get closing(): boolean {
    return this.services.engine.lifecycle.closing;
  }

  open(): void {
    this.opened = true;
  }

  assertOpen(): void {
    if (!this.opened) throw unavailable('The agent has not started; call app.init() first');
  }

  /**
   * The version to answer in, ignoring a patch number. `implied` stands in for an empty or absent
   * `requested`. Throws VersionNotSupported.
   */
  negotiate(requested: string | undefined, implied: ProtocolVersion): ProtocolVersion {
    const { protocols } = this.settings;
    const asked = requested || implied;
    const version = protocols.includes(asked as ProtocolVersion)
      ? (asked as ProtocolVersion)
      : protocols.find((served) => served === /^\s*(\d+\.\d+)(\.\d+)?\s*$/.exec(asked)?.[1]);
    if (version) return version;
    const supportedVersions = protocols.join(', ');
    const what = requested ? `A2A-Version ${JSON.stringify(asked.slice(0, 20))}` : `A2A ${implied}`;
    const why = `${what} is not supported. Send the header A2A-Version with one of: ${supportedVersions}`;
    throw new A2AError('VERSION_NOT_SUPPORTED', why, { metadata: { supportedVersions } });
  }

  /** The account of a call that begins. Its transport must free it. */
  memoryFor(address: string | undefined): CallMemory {
    return new CallMemory(this.services.engine.memory, address);
  }

  /** Runs the guards, has the owner pay for `memory`, and reads the extension headers. */
  async authenticate(
    exchange: Exchange,
    version: ProtocolVersion,
    memory?: CallMemory,
    watcher?: SendWatcher,
  ): Promise<AuthenticatedCall> {
    this.assertOpen();
    const identified = this.authenticator.identify(exchange);
    const identity = 'then' in identified ? await identified : identified;
    memory?.chargeOwner(identity.owner);
    const { headers } = exchange.request;
    const extensions = this.activated(headers);
    return new Call(exchange, identity, version, extensions, memory, watcher);
  }

  /** Checks capabilities, validates 1.0-shaped `params` (`tenant` too), and runs the operation. */
  invoke<O extends Operation>(
    operation: O,
    params: unknown,
    call: AuthenticatedCall,
  ): Promise<OperationResult<O>> {
    const { services } = this;
    return this.telemetry.call(operation, call, async () => {
      const definition = OPERATIONS[operation];
      if (definition.needs && !this.offers(definition.needs)) throw lacking(definition.needs);
      if (definition.isSend && this.required.length > 0) this.assertExtensions(call);
      const parsed = parseParams(operation, params, this.settings.limits);
      if (parsed.tenant !== undefined) this.assertTenant(parsed.tenant);
      try {
        // The app's interceptors go around the turn of a send, and not around the send as well.
        if (definition.isSend) return await definition.run(services, parsed, call);
        const run = () => definition.run(services, parsed, call);
        return await this.intercepted(operation, this.settings.routeDecorators, call.exchange, run);
      } catch (error) {
        throwOwn(error);
      }
    });
  }

  /** Runs `work` inside the app's global interceptors. App code that calls is inside them already. */
  intercepted<T>(
    name: string,
    decorators: readonly MethodDecorator[],
    exchange: Exchange,
    work: () => T | Promise<T>,
  ): T | Promise<T> {
    const interceptors = this.skills.operationInterceptors;
    if (!interceptors || exchange.transport === 'local') return work();
    return interceptors.around(name, decorators, exchange, work);
  }

  /** Whether an `@A2AMethod` has this name. */
  hasMethod(name: string): boolean {
    return this.skills.hasMethod(name);
  }

  /** Runs an `@A2AMethod`, and gives its JSON result. */
  invokeMethod(name: string, params: unknown, call: AuthenticatedCall): Promise<unknown> {
    return this.telemetry.call(name, call, async () => {
      checkDepth(params, 'params', this.settings.limits.maxJsonDepth);
      return await this.skills.callMethod(name, params, call).catch(throwOwn);
    });
  }

  /** What the caller may see of anything thrown, and the headers that go with it. */
  refusal(
    thrown: unknown,
    exchange?: Exchange,
  ): { error: A2AError; headers: Record<string, string> } {
    const error = visibleError(thrown);
    this.services.engine.parts.shortages.noteRefusal(error);
    const headers: Record<string, string> = {};
    const challenge = this.authenticator.challenge(error, exchange, this.basePath);
    if (challenge) headers['www-authenticate'] = challenge;
    if (error.retryAfterSeconds !== undefined)
      headers['retry-after'] = `${error.retryAfterSeconds}`;
    return { error, headers };
  }

  private offers(capability: Capability): boolean {
    if (capability === 'streaming') return this.settings.streaming;
    return capability === 'push' ? !!this.services.push : this.services.cards.hasExtendedCard;
  }

  private activated(headers: IncomingHttpHeaders): readonly string[] {
    const { 'a2a-extensions': current, 'x-a2a-extensions': old } = headers;
    if (current === undefined && old === undefined) return NONE;
    const asked = [current, old].flat().join(',').split(',');
    return [...new Set(asked.map((uri) => uri.trim()))].filter((uri) => this.declared.has(uri));
  }

  private assertExtensions({ extensions, exchange }: AuthenticatedCall): void {
    const missing = this.required.filter((uri) => !extensions.includes(uri)).join(', ');
    if (!missing || exchange.trusted) return;
    const why = `This agent requires the extension ${missing}. Name it in the A2A-Extensions header`;
    throw new A2AError('EXTENSION_SUPPORT_REQUIRED', why, { metadata: { extensions: missing } });
  }

  /** A tenant that went unheeded would mix data which the caller meant to keep apart. */
  private assertTenant(tenant: string): void {
    const { tenants, knownTenants } = this.settings;
    if (!tenants)
      throw invalidParams('tenant', 'must be left out, since this agent has no tenants');
    if (knownTenants?.includes(tenant) === false) {
      throw invalidParams('tenant', 'is not a tenant of this agent');
    }
  }
}

class Call implements AuthenticatedCall {
  readonly owner: string | undefined;
  readonly user: unknown;
  readonly storedUser: unknown;

  constructor(
    readonly exchange: Exchange,
    identity: Identity,
    readonly version: ProtocolVersion,
    readonly extensions: readonly string[],
    readonly memory: CallMemory | undefined,
    private readonly watcher: SendWatcher | undefined,
  ) {
    this.owner = identity.owner;
    this.user = identity.user;
    this.storedUser = identity.storedUser;
  }

  get address(): string | undefined {
    return this.memory?.address;
  }

  get headerNames(): string[] {
    return Object.keys(this.exchange.request.headers);
  }

  get lastEventId(): string | undefined {
    return String(this.exchange.request.headers['last-event-id'] ?? '').trim() || undefined;
  }

  accepted(taskId?: string): void {
    this.watcher?.accepted(this, taskId);
  }

  onDisconnect(listener: () => void): void {
    this.exchange.onDisconnect(listener);
  }
}
