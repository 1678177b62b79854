import { Injectable } from '@nestjs/common';
import { AgentSkill } from 'a2a-nest';
import { artifactText, as, HEADER_AUTH, skill } from '../support/skills.js';
import { message, startAgent } from '../support/start-agent.js';

@Injectable()
class Skills {
  @AgentSkill({ id: 'a', description: 'A', default: true })
  @AgentSkill({ id: 'b', description: 'B' })
  @AgentSkill({ id: 'c', description: 'C' })
  @AgentSkill({ id: 'hidden', description: 'Hidden', public: false, scopes: ['staff'] })
  any({ skillId, textContent }, response) {
    return textContent === 'ask' ? response.inputRequired('Yes?') : skillId;
  }
}

@Injectable()
class Words {
  pick = (text) => (['c', 'nope'].includes(text) ? text : undefined);
}

@Injectable()
class Router {
  constructor(private readonly words: Words) {}
  async route(context) {
    return this.words.pick(context.textContent);
  }
}

describe('routing', () => {
  let agent;
  beforeAll(async () => {
    const auth = { ...HEADER_AUTH, scopes: (user) => (user.id === 'boss' ? ['staff'] : []) };
    agent = await startAgent({ options: { router: Router, auth }, providers: [Skills, Words] });
  });
  const routed = async (text, extra = {}, metadata = undefined, user = 'ann') =>
    artifactText(
      (await agent.call('SendMessage', { message: message(text, extra), metadata }, as(user))).task,
    );

  it('takes the task, then metadata, then the router, then the default', async () => {
    const { id } = await agent.send('ask', { metadata: { skillId: 'b' } }, as('ann'));
    expect(await routed('c', { taskId: id, metadata: { skillId: 'a' } })).toBe('b');
    expect(await routed('c', { metadata: { skill: 'b' } }, { skillId: 'a' })).toBe('b');
    expect(await routed('c', {}, { skillId: 'b' })).toBe('b');
    expect(await routed('c', { metadata: { skillId: null } })).toBe('c');
    expect(await routed('anything')).toBe('a');
  });

  it('lists the ids that the caller may see, and treats a hidden skill as unknown', async () => {
    const refusal = (skillId, user) =>
      routed('x', { metadata: { skillId } }, undefined, user).catch((e) => e.message);
    expect(await refusal('z', 'ann')).toMatch(/message\.metadata\.skillId.*: a, b, c$/);
    expect(await refusal({}, 'ann')).toBe(await refusal('z', 'ann'));
    expect(await refusal('hidden', 'ann')).toBe(await refusal('z', 'ann'));
    expect(await refusal('z', 'boss')).toMatch(/: a, b, c, hidden$/);
    expect(await refusal('hidden', 'boss')).toBe('hidden');
  });

  it("logs a router's unknown choice as the agent's own fault", async () => {
    await expect(routed('nope')).rejects.toMatchObject({ code: -32603 });
    expect(agent.logs.join()).toContain('The router chose the skill "nope"');
  });

  it('takes a function, and asks for a skill when that picks none and there is no default', async () => {
    const providers = ['x', 'y'].map((id) => skill(() => id, { id }));
    const router = ({ textContent }) => (textContent === 'y' ? 'y' : undefined);
    const plain = await startAgent({ options: { router }, providers });
    expect(artifactText(await plain.send('y'))).toBe('y');
    await expect(plain.send('other')).rejects.toThrow('the skills are: x, y');
  });
});

it("logs a router's upstream 401, and does not pass it off as the caller's", async () => {
  const router = () => {
    throw Object.assign(new Error('Incorrect API key provided'), { status: 401 });
  };
  const agent = await startAgent({ options: { router } });
  const response = await agent.post({
    jsonrpc: '2.0',
    id: 1,
    method: 'SendMessage',
    params: { message: message('hi') },
  });
  expect({
    code: (await response.json()).error.code,
    is401: response.status === 401,
    logged: agent.logs.join().includes('Incorrect API key'),
  }).toEqual({ code: -32603, is401: false, logged: true });
});
