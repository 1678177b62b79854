import type {
  Metadata,
  sendUnaryData,
  ServerUnaryCall,
  ServerWritableStream,
  StatusObject,
} from '@grpc/grpc-js';
import { type StandIn, standIn } from '../../auth/exchange.js';
import type { Dialect } from '../../protocol/dialect.js';
import type { Operation, UnaryOperation } from '../../protocol/requests.js';
import type { EventStream } from '../../tasks/event-stream.js';
import type { Gateway, OperationResult } from '../gateway-contract.js';
import type { Batch } from './batching-call.js';
import { decode, encode, type MessageType } from './protobuf/codec.js';
import { toMetadata, toStatus } from './status.js';

/** How much of a stream may wait in the socket before its events wait in the engine. */
const MAX_UNSENT_BYTES = 256 * 1024;

type UnaryCall = ServerUnaryCall<Buffer, Batch>;
type StreamingCall = ServerWritableStream<Buffer, Batch>;

/** One method of one package. */
export interface Method {
  path: string;
  operation: Operation;
  dialect: Dialect;
  request: MessageType;
  response: MessageType;
}

/** Serves one call of a method: bytes to an operation, and its result back. */
export class MethodCall {
  private exchange: StandIn | undefined;
  private answered = false;

  constructor(
    private readonly gateway: Gateway,
    private readonly method: Method,
  ) {}

  async unary(call: UnaryCall, respond: sendUnaryData<Batch>): Promise<void> {
    const { operation, dialect, response } = this.method;
    try {
      const result = await this.invoke(call, operation as UnaryOperation);
      respond(null, {
        messages: [encode(response, dialect.result(operation as UnaryOperation, result))],
      });
    } catch (thrown) {
      respond(this.refusal(thrown));
    }
  }

  async streaming(call: StreamingCall): Promise<void> {
    try {
      this.pipe((await this.invoke(call, this.method.operation)) as EventStream, call);
    } catch (thrown) {
      call.emit('error', this.refusal(thrown));
    }
  }

  private async invoke<O extends Operation>(
    call: UnaryCall | StreamingCall,
    operation: O,
  ): Promise<OperationResult<O>> {
    const { gateway } = this;
    const { dialect, request } = this.method;
    const body = decode(request, call.request, gateway.settings.limits);
    const exchange = (this.exchange = this.standIn(call, body));
    // The package decides the version, but a header must not name one that is not served.
    const requested = exchange.request.headers['a2a-version'] as string | undefined;
    if (requested) gateway.negotiate(requested, dialect.version);
    const version = gateway.negotiate(undefined, dialect.version);
    const caller = await gateway.authenticate(exchange, version);
    try {
      const result = await gateway.invoke(operation, dialect.params(operation, body), caller);
      const headers = exchange.response.getHeaders();
      if (caller.extensions.length > 0) {
        const name = version === '1.0' ? 'a2a-extensions' : 'x-a2a-extensions';
        headers[name] = caller.extensions.join(', ');
      }
      call.sendMetadata(toMetadata(headers));
      return result;
    } finally {
      this.answered = true;
    }
  }

  private standIn(call: UnaryCall | StreamingCall, body: unknown): StandIn {
    const host = call.getHost();
    const exchange = standIn({
      transport: 'GRPC',
      url: this.method.path,
      origin: `http://${host}`,
      headers: { ...toHeaders(call.metadata), host },
      body,
      ip: call.getPeer().replace(/:\d+$/, ''),
    });
    exchange.onDisconnect = (listener) => {
      // grpc-js also reports a call that ended well as cancelled.
      if (call.cancelled) listener();
      else call.once('cancelled', () => this.answered || listener());
    };
    return exchange;
  }

  private pipe(stream: EventStream, call: StreamingCall): void {
    if (call.cancelled) return stream.close();
    call.once('cancelled', () => stream.close());
    const { dialect, response } = this.method;
    const fail = (thrown: unknown) => void call.emit('error', this.refusal(thrown));
    let unsent = 0;
    stream.pipe({
      write: (events, final) => {
        const last = final ? events.length - 1 : -1;
        let messages: Buffer[];
        try {
          messages = events.map((event, index) =>
            encode(response, dialect.event(event.response, index === last)),
          );
        } catch (thrown) {
          // The caller is the engine, which writes to the task's other readers next.
          stream.close();
          fail(thrown);
          return false;
        }
        const bytes = messages.reduce((sum, message) => sum + message.length, 0);
        const onSent = () => {
          unsent -= bytes;
          if (unsent < MAX_UNSENT_BYTES) stream.resume();
        };
        unsent += bytes;
        call.write({ messages, onSent });
        return unsent < MAX_UNSENT_BYTES;
      },
      end: (error) => (error ? fail(error) : call.end()),
    });
  }

  private refusal(thrown: unknown): StatusObject {
    const { error, headers } = this.gateway.refusal(thrown);
    const metadata = toMetadata({ ...this.exchange?.response.getHeaders(), ...headers });
    return toStatus(error, this.method.dialect.version, metadata);
  }
}

/** Text metadata as HTTP headers, where a repeated name is one list. */
function toHeaders(metadata: Metadata): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const [name, values] of Object.entries(metadata.toJSON())) {
    if (!name.endsWith('-bin')) headers[name] = values.join(', ');
  }
  return headers;
}
