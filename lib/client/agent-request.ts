import http from 'node:http';
import https from 'node:https';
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

/** An idle socket is closed ahead of the 5 s after which common servers close theirs. */
const POOL = { keepAlive: true, timeout: 4_000 };
const HTTP = { protocol: http, pool: new http.Agent(POOL) };
const HTTPS = { protocol: https, pool: new https.Agent(POOL) };

const utf8 = new TextDecoder();

/** What is sent. */
export interface Outgoing {
  method?: string;
  headers: RequestHeaders;
  body?: string;
}

/**
 * One HTTP request to an agent: its headers, where it may go, its time-out and its size limit.
 * It does without `fetch`, which is slow to abort and gives up on any answer after 5 minutes.
 */
export class AgentRequest {
  private readonly headers: Record<string, string> = {
    'accept-encoding': 'identity',
    'user-agent': 'a2a-nest',
  };
  private readonly timer: NodeJS.Timeout;
  /** False while the reader, and not the agent, is the one that takes its time. */
  private waiting = true;
  private aborted: { reason: unknown } | undefined;
  /** Ends whatever the request is waiting for. */
  private interrupt: ((reason: Error) => void) | undefined;
  private readonly onAbort = () => this.abort(this.options.signal?.reason as Error);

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
      this.abort(new A2AError('UNAVAILABLE', message, { metadata: { limit: 'timeoutMs' } }));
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
      this.interrupt = reject;
      Promise.resolve(work).then(resolve, reject);
    });
  }

  /** Sends the request, and gives a 2xx answer. The origin of each redirect is checked. */
  async send(url: URL, outgoing: Outgoing): Promise<http.IncomingMessage> {
    const { name, origins } = this.settings;
    this.addHeaders(outgoing.headers);
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const response = await this.exchange(url, outgoing);
      const status = response.statusCode!;
      if (status < 300) return response;
      const location = status < 400 && response.headers.location;
      if (!location) throw refusal(name, await this.body(response), response);
      release(response);
      url = new URL(location, url);
      if (!origins.has(url.origin)) throw foreignOrigin(name, 'redirects to', url);
      if (outgoing.method === 'POST' && status < 307) {
        throw invalidAnswer(name, `redirects a POST with HTTP ${status}, not 307 or 308`);
      }
    }
    throw invalidAnswer(name, `redirects more than ${MAX_REDIRECTS} times`);
  }

  /** Reads an answer. A JSON-RPC error in it is thrown. */
  async json(response: http.IncomingMessage): Promise<unknown> {
    const body = await this.body(response);
    if (typeof body !== 'object' || body === null) {
      throw invalidAnswer(this.settings.name, 'answered with something other than a JSON object');
    }
    if ('error' in body && body.error) throw refusal(this.settings.name, body);
    return body;
  }

  /** Reads an event stream. Each batch is what one read of the socket completed. */
  async *events(response: http.IncomingMessage): AsyncGenerator<EventSourceMessage[]> {
    const batch: EventSourceMessage[] = [];
    const parser = createParser({
      maxBufferSize: this.settings.maxResponseBytes,
      onEvent: (event) => event.data && batch.push(event),
      onError: (error) => error.type === 'max-buffer-size-exceeded' && this.refuseSize(),
    });
    try {
      for await (const text of response.setEncoding('utf8').iterator({ destroyOnReturn: false })) {
        parser.feed(text as string);
        this.waiting = false;
        if (batch.length > 0) yield batch.splice(0);
        this.waiting = true;
        this.timer.refresh();
      }
    } catch (error) {
      this.fail(error);
    } finally {
      release(response);
    }
  }

  /** Throws the reason, if the caller, the time-out or the size limit has ended the request. */
  throwIfAborted(): void {
    if (this.aborted) throw this.aborted.reason;
  }

  /** Frees the timer and the caller's signal. */
  close(): void {
    clearTimeout(this.timer);
    this.options.signal?.removeEventListener('abort', this.onAbort);
  }

  private exchange(url: URL, { method, body }: Outgoing): Promise<http.IncomingMessage> {
    const { protocol, pool } = url.protocol === 'https:' ? HTTPS : HTTP;
    const options = { method, headers: this.headers, agent: this.settings.httpAgent ?? pool };
    this.throwIfAborted();
    return new Promise<http.IncomingMessage>((resolve, reject) => {
      const sent = protocol.request(url, options, resolve).on('error', reject).end(body);
      this.interrupt = (reason) => {
        sent.destroy();
        // A request that still waits for a socket tells of its end only when it gets one.
        reject(reason);
      };
    }).catch((error: unknown) => this.fail(error));
  }

  /** The body as JSON, or else as the text that it is. */
  private async body(response: http.IncomingMessage): Promise<unknown> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    try {
      for await (const chunk of response as AsyncIterable<Buffer>) {
        if ((bytes += chunk.length) > this.settings.maxResponseBytes) this.refuseSize();
        chunks.push(chunk);
      }
    } catch (error) {
      this.fail(error);
    }
    const text = utf8.decode(Buffer.concat(chunks));
    try {
      return JSON.parse(text);
    } catch {
      return text;
    }
  }

  private addHeaders(headers: RequestHeaders | undefined): void {
    for (const name in headers) {
      const value = headers[name];
      if (value === undefined) continue;
      // Checked here, or the app's mistake would be reported as the network's.
      http.validateHeaderName(name);
      http.validateHeaderValue(name, value);
      this.headers[name.toLowerCase()] = value;
    }
  }

  private abort(reason: Error): void {
    this.aborted ??= { reason };
    this.interrupt?.(reason);
  }

  private refuseSize(): void {
    const { name, maxResponseBytes } = this.settings;
    this.abort(invalidAnswer(name, `sent more than ${maxResponseBytes} bytes (maxResponseBytes)`));
    this.throwIfAborted();
  }

  private fail(cause: unknown): never {
    this.throwIfAborted();
    const { code, message } = cause as NodeJS.ErrnoException;
    const text = `The connection to agent "${this.settings.name}" failed: ${code ?? message}`;
    throw new A2AError('UNAVAILABLE', text, { cause });
  }
}

/** Lets go of an answer whose rest is not wanted. */
export function release(response: http.IncomingMessage): void {
  if (!response.resume().complete) setTimeout(() => response.destroy(), LINGER_MS).unref();
}
