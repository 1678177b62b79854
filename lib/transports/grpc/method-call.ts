import { constants } from 'node:http2';
import {
  type Metadata,
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
  status,
  type StatusObject,
} from '@grpc/grpc-js';
import { type AuthenticatedCall, Departure, type StandIn, standIn } from '../../auth/exchange.js';
import type { UnaryOperation } from '../../protocol/requests.js';
import type { ProtocolVersion } from '../../protocol/types.js';
import { EventStream } from '../../tasks/streams/event-stream.js';
import type { CallMemory } from '../core/call-memory.js';
import type { Gateway } from '../core/gateway.js';
import type { Target } from '../core/incoming.js';
import { type Chunk, Outflow, type Outlet } from '../core/outflow.js';
import { changedBy } from '../core/result-json.js';
import { EventMessages } from './event-messages.js';
import { type CallStream, frame, readMessage, takeStream } from './frames.js';
import { decode, encode, type MessageType } from './protobuf/codec.js';
import { toMetadata, toStatus } from './status.js';
import { WithheldBody } from './withheld-body.js';

/** What HTTP/2 lets a caller send on a stream that is not being read. */
const WINDOW_BYTES = 64 * 1024;
/** How much of a stream may wait in the socket before its events wait in the engine. */
const MAX_UNSENT_BYTES = 64 * 1024;
const ignore = () => {};

/** The agents whose guards have asked for a call's message. */
const guardsReadBody = new WeakSet<Gateway>();

/** One method of one package. */
export interface Method extends Target {
  path: string;
  request: MessageType;
  response: MessageType;
}

/**
 * Serves one call: bytes to an operation, and its result back. It is an interceptor, and the
 * handler behind it is never reached. grpc-js keeps the headers, the deadline and the status.
 */
export class MethodCall extends ServerInterceptingCall implements Outlet {
  private readonly departure = new Departure();
  private readonly ip: string;
  private readonly memory: CallMemory;
  private readonly flow: Outflow;
  private call: CallStream | undefined;
  private exchange: StandIn | undefined;
  private status: Pick<StatusObject, 'code' | 'details'> = { code: status.OK, details: 'OK' };

  constructor(
    private readonly wire: ServerInterceptingCallInterface,
    private readonly gateway: Gateway,
    private readonly method: Method,
  ) {
    super(wire);
    this.ip = wire.getPeer().replace(/:\d+$/, '');
    this.memory = gateway.memoryFor(this.ip);
    this.flow = new Outflow(this, this.memory, gateway.settings.limits);
  }

  override start(): void {
    this.wire.start({
      onReceiveMetadata: (metadata) => void this.serve(metadata),
      onReceiveMessage: ignore,
      onReceiveHalfClose: ignore,
      // grpc-js calls this once for every call, also for one that ended well.
      onCancel: () => {
        this.flow.close();
        this.departure.settle('gone');
        this.memory.free();
        // A caller that is still sending would keep the stream, and its place on the connection.
        const stream = this.call?.stream;
        if (stream && !stream.readableEnded) setImmediate(() => stream.close());
      },
    });
  }

  write(chunk: Chunk): boolean {
    const { stream } = this.call!;
    // At its deadline grpc-js ends a call by itself.
    if (!stream.writable) return false;
    return stream.write(chunk) || stream.writableLength < MAX_UNSENT_BYTES;
  }

  end(last?: Chunk): boolean {
    if (last) this.write(last);
    this.departure.settle('answered');
    this.wire.sendStatus(this.status);
    return false;
  }

  drop(): void {
    this.call?.stream.close(constants.NGHTTP2_ENHANCE_YOUR_CALM);
  }

