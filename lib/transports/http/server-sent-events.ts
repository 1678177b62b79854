import type { Dialect } from '../../protocol/dialect.js';
import type { A2AError } from '../../protocol/errors.js';
import type { EventStream, StreamSink } from '../../tasks/streams/event-stream.js';
import type { StreamEvent } from '../../tasks/streams/stream-event.js';
import type { Envelope } from '../core/envelope.js';
import type { Outflow } from '../core/outflow.js';
import { errorFrame, EventFrames } from './event-frames.js';
import type { Beating, Heartbeats } from './heartbeats.js';
import type { LiveBody } from './reply.js';

/** With no blank line after it: some clients fail on the empty event that this would make. */
const HEARTBEAT = ': keep-alive\n';

/** Writes a task's events as Server-Sent Events. */
export class EventSource implements StreamSink, LiveBody, Beating {
  beatIndex = -1;
  silentTicks = 0;
  private readonly frames: EventFrames;
  private flow!: Outflow;
  private onEnd: ((cutShort: boolean) => void) | undefined;

  constructor(
    private readonly stream: EventStream,
    dialect: Dialect,
    private readonly envelope: Envelope,
    private readonly heartbeats: Heartbeats,
  ) {
    this.frames = new EventFrames(dialect, envelope);
  }

  start(flow: Outflow, onEnd?: (cutShort: boolean) => void): void {
    this.flow = flow;
    this.onEnd = onEnd;
    flow.whenRoom(() => this.stream.resume());
    this.heartbeats.add(this);
    this.stream.pipe(this);
  }

  close(): void {
    this.heartbeats.delete(this);
    this.stream.close();
  }

  write(events: readonly StreamEvent[], final: boolean): boolean {
    let text = '';
    let left = events.length;
    for (const event of events) text += this.frames.of(event, --left === 0 && final);
    this.silentTicks = 0;
    try {
      return this.flow.writeEvents(text, events[0]?.response);
    } catch (refusal) {
      this.end(refusal as A2AError);
      return false;
    }
  }

  end(error?: A2AError): void {
    this.close();
    this.onEnd?.(error !== undefined);
    this.flow.end(error && errorFrame(this.envelope, error));
  }

  beat(): void {
    if (!this.flow.blocked) this.flow.write(HEARTBEAT);
  }
}
