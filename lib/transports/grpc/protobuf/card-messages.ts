import { bool, message, string } from './codec.js';
import { Struct } from './well-known.js';

// The agent card of both packages. Each only added fields to the messages that they share, and a
// field that a dialect does not write is not sent, so those are declared once.

const StringList = message({ list: [1, string, 'repeated'] });
const Requirement = message({ schemes: [1, StringList, 'map'] });

const OAuthFlows = message({
  authorizationCode: [
    1,
    message({
      authorizationUrl: [1, string],
      tokenUrl: [2, string],
      refreshUrl: [3, string],
      scopes: [4, string, 'map'],
      pkceRequired: [5, bool],
    }),
  ],
  clientCredentials: [2, flowAt('tokenUrl')],
  implicit: [3, flowAt('authorizationUrl')],
  password: [4, flowAt('tokenUrl')],
  deviceCode: [
    5,
    message({
      deviceAuthorizationUrl: [1, string],
      tokenUrl: [2, string],
      refreshUrl: [3, string],
      scopes: [4, string, 'map'],
    }),
  ],
});

function flowAt(url: string) {
  return message({ [url]: [1, string], refreshUrl: [2, string], scopes: [3, string, 'map'] });
}

const description = [1, string] as const;
const SecurityScheme = message({
  apiKeySecurityScheme: [1, message({ description, location: [2, string], name: [3, string] })],
  httpAuthSecurityScheme: [
    2,
    message({ description, scheme: [2, string], bearerFormat: [3, string] }),
  ],
  oauth2SecurityScheme: [
    3,
    message({ description, flows: [2, OAuthFlows], oauth2MetadataUrl: [3, string] }),
  ],
  openIdConnectSecurityScheme: [4, message({ description, openIdConnectUrl: [2, string] })],
  mtlsSecurityScheme: [5, message({ description })],
});

const Extension = message({
  uri: [1, string],
  description: [2, string],
  required: [3, bool],
  params: [4, Struct],
});

const Capabilities = message({
  streaming: [1, bool],
  pushNotifications: [2, bool],
  extensions: [3, Extension, 'repeated'],
  extendedAgentCard: [4, bool],
});

/** The fields that both cards have. They differ in the name of their security requirements. */
function cardFields(security: string) {
  const Skill = message({
    id: [1, string],
    name: [2, string],
    description: [3, string],
    tags: [4, string, 'repeated'],
    examples: [5, string, 'repeated'],
    inputModes: [6, string, 'repeated'],
    outputModes: [7, string, 'repeated'],
    [security]: [8, Requirement, 'repeated'],
  });
  return {
    name: [1, string],
    description: [2, string],
    provider: [4, message({ url: [1, string], organization: [2, string] })],
    version: [5, string],
    documentationUrl: [6, string],
    capabilities: [7, Capabilities],
    securitySchemes: [8, SecurityScheme, 'map'],
    [security]: [9, Requirement, 'repeated'],
    defaultInputModes: [10, string, 'repeated'],
    defaultOutputModes: [11, string, 'repeated'],
    skills: [12, Skill, 'repeated'],
  } as const;
}

const Interface = message({
  url: [1, string],
  protocolBinding: [2, string],
  tenant: [3, string],
  protocolVersion: [4, string],
});
const Signature = message({ protected: [1, string], signature: [2, string], header: [3, Struct] });

/** `lf.a2a.v1.AgentCard` */
export const AgentCard = message({
  ...cardFields('securityRequirements'),
  supportedInterfaces: [3, Interface, 'repeated'],
  signatures: [13, Signature, 'repeated'],
  iconUrl: [14, string],
});

/** `a2a.v1.AgentCard` */
export const V03AgentCard = message({
  ...cardFields('security'),
  url: [3, string],
  supportsAuthenticatedExtendedCard: [13, bool],
  preferredTransport: [14, string],
  additionalInterfaces: [15, message({ url: [1, string], transport: [2, string] }), 'repeated'],
  protocolVersion: [16, string],
});
