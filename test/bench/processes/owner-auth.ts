import type { A2AOptions } from 'a2a-nest';

function canActivate(context) {
  const request = context.switchToHttp().getRequest();
  request.user = { sub: request.headers['x-owner'] ?? 'bench' };
  return true;
}

/** Admits every caller, as the owner that `x-owner` names. */
export const OWNER_AUTH: A2AOptions['auth'] = {
  guards: [{ canActivate }],
  schemes: { bearer: { type: 'http', scheme: 'bearer' } },
};