  private async serve(metadata: Metadata): Promise<void> {
    const { gateway, memory, method } = this;
    const { operation, dialect, response } = method;
    // The operation keeps the request, also after its caller has gone.
    memory.retain();
    try {
      this.call = takeStream(this.wire);
      memory.request.require(WINDOW_BYTES);
      const [caller, { request, response: fromGuards }] = await this.receive(metadata);
      const result = await gateway.invoke(
        operation,
        dialect.params(operation, request.body),
        caller,
      );

      const headers = fromGuards.getHeaders();
      if (caller.extensions.length > 0) {
        const name = caller.version === '1.0' ? 'a2a-extensions' : 'x-a2a-extensions';
        headers[name] = caller.extensions.join(', ');
      }
      this.call.stream.on('drain', () => this.flow.resume());
      if (result instanceof EventStream) {
        this.wire.sendMetadata(toMetadata(headers));
        return this.pipe(result);
      }
      const answer = encode(response, dialect.result(operation as UnaryOperation, result));
      memory.reserveReply(answer.length, changedBy({ call: caller, target: method, result }));
      this.wire.sendMetadata(toMetadata(headers));
      this.flow.end(frame([answer]));
    } catch (thrown) {
      this.refuse(thrown, this.exchange);
    } finally {
      memory.free();
    }
  }

  /**
   * Authenticates the call by its metadata, and only then reads its message. But no guard may judge
   * a message that is not there: if one asks for it, the message is read, and the guards start
   * again. From then on, this agent's messages are read first.
   */
  private async receive(metadata: Metadata): Promise<[AuthenticatedCall, StandIn]> {
    const { gateway, memory } = this;
    let exchange = this.standIn(metadata);
    const version = this.negotiate(exchange);
    let caller: AuthenticatedCall | undefined;
    if (!guardsReadBody.has(gateway)) {
      const body = new WithheldBody(exchange.request);
      try {
        caller = await gateway.authenticate(exchange, version, memory);
      } catch (refusal) {
        if (!body.wasWanted) throw refusal;
      }
      if (body.wasWanted) {
        guardsReadBody.add(gateway);
        [caller, exchange] = [undefined, this.standIn(metadata)];
      }
    }
    const { limits } = gateway.settings;
    const bytes = await readMessage(this.call!, memory.request, limits);
    try {
      exchange.request.body = decode(this.method.request, bytes, limits, memory.request);
    } catch (refusal) {
      memory.dropRequest();
      throw refusal;
    }
    memory.carrier = exchange.request;
    return [caller ?? (await gateway.authenticate(exchange, version, memory)), exchange];
  }

  /** The package decides the version, but a header must not name one that is not served. */
  private negotiate({ request }: StandIn): ProtocolVersion {
    const { version } = this.method.dialect;
    const requested = request.headers['a2a-version'] as string | undefined;
    if (requested) this.gateway.negotiate(requested, version);
    return this.gateway.negotiate(undefined, version);
  }

  private standIn(metadata: Metadata): StandIn {
    const host = this.wire.getHost();
    const headers: Record<string, string> = {};
    for (const [name, values] of Object.entries(metadata.toJSON())) {
      if (!name.endsWith('-bin')) headers[name] = values.join(', ');
    }
    headers.host = host;
    this.exchange = standIn({
      transport: 'GRPC',
      url: this.method.path,
      origin: `http://${host}`,
      headers,
      ip: this.ip,
      departure: this.departure,
      // grpc-js tells of a client's certificate from version 1.14, and only of one that it verified.
      certificate: () => this.wire.getAuthContext?.().sslPeerCertificate,
    });
    return this.exchange;
  }

  private pipe(stream: EventStream): void {
    const { flow } = this;
    const encoder = new EventMessages(this.method.dialect, this.method.response);
    this.departure.listen(() => stream.close());
    flow.whenRoom(() => stream.resume());
    stream.pipe({
      write: (events, final) => {
        try {
          const messages = events.map((event, index) =>
            encoder.of(event, final && index === events.length - 1),
          );
          return flow.writeEvents(frame(messages), events[0]?.response);
        } catch (thrown) {
          // The caller is the engine, which writes to the task's other readers next.
          stream.close();
          this.refuse(thrown);
          return false;
        }
      },
      end: (error) => (error ? this.refuse(error) : flow.end()),
    });
  }

  private refuse(thrown: unknown, exchange?: StandIn): void {
    const { error, headers } = this.gateway.refusal(thrown, exchange);
    const metadata = toMetadata({ ...exchange?.response.getHeaders(), ...headers });
    this.status = toStatus(error, this.method.dialect.version, metadata);
    this.flow.end();
  }
}
