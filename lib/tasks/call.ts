import type { ProtocolVersion } from '../protocol/types.js';
import type { RequestMemory } from './memory-budget.js';

/** An authenticated call, as the engine sees it. */
export interface Call {
  /** Whose tasks the call can reach; `undefined` for an anonymous caller. */
  readonly owner: string | undefined;
  /** What the guards put on the request. It is never stored. */
  readonly user: unknown;
  /** What of the user may be stored, for workers and retries. */
  readonly storedUser: unknown;
  /** The caller's IP address, if it is known. It is never stored. */
  readonly address?: string;
  /** A call from the app's own code has none. */
  readonly memory?: RequestMemory;
  /** The names of the request's headers. */
  readonly headerNames: string[];
  readonly version: ProtocolVersion;
  /** The declared extensions that the caller activated. */
  readonly extensions: readonly string[];
  /** The `Last-Event-ID` header. */
  readonly lastEventId: string | undefined;
  /** Tells that a blocking send can no longer be refused, and now waits for its task or its reply. */
  accepted?(taskId?: string): void;
  /** Calls `listener` if the caller goes away before the answer. */
  onDisconnect(listener: () => void): void;
}
