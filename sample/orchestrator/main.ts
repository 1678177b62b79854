import type { DynamicModule, Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AdviserModule } from './adviser.js';
import { GeographerModule } from './geographer.js';
import { PlannerModule } from './planner.js';

async function serve(module: Type | DynamicModule, port: string | number): Promise<string> {
  const app = await NestFactory.create(module, { logger: ['error', 'warn'] });
  await app.listen(port, '127.0.0.1');
  return app.getUrl();
}

// Three apps that share a process and nothing else: they talk over HTTP.
async function bootstrap() {
  const geographer = await serve(GeographerModule, 0);
  const adviser = await serve(AdviserModule, 0);
  const planner = await serve(
    PlannerModule.using({ geographer, adviser }),
    process.env.PORT ?? 3000,
  );
  console.log(`Try it at ${planner}/a2a/playground`);
}
void bootstrap();
