import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';

function tsc(project: string, outDir: string): void {
  const flags = ['-p', project, '--outDir', outDir, '--declaration', 'false'];
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...flags], {
    stdio: 'inherit',
  });
}

/**
 * Builds the package and the measured processes into a folder that lasts for this run. There
 * `a2a-nest` resolves through `exports` to the built code, as it does for users.
 */
export function build(): string {
  mkdirSync('build', { recursive: true });
  const folder = mkdtempSync('build/bench-');
  process.on('exit', () => rmSync(folder, { recursive: true }));

  cpSync('package.json', join(folder, 'package.json'));
  tsc('tsconfig.build.json', join(folder, 'dist/esm'));
  tsc('test/bench/processes', join(folder, 'processes'));
  return folder;
}
