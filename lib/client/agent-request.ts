import { validateHeaderName, validateHeaderValue } from 'node:http';
import { context as traceContext, propagation } from '@opentelemetry/api';
import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { A2AError } from '../protocol/errors.js';
import {
  type AgentSettings,
  type CallOptions,
  type RequestHeaders,
  timeoutOf,
} from './client-options.js';
import { foreignOrigin, invalidAnswer, refusal } from './remote-errors.js';

const MAX_REDIRECTS = 5;
/** How long a stream that is no longer read gets to end by itself, which keeps its socket. */
const LINGER_MS = 100;

const utf8 = new TextDecoder();

/** One HTTP request to an agent: its headers, where it may go, its time-out and its size limit. */
export class AgentRequest {
  private readonly controller = new AbortController();
  readonly signal: AbortSignal = this.controller.signal;
  private readonly headers: Record<string, string> = {};
  private readonly timer: NodeJS.Timeout;
  /** False while the reader, and not the agent, is the one that takes its time. */
  private waiting = true;
  private readonly onAbort = () => this.controller.abort(this.options.signal?.reason);

  constructor(
    private readonly settings: AgentSettings,
    private readonly options: CallOptions,
  ) {
    options.signal?.throwIfAborted();
    options.signal?.addEventListener('abort', this.onAbort);
    const timeoutMs = timeoutOf(settings, options);
    this.timer = setTimeout(() => {
      if (!this.waiting) return;
      const message = `Agent "${settings.name}" did not answer within ${timeoutMs} ms (timeoutMs)`;
      const metadata = { limit: 'timeoutMs' };
      this.controller.abort(new A2AError('UNAVAILABLE', message, { metadata }));
    }, timeoutMs);
  }

  /** Gathers the trace context and the app's headers. What the app's function throws stays as is. */
  async prepare(): Promise<void> {
    const { headers } = this.settings;
    propagation.inject(traceContext.active(), this.headers);
    this.addHeaders(
      typeof headers === 'function'
        ? await this.waitFor(headers({ context: this.options.context }))
        : headers,
    );
    this.addHeaders(this.options.headers);
  }

  /** Waits for work that cannot itself be aborted, as long as this request may take. */
  waitFor<T>(work: T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.signal.addEventListener('abort', () => reject(this.signal.reason as Error));
      Promise.resolve(work).then(resolve, reject);
    });
  }

  /** Sends the request. Redirects are followed here, so that each one's origin is checked. */
  async send(url: string | URL, init: RequestInit): Promise<Response> {
    const { name, origins, fetch = globalThis.fetch } = this.settings;
    const { headers, signal } = this;
    const { method, body } = init;
    this.addHeaders(init.headers as RequestHeaders);
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const response = await fetch(url, {
        method,
        body,
        headers,
        signal,
        redirect: 'manual',
      }).catch(this.rethrowAsUnreachable);
      if (response.ok) return response;
      const location = response.status < 400 && response.headers.get('location');
      if (!location) throw refusal(name, parseOrKeep(await this.text(response)), response);
      await response.body?.cancel();
      url = new URL(location, url);
      if (!origins.has(url.origin)) throw foreignOrigin(name, 'redirects to', url);
      if (method === 'POST' && response.status < 307) {
        throw invalidAnswer(name, `redirects a POST with HTTP ${response.status}, not 307 or 308`);
      }
    }
    throw invalidAnswer(name, `redirects more than ${MAX_REDIRECTS} times`);
  }

  /** Reads an answer. A JSON-RPC error in it is thrown. */
  async json(response: Response): Promise<unknown> {
    const body = parseOrKeep(await this.text(response));
    if (typeof body !== 'object' || body === null) {
      throw invalidAnswer(this.settings.name, 'answered with something other than a JSON object');
    }
    if ('error' in body && body.error) throw refusal(this.settings.name, body);
    return body;
  }

  /** Reads an event stream. Each batch is what one read of the socket completed. */
  async *events(response: Response): AsyncGenerator<EventSourceMessage[]> {
    const batch: EventSourceMessage[] = [];
    const parser = createParser({
      maxBufferSize: this.settings.maxResponseBytes,
      onEvent: (event) => event.data && batch.push(event),
      onError: (error) => {
        if (error.type === 'max-buffer-size-exceeded') throw this.tooLarge();
      },
    });
    const decoder = new TextDecoder();
    const reader = response.body!.getReader();
    try {
      for (let chunk; (chunk = await this.read(reader)); this.timer.refresh()) {
        parser.feed(decoder.decode(chunk, { stream: true }));
        this.waiting = false;
        if (batch.length > 0) yield batch.splice(0);
        this.waiting = true;
      }
    } finally {
      const drop = () => this.controller.abort();
      const linger = setTimeout(drop, LINGER_MS).unref();
      reader.read().then(({ done }) => done && clearTimeout(linger), drop);
    }
  }

  /** Frees the timer and the caller's signal. */
  close(): void {
    clearTimeout(this.timer);
    this.options.signal?.removeEventListener('abort', this.onAbort);
  }

  private async text(response: Response): Promise<string> {
    const reader = response.body?.getReader();
    const chunks: Uint8Array[] = [];
    for (let bytes = 0, chunk; reader && (chunk = await this.read(reader)); chunks.push(chunk)) {
      bytes += chunk.length;
      if (bytes > this.settings.maxResponseBytes) throw this.tooLarge();
    }
    return utf8.decode(Buffer.concat(chunks));
  }

  private read(reader: ReadableStreamDefaultReader<Uint8Array>): Promise<Uint8Array | undefined> {
    return reader.read().then(({ value }) => value, this.rethrowAsUnreachable);
  }

  private addHeaders(headers: RequestHeaders | undefined): void {
    for (const name in headers) {
      const value = headers[name];
      if (value === undefined) continue;
      // `fetch` checks them too, but quotes the value, which may be a secret, in its error.
      validateHeaderName(name);
      validateHeaderValue(name, value);
      this.headers[name.toLowerCase()] = value;
    }
  }

  private tooLarge(): A2AError {
    const { name, maxResponseBytes } = this.settings;
    const error = invalidAnswer(
      name,
      `sent more than ${maxResponseBytes} bytes (maxResponseBytes)`,
    );
    this.controller.abort(error);
    return error;
  }

  private readonly rethrowAsUnreachable = (cause: Error): never => {
    this.signal.throwIfAborted();
    const { code, message } = (cause.cause ?? cause) as NodeJS.ErrnoException;
    const text = `The connection to agent "${this.settings.name}" failed: ${code ?? message}`;
    throw new A2AError('UNAVAILABLE', text, { cause });
  };
}

function parseOrKeep(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
