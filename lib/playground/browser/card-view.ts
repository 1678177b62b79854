import type { AgentCard, CardSkill } from '../../protocol/card-types.js';
import { button, byId, el, fill, link, say } from './dom.js';
import { clip, jsonView } from './format.js';

/** Called when a skill, or one of its examples, is picked. */
export type PickSkill = (skillId: string, example?: string) => void;

/** Shows who the agent is, what it can do, and the card itself. */
export function showCard(card: AgentCard, pick: PickSkill): void {
  const { provider, documentationUrl } = card;
  document.title = `${card.name} · A2A playground`;
  fill(byId('agent-name', HTMLElement), card.name);
  say(byId('agent-version', HTMLElement), card.version);
  fill(byId('card', HTMLElement), jsonView(card));
  fill(
    byId('agent', HTMLElement),
    el('p', {}, card.description),
    provider && el('p', { className: 'hint' }, 'By ', link(provider.url, provider.organization)),
    documentationUrl && el('p', {}, link(documentationUrl, 'Documentation')),
    tags(features(card)),
    el('h2', {}, 'Skills'),
    ...card.skills.map((skill) => skillView(skill, pick)),
    el('h2', {}, 'Interfaces'),
    ...card.supportedInterfaces.map(({ protocolBinding, protocolVersion, url }) =>
      el(
        'p',
        { className: 'interface' },
        el('span', {}, `${protocolBinding} ${protocolVersion}`),
        el('code', {}, url),
      ),
    ),
  );
}

function features({ capabilities, securitySchemes, signatures }: AgentCard): string[] {
  const schemes = Object.keys(securitySchemes ?? {});
  return [
    capabilities.streaming ? 'streaming' : 'no streaming',
    capabilities.pushNotifications && 'push notifications',
    capabilities.extendedAgentCard && 'extended card',
    Boolean(signatures?.length) && 'has a signature',
    schemes.length > 0 ? `auth: ${schemes.join(', ')}` : 'no auth',
  ].filter((feature) => typeof feature === 'string');
}

function skillView(skill: CardSkill, pick: PickSkill): HTMLElement {
  const modes = (label: string, types: string[] = []) =>
    types.length > 0 && el('p', { className: 'hint' }, `${label} ${types.join(', ')}`);
  return el(
    'article',
    { className: 'skill', ariaLabel: skill.name },
    el(
      'div',
      { className: 'row' },
      el('h3', { className: 'spacer' }, skill.name),
      button('Use', () => pick(skill.id)),
    ),
    el('p', {}, skill.description),
    modes('Takes', skill.inputModes),
    modes('Gives', skill.outputModes),
    tags(skill.tags),
    ...(skill.examples ?? []).map((example) =>
      button(clip(example, 90), () => pick(skill.id, example), 'example'),
    ),
  );
}

function tags(names: string[]): HTMLElement {
  return el(
    'div',
    { className: 'tags' },
    ...names.map((name) => el('span', { className: 'tag' }, name)),
  );
}
