import { Injectable, UseGuards } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { AuthGuard, PassportStrategy } from '@nestjs/passport';
import { Throttle, ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import { AgentSkill, ownerOf } from 'a2a-nest';
import { jwtAuth } from 'a2a-nest/passport';
import { ExtractJwt, Strategy } from 'passport-jwt';
import { agentOn, bearer, CLAIMS, ROADS, SECRET, Skills } from './callers.js';

@Injectable()
class JwtStrategy extends PassportStrategy(Strategy) {
  constructor() {
    super({ jwtFromRequest: ExtractJwt.fromAuthHeaderAsBearerToken(), secretOrKey: SECRET });
  }

  validate({ sub }) {
    return { userId: sub };
  }
}

@Injectable()
class Costly {
  @AgentSkill({ id: 'render', description: 'Renders a film' })
  @UseGuards(ThrottlerGuard)
  @Throttle({ default: { limit: 1, ttl: 60_000 } })
  render() {
    return 'rendered';
  }
}

const schemes = { bearer: { type: 'http', scheme: 'bearer' } };
const byToken = jwtAuth({ ...CLAIMS, secret: SECRET });
const throttler = (getTracker?) =>
  ThrottlerModule.forRoot({ throttlers: [{ limit: 2, ttl: 60_000 }], getTracker });

async function statuses(agent, subjects, skillId?) {
  const seen = [];
  for (const sub of subjects) seen.push((await agent.send(bearer({ sub }), skillId)).status);
  return seen;
}

describe.each(ROADS)('on %s', (road) => {
  it("AuthGuard('jwt') of @nestjs/passport identifies the owner", async () => {
    const auth = { schemes, guards: [AuthGuard('jwt')] };
    const agent = await agentOn(road, auth, { providers: [Skills, JwtStrategy] });
    const { user, task } = await agent.send(bearer());
    expect(user).toEqual({ userId: 'ada' });
    const other = await agent.call('GetTask', { id: task.id }, bearer({ sub: 'bob' }));
    expect(other.error.code).toBe(-32001);

    const { status, headers } = await agent.send();
    expect(status).toBe(401);
    expect(headers.get('www-authenticate')).toMatch(/^Bearer/);
  });

  it("AuthGuard('jwt') works as the app's global guard", async () => {
    const providers = [Skills, JwtStrategy, { provide: APP_GUARD, useClass: AuthGuard('jwt') }];
    const agent = await agentOn(road, { schemes }, { providers });
    expect((await agent.send(bearer())).user).toEqual({ userId: 'ada' });
    const { status, headers } = await agent.send();
    expect(status).toBe(401);
    expect(headers.get('www-authenticate')).toMatch(/^Bearer/);
  });

  it('@nestjs/throttler counts each owner apart', async () => {
    const auth = { ...byToken, guards: [...byToken.guards, ThrottlerGuard] };
    const agent = await agentOn(road, auth, {
      imports: [throttler((request) => ownerOf(request))],
    });
    expect(await statuses(agent, ['ada', 'ada', 'ada', 'bob'])).toEqual([200, 200, 429, 200]);
    const { headers } = await agent.send(bearer());
    expect(Number(headers.get('retry-after'))).toBeGreaterThan(1);
  });

  it('@nestjs/throttler as a global guard counts each send once', async () => {
    const providers = [Skills, { provide: APP_GUARD, useClass: ThrottlerGuard }];
    const agent = await agentOn(road, byToken, { providers, imports: [throttler()] });
    expect(await statuses(agent, ['ada', 'bob', 'eve'])).toEqual([200, 200, 429]);
    const { headers } = await agent.send(bearer());
    expect(Number(headers.get('retry-after'))).toBeGreaterThan(1);
  });

  it('@nestjs/throttler limits one skill, and leaves the others', async () => {
    const imports = [throttler((request) => ownerOf(request))];
    const agent = await agentOn(road, byToken, { providers: [Skills, Costly], imports });
    expect(await statuses(agent, ['ada', 'ada', 'bob'], 'render')).toEqual([200, 429, 200]);
    expect(await statuses(agent, ['ada'])).toEqual([200]);
  });
});
