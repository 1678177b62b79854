import type { Metadata } from './types.js';

/** One address of an agent, with the binding and version spoken there. */
export interface AgentInterface {
  url: string;
  protocolBinding: string;
  protocolVersion: string;
  tenant?: string;
}

/** A protocol extension that an agent declares. */
export interface AgentExtension {
  uri: string;
  description?: string;
  /** Whether a send that does not activate it is refused. */
  required?: boolean;
  params?: Metadata;
}

/** The optional parts of the protocol that an agent serves. */
export interface AgentCapabilities {
  streaming?: boolean;
  pushNotifications?: boolean;
  extendedAgentCard?: boolean;
  extensions?: AgentExtension[];
}

/** One OAuth 2.0 flow. */
export interface OAuthFlow {
  authorizationUrl?: string;
  deviceAuthorizationUrl?: string;
  tokenUrl?: string;
  refreshUrl?: string;
  pkceRequired?: boolean;
  scopes: Record<string, string>;
}

/** The OAuth 2.0 flows of a scheme. */
export type OAuthFlows = Partial<
  Record<
    'authorizationCode' | 'clientCredentials' | 'deviceCode' | 'implicit' | 'password',
    OAuthFlow
  >
>;

/** A way to authenticate, written as in OpenAPI. Options and 0.3 cards use this form. */
export type SecurityScheme = { description?: string } & (
  | { type: 'apiKey'; in: 'header' | 'query' | 'cookie'; name: string }
  | { type: 'http'; scheme: string; bearerFormat?: string }
  | { type: 'oauth2'; flows: OAuthFlows; oauth2MetadataUrl?: string }
  | { type: 'openIdConnect'; openIdConnectUrl: string }
  | { type: 'mutualTLS' }
);

/** A way to authenticate, as a 1.0 card spells it. Exactly one field is set. */
export interface CardSecurityScheme {
  apiKeySecurityScheme?: { description?: string; location: string; name: string };
  httpAuthSecurityScheme?: { description?: string; scheme: string; bearerFormat?: string };
  oauth2SecurityScheme?: { description?: string; flows: OAuthFlows; oauth2MetadataUrl?: string };
  openIdConnectSecurityScheme?: { description?: string; openIdConnectUrl: string };
  mtlsSecurityScheme?: { description?: string };
}

/** Schemes that must all be satisfied, each with the scopes that it needs. */
export interface SecurityRequirement {
  schemes: Record<string, { list?: string[] }>;
}

/** A skill as the card lists it. */
export interface CardSkill {
  id: string;
  name: string;
  description: string;
  tags: string[];
  examples?: string[];
  inputModes?: string[];
  outputModes?: string[];
  securityRequirements?: SecurityRequirement[];
}

/** A JWS over the card's canonical form. */
export interface AgentCardSignature {
  protected: string;
  signature: string;
  header?: Metadata;
}

/** What an agent publishes about itself, in the 1.0 shape. */
export interface AgentCard {
  name: string;
  description: string;
  version: string;
  supportedInterfaces: AgentInterface[];
  capabilities: AgentCapabilities;
  defaultInputModes: string[];
  defaultOutputModes: string[];
  skills: CardSkill[];
  provider?: { organization: string; url: string };
  documentationUrl?: string;
  iconUrl?: string;
  securitySchemes?: Record<string, CardSecurityScheme>;
  securityRequirements?: SecurityRequirement[];
  signatures?: AgentCardSignature[];
}
