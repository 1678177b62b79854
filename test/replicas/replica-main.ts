import 'reflect-metadata';
import { Injectable, Module, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { A2AModule } from 'a2a-nest';
import { ReplicaSkills } from './replica-skills.js';
import { storeAt } from './store-at.js';

@Injectable()
class UserHeaderGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const request = context.switchToHttp().getRequest();
    request.user = { sub: JSON.parse(request.headers['x-user']) };
    return true;
  }
}

const { ttlSeconds, ...options } = JSON.parse(process.argv[3]!);

@Module({
  imports: [
    A2AModule.forRoot({
      card: { name: 'Replica', description: 'One process of several', version: '1.0.0' },
      auth: {
        guards: [UserHeaderGuard],
        schemes: { user: { type: 'apiKey', in: 'header', name: 'x-user' } },
      },
      store: await storeAt(process.argv[2]!, { ttlSeconds }),
      ...options,
    }),
  ],
  providers: [ReplicaSkills],
})
class ReplicaModule {}

process.on('disconnect', () => process.exit(1));
const app = await NestFactory.create(ReplicaModule, { logger: ['error', 'warn'] });
await app.enableShutdownHooks().listen(0, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}/a2a.`);
