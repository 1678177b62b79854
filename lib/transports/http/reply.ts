import type { OutgoingHttpHeaders } from 'node:http';
import type { EventSource } from './server-sent-events.js';

/** An answer, for a host to write. */
export interface Reply {
  readonly status: number;
  /** With lower-case names. The host may add to them. */
  readonly headers: OutgoingHttpHeaders;
  readonly body?: string | readonly (string | Buffer)[];
  /** In place of a body. The host must start it or close it. */
  readonly events?: EventSource;
}
