import { connect, type Socket } from 'node:net';

/** A connection that carries one call at a time. Bodies are bytes, as latin1 text. */
export interface Channel {
  call(request: Request, onBody: (piece: string) => void): Promise<void>;
  close(): void;
}

export interface Request {
  path: string;
  version: string;
  body: string;
  bearer?: string;
  /** The answer must be longer than this. Its middle is then counted, and not handed over. */
  bulkBytes?: number;
}

/** How much of a bulky answer's end is read all the same. */
const BULK_END_BYTES = 1000;

// Each read is used up before the next, so all sockets can share one buffer.
const buffer = Buffer.allocUnsafe(64 * 1024);

/**
 * Just enough HTTP/1.1 for the servers here. Node's own client costs about as much as the fastest
 * of them, and would be what the benchmark measures.
 */
export class HttpChannel implements Channel {
  private readonly socket: Socket;
  private current?: { onBody(piece: string): void; resolve(): void; reject(error: Error): void };
  private unread = '';
  private framing?: 'length' | 'chunks';
  /** Bytes still to come, of the body or of the present chunk. */
  private remaining = 0;
  private bulk = false;
  private missingBytes = 0;

  constructor(private readonly port: number) {
    const callback = (size: number) => {
      this.missingBytes -= size;
      try {
        if (this.bulk && this.remaining > size + BULK_END_BYTES) this.remaining -= size;
        else this.read(this.unread + buffer.toString('latin1', 0, size));
      } catch (error) {
        this.socket.destroy(error);
      }
      return true;
    };
    this.socket = connect({ host: '127.0.0.1', port, noDelay: true, onread: { buffer, callback } })
      .on('error', (error) => this.current?.reject(error))
      .on('close', () => this.current?.reject(new Error('The connection closed mid-answer.')));
  }

  call(request: Request, onBody: (piece: string) => void): Promise<void> {
    const { path, version, body, bearer, bulkBytes = 0 } = request;
    this.bulk = bulkBytes > 0;
    this.missingBytes = bulkBytes;
    return new Promise((resolve, reject) => {
      if (this.socket.destroyed) throw new Error('The server closed the connection.');
      this.current = { onBody, resolve, reject };
      this.socket.write(
        `POST ${path} HTTP/1.1\r\nHost: 127.0.0.1:${this.port}\r\nA2A-Version: ${version}\r\n` +
          (bearer ? `Authorization: Bearer ${bearer}\r\n` : '') +
          `Content-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
        'latin1',
      );
    });
  }

  close(): void {
    this.socket.destroy();
  }

  private read(text: string): void {
    let at = 0;
    while (at < text.length) {
      const next =
        this.remaining > 0
          ? this.readBody(text, at)
          : this.framing
            ? this.readChunkSize(text, at)
            : this.readHead(text, at);
      if (next === at) break;
      at = next;
    }
    this.unread = text.slice(at);
  }

  private readHead(text: string, at: number): number {
    const end = text.indexOf('\r\n\r\n', at);
    if (end < 0) return at;
    const length = /\ncontent-length: (\d+)/i.exec(text.slice(at, end));
    this.framing = length ? 'length' : 'chunks';
    // The head's last line break is left to stand before the first chunk, like every other's.
    if (!length) return end + 2;
    this.remaining = Number(length[1]);
    if (this.remaining === 0) this.finish();
    return end + 4;
  }

  private readChunkSize(text: string, at: number): number {
    const end = text.indexOf('\r\n', at + 2);
    if (end < 0) return at;
    this.remaining = parseInt(text.slice(at + 2, end), 16);
    if (this.remaining > 0) return end + 2;
    if (text.length < end + 4) return at;
    this.finish();
    return end + 4;
  }

  private readBody(text: string, at: number): number {
    const end = Math.min(text.length, at + this.remaining);
    this.current.onBody(text.slice(at, end));
    this.remaining -= end - at;
    if (this.remaining === 0 && this.framing === 'length') this.finish();
    return end;
  }

  private finish(): void {
    if (this.missingBytes > 0) throw new Error('The answer is too short.');
    this.current.resolve();
    this.current = this.framing = undefined;
  }
}
