import { hash } from 'node:crypto';

const PLAIN = /^[\w-]{1,48}$/;
const UUID = /[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}/;
const TASK_ID = new RegExp(`^${UUID.source}$`);
const ANY_CASE_UUID = new RegExp(`${UUID.source}|[0-9a-f]{32}`, 'gi');

/** A digest of any JSON. Serialising first keeps lone surrogates apart, which UTF-8 would not. */
export function digest(value: unknown): string {
  return hash('sha256', JSON.stringify(value), 'base64url');
}

/** Text of any kind as a short, safe store key. Different texts give different keys. */
export function storeKey(text: string): string {
  return PLAIN.test(text) ? text : `~${digest(text)}`;
}

/** The scope of an owner's tasks under a tenant. Anonymous callers share the one with no owner. */
export function scopeKey(owner: string | undefined, tenant: string | undefined): string {
  const part = (text: string | undefined) => (text === undefined ? '' : storeKey(text));
  return `${part(tenant)}.${part(owner)}`;
}

/** The two halves of a scope, as keys. Either is empty where the scope has none. */
export function splitScope(scope: string): { tenant: string; owner: string } {
  const dot = scope.indexOf('.');
  return { tenant: scope.slice(0, Math.max(dot, 0)), owner: scope.slice(dot + 1) };
}

/** Whether a scope has the tenant and the owner of a search. One that is left out matches any. */
export function scopeMatches(scope: string, search: { tenant?: string; owner?: string }): boolean {
  const { tenant, owner } = splitScope(scope);
  return tenant === (search.tenant ?? tenant) && owner === (search.owner ?? owner);
}

/** The owner's half of a scope. It is empty for anonymous callers. */
export function ownerIn(scope: string): string {
  return scope.slice(scope.indexOf('.') + 1);
}

/** Whether we could have issued this id. No other is looked up. */
export function isTaskId(id: string): boolean {
  return TASK_ID.test(id);
}

/** Whether a context id holds a UUID, with or without hyphens, that is no placeholder such as all zeros. */
export function isUnguessable(contextId: string): boolean {
  return contextId.match(ANY_CASE_UUID)?.some(isVaried) ?? false;
}

function isVaried(uuid: string): boolean {
  let seen = '';
  for (const sign of uuid) if (!seen.includes(sign) && (seen += sign).length > 5) return true;
  return false;
}

/** The key of a task's skill, for a migration: format 1 has it only in the task's first commit. */
export function skillOfFormat1(firstCommit: string): string {
  const [{ skill }] = JSON.parse(firstCommit) as [{ skill: string }];
  return storeKey(skill);
}
