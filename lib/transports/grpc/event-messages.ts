import type { Dialect } from '../../protocol/dialect.js';
import type { StreamResponse } from '../../protocol/types.js';
import { utf8Length } from '../../tasks/log/weigh.js';
import type { StreamEvent } from '../../tasks/streams/stream-event.js';
import { MARK, marked } from '../core/chunk-template.js';
import { encode, type MessageType } from './protobuf/codec.js';

/** What a stream keeps for its chunks. A model's tokens have about a dozen lengths. */
const MAX_TEMPLATES = 16;
const MAX_TEMPLATE_BYTES = 256;

/** Encodes the events of one stream. */
export class EventMessages {
  /** The artifact of the latest chunk, and how many bytes follow a text of it. */
  private artifactId: string | undefined;
  private tailBytes = 0;
  /**
   * A message holds the lengths of its fields, so each length of text has its own template. They are
   * strings, since a small Buffer would keep its whole pool.
   */
  private readonly templates = new Map<number, string>();

  constructor(
    private readonly dialect: Dialect,
    private readonly type: MessageType,
  ) {}

  of({ response, isChunk }: StreamEvent, final: boolean): Buffer {
    return isChunk && !final ? this.chunk(response) : this.encode(response, final);
  }

  private chunk(response: StreamResponse): Buffer {
    const { templates } = this;
    const { artifactId, parts } = response.artifactUpdate!.artifact;
    if (artifactId !== this.artifactId) {
      const sample = this.encode(marked(response), false);
      this.tailBytes = sample.length - sample.indexOf(MARK) - MARK.length;
      this.artifactId = artifactId;
      templates.clear();
    }
    const text = parts[0]!.text!;
    const length = utf8Length(text);
    const template = templates.get(length);
    if (template) {
      const message = Buffer.from(template, 'latin1');
      message.write(text, message.length - this.tailBytes - length, length);
      return message;
    }
    const message = this.encode(response, false);
    if (templates.size < MAX_TEMPLATES && message.length <= MAX_TEMPLATE_BYTES) {
      templates.set(length, message.toString('latin1'));
    }
    return message;
  }

  private encode(response: StreamResponse, final: boolean): Buffer {
    return encode(this.type, this.dialect.event(response, final));
  }
}
