// Builds lib/ as ESM and as CommonJS: each format alone breaks under some Nest user's jest.
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const tscPath = createRequire(import.meta.url).resolve('typescript/bin/tsc');

function tsc(...flags) {
  execFileSync(process.execPath, [tscPath, '-p', 'tsconfig.build.json', ...flags], {
    stdio: 'inherit',
  });
}

rmSync('dist', { recursive: true, force: true });
tsc();
tsc('--outDir', 'dist/cjs', '--module', 'commonjs', '--moduleResolution', 'bundler');
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
