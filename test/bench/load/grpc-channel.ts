import { type ClientHttp2Session, connect } from 'node:http2';
import type { Channel, Request } from './http-channel.js';

/** A length-delimited protobuf field. The benchmark's are all short enough for a one-byte size. */
export const field = (number: number, bytes: string) =>
  String.fromCharCode((number << 3) | 2, bytes.length) + bytes;

/** A protobuf field that holds 1: `true`, or an enum's first real value. */
export const flag = (number: number) => String.fromCharCode(number << 3, 1);

/** gRPC calls on bare HTTP/2, since a grpc-js client costs as much as a grpc-js server. */
export class GrpcChannel implements Channel {
  private readonly session: ClientHttp2Session;

  constructor(port: number) {
    // A failed session fails its call too, which is where the error is reported.
    this.session = connect(`http://127.0.0.1:${port}`).on('error', () => {});
  }

  call({ path, version, body }: Request, onBody: (piece: string) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      let status = {};
      const stream = this.session.request({
        ':method': 'POST',
        ':path': path,
        'content-type': 'application/grpc',
        te: 'trailers',
        'a2a-version': version,
      });
      stream
        .on('response', (headers) => (status = headers))
        .on('trailers', (trailers) => (status = trailers))
        .on('data', (bytes: Buffer) => {
          try {
            onBody(bytes.toString('latin1'));
          } catch (error) {
            stream.destroy(error);
          }
        })
        .on('error', reject)
        .on('close', () => {
          if (status['grpc-status'] === '0') resolve();
          else reject(new Error(`gRPC ${status['grpc-status']}: ${status['grpc-message']}`));
        })
        .end(`\0\0\0\0${String.fromCharCode(body.length)}${body}`, 'latin1');
    });
  }

  close(): void {
    this.session.destroy();
  }
}
