import { exec } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { spawnScript } from '../support/spawn-script.js';
import { examples } from './pages.js';

describe("the README's first screen", () => {
  it('shows the greeter sample', () => {
    expect(examples('README.md')[0].code).toBe(readFileSync('sample/greeter/main.ts', 'utf8'));
  });

  it('has a curl command that streams its answer', async () => {
    const [command] = /^curl [^`]+/m.exec(readFileSync('README.md', 'utf8'));
    const greeter = spawnScript('sample/greeter/main.ts', { env: { PORT: '0' } });
    const [origin] = await greeter.waitFor(/http:\/\/127\.0\.0\.1:\d+/);
    const { stdout } = await promisify(exec)(command.replace('http://127.0.0.1:3000', origin));
    expect(stdout).toMatch(/"Hello, "[^]*\ndata: [^]*"Ada!"[^]*TASK_STATE_COMPLETED/);
  }, 60_000);
});
