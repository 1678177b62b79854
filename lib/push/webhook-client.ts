import http from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { urlToHttpOptions } from 'node:url';
import type { TaskPushNotificationConfig } from '../protocol/types.js';
import { RefusedAddress, type AddressPolicy } from './address-policy.js';

/** Why a call failed. The reason holds nothing of the URL, which may be a secret. */
export interface Failure {
  readonly reason: string;
  /** Whether it may pass, or is about this notification's content, or holds for all of them. */
  readonly kind: 'passing' | 'content' | 'lasting';
  readonly retryAfterMs?: number;
}

/** What is posted. */
export interface Payload {
  readonly contentType: string;
  readonly body: string;
}

/** Some firewalls refuse a request that has none. */
const USER_AGENT = 'a2a-nest';
const IDLE_SOCKET_MS = 4000;
const MAX_ANSWER_BYTES = 64 * 1024;

/** Makes one call to a webhook. It follows no redirect and uses no proxy. */
export class WebhookClient {
  /** Its own pools, so that it never gets a socket whose address was not checked. */
  private readonly agents = {
    http: new http.Agent({ keepAlive: true, timeout: IDLE_SOCKET_MS }),
    https: new https.Agent({ keepAlive: true, timeout: IDLE_SOCKET_MS }),
  };

  constructor(
    private readonly policy: AddressPolicy,
    private readonly timeoutMs: number,
    maxIdleSockets = Infinity,
  ) {
    // An agent bounds its idle sockets only host by host, and callers choose the hosts.
    for (const agent of Object.values(this.agents)) {
      agent.on('free', (socket: Socket) => {
        const idle = Object.values(agent.freeSockets).reduce((sum, of) => sum + of!.length, 0);
        if (idle > maxIdleSockets) socket.destroy();
      });
    }
  }

  /** Resolves with nothing if the webhook answered 2xx. */
  async post(
    config: TaskPushNotificationConfig,
    payload: Payload,
    signal: AbortSignal,
  ): Promise<Failure | undefined> {
    try {
      const { statusCode: status = 0, headers } = await this.request(config, payload, signal);
      if (status >= 200 && status < 300) return undefined;
      return {
        reason: `The webhook answered ${status}`,
        kind: kindOf(status),
        retryAfterMs: retryAfterMs(headers['retry-after']),
      };
    } catch (error) {
      if (error instanceof RefusedAddress)
        return { reason: `The URL ${error.message}`, kind: 'lasting' };
      const { code = 'no connection' } = error as NodeJS.ErrnoException;
      return { reason: `The webhook could not be reached (${code})`, kind: 'passing' };
    }
  }

  close(): void {
    this.agents.http.destroy();
    this.agents.https.destroy();
  }

  private request(
    { url: address, token, authentication }: TaskPushNotificationConfig,
    { contentType, body }: Payload,
    signal: AbortSignal,
  ): Promise<http.IncomingMessage> {
    const { url, lookup } = this.policy.target(address);
    const headers: http.OutgoingHttpHeaders = {
      'content-type': contentType,
      'user-agent': USER_AGENT,
    };
    if (token) headers['x-a2a-notification-token'] = token;
    if (authentication?.credentials) {
      headers.authorization = `${authentication.scheme} ${authentication.credentials}`;
    }
    const [client, agent] =
      url.protocol === 'https:' ? [https, this.agents.https] : [http, this.agents.http];
    // Given the URL itself, Node copies all of its fields several times (benchmark: growth/webhooks).
    const { hostname, port, path } = urlToHttpOptions(url);
    const options = { hostname, port, path, method: 'POST', headers, agent, lookup, signal };
    return new Promise((resolve, reject) => {
      const request = client.request(options);
      const timeOut = () => request.destroy(Object.assign(new Error(), { code: 'ETIMEDOUT' }));
      const timer = setTimeout(timeOut, this.timeoutMs);
      let answer: http.IncomingMessage | undefined;
      let fault = new Error();
      let unread = MAX_ANSWER_BYTES;
      request
        .on('response', (response) => {
          // The status is all that counts. The body is read only so that the socket can be reused.
          answer = response.on('data', ({ length }: Buffer) => {
            if ((unread -= length) < 0) request.destroy();
          });
        })
        .on('error', (error) => (fault = error))
        // Every call ends here, so a webhook never holds more than one socket.
        .on('close', () => {
          clearTimeout(timer);
          if (answer) resolve(answer);
          else reject(fault);
        })
        .end(body);
    });
  }
}

function kindOf(status: number): Failure['kind'] {
  if (status >= 500 || [408, 425, 429].includes(status)) return 'passing';
  return [400, 413, 422].includes(status) ? 'content' : 'lasting';
}

function retryAfterMs(header: string | undefined): number | undefined {
  if (header === undefined) return undefined;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? ms : undefined;
}
