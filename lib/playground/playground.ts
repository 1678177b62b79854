import { createHash } from 'node:crypto';
import type { DocumentReply, PublicDocument } from '../card/public-document.js';
import { assets } from './assets.generated.js';

// Trusted Types with no policy make the browser refuse every way of turning a string into markup.
const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  'img-src data:',
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

/** The playground's page, script and style sheet, below the agent's path. */
export function playgroundDocuments(): PublicDocument[] {
  const script = reply('text/javascript', assets.script);
  const style = reply('text/css', assets.style);
  return [
    document('/playground', ({ basePath }) => reply('text/html', page(basePath))),
    document('/playground/script.js', () => script),
    document('/playground/style.css', () => style),
  ];
}

function document(path: string, render: PublicDocument['render']): PublicDocument {
  return { path, atRoot: false, cors: false, render };
}

// A global prefix may hold a route parameter, so a caller can have chosen a part of the path.
function page(basePath: string): string {
  const escaped = basePath.replace(/["&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  return assets.page.replaceAll('{{basePath}}', () => escaped);
}

function reply(mediaType: string, body: string): DocumentReply {
  return {
    body,
    headers: {
      'content-type': `${mediaType}; charset=utf-8`,
      'content-security-policy': CONTENT_SECURITY_POLICY,
      'x-content-type-options': 'nosniff',
      'referrer-policy': 'no-referrer',
      'cache-control': 'no-cache',
      etag: `"${createHash('sha256').update(body).digest('base64url')}"`,
    },
  };
}
