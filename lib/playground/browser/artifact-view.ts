import type { Artifact, Part } from '../../protocol/types.js';
import { button, el, fill } from './dom.js';
import { download, downloadName, partView } from './part-view.js';

/** Parts that read, and are saved, as one: the tokens of a text. */
interface Run {
  readonly first: Part;
  readonly chunks: Part[];
  readonly element: HTMLElement;
}

/** An artifact that grows as its chunks arrive, with a download for each part. */
export class ArtifactView {
  readonly element = el('section', { className: 'artifact' });
  private readonly header = el('header', { className: 'row' });
  private name = 'artifact';
  private lastRun: Run | undefined;

  replace({ name, description, parts }: Artifact): void {
    this.name = name ?? 'artifact';
    this.lastRun = undefined;
    fill(this.header, el('h3', { className: 'spacer' }, name ?? 'Artifact'));
    fill(this.element, this.header, description && el('p', { className: 'hint' }, description));
    for (const part of parts) this.add(part);
  }

  append(parts: Part[], lastChunk = false): void {
    for (const part of parts) {
      const run = this.lastRun;
      if (run && part.text !== undefined && continues(run.first, part)) {
        run.chunks.push(part);
        run.element.append(part.text);
      } else {
        this.add(part);
      }
    }
    if (lastChunk) this.redrawLastRun();
  }

  /** Chunks are added as plain text, since one may end in the middle of a heading. */
  private redrawLastRun(): void {
    const run = this.lastRun;
    if (run?.first.text === undefined) return;
    fill(run.element, ...partView({ ...run.first, text: run.element.textContent }).childNodes);
  }

  private add(part: Part): void {
    // A stream's closing chunk is an empty text.
    if (part.text === '') return;
    const run: Run = { first: part, chunks: [part], element: partView(part) };
    this.lastRun = run;
    this.element.append(run.element);
    if (part.url !== undefined) return;
    const filename = downloadName(part, this.name);
    const save = button(`↓ ${filename}`, () => download(run.chunks, filename));
    save.ariaLabel = `Download ${filename}`;
    this.header.append(save);
  }
}

function continues(first: Part, next: Part): boolean {
  return (
    first.text !== undefined &&
    (next.mediaType ?? first.mediaType) === first.mediaType &&
    (next.filename ?? first.filename) === first.filename
  );
}
