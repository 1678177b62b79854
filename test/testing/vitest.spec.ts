import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

it('the testing entry works under vitest', async () => {
  const args = [
    'node_modules/vitest/vitest.mjs',
    'run',
    '--config',
    'test/testing/vitest.config.js',
    '--reporter',
    'json',
  ];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  expect(JSON.parse(stdout)).toMatchObject({ success: true, numPassedTests: 4, numFailedTests: 0 });
}, 120_000);
