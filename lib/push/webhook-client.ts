import http from 'node:http';
import https from 'node:https';
import type { TaskPushNotificationConfig } from '../protocol/types.js';
import { RefusedAddress, type AddressPolicy } from './address-policy.js';

/** Why a call failed. The reason holds nothing of the URL, which may be a secret. */
export interface Failure {
  readonly reason: string;
  readonly retryable: boolean;
  readonly retryAfterMs?: number;
}

const IDLE_SOCKET_MS = 4000;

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
  ) {}

  /** Resolves with nothing if the webhook answered 2xx. */
  async post(
    config: TaskPushNotificationConfig,
    contentType: string,
    body: string,
  ): Promise<Failure | undefined> {
    try {
      const { statusCode: status = 0, headers } = await this.request(config, contentType, body);
      if (status >= 200 && status < 300) return undefined;
      return {
        reason: `The webhook answered ${status}`,
        retryable: status >= 500 || [408, 425, 429].includes(status),
        retryAfterMs: retryAfterMs(headers['retry-after']),
      };
    } catch (error) {
      if (error instanceof RefusedAddress)
        return { reason: `The URL ${error.message}`, retryable: false };
      const { code = 'no connection' } = error as NodeJS.ErrnoException;
      return { reason: `The webhook could not be reached (${code})`, retryable: true };
    }
  }

  close(): void {
    this.agents.http.destroy();
    this.agents.https.destroy();
  }

  private request(
    { url: address, token, authentication }: TaskPushNotificationConfig,
    contentType: string,
    body: string,
  ): Promise<http.IncomingMessage> {
    const { url, lookup } = this.policy.target(address);
    const headers: http.OutgoingHttpHeaders = { 'content-type': contentType };
    if (token) headers['x-a2a-notification-token'] = token;
    if (authentication?.credentials) {
      headers.authorization = `${authentication.scheme} ${authentication.credentials}`;
    }
    const [client, agent] =
      url.protocol === 'https:' ? [https, this.agents.https] : [http, this.agents.http];
    return new Promise((resolve, reject) => {
      const request = client.request(url, { method: 'POST', headers, agent, lookup }, (response) =>
        resolve(response.resume()),
      );
      // It also cuts off an answer whose body never ends.
      const timeOut = () => request.destroy(Object.assign(new Error(), { code: 'ETIMEDOUT' }));
      const timer = setTimeout(timeOut, this.timeoutMs);
      request
        .on('close', () => clearTimeout(timer))
        .on('error', reject)
        .end(body);
    });
  }
}

function retryAfterMs(header: string | undefined): number | undefined {
  if (header === undefined) return undefined;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? ms : undefined;
}
