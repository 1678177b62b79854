import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

const HOST = '127.0.0.1';

export type TcpRelay = Awaited<ReturnType<typeof startRelay>>;

/** Who sent a chunk. */
type Sender = 'client' | 'server';

/**
 * A relay to a port on loopback, which stands for a network or a proxy: it can be slow, be cut, or
 * lead elsewhere. `passes` sees each chunk, and one that it refuses is lost.
 */
export async function startRelay(
  port: number,
  passes: (chunk: Buffer, sender: Sender) => boolean = () => true,
) {
  const lags = { client: 0, server: 0 };
  /** Each open socket, and the function that passes on those of its chunks that are due. */
  const sockets = new Map<Socket, () => void>();
  let isCut = false;

  function forward(from: Socket, to: Socket, sender: Sender): void {
    const held: { at: number; chunk: Buffer }[] = [];
    let timer: NodeJS.Timeout | undefined;
    const deliver = () => {
      clearTimeout(timer);
      while (held[0]) {
        const waitMs = held[0].at + lags[sender] - performance.now();
        if (waitMs === Infinity) return;
        if (waitMs > 0) return void (timer = setTimeout(deliver, waitMs).unref());
        to.write(held.shift()!.chunk);
      }
    };
    sockets.set(from, deliver);
    from.on('data', (chunk: Buffer) => {
      if (passes(chunk, sender)) held.push({ at: performance.now(), chunk });
      deliver();
    });
    from.on('close', () => {
      sockets.delete(from);
      clearTimeout(timer);
      to.end();
    });
    from.on('error', () => undefined);
    if (isCut) from.pause();
  }

  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: HOST, port, noDelay: true });
    forward(near, far, 'client');
    forward(far, near, 'server');
  });
  await once(server.listen(0, HOST), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    /**
     * Holds back each chunk of the sender for this long, or with `Infinity` until the lag changes.
     * What is held back when its connection closes is lost.
     */
    lag(ms: number, sender: Sender = 'server') {
      lags[sender] = ms;
      for (const deliver of sockets.values()) deliver();
    },
    /** Sends new connections to another port. Those that are open stay as they are. */
    pointAt: (next: number) => void (port = next),
    /** Until `mend`, bytes wait in the relay, as in a network that has split. */
    cut() {
      isCut = true;
      for (const socket of sockets.keys()) socket.pause();
    },
    mend() {
      isCut = false;
      for (const socket of sockets.keys()) socket.resume();
    },
    close() {
      server.close();
      for (const socket of sockets.keys()) socket.destroy();
    },
  };
}
