import dns from 'node:dns';
import { AddressPolicy, isPublicAddress } from '../../lib/push/address-policy.js';
import { WebhookClient } from '../../lib/push/webhook-client.js';
import { message } from '../support/start-agent.js';
import { asks, startPusher, startReceiver } from './receiver.js';

// Addresses other than the receiver's are only ever classified, as text.
describe('isPublicAddress', () => {
  it.each([
    ['loopback', '127.0.0.1 127.255.0.9 ::1'],
    ['unspecified', '0.0.0.0 0.1.2.3 ::'],
    ['private', '10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 fc00::1 fd00::1 fec0::1'],
    ['link-local', '169.254.0.1 169.254.255.254 fe80::1 fe80::1%eth0'],
    ['shared', '100.64.0.1 100.127.255.255'],
    ['reserved', '192.0.0.1 192.0.2.1 198.18.0.1 240.0.0.1 255.255.255.255 2001:db8::1'],
    ['multicast', '224.0.0.1 ff02::1'],
    ['wrapped', '::ffff:127.0.0.1 ::ffff:a00:1 ::7f00:1 64:ff9b::a00:1 2002:a00:1:: 2001::1'],
    ['malformed', 'host 1.2.3.4.5 :::'],
  ])('refuses what is %s', (_, addresses) => {
    expect(addresses.split(' ').filter(isPublicAddress)).toEqual([]);
  });

  it('accepts the neighbours of those ranges', () => {
    const addresses = '11.0.0.1 172.15.255.255 172.32.0.1 100.128.0.1 ::ffff:11.0.0.1 2600::1';
    expect(addresses.split(' ').filter((address) => !isPublicAddress(address))).toEqual([]);
  });
});

describe('a webhook on loopback', () => {
  let receiver, port;
  beforeAll(async () => {
    ({ port } = receiver = await startReceiver());
    // Whatever the machine's own resolver would say, `localhost` is the receiver.
    const address = '127.0.0.1';
    jest.spyOn(dns, 'lookup').mockImplementation((_name, options, done = options) => {
      process.nextTick(done, null, options.all ? [{ address, family: 4 }] : address, 4);
    });
  });
  afterAll(() => jest.restoreAllMocks());

  it('is refused by default however it is spelled, inline and later, and makes no task', async () => {
    const agent = await startPusher(asks, { push: { allowHosts: [] } });
    const { id: taskId, contextId } = await agent.send('go');
    const hosts = ['127.0.0.1', 'localhost', '2130706433', '0x7f.1', '[::ffff:127.0.0.1]'];
    for (const [url, cause] of [
      ['not a url', 'must be a URL'],
      [receiver.url, 'must be an https URL'],
      [`https://user:word@127.0.0.1:${port}/`, 'must hold no credentials'],
      ...hosts.map((host) => [
        `https://${host}:${port}/`,
        'must name a host with a public address',
      ]),
    ]) {
      const configuration = { taskPushNotificationConfig: { url } };
      for (const { error } of [
        await agent.rpc('SendMessage', { message: message('go', { contextId }), configuration }),
        await agent.rpc('CreateTaskPushNotificationConfig', { taskId, url }),
        await agent.rpc('tasks/pushNotificationConfig/set', {
          taskId,
          pushNotificationConfig: { url },
        }),
      ]) {
        expect(error).toMatchObject({
          code: -32602,
          message: expect.stringContaining(`url: ${cause}`),
        });
      }
    }
    expect((await agent.call('ListTasks', { contextId })).totalSize).toBe(1);
    expect(receiver.connections()).toBe(0);
  });

  it.each(['127.0.0.1', 'localhost'])('is refused again when %s is connected to', async (host) => {
    const failure = await new WebhookClient(new AddressPolicy([]), 5000).post(
      { url: `https://${host}:${port}/` },
      { contentType: 'application/json', body: '{}' },
      new AbortController().signal,
    );
    expect(failure).toEqual({
      reason: 'The URL must name a host with a public address',
      kind: 'lasting',
    });
    expect(receiver.connections()).toBe(0);
  });

  it('is allowed by its host, or its host and port, and by nothing like them', () => {
    const allowing = (entry, host) => () =>
      new AddressPolicy([entry]).target(`http://${host}:${port}/`);
    expect(allowing('LocalHost', 'localhost')).not.toThrow();
    expect(allowing(`127.0.0.1:${port}`, '127.0.0.1')).not.toThrow();
    expect(allowing('*.hooks.test', 'a.hooks.test')).not.toThrow();
    for (const entry of [`localhost:${port + 1}`, 'host', '*.localhost', '127.0.0.1']) {
      expect(allowing(entry, 'localhost')).toThrow('must be an https URL');
    }
  });
});
