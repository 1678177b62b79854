import { Observable } from 'rxjs';
import type { StreamResponse } from '../protocol/types.js';

type Source<T> = (signal: AbortSignal | undefined) => AsyncIterable<T>;

/**
 * An Observable that `for await` can read too, with back-pressure. It is cold: each reader makes
 * the call anew. Leaving closes the connection, and the remote task goes on.
 */
export class AgentStream<T = StreamResponse> extends Observable<T> implements AsyncIterable<T> {
  constructor(
    private readonly open: Source<T>,
    private readonly signal?: AbortSignal,
  ) {
    super((subscriber) => {
      const reading = new AbortController();
      const abort = () => reading.abort(signal?.reason);
      const read = async () => {
        signal?.throwIfAborted();
        signal?.addEventListener('abort', abort);
        for await (const value of open(reading.signal)) subscriber.next(value);
      };
      read().then(
        () => subscriber.complete(),
        (error: unknown) => subscriber.error(error),
      );
      return () => {
        signal?.removeEventListener('abort', abort);
        abort();
      };
    });
  }

  [Symbol.asyncIterator](): AsyncIterator<T> {
    return this.open(this.signal)[Symbol.asyncIterator]();
  }
}
