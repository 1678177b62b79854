export { anyAuth, type AnyAuthOptions } from '../auth/passport/any-auth.js';
export {
  apiKeyAuth,
  type ApiKey,
  type ApiKeyAuthOptions,
  type ApiKeyUser,
} from '../auth/passport/api-key-auth.js';
export { jwtAuth, type JwtAuthOptions, type JwtClaims } from '../auth/passport/jwt-auth.js';
export type { JwtAlgorithm } from '../auth/passport/jwt-keys.js';
export type { ReadyAuth } from '../auth/passport/ready-auth.js';
