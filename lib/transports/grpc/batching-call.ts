import {
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
  type ServerInterceptor,
  status,
} from '@grpc/grpc-js';
import { A2AError } from '../../protocol/errors.js';
import { toStatus } from './status.js';

/** What a handler writes: encoded messages that belong in one socket write. */
export interface Batch {
  messages: Buffer[];
  /** Called once the socket has taken them all. */
  onSent?: () => void;
}

const ignore = () => {};

/**
 * grpc-js waits for the socket to take each message before it sends the next one, or the status.
 * This call sends at once, so they share a write. Streams count their own unsent bytes instead.
 */
class BatchingCall extends ServerInterceptingCall {
  constructor(private readonly wire: ServerInterceptingCallInterface) {
    super(wire);
  }

  override sendMessage({ messages, onSent = ignore }: Batch, callback: () => void): void {
    messages.forEach((message, index) => {
      this.wire.sendMessage(message, index === messages.length - 1 ? onSent : ignore);
    });
    callback();
  }
}

/** The interceptor through which every call runs. */
export function batchingInterceptor(maxBodyBytes: number): ServerInterceptor {
  const tooLarge = new A2AError(
    'PAYLOAD_TOO_LARGE',
    `The request is larger than ${maxBodyBytes} bytes (limits.maxBodyBytes)`,
    { metadata: { limit: 'limits.maxBodyBytes' } },
  );
  return (_method, wire) => {
    // grpc-js refuses a large request by itself, below the interceptors and with no metadata.
    const sendStatus = wire.sendStatus.bind(wire);
    wire.sendStatus = (sent) => {
      const isLimit = sent.code === status.RESOURCE_EXHAUSTED && !sent.metadata;
      sendStatus(isLimit ? toStatus(tooLarge, '1.0') : sent);
    };
    return new BatchingCall(wire);
  };
}
