import type { Operation, UnaryOperation, UnaryResults } from './requests.js';
import type { ProtocolVersion, StreamResponse } from './types.js';

/** One JSON spelling of the protocol, translated to and from the 1.0 shape at the edge. */
export interface Dialect {
  readonly version: ProtocolVersion;
  /** Reshapes parameters to 1.0. Validation comes afterwards, and is the same for all dialects. */
  params(operation: Operation, params: unknown): unknown;
  /** Spells a result. It never changes its argument, which other calls may share. */
  result<O extends UnaryOperation>(operation: O, result: UnaryResults[O]): unknown;
  /** Spells a stream's event. `final` tells that the stream closes after it. */
  event(event: StreamResponse, final: boolean): unknown;
}

/** A2A 1.0, which is the shape used inside. */
export const V1: Dialect = {
  version: '1.0',
  params: (_operation, params) => params,
  result: (_operation, result) => result,
  event: (event) => event,
};
