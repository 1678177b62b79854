import { ClientFactory } from '@a2a-js/sdk/client';
import { Injectable, UseGuards } from '@nestjs/common';
import { AgentSkill, InputData } from 'a2a-nest';
import { jwtAuth } from 'a2a-nest/passport';
import { ClientFactory as ClientFactory03 } from 'a2a-sdk-v03/client';
import { z } from 'zod';
import { agentOn, bearer, CLAIMS, ROADS, SECRET, Skills } from './callers.js';

class StaffOnly {
  canActivate(context) {
    return context.switchToHttp().getRequest().user?.staff === true;
  }
}

@Injectable()
class Hidden {
  @AgentSkill({ id: 'history', description: 'Lists past trips', public: false })
  history() {
    return 'none';
  }

  @AgentSkill({ id: 'refund', description: 'Refunds a trip', public: false, scopes: ['refund'] })
  refund(@InputData(z.object({ refundReason: z.string() })) input: object) {
    return input;
  }

  @AgentSkill({ id: 'audit', description: 'Reads the books', public: false })
  @UseGuards(StaffOnly)
  audit() {
    return 'fine';
  }
}

const auth = jwtAuth({ ...CLAIMS, secret: SECRET });
const providers = [Skills, Hidden];
const ids = (card) => card.skills.map(({ id }) => id);
const EVERYONES = ['whoami', 'book', 'history'];

describe.each(ROADS)('the extended card on %s', (road) => {
  let agent;
  const extended = (headers) => agent.call('GetExtendedAgentCard', {}, headers);
  beforeAll(async () => {
    agent = await agentOn(road, auth, { providers });
  });

  it('shows a skill and its schema only to callers with its scopes', async () => {
    const allowed = (await extended(bearer({ scope: 'refund' }))).result;
    expect(ids(allowed)).toEqual([...EVERYONES, 'refund']);
    expect(JSON.stringify(allowed)).toContain('refundReason');

    const plain = (await extended(bearer())).result;
    expect(ids(plain)).toEqual(EVERYONES);
    expect(JSON.stringify(plain)).not.toMatch(/refund/i);
    expect(ids(await agent.card())).toEqual(['whoami', 'book']);
  });

  it('shows a guarded skill only to callers whom its guard admits', async () => {
    expect(ids((await extended(bearer({ staff: true }))).result)).toEqual([...EVERYONES, 'audit']);
  });

  it('is refused without a credential', async () => {
    const { status, result } = await extended({});
    expect([status, result]).toEqual([401, undefined]);
  });

  it("is refused to anonymous callers under auth: 'none'", async () => {
    const open = await agentOn(road, 'none', { providers });
    const { result, error } = await open.call('GetExtendedAgentCard', {});
    expect(result).toBeUndefined();
    expect(JSON.stringify(error)).toMatch(/UNAUTHENTICATED/);
  });

  it('does not name a hidden skill in the error for an unknown one', async () => {
    const { error } = await agent.send(bearer(), 'no-such-skill');
    expect(error.message).toContain('whoami');
    expect(JSON.stringify(error)).not.toMatch(/refund|audit/);
  });

  it('is not offered when every skill is public', async () => {
    const plain = await agentOn(road, auth);
    expect((await plain.card()).capabilities.extendedAgentCard).toBe(false);
    expect((await plain.call('GetExtendedAgentCard', {}, bearer())).error.code).toBe(-32004);
  });
});

describe.each([
  ['1.0', ClientFactory],
  ['0.3', ClientFactory03],
])('the official %s client', (_version, Factory) => {
  it('fetches the extended card with its credential', async () => {
    const agent = await agentOn('express', auth, { providers });
    const client = await new Factory().createFromUrl(agent.origin);
    const card = await client.getAgentCard({ serviceParameters: bearer({ scope: 'refund' }) });
    expect(ids(card)).toEqual([...EVERYONES, 'refund']);
  });
});
