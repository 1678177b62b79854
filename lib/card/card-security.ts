import type {
  CardSecurityScheme,
  SecurityRequirement,
  SecurityScheme,
} from '../protocol/card-types.js';

/** The schemes of the `auth` option, as a 1.0 card spells them. */
export function cardSchemes(
  schemes: Readonly<Record<string, SecurityScheme>>,
): Record<string, CardSecurityScheme> {
  return Object.fromEntries(
    Object.entries(schemes).flatMap(([name, scheme]) => spell(name, scheme)),
  );
}

/** One alternative for each scheme, since any of them is enough. None if there is no scheme. */
export function anyScheme(
  schemes: Record<string, CardSecurityScheme>,
  scopes: readonly string[],
): SecurityRequirement[] | undefined {
  const needed = scopes.length > 0 ? { list: [...scopes] } : {};
  const alternatives = Object.keys(schemes).map((name) => ({ schemes: { [name]: needed } }));
  return alternatives.length > 0 ? alternatives : undefined;
}

function spell(name: string, scheme: SecurityScheme): [string, CardSecurityScheme][] {
  const description = scheme.description || undefined;
  switch (scheme.type) {
    case 'apiKey':
      return [
        [name, { apiKeySecurityScheme: { description, location: scheme.in, name: scheme.name } }],
      ];
    case 'http': {
      const http = { description, scheme: scheme.scheme, bearerFormat: scheme.bearerFormat };
      return [[name, { httpAuthSecurityScheme: http }]];
    }
    case 'oauth2':
      // A 1.0 scheme holds one flow, so each further flow is listed as a scheme of its own.
      return Object.entries(scheme.flows).map(([kind, flow], index) => {
        const pkceRequired = (kind === 'authorizationCode' && flow.pkceRequired) || undefined;
        const flows = { [kind]: { ...flow, pkceRequired } };
        const oauth2 = { description, flows, oauth2MetadataUrl: scheme.oauth2MetadataUrl };
        return [index === 0 ? name : `${name}-${kind}`, { oauth2SecurityScheme: oauth2 }];
      });
    case 'openIdConnect': {
      const { openIdConnectUrl } = scheme;
      return [[name, { openIdConnectSecurityScheme: { description, openIdConnectUrl } }]];
    }
    case 'mutualTLS':
      return [[name, { mtlsSecurityScheme: { description } }]];
  }
}
