import { withDataAsText } from '../../protocol/delivery.js';
import type { Dialect } from '../../protocol/dialect.js';
import type { StreamResponse } from '../../protocol/types.js';

/** What a buffered event costs in memory beside its content. */
const OVERHEAD_BYTES = 64;

/** One event on its way to clients. All readers of a task share it, so nothing may change it. */
export class StreamEvent {
  /** Roughly the memory that it holds. */
  readonly bytes: number;
  private dialect: Dialect | undefined;
  private text = '';

  constructor(
    /** The event's number in its task, which is the SSE `id`. A direct message has none. */
    readonly seq: number | undefined,
    readonly response: StreamResponse,
    contentBytes = 0,
    /** Whether it only appends text to an artifact. */
    readonly isChunk = false,
  ) {
    this.bytes = contentBytes + OVERHEAD_BYTES;
  }

  /** The event for a reader that takes text, and no data. */
  withDataAsText(): StreamEvent {
    if (this.isChunk) return this;
    return new StreamEvent(this.seq, withDataAsText(this.response), this.bytes - OVERHEAD_BYTES);
  }

  /** The event as JSON, serialised once for all readers of a dialect. */
  json(dialect: Dialect, final: boolean): string {
    if (final) return JSON.stringify(dialect.event(this.response, true));
    if (this.dialect !== dialect) {
      this.text = JSON.stringify(dialect.event(this.response, false));
      this.dialect = dialect;
    }
    return this.text;
  }
}
