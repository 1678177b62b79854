import { A2AService } from 'a2a-nest';
import { once } from 'node:events';
import { request } from 'node:http';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { ask, type Host, HOSTS, json, PLATFORMS, rpc, startHost } from './hosts.js';

const TEXT = 'Grüße';
const LIMIT = 300_000;
const options = { limits: { maxBodyBytes: LIMIT } };
const body = (text = TEXT) => JSON.stringify(rpc('SendMessage', ask('echo', text)));
const echoed = async (response) => (await json(response)).result.task.artifacts[0].parts[0];
const type = (value) => ({ 'content-type': value });
const tooLarge = { message: expect.stringContaining('limits.maxBodyBytes') };

describe.each(HOSTS)('request bodies on %s', (name) => {
  let host: Host;

  beforeAll(async () => {
    host = await startHost(name, { options });
  });

  it.each([
    ['a trailing slash', '/a2a/', body(), {}],
    ['a charset', '/a2a', body(), type('application/json;charset="UTF-8"')],
    ['capitals', '/a2a', body(), type('Application/JSON; Charset=utf8')],
    ['a BOM', '/a2a', `\ufeff${body()}`, {}],
    [
      'Latin-1',
      '/a2a',
      Buffer.from(body(), 'latin1'),
      type('application/json; charset=ISO-8859-1'),
    ],
    [
      'UTF-16',
      '/a2a',
      Buffer.from(`\ufeff${body()}`, 'utf16le'),
      type('application/json; charset=utf-16'),
    ],
    ['gzip', '/a2a', gzipSync(body()), { 'Content-Encoding': 'GZIP' }],
    ['Brotli', '/a2a', brotliCompressSync(body()), { 'content-encoding': 'br' }],
    ['white space', '/a2a', `\r\n ${body()}\r\n`, {}],
  ])('reads a request with %s as a clean one', async (_, path, bytes, headers) => {
    expect(await echoed(host.post(path, bytes, headers))).toEqual({ text: TEXT });
  });

  it('reads a body that comes in chunks, cut inside a character', async () => {
    const bytes = [...Buffer.from(body())].map((byte) => Uint8Array.of(byte));
    const response = fetch(`${host.origin}/a2a`, {
      method: 'POST',
      headers: type('application/json'),
      body: ReadableStream.from(bytes),
      duplex: 'half',
    });
    expect(await echoed(response)).toEqual({ text: TEXT });
  });

  it('keeps __proto__ and constructor as data', async () => {
    const data = '{"__proto__":{"admin":true},"constructor":{"prototype":{"admin":true}}}';
    const part = await echoed(
      host.post('/a2a', body().replace(`"text":"${TEXT}"`, `"data":${data}`)),
    );
    expect(JSON.stringify(part.data)).toBe(data);
    expect(host.skills.seen.at(-1).dataContent.admin).toBeUndefined();
  });

  it('takes a body of exactly the limit, and no byte more', async () => {
    const full = body('x'.repeat(LIMIT - body('').length));
    expect((await host.post('/a2a', full)).status).toBe(200);
    expect((await host.post('/a2a', `${full} `)).status).toBe(413);
  });

  it.each([
    ['/a2a', { jsonrpc: '2.0', error: tooLarge }],
    ['/a2a/message:send', { error: { code: 413, ...tooLarge } }],
    ['/a2a/v1/message:send', tooLarge],
  ])(
    'names the limit at %s, also for a body that is small until it is unpacked',
    async (path, error) => {
      const large = body('x'.repeat(20 * LIMIT));
      for (const response of [
        await host.post(path, large),
        await host.post(path, gzipSync(large), { 'content-encoding': 'gzip' }),
      ]) {
        expect(response.status).toBe(413);
        expect(await response.json()).toMatchObject(error);
      }
    },
  );

  it.each([
    ['plain text', body(), type('text/plain'), -32005, 415, 'text/plain'],
    ['a form', body(), type('application/x-www-form-urlencoded'), -32005, 415, 'Content-Type'],
    ['an unknown charset', body(), type('application/json; charset=x'), -32005, 415, 'charset'],
    ['an unknown encoding', body(), { 'content-encoding': 'lzma' }, -32005, 415, 'lzma'],
    ['gzip that is not', body(), { 'content-encoding': 'gzip' }, -32700, 400, 'could not be read'],
    [
      'gzip cut short',
      gzipSync(body()).subarray(0, 40),
      { 'content-encoding': 'gzip' },
      -32700,
      400,
      'could not be read',
    ],
  ])('refuses %s', async (_, bytes, headers, code, status, cause) => {
    const message = expect.stringContaining(cause);
    expect((await json(host.post('/a2a', bytes, headers))).error).toMatchObject({ code, message });
    const rest = await json(host.post('/a2a/message:send', bytes, headers));
    expect(rest.error).toMatchObject({ code: status, message });
  });
});

describe.each(PLATFORMS)('a body that does not end, on %s', (platform) => {
  it.each([
    ['declares its length', { 'content-length': LIMIT + 1 }, 1],
    ['is chunked', {}, LIMIT + 1],
  ])('is refused, and its connection closed, if it %s', async (_, headers, length) => {
    const host = await startHost(platform, { options });
    const upload = request(`${host.origin}/a2a`, { method: 'POST', headers });
    upload.on('error', () => {}).write('x'.repeat(length));
    const [response] = await once(upload, 'response');
    expect([response.statusCode, response.headers.connection]).toEqual([413, 'close']);
    upload.destroy();
  });

  it('runs no skill and logs nothing if the client gives up', async () => {
    const host = await startHost(platform);
    const logged = host.logs.length;
    for (const headers of [{ 'content-length': 1000 }, {}]) {
      const upload = request(`${host.origin}/a2a`, { method: 'POST', headers });
      const arrived = once(host.app.getHttpServer(), 'request');
      upload.on('error', () => {}).write(body());
      const [, response] = await arrived;
      upload.destroy();
      await once(response, 'close');
    }
    await host.post('/a2a', body());
    expect(host.skills.seen).toHaveLength(1);
    expect(host.logs.slice(logged)).toEqual([]);
  });
});

it('stops pulling an endless body that is given to fetch', async () => {
  const host = await startHost('express', { options });
  let pulled = 0;
  const endless = new ReadableStream({
    pull(controller) {
      pulled += 10_000;
      controller.enqueue(new Uint8Array(10_000));
    },
  });
  const incoming = new Request('http://agent.test/a2a', {
    method: 'POST',
    body: endless,
    duplex: 'half',
  });
  expect((await host.app.get(A2AService).fetch(incoming)).status).toBe(413);
  await host.get('/a2a/tasks/x');
  expect(pulled).toBeLessThan(2 * LIMIT);
});
