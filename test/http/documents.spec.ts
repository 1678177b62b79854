import { type Host, HOSTS, PLATFORMS, rawGet, startHost } from './hosts.js';

const CARD = '/.well-known/agent-card.json';
const FORWARDED = { 'x-forwarded-host': 'agent.example', 'x-forwarded-proto': 'https' };
const urlOf = async (host: Pick<Host, 'origin'>, headers = {}) =>
  JSON.parse((await rawGet(host.origin + CARD, headers)).text).url;

describe.each(HOSTS)('public documents on %s', (name) => {
  let host: Host;

  beforeAll(async () => {
    host = await startHost(name);
  });

  it.each([CARD, `${CARD}/`, `/a2a${CARD}`, '/.well-known/agent.json', '/.well-known/agent-card'])(
    'has the card at %s, for both versions and any origin',
    async (path) => {
      const response = await host.get(path, { origin: 'https://app.example' });
      expect(response.headers.get('access-control-allow-origin')).toBe('*');
      const { url, supportedInterfaces } = await response.json();
      expect([url, supportedInterfaces[0].url]).toEqual([
        `${host.origin}/a2a`,
        `${host.origin}/a2a`,
      ]);
    },
  );

  it('takes the version from the header or the query', async () => {
    for (const response of [
      await host.get(CARD, { 'A2A-Version': '1.0' }),
      await host.get(`${CARD}?A2A-Version=1.0`),
    ]) {
      expect(Object.keys(await response.json())).toContain('supportedInterfaces');
      expect(response.headers.get('etag')).not.toBe((await host.get(CARD)).headers.get('etag'));
    }
  });

  it('answers 304 to a caller that has the document', async () => {
    const { headers } = await rawGet(host.origin + CARD);
    const statusFor = async (conditions) => (await rawGet(host.origin + CARD, conditions)).status;
    const since = { 'if-modified-since': headers['last-modified'] };
    expect(await statusFor({ 'if-none-match': headers.etag })).toBe(304);
    expect(await statusFor({ 'if-none-match': `"other", W/${headers.etag}` })).toBe(304);
    expect(await statusFor(since)).toBe(304);
    expect(await statusFor({ ...since, 'if-none-match': '"other"' })).toBe(200);
    expect(await statusFor({ 'if-modified-since': new Date(0).toUTCString() })).toBe(200);
    expect(await statusFor({ 'if-modified-since': 'yesterday' })).toBe(200);
  });

  it('answers HEAD with the headers of GET', async () => {
    const [head, get] = await Promise.all([host.send('HEAD', CARD), host.get(CARD)]);
    expect([head.status, head.headers.get('etag')]).toEqual([200, get.headers.get('etag')]);
    expect(await head.text()).toBe('');
  });

  it('answers a preflight for the card, but not for calls', async () => {
    const asked = {
      origin: 'https://app.example',
      'access-control-request-method': 'GET',
      'access-control-request-headers': 'a2a-version',
    };
    const { status, headers } = await host.send('OPTIONS', CARD, undefined, asked);
    expect([status, headers.get('access-control-allow-headers')]).toEqual([204, 'a2a-version']);
    const call = await host.send('OPTIONS', '/a2a', undefined, asked);
    expect(call.headers.has('access-control-allow-origin')).toBe(false);
  });

  it('shows the origin that was addressed, and ignores forwarded headers', async () => {
    expect(await urlOf(host, { host: 'inner.example:8080', ...FORWARDED })).toBe(
      'http://inner.example:8080/a2a',
    );
  });

  it('shows the url option, whatever the request says', async () => {
    const balanced = await startHost(name, { options: { url: 'https://public.example' } });
    expect(await urlOf(balanced, { host: 'inner.example' })).toBe('https://public.example/a2a');
  });
});

describe.each(PLATFORMS)('the origin on %s', (platform) => {
  it.each(['a.example/path', 'user@a.example', 'a.example"><b>', 'a.example:99999'])(
    'refuses the Host %s',
    async (value) => {
      const host = await startHost(platform);
      const { status, text } = await rawGet(host.origin + CARD, { host: value });
      expect([status, JSON.parse(text).error.message]).toEqual([
        400,
        expect.stringContaining('Host'),
      ]);
    },
  );
});
