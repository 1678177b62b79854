import type { AgentCard, CardSecurityScheme } from '../card-types.js';
import { toV03Card } from './card.js';

/**
 * A card as the 0.3 proto has it. Its security is spelled as in 1.0, and the rest as in 0.3 JSON.
 * Fields that the proto lacks are left out, because strict ProtoJSON parsers refuse them.
 */
export function writeProtoCard(card: AgentCard): object {
  const old = toV03Card(card);
  const { streaming, pushNotifications, extensions } = card.capabilities;
  const schemes = Object.entries(card.securitySchemes ?? {});
  return {
    protocolVersion: old.protocolVersion,
    name: card.name,
    description: card.description,
    url: old.url,
    preferredTransport: old.preferredTransport,
    additionalInterfaces: old.additionalInterfaces,
    provider: card.provider,
    version: card.version,
    documentationUrl: card.documentationUrl,
    capabilities: { streaming, pushNotifications, extensions },
    securitySchemes: Object.fromEntries(schemes.map(([name, it]) => [name, writeScheme(it)])),
    security: card.securityRequirements,
    defaultInputModes: card.defaultInputModes,
    defaultOutputModes: card.defaultOutputModes,
    skills: card.skills.map(({ securityRequirements, ...skill }) => ({
      ...skill,
      security: securityRequirements,
    })),
    supportsAuthenticatedExtendedCard: old.supportsAuthenticatedExtendedCard,
  };
}

/** 0.3 knows neither the device-code flow nor `pkceRequired`. */
function writeScheme(scheme: CardSecurityScheme): CardSecurityScheme {
  const oauth = scheme.oauth2SecurityScheme;
  if (!oauth) return scheme;
  const { authorizationCode } = oauth.flows;
  const flows = {
    ...oauth.flows,
    authorizationCode: authorizationCode && { ...authorizationCode, pkceRequired: undefined },
    deviceCode: undefined,
  };
  return { oauth2SecurityScheme: { ...oauth, flows } };
}
