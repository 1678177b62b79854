import { fileURLToPath } from 'node:url';
import { transform } from '@swc/core';

const lib = fileURLToPath(new URL('../../lib', import.meta.url));
const jsc = {
  target: 'es2022',
  parser: { syntax: 'typescript', decorators: true },
  transform: { legacyDecorator: true, decoratorMetadata: true },
};

export default {
  oxc: false,
  plugins: [
    {
      name: 'swc',
      transform: (code, filename) =>
        filename.endsWith('.ts') ? transform(code, { filename, jsc, swcrc: false }) : null,
    },
  ],
  resolve: {
    alias: [
      { find: /^a2a-nest$/, replacement: `${lib}/index.ts` },
      { find: /^a2a-nest\/(.*)$/, replacement: `${lib}/entries/$1.ts` },
    ],
  },
  test: { globals: true, include: ['test/testing/test-agent.spec.ts'], hookTimeout: 60_000 },
};
