import { lookup } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';

const GLOBAL_IPV6 = ipaddr.parseCIDR('2000::/3');
const MAX_URL_LENGTH = 2048;

/** The same words whether a name is private or unknown, so that no one can map a network by them. */
const NOT_PUBLIC = 'must name a host with a public address';

/** A webhook address that the policy refuses. Its message completes "The URL ...". */
export class RefusedAddress extends Error {}

/** Whether an IP address is on the public internet. Mapped IPv4 counts as IPv4; tunnels do not count. */
export function isPublicAddress(address: string): boolean {
  if (!ipaddr.isValid(address)) return false;
  const ip = ipaddr.process(address);
  return ip.range() === 'unicast' && (ip.kind() === 'ipv4' || ip.match(GLOBAL_IPV6));
}

/** Resolves a name, and fails if any of its addresses is not public. */
const publicLookup: LookupFunction = (hostname, options, callback) => {
  lookup(hostname, { ...options, all: true }, (error, addresses) => {
    if (error) return callback(error, []);
    if (!addresses.every(({ address }) => isPublicAddress(address))) {
      return callback(new RefusedAddress(NOT_PUBLIC), []);
    }
    const [first] = addresses;
    return options.all ? callback(null, addresses) : callback(null, first!.address, first!.family);
  });
};

/** Where webhooks may point: https on a public address, unless the host is allowed by name. */
export class AddressPolicy {
  private readonly allowed: string[];

  constructor(allowHosts: readonly string[]) {
    this.allowed = allowHosts.map((host) => (isIP(host) === 6 ? `[${host}]` : host).toLowerCase());
  }

  /**
   * Checks all that can be told from the URL. `lookup` is what a connection to it must use, so
   * that the address which is checked is the address which is connected to.
   */
  target(text: string): { url: URL; lookup?: LookupFunction } {
    if (text.length > MAX_URL_LENGTH || !URL.canParse(text))
      throw new RefusedAddress('must be a URL');
    const url = new URL(text);
    if (url.username || url.password) {
      throw new RefusedAddress('must hold no credentials; use `authentication` for them');
    }
    const isAllowed = this.allowed.some((host) => matches(host, url));
    if (url.protocol !== 'https:' && !(isAllowed && url.protocol === 'http:')) {
      throw new RefusedAddress('must be an https URL');
    }
    if (isAllowed) return { url };
    // Node looks up no name for an IP address.
    const literal = url.hostname.replace(/^\[|\]$/g, '');
    if (!isIP(literal)) return { url, lookup: publicLookup };
    if (isPublicAddress(literal)) return { url };
    throw new RefusedAddress(NOT_PUBLIC);
  }

  /** The check at registration, which also resolves the name. */
  async check(text: string): Promise<void> {
    const { url, lookup } = this.target(text);
    if (!lookup) return;
    await new Promise<void>((resolve, reject) => {
      lookup(url.hostname, {}, (error) =>
        error ? reject(new RefusedAddress(NOT_PUBLIC)) : resolve(),
      );
    });
  }
}

function matches(allowed: string, { hostname, port, protocol }: URL): boolean {
  const names = [hostname, `${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`];
  if (!allowed.startsWith('*.')) return names.includes(allowed);
  return names.some((name) => name.endsWith(allowed.slice(1)));
}
