import type { AgentCard, AgentInterface } from '../protocol/card-types.js';
import { A2AError } from '../protocol/errors.js';
import { AgentRequest } from './agent-request.js';
import type { AgentSettings } from './client-options.js';
import type { OfficialSdk } from './official-sdk.js';
import { plainCard } from './plain-types.js';
import { foreignOrigin, invalidAnswer } from './remote-errors.js';

const CARD_PATH = '/.well-known/agent-card.json';
const BINDINGS = ['JSONRPC', 'HTTP+JSON'];

/** Finds the agent's public card, in the 1.0 shape whichever version it is written in. */
export async function fetchCard(sdk: OfficialSdk, settings: AgentSettings): Promise<AgentCard> {
  const { url } = settings;
  const path = withoutSlash(url.pathname);
  if (path.endsWith('.json')) return readCard(sdk, settings, path);
  try {
    return await readCard(sdk, settings, path + CARD_PATH);
  } catch (error) {
    if (!path || !(error instanceof A2AError) || error.httpStatus !== 404) throw error;
    // `url` may be an endpoint whose card is at the root. A root card that does not list it is
    // some other agent's.
    const card = await readCard(sdk, settings, CARD_PATH);
    const listed = card.supportedInterfaces.some(
      (one) =>
        URL.canParse(one.url, url.href) && withoutSlash(new URL(one.url, url).pathname) === path,
    );
    if (!listed) throw error;
    return card;
  }
}

/** Checks the card's signature, if the agent has a `cardKey`. */
export async function verifyCard(
  { core }: OfficialSdk,
  { name, cardKey }: AgentSettings,
  card: AgentCard,
): Promise<void> {
  if (!cardKey) return;
  // The signature's `jku` is not followed: whoever forged the card would choose it.
  const verify = core.verifyAgentCardSignature(async (kid) =>
    typeof cardKey === 'function' ? cardKey(kid) : cardKey,
  );
  await verify(card as never).catch((cause: unknown) => {
    throw invalidAnswer(name, 'has a card that is not signed with its cardKey', cause);
  });
}

/** The card's first usable interface on an allowed origin; one of 1.x comes before any of 0.3. */
export function chooseInterface(settings: AgentSettings, card: AgentCard): AgentInterface {
  const usable = [/^1(\.|$)/, /^0\./].flatMap((version) =>
    card.supportedInterfaces
      .filter(
        ({ url, protocolBinding, protocolVersion }) =>
          version.test(protocolVersion) &&
          BINDINGS.includes(protocolBinding.toUpperCase()) &&
          URL.canParse(url, settings.url.href),
      )
      .map((one) => ({ ...one, url: new URL(one.url, settings.url) })),
  );
  if (!usable[0]) {
    throw invalidAnswer(settings.name, 'offers no JSON-RPC or REST interface of A2A 1.0 or 0.3');
  }
  const chosen = usable.find(({ url }) => settings.origins.has(url.origin));
  if (!chosen) throw foreignOrigin(settings.name, 'has a card that points to', usable[0].url);
  return {
    url: chosen.url.href,
    protocolBinding: chosen.protocolBinding.toUpperCase(),
    protocolVersion: chosen.protocolVersion.startsWith('1') ? '1.0' : '0.3',
    tenant: settings.tenant ?? chosen.tenant,
  };
}

async function readCard(
  sdk: OfficialSdk,
  settings: AgentSettings,
  path: string,
): Promise<AgentCard> {
  const { isLegacyAgentCard, parseLegacyAgentCard } = sdk.legacyClient;
  const url = new URL(settings.url);
  url.pathname = path;
  const request = new AgentRequest(settings, {});
  let body: unknown;
  try {
    await request.prepare();
    const headers = { 'A2A-Version': '1.0', Accept: 'application/json' };
    body = await request.json(await request.send(url, { headers }));
  } catch (cause) {
    if (!(cause instanceof A2AError) || cause.httpStatus !== 404) throw cause;
    const message = `Agent "${settings.name}" has no card at ${url.origin}${path}`;
    throw new A2AError('INVALID_AGENT_RESPONSE', message, { httpStatus: 404, cause });
  } finally {
    request.close();
  }
  try {
    const legacy = isLegacyAgentCard(body);
    return plainCard(sdk, legacy ? parseLegacyAgentCard(body) : sdk.core.AgentCard.fromJSON(body));
  } catch (cause) {
    throw invalidAnswer(settings.name, `has a card that cannot be read: ${String(cause)}`, cause);
  }
}

function withoutSlash(path: string): string {
  return path.replace(/\/$/, '');
}
