import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable, Module, ParseIntPipe } from '@nestjs/common';
import type { DynamicModule, OnApplicationShutdown } from '@nestjs/common';
import { A2AModule, AgentContext, AgentError, AgentSkill, Ctx, InputText } from 'a2a-nest';
import { jwtAuth } from 'a2a-nest/passport';
import { RedisTaskStore } from 'a2a-nest/redis';
import { Redis } from 'ioredis';

export const ISSUER = 'countdown-sample';
export const AUDIENCE = 'countdown';

@Injectable()
class Countdown {
  // With `retry`, the other replica takes the turn over if this one dies.
  @AgentSkill({ id: 'count', description: 'Counts down, slowly', examples: ['30'], retry: true })
  async *count(@InputText(ParseIntPipe) from: number, @Ctx() context: AgentContext) {
    if (from < 1 || from > 1000) throw new AgentError('Give a number from 1 to 1000');
    for (let n = from; n > 0; n--) {
      // A step stands for costly work: a retry gets its result back, and does not wait again.
      const count = () => sleep(250, `${n} (process ${process.pid})\n`, { signal: context.signal });
      yield await context.step('count', count);
    }
  }
}

/** One replica. Every replica has the same options, and the store is all that they share. */
@Module({ providers: [Countdown] })
export class CountdownModule implements OnApplicationShutdown {
  constructor(@Inject(Redis) private readonly redis: Redis) {}

  static register(redisUrl: string, secret: string): DynamicModule {
    const redis = new Redis(redisUrl);
    const agent = A2AModule.forRoot({
      card: { name: 'Countdown', description: 'Counts down on any replica', version: '1.0.0' },
      auth: jwtAuth({ secret, issuer: ISSUER, audience: AUDIENCE }),
      store: new RedisTaskStore(redis, { prefix: 'countdown' }),
      leaseMs: 3000,
      playground: true,
    });
    const providers = [{ provide: Redis, useValue: redis }];
    return { module: CountdownModule, imports: [agent], providers };
  }

  onApplicationShutdown(): void {
    this.redis.disconnect();
  }
}
