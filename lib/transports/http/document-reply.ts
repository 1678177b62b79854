import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import type { DocumentReply, PublicDocument } from '../../card/public-document.js';
import type { Reply } from './reply.js';

/** What lets pages of any origin read a public document. */
export const CORS_HEADERS = {
  'access-control-allow-origin': '*',
  'access-control-expose-headers': 'ETag',
};

/** A rendered document, or 304 if the caller has it already. */
export function documentReply(
  document: PublicDocument,
  { status = 200, headers: own, body }: DocumentReply,
  request: IncomingHttpHeaders,
): Reply {
  const headers: OutgoingHttpHeaders = { ...(document.cors && CORS_HEADERS), ...own };
  if (status !== 200 || !isFresh(request, own)) return { status, headers, body };
  delete headers['content-type'];
  return { status: 304, headers };
}

/** The answer to a browser's preflight for a public document. */
export function preflightReply(request: IncomingHttpHeaders): Reply {
  const headers = {
    ...CORS_HEADERS,
    'access-control-allow-methods': 'GET, HEAD',
    'access-control-allow-headers': request['access-control-request-headers'] ?? 'A2A-Version',
    'access-control-max-age': '86400',
    vary: 'Access-Control-Request-Headers',
  };
  return { status: 204, headers };
}

/** RFC 9110: tags compare weakly, and dates count only for a caller that sent no tag. */
function isFresh(request: IncomingHttpHeaders, own: DocumentReply['headers']): boolean {
  const opaque = (tag: string) => tag.trim().replace(/^W\//, '');
  const tags = request['if-none-match']?.split(',').map(opaque);
  if (tags) return tags.includes('*') || (!!own.etag && tags.includes(opaque(own.etag)));
  return Date.parse(own['last-modified'] ?? '') <= Date.parse(request['if-modified-since'] ?? '');
}
