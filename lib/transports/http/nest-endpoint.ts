import { Inject, Injectable } from '@nestjs/common';
import { withRetryAfter } from '../../auth/guards.js';
import type { A2AError } from '../../protocol/errors.js';
import { Gateway } from '../gateway-contract.js';
import { HttpEdge, transportOf } from './http-edge.js';
import {
  type ExchangeContext,
  type HostRequest,
  type HostResponse,
  NodeExchange,
} from './node-exchange.js';
import type { RequestBody } from './request-body.js';
import type { Destination } from './route-table.js';

/** Bodies that are not JSON. They are read before the guards run, and refused after them. */
const faults = new WeakMap<HostRequest, A2AError>();

/** One agent on Nest's HTTP server, be that Express or Fastify. */
@Injectable()
export class NestEndpoint implements ExchangeContext {
  readonly edge: HttpEdge;
  readonly url: string | undefined;

  constructor(@Inject(Gateway) readonly gateway: Gateway) {
    this.edge = HttpEdge.of(gateway);
    this.url = gateway.settings.url;
  }

  get closing(): boolean {
    return this.gateway.closing;
  }

  find({ method, url, headers }: HostRequest): Destination {
    return this.edge.routes.find(method, url, headers);
  }

  /** Puts a body where guards look for it. */
  keepBody(request: HostRequest, { body, fault, rawBody }: RequestBody): void {
    request.body = body;
    request.rawBody = rawBody;
    if (fault) faults.set(request, fault);
  }

  /** Refuses a request whose body could not be read to its end. */
  refuseBody(refusal: A2AError, request: HostRequest, response: HostResponse): void {
    const to = this.find(request);
    this.exchange(to, request, response).sendEarly(this.edge.refuse(to, refusal, request.headers));
  }

  async serve(request: HostRequest, response: HostResponse): Promise<void> {
    const to = this.find(request);
    const exchange = this.exchange(to, request, response);
    const body = request.method === 'POST' ? request.body : undefined;
    const fault = body === undefined ? faults.get(request) : undefined;
    exchange.send(await this.edge.answer(to, exchange, body, fault));
  }

  refuse(thrown: unknown, request: HostRequest, response: HostResponse): void {
    const to = this.find(request);
    const reply = this.edge.refuse(
      to,
      withRetryAfter(thrown, response),
      request.headers,
      request.body,
    );
    this.exchange(to, request, response).send(reply);
  }

  private exchange(to: Destination, request: HostRequest, response: HostResponse): NodeExchange {
    return new NodeExchange(transportOf(to), request, response, this);
  }
}
