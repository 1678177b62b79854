import {
  type CanActivate,
  type ExecutionContext,
  type INestApplication,
  Module,
} from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { A2AModule, type A2AOptions } from 'a2a-nest';
import { GrpcTransport } from 'a2a-nest/grpc';
import { HiddenSkill, pickSkill, ScenarioSkills } from './skills.js';

const HOST = '127.0.0.1';
const card = {
  name: 'Conformance agent',
  description: "Plays the A2A kit's scenarios",
  version: '1.0.0',
};
const push = { allowHosts: [HOST] };

/** One card cannot be strictly valid in both versions, nor both have and lack a capability. */
export const PROFILES = {
  v1: { protocols: ['1.0'], push },
  'v1-bare': { protocols: ['1.0'], card: { ...card, capabilities: { streaming: false } } },
  'v1-extension': {
    protocols: ['1.0'],
    push,
    extensions: [{ uri: 'urn:a2a:tck:required-extension', required: true }],
  },
  'v0.3': { protocols: ['0.3'], push },
} satisfies Record<string, Partial<A2AOptions>>;

export const PLATFORMS = { express: ExpressAdapter, fastify: FastifyAdapter };

/** The kit sends no credentials, yet expects to list its tasks and to get the extended card. */
class EveryoneIsTheKit implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    context.switchToHttp().getRequest<{ user?: unknown }>().user = { sub: 'kit' };
    return true;
  }
}

/** Starts the agent, with gRPC on the next port. Port 0 picks two free ones. */
export async function startConformanceAgent(
  profile: keyof typeof PROFILES,
  platform: keyof typeof PLATFORMS,
  port: number,
): Promise<INestApplication> {
  const grpcPort = port && port + 1;
  // The kit of 0.3 needs a scheme in the address. A 1.0 card leaves it out.
  const grpcUrl = grpcPort ? `http://${HOST}:${grpcPort}` : undefined;

  @Module({
    imports: [
      A2AModule.forRoot({
        card,
        auth: 'none',
        router: pickSkill,
        // The kit sends one message many times, and expects a task for each.
        deduplicateMs: 0,
        grpc: new GrpcTransport({ host: HOST, port: grpcPort, url: grpcUrl }),
        ...PROFILES[profile],
      }),
    ],
    providers: [
      ScenarioSkills,
      ...(profile === 'v1' ? [HiddenSkill] : []),
      { provide: APP_GUARD, useClass: EveryoneIsTheKit },
    ],
  })
  class ConformanceModule {}

  const adapter = new PLATFORMS[platform]();
  const app = await NestFactory.create(ConformanceModule, adapter, { logger: ['error', 'warn'] });
  await app.listen(port, HOST);
  return app;
}
