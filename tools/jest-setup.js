import { execFileSync } from 'node:child_process';

export default function packPlayground() {
  execFileSync(process.execPath, ['lib/playground/build.mjs'], { stdio: 'inherit' });
}
