import { once } from 'node:events';
import { createServer, request as httpRequest } from 'node:http';

const servers = [];

afterEach(async () => {
  await Promise.all(servers.splice(0).map((server) => server.stop()));
});

/** Serves `handler` on loopback until the test ends. */
export async function listen(handler, port = 0) {
  const server = createServer(handler).listen(port, '127.0.0.1');
  await once(server, 'listening');
  const stop = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  const served = {
    origin: `http://127.0.0.1:${server.address().port}`,
    port: server.address().port,
    stop,
  };
  servers.push(served);
  return served;
}

/**
 * A proxy in front of `proxy.target`. It records requests, and cuts its nth event stream in the
 * middle of the event that follows the first `cuts[n]`. While `down` it answers 503.
 */
export async function startProxy({ cuts = [], onCut = () => {} } = {}) {
  const proxy = { target: '', requests: [], down: false, dropped: 0 };
  let streams = 0;
  const { origin } = await listen(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    const { url, method, headers } = request;
    proxy.requests.push({
      url,
      headers,
      body: body.length > 0 ? JSON.parse(body.toString()) : undefined,
    });
    if (proxy.down) return void response.writeHead(503).end('down');
    const upstream = httpRequest(
      proxy.target + url,
      { method, headers, agent: false },
      (answer) => {
        response.writeHead(answer.statusCode, answer.headers);
        answer.on('error', () => response.destroy());
        const isStream = answer.headers['content-type']?.startsWith('text/event-stream');
        let left = isStream ? cuts[streams++] : undefined;
        if (left === undefined) return void answer.pipe(response);
        let pending = '';
        answer.setEncoding('utf8').on('end', () => left >= 0 && response.end());
        answer.on('data', (text) => {
          const events = (pending + text).split('\n\n');
          pending = events.pop();
          for (const event of events) {
            if (left > 0) response.write(`${event}\n\n`);
            if (left-- !== 0) continue;
            proxy.dropped++;
            onCut();
            response.write(event.slice(0, -5), () => response.socket?.end());
          }
        });
      },
    );
    upstream.on('error', () => response.destroy()).end(body);
    response.on('close', () => upstream.destroy());
  });
  return Object.assign(proxy, { origin });
}

/** The text of a stream's artifacts, as a reader that just appends every chunk would have it. */
export function streamedText(events) {
  return events
    .flatMap(({ task, artifactUpdate }) => task?.artifacts ?? artifactUpdate?.artifact ?? [])
    .flatMap(({ parts }) => parts.map(({ text }) => text))
    .join('');
}

/** The state in which a stream ended. */
export function lastState(events) {
  const { task, statusUpdate } = events.at(-1);
  return (task ?? statusUpdate).status.state;
}

/** `0,1,2,…`: text in which a lost, doubled or misplaced chunk shows. */
export function numbers(count) {
  return Array.from({ length: count }, (_, index) => `${index},`);
}
