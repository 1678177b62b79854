import type { IncomingMessage } from 'node:http';
import {
  A2AError,
  ERROR_CODES,
  type ErrorReason,
  type FieldViolation,
} from '../protocol/errors.js';

/** A JSON-RPC error, a `google.rpc.Status`, or whatever a proxy sent in their place. */
interface WireError {
  code?: unknown;
  message?: unknown;
  data?: unknown;
  details?: unknown;
}

interface WireDetail {
  reason?: string;
  metadata?: Record<string, string>;
  fieldViolations?: FieldViolation[];
  retryDelay?: string;
}

const REASON_BY_STATUS: Partial<Record<number, ErrorReason>> = {
  400: 'INVALID_REQUEST',
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  408: 'UNAVAILABLE',
  413: 'PAYLOAD_TOO_LARGE',
  429: 'RESOURCE_EXHAUSTED',
  500: 'INTERNAL_ERROR',
  502: 'UNAVAILABLE',
  503: 'UNAVAILABLE',
  504: 'UNAVAILABLE',
};

/** JSON-RPC's code for any error that a server defines. Alone it tells no reason. */
const SERVER_ERROR = -32000;

const REASONS = Object.keys(ERROR_CODES) as ErrorReason[];

/** The refusal in an error body of any binding and version. `response` is one that was not 2xx. */
export function refusal(agent: string, body: unknown, response?: IncomingMessage): A2AError {
  const status = response?.statusCode;
  const inner = (body as { error?: unknown } | null | undefined)?.error;
  const error = ((typeof inner === 'object' ? inner : body) ?? {}) as WireError;
  const details = [error.data ?? error.details].flat() as (WireDetail | null | undefined)[];
  const detail = <K extends keyof WireDetail>(key: K) => details.find((one) => one?.[key])?.[key];

  const reason =
    REASONS.find((known) => known === detail('reason')) ??
    REASONS.find((known) => error.code !== SERVER_ERROR && ERROR_CODES[known][0] === error.code) ??
    (status ? (REASON_BY_STATUS[status] ?? 'INVALID_AGENT_RESPONSE') : 'INTERNAL_ERROR');
  const message =
    typeof error.message === 'string'
      ? error.message
      : `Agent "${agent}" answered with ${status ? `HTTP ${status}` : 'an error'}`;
  const whose = `Agent "${agent}" refused the call, so check its headers option: `;
  const isOwnCredential = reason === 'UNAUTHENTICATED' || reason === 'PERMISSION_DENIED';
  const delay = Number.parseFloat(detail('retryDelay') ?? response?.headers['retry-after'] ?? '');
  return new A2AError(reason, isOwnCredential ? whose + message : message, {
    httpStatus: status,
    metadata: detail('metadata'),
    violations: detail('fieldViolations'),
    retryAfterSeconds: delay >= 0 ? delay : undefined,
    cause: body,
  });
}

/** The agent answered, with something that cannot be used. */
export function invalidAnswer(agent: string, what: string, cause?: unknown): A2AError {
  return new A2AError('INVALID_AGENT_RESPONSE', `Agent "${agent}" ${what}`, { cause });
}

/** A card or a redirect leads somewhere that the app has not allowed. */
export function foreignOrigin(agent: string, what: string, url: URL): A2AError {
  const remedy = 'which is not the origin of its url; if you trust it, add it to allowedOrigins';
  return invalidAnswer(agent, `${what} ${url.origin}, ${remedy}`);
}

/** Whether the same call may succeed a little later. */
export function isPassing(error: unknown): error is A2AError {
  return hasReason(error, 'UNAVAILABLE', 'RESOURCE_EXHAUSTED');
}

/** Whether this is a refusal for one of these reasons. */
export function hasReason(error: unknown, ...reasons: ErrorReason[]): error is A2AError {
  return error instanceof A2AError && reasons.includes(error.reason);
}
