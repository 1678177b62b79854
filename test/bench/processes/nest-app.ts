import 'reflect-metadata';
import type { AddressInfo } from 'node:net';
import { Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { config } from './control.js';

/** Starts a Nest app on the configured platform, with nothing tuned. */
export async function listen(metadata: ModuleMetadata) {
  const adapter =
    config.platform === 'fastify'
      ? new (await import('@nestjs/platform-fastify')).FastifyAdapter()
      : new (await import('@nestjs/platform-express')).ExpressAdapter();

  @Module(metadata)
  class AppModule {}

  const start = performance.now();
  const app = await NestFactory.create(AppModule, adapter, { logger: ['error', 'fatal'] });
  await app.listen(0, '127.0.0.1');
  const { port } = app.getHttpServer().address() as AddressInfo;
  return { app, port, bootMs: performance.now() - start };
}
