import { Injectable } from '@nestjs/common';
import { A2AEventBus, A2AModule, A2AService, InjectA2A, InMemoryTaskStore } from 'a2a-nest';
import { apiKeyAuth } from 'a2a-nest/passport';
import { artifactText, skill } from '../support/skills.js';
import { CARD, clientOf, message, startAgent } from '../support/start-agent.js';

const KEYS = { sales: 's'.repeat(32), billing: 'b'.repeat(32) };
const key = (name) => ({ 'x-api-key': KEYS[name] });
const authOf = (name) => apiKeyAuth({ keys: [{ key: KEYS[name], owner: 'ann' }] });
const billing = (options = {}) =>
  A2AModule.forRoot({
    name: 'billing',
    path: '/billing',
    card: { ...CARD, name: 'Billing' },
    auth: authOf('billing'),
    ...options,
  });

@Injectable()
class Office {
  constructor(
    readonly sales: A2AService,
    @InjectA2A('billing') readonly billing: A2AService,
    @InjectA2A('billing', A2AEventBus) readonly billingBus: A2AEventBus,
  ) {}
}

describe.each(['express', 'fastify'])('two agents in one app, on one store, on %s', (platform) => {
  let sales;
  let bills;
  beforeAll(async () => {
    const store = new InMemoryTaskStore();
    sales = await startAgent({
      platform,
      options: { store, auth: authOf('sales') },
      imports: [billing({ store })],
      providers: [
        skill(({ sessionKey }) => `sold ${sessionKey}`, { id: 'sell' }),
        skill(({ sessionKey }) => `billed ${sessionKey}`, { id: 'bill', agent: 'billing' }),
        Office,
      ],
    });
    bills = clientOf(`${sales.origin}/billing`);
  });
  const cardAt = async (path) =>
    (await fetch(`${sales.origin}${path}/.well-known/agent-card.json`)).json();

  it('have a card each, and one holds the root', async () => {
    const cards = await Promise.all(['', '/a2a', '/billing'].map(cardAt));
    expect(cards.map(({ skills }) => skills.map(({ id }) => id))).toEqual([
      ['sell'],
      ['sell'],
      ['bill'],
    ]);
    expect(cards[2].supportedInterfaces[0].url).toBe(`${sales.origin}/billing`);
  });

  it("see neither the other's credentials, skills nor tasks", async () => {
    await expect(bills.send('x', {}, key('sales'))).rejects.toMatchObject({
      data: [{ reason: 'UNAUTHENTICATED' }],
    });
    await expect(sales.send('x', { metadata: { skill: 'bill' } }, key('sales'))).rejects.toThrow(
      /are: sell$/,
    );
    const same = { messageId: 'same', contextId: 'same' };
    const [sold, billed] = [
      await sales.send('x', same, key('sales')),
      await bills.send('x', same, key('billing')),
    ];
    const [[verb1, key1], [verb2, key2]] = [sold, billed].map((task) =>
      artifactText(task).split(' '),
    );
    expect([verb1, verb2]).toEqual(['sold', 'billed']);
    expect(key1).not.toBe(key2);
    expect((await bills.rpc('GetTask', { id: sold.id }, key('billing'))).error.code).toBe(-32001);
    expect((await bills.call('ListTasks', {}, key('billing'))).tasks.map(({ id }) => id)).toEqual([
      billed.id,
    ]);
  });

  it('are injected by name', async () => {
    const office = sales.app.get(Office);
    const heard = [];
    office.billingBus.on('message.received', ({ skillId }) => heard.push(skillId));
    for (const service of [office.sales, office.billing]) {
      await service.sendMessage({ message: message('x') }, { user: { id: 'cy' } });
    }
    expect(heard).toEqual(['bill']);
  });
});

describe('several agents', () => {
  const shared = [skill(() => 'x', { agent: ['default', 'billing'] })];

  it('may share a skill, and choose who holds the root card', async () => {
    const { origin } = await startAgent({
      imports: [billing({ rootCard: true })],
      providers: shared,
    });
    const card = await (await fetch(`${origin}/.well-known/agent-card.json`)).json();
    expect([card.name, card.skills[0].id]).toEqual(['Billing', 'test']);
  });

  it.each([
    [{ imports: [billing({ path: '/A2A/' })] }, /two agents have the path/],
    [{ imports: [billing({ name: undefined })] }, /two agents have no name/],
    [{ imports: [billing(), billing({ path: '/other' })] }, /two agents have the name "billing"/],
    [
      { options: { name: 'sales' }, imports: [billing()], providers: [skill(() => 'x')] },
      /belongs to no agent.*billing/,
    ],
  ])('may not clash (%#)', async (app, error) => {
    await expect(startAgent({ providers: shared, ...app })).rejects.toThrow(error);
  });
});
