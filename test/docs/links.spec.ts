import { existsSync } from 'node:fs';
import { posix } from 'node:path';
import { anchors, pages, relativeLinks } from './pages.js';

function resolveLink(page, link) {
  const [path, anchor] = link.split('#');
  return { file: path ? posix.join(posix.dirname(page), decodeURI(path)) : page, anchor };
}

function leadsSomewhere(page, link) {
  const { file, anchor } = resolveLink(page, link);
  return existsSync(file) && (!anchor || !file.endsWith('.md') || anchors(file).includes(anchor));
}

describe('the links in the docs', () => {
  it.each(pages)('lead to files and headings that exist, from %s', (page) => {
    expect(relativeLinks(page).filter((link) => !leadsSomewhere(page, link))).toEqual([]);
  });

  it('lead from the README to every page', () => {
    const linked = relativeLinks('README.md').map((link) => resolveLink('README.md', link).file);
    expect(pages.filter((page) => page.startsWith('docs/') && !linked.includes(page))).toEqual([]);
  });
});
