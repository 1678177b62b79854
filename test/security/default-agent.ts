// An agent with default options in a process of its own, so that its heap can be capped.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { A2AModule } from 'a2a-nest';
import { skill } from '../support/skills.js';

const card = { name: 'Default', description: 'Has default options', version: '1.0.0' };
const pausesOrAnswers = (context, response) =>
  context.parts[0].text === 'pause' ? response.inputRequired('And then?') : 'done';

@Module({
  imports: [A2AModule.forRoot({ card, auth: 'none' })],
  providers: [skill(pausesOrAnswers)],
})
class AppModule {}

// The host's own data, in megabytes.
const megabyte = () => Array<number>(131_072).fill(0.5);
Object.assign(globalThis, { held: Array.from({ length: Number(process.argv[2]) }, megabyte) });

const app = await NestFactory.create(AppModule, { logger: ['warn', 'error'] });
await app.listen(0, '127.0.0.1');
process.on('message', () => {
  globalThis.gc?.();
  process.send?.(process.memoryUsage());
});
console.log(`Listening on ${await app.getUrl()}/a2a`);
