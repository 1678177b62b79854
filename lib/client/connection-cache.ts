import { AgentRequest } from './agent-request.js';
import type { AgentSettings, CallOptions } from './client-options.js';
import { Connection } from './connection.js';
import { isPassing } from './remote-errors.js';

/** How long an expired card serves after a failed attempt to replace it. */
const STALE_MS = 5_000;

/** Keeps the connection made from a card for `cardTtlMs`. Callers share one fetch of the card. */
export class ConnectionCache {
  private current: Connection | undefined;
  private expires = 0;
  private opening: Promise<Connection> | undefined;

  constructor(private readonly settings: AgentSettings) {}

  async get(options: CallOptions): Promise<Connection> {
    if (this.current && Date.now() < this.expires) return this.current;
    // The fetch is shared, so one caller's signal and time-out end that caller's wait only.
    const request = new AgentRequest(this.settings, options);
    this.opening ??= this.open().finally(() => (this.opening = undefined));
    return request.waitFor(this.opening).finally(() => request.close());
  }

  private async open(): Promise<Connection> {
    try {
      this.current = await Connection.open(this.settings);
      this.expires = Date.now() + this.settings.cardTtlMs;
    } catch (error) {
      if (!this.current || !isPassing(error)) throw error;
      this.expires = Date.now() + Math.min(STALE_MS, this.settings.cardTtlMs);
    }
    return this.current;
  }
}
