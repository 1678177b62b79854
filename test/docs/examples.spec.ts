import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { examples, pages } from './pages.js';

const WRONG_EXAMPLE = "import { A2AModule } from 'a2a-nest';\nA2AModule.forRoot(42);\n";

const TSCONFIG = {
  extends: '../../tsconfig.json',
  compilerOptions: { moduleDetection: 'force', declaration: false, types: ['node', 'jest'] },
  include: ['.'],
};

describe('the TypeScript examples in the docs', () => {
  let folder;
  let errors;

  beforeAll(() => {
    // Inside the project, so that the examples find its packages.
    mkdirSync('build', { recursive: true });
    folder = mkdtempSync('build/docs-');
    writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(TSCONFIG));
    writeFileSync(join(folder, 'wrong.ts'), WRONG_EXAMPLE);
    for (const page of pages) {
      mkdirSync(join(folder, page), { recursive: true });
      for (const { code, line } of examples(page)) {
        // Padded, so that the compiler's line numbers are the page's.
        writeFileSync(join(folder, page, `${line}.ts`), '\n'.repeat(line) + code);
      }
    }

    const tsc = resolve('node_modules/typescript/bin/tsc');
    const { stdout } = spawnSync(process.execPath, [tsc], { cwd: folder, encoding: 'utf8' });
    errors = stdout.split(/\n(?! )/).filter(Boolean);
  }, 180_000);

  afterAll(() => rmSync(folder, { recursive: true }));

  it.each(pages.filter((page) => examples(page).length > 0))('compile in %s', (page) => {
    expect(errors.filter((error) => error.startsWith(`${page}/`))).toEqual([]);
  });

  it('are checked against the real types, which refuse a wrong one', () => {
    const elsewhere = errors.filter((error) => !pages.some((page) => error.startsWith(`${page}/`)));
    expect(elsewhere).toEqual([expect.stringMatching(/^wrong\.ts\(2,\d+\): error TS2/)]);
  });
});
