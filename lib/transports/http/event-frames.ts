import type { Dialect } from '../../protocol/dialect.js';
import type { A2AError } from '../../protocol/errors.js';
import type { StreamEvent } from '../../tasks/streams/stream-event.js';
import { MARK, marked } from '../core/chunk-template.js';
import type { Envelope } from '../core/envelope.js';

/** JSON leaves these as they are, but clients that split lines the Unicode way break at them. */
const LINE_BREAKS = /[\u0085\u2028\u2029]/g;
const escape = (mark: string) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`;
const inOneLine = (json: string) => json.replace(LINE_BREAKS, escape);

/** The frame that ends a stream with an error. */
export function errorFrame(envelope: Envelope, error: A2AError): string {
  return `${envelope.errorEvent}data: ${inOneLine(JSON.stringify(envelope.error(error)))}\n\n`;
}

/** Spells the events of one stream as frames of Server-Sent Events. */
export class EventFrames {
  /** The artifact of the latest chunk, and what stands before and after a text of it. */
  private artifactId: string | undefined;
  private head = '';
  private tail = '';

  constructor(
    private readonly dialect: Dialect,
    private readonly envelope: Envelope,
  ) {}

  of(event: StreamEvent, final: boolean): string {
    const { seq, response, isChunk } = event;
    const id = seq === undefined ? '' : `id: ${seq}\n`;
    if (!isChunk || final) return this.frame(id, event.json(this.dialect, final));
    const { artifactId, parts } = response.artifactUpdate!.artifact;
    if (artifactId !== this.artifactId) {
      const json = JSON.stringify(this.dialect.event(marked(response), false));
      [this.head, this.tail] = this.frame('', json).split(`"${MARK}"`) as [string, string];
      this.artifactId = artifactId;
    }
    return id + this.head + inOneLine(JSON.stringify(parts[0]!.text)) + this.tail;
  }

  private frame(id: string, json: string): string {
    const { before, after } = this.envelope;
    return inOneLine(`${id}data: ${before}${json}${after}\n\n`);
  }
}
