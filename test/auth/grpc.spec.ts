import { status } from '@grpc/grpc-js';
import { anyAuth, apiKeyAuth, jwtAuth } from 'a2a-nest/passport';
import { call, sendOf, startGrpcAgent } from '../grpc/grpc-agent.js';
import { bearer, CLAIMS, SECRET, Skills } from './callers.js';

const key = 'ada-0123456789abcdef';

describe('keys and tokens over gRPC', () => {
  let agent;
  const send = (headers) => call(agent.v1, 'sendMessage', sendOf('hi'), headers);

  beforeAll(async () => {
    const auth = anyAuth([
      apiKeyAuth({ keys: [{ key, owner: 'ada' }] }),
      jwtAuth({ ...CLAIMS, secret: SECRET }),
    ]);
    agent = await startGrpcAgent({ providers: [Skills], options: { auth } });
  });

  it.each([
    ['a key', { 'x-api-key': key }],
    ['a token', bearer()],
  ])('make %s the same owner as over HTTP', async (_credential, headers) => {
    const { id } = (await send(headers)).response.payload.value;
    const task = await agent.call('GetTask', { id }, headers);
    expect(task.artifacts[0].parts[0].data.user.sub).toBe('ada');
  });

  it('refuse a wrong credential, and none', async () => {
    for (const headers of [{ 'x-api-key': `${key}!` }, bearer({ aud: 'billing' }), {}]) {
      expect((await send(headers)).error.code).toBe(status.UNAUTHENTICATED);
    }
  });
});
