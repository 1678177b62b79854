import semver from 'semver';

/** The notes under one heading of a changelog. */
export interface Entry {
  /** A version, or `unreleased`. */
  version: string;
  /** The lines that are not blank, sub-headings included. */
  lines: string[];
}

const HEADING = /^ {0,3}#{1,6}\s/;
const UNDERLINE = /^(={3,}|-{3,})\s*$/;
const LINK_DEFINITION = /^\[[^\]]+\]:/;

/** The entries of a Markdown changelog, in the order in which they are written. */
export function parseChangelog(markdown: string): Entry[] {
  const entries: Entry[] = [];
  const lines = markdown.split(/\r?\n/);
  for (const [index, line] of lines.entries()) {
    const isHeading = HEADING.test(line) || UNDERLINE.test(lines[index + 1] ?? '');
    const version = isHeading ? versionIn(line) : undefined;
    if (version) entries.push({ version, lines: [] });
    else if (line.trim() && !UNDERLINE.test(line) && !LINK_DEFINITION.test(line)) {
      entries.at(-1)?.lines.push(line.trim());
    }
  }
  return entries;
}

/** Whether an entry says anything beyond its sub-headings. */
export function hasNotes({ lines }: Entry): boolean {
  return lines.some((line) => !HEADING.test(line));
}

function versionIn(heading: string): string | undefined {
  for (const word of heading.split(/[\s#*`[\]()@:,/]+/)) {
    if (/^unreleased$/i.test(word)) return 'unreleased';
    const version = semver.valid(word.replace(/^v\.|\.$/g, ''));
    if (version) return version;
  }
  return undefined;
}
