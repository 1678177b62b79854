import { createPublicKey } from 'node:crypto';
import { verifyAgentCardSignature } from '@a2a-js/sdk';
import { Injectable } from '@nestjs/common';
import { A2AModule, AgentSkill, generateAgentKeyPair } from 'a2a-nest';
import { apiKeyAuth } from 'a2a-nest/passport';
import { CARD, clientOf, startAgent } from '../support/start-agent.js';

const url = 'https://agent.example';
const [frontKey, backKey] = ['front-0123456789abcdef', 'back-0123456789abcdef'];
const [frontPair, backPair] = [generateAgentKeyPair(), generateAgentKeyPair()];

@Injectable()
class Skills {
  @AgentSkill({ id: 'greet', description: 'Greets' })
  greet() {
    return 'hello';
  }

  @AgentSkill({ id: 'count', description: 'Counts the stock', agent: 'back' })
  count() {
    return '12';
  }
}

describe.each(['express', 'fastify'])('two agents in one app on %s', (platform) => {
  let front, back;
  const read = async (path) => (await fetch(front.origin + path)).json();

  beforeAll(async () => {
    const second = A2AModule.forRoot({
      name: 'back',
      path: '/back',
      card: CARD,
      url,
      auth: apiKeyAuth({ keys: [{ key: backKey, owner: 'ada' }] }),
      identity: { privateKey: backPair.privateKey, did: 'did:web:agent.example:back' },
    });
    const options = {
      url,
      auth: apiKeyAuth({ keys: [{ key: frontKey, owner: 'ada' }] }),
      identity: { privateKey: frontPair.privateKey, did: 'did:web:agent.example' },
    };
    front = await startAgent({ platform, providers: [Skills], imports: [second], options });
    back = clientOf(`${front.origin}/back`);
  });

  it('each admit their own keys alone', async () => {
    for (const [agent, own, other] of [
      [front, frontKey, backKey],
      [back, backKey, frontKey],
    ]) {
      const task = await agent.send('hi', {}, { 'x-api-key': own });
      expect(task.status.state).toBe('TASK_STATE_COMPLETED');
      await expect(agent.send('hi', {}, { 'x-api-key': other })).rejects.toThrow(/not valid/);
    }
  });

  it('each have their own card, key and DID document', async () => {
    for (const [path, didPath, skill, pair] of [
      ['', '/.well-known', 'greet', frontPair],
      ['/back', '/back', 'count', backPair],
    ]) {
      const card = await read(`${path}/.well-known/agent-card.json`);
      expect(card.skills.map(({ id }) => id)).toEqual([skill]);
      await verifyAgentCardSignature(async () => createPublicKey(pair.publicKey))(card);
      const { verificationMethod } = await read(`${didPath}/did.json`);
      expect(verificationMethod).toMatchObject([{ publicKeyMultibase: pair.publicKeyMultibase }]);
    }
  });
});
