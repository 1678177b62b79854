import { readdirSync, readFileSync } from 'node:fs';

const FENCED = /^([ \t]*)(`{3,})(\w*).*\n([\s\S]*?)^\1\2$/gm;

/** Every page of the manual, as a path from the project's root. */
export const pages = [
  ...readdirSync('.'),
  ...readdirSync('docs', { recursive: true }).map((name) => `docs/${name}`),
].filter((path) => path.endsWith('.md'));

const read = (page) => readFileSync(page, 'utf8');
const prose = (page) => read(page).replace(FENCED, '');

/** A page's TypeScript examples, each with the line that its fence is on. */
export function examples(page) {
  const text = read(page);
  return [...text.matchAll(FENCED)]
    .filter((match) => ['ts', 'typescript'].includes(match[3]))
    .map((match) => ({ code: match[4], line: text.slice(0, match.index).split('\n').length }));
}

/** The targets of a page's links and images that name no scheme. */
export function relativeLinks(page) {
  const text = prose(page).replace(/`[^`\n]*`/g, '');
  return [...text.matchAll(/\]\(([^)\s]+)|\b(?:src|srcset|href)="([^"]+)"/g)]
    .map((match) => match[1] ?? match[2])
    .filter((target) => !URL.canParse(target));
}

/** The anchors that GitHub gives a page's headings. */
export function anchors(page) {
  return [...prose(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );
}
