import { checkChangelog } from './changelog-checks.js';
import { checkDependencies, checkManifest } from './manifest-checks.js';
import { toMarkdown, toReport } from './report.js';

const SOUND = {
  name: '@acme/ui',
  version: '1.2.0',
  license: 'MIT',
  description: 'UI',
  repository: 'acme/ui',
  exports: './index.js',
};

const faults = (findings) =>
  findings
    .filter(({ outcome }) => outcome !== 'passed')
    .map(({ check, outcome }) => `${outcome}: ${check}`);

it.each([
  [{}, []],
  [{ name: 'Not A Name' }, ['blocker: name']],
  [{ version: '1.2' }, ['blocker: version']],
  [{ version: 1 }, ['blocker: version']],
  [{ private: true, license: undefined }, ['blocker: public', 'blocker: license']],
  [{ exports: undefined }, ['warning: entry point']],
  [{ dependencies: { a: '^1.0.0', b: 'npm:c@2' }, devDependencies: { d: 'file:../d' } }, []],
  [{ dependencies: { a: '../a' } }, ['blocker: installable']],
  [{ optionalDependencies: { a: '>=1' } }, ['warning: bounded ranges']],
])('a manifest with %j has the faults %j', (change, expected) => {
  const manifest = { ...SOUND, ...change };
  expect(faults([...checkManifest(manifest), ...checkDependencies(manifest)])).toEqual(expected);
});

it.each([
  ['1.2.0', '## [Unreleased]\n## [1.2.0] - 2026-01-05\n### Added\n- A\n## [1.1.0]\n- B', []],
  ['1.2.0', 'v1.2.0 / 2026-01-05\n======\n* A', []],
  ['1.2.0', '## **1.2.0**\n- A', []],
  ['1.2.0', '## v.1.2.0.\n- A', []],
  ['1.2.0', '## 1.1.0\n- Prepares 1.2.0', ['blocker: release notes']],
  ['1.2.0', '## 1.2.0\n### Fixed\n\n[1.2.0]: https://example.com', ['blocker: release notes']],
  ['1.2.0', '## Unreleased\n- A\n## 1.2.0\n- B', ['warning: nothing pending']],
  ['1.2.0', '## 1.3.0\n- A\n## 1.2.0\n- B', ['warning: latest']],
  ['1.2.0', '## 1.2.0\n### Removed\n- A\n## 1.1.0\n- B', ['blocker: version step']],
  ['1.2.0', '## 1.2.0\n- A non-breaking change\n## 1.1.0\n- B', []],
  ['1.1.1', '## 1.1.1\n- Add A\n## 1.1.0\n- B', ['warning: version step']],
  ['0.3.0', '## 0.3.0\n- BREAKING: A\n## 0.2.0\n- B', []],
  ['2.0.0', '## 2.0.0\n- BREAKING: A\n## 2.0.0-rc.1\n- B\n## 1.0.0\n- C', []],
])('version %s with the changelog %j has the faults %j', (version, changelog, expected) => {
  expect(faults(checkChangelog({ version }, changelog))).toEqual(expected);
});

it('keeps a submitted name from becoming Markdown', () => {
  const manifest = { ...SOUND, name: '`\n# [a](b)' };
  const [title] = toMarkdown(toReport(manifest, checkManifest(manifest))).split('\n');
  expect(title).toBe('# ` # [a](b)` `1.2.0` is not ready to release');
});
