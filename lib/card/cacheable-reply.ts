import { createHash } from 'node:crypto';
import type { DocumentReply } from './public-document.js';

const MAX_AGE_SECONDS = 300;

/** Serialises a document with the headers that let clients keep it and revalidate it. */
export function cacheableReply(
  document: object,
  cache: 'public' | 'private',
  headers: Record<string, string> = {},
): DocumentReply {
  const body = JSON.stringify(document);
  return {
    body,
    headers: {
      'content-type': 'application/json',
      'cache-control': `${cache}, max-age=${MAX_AGE_SECONDS}`,
      etag: `"${createHash('sha256').update(body).digest('base64url').slice(0, 27)}"`,
      // Documents change only with the app, so none is newer than the process.
      'last-modified': new Date(performance.timeOrigin).toUTCString(),
      ...headers,
    },
  };
}
