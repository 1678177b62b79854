import { serve } from '@hono/node-server';
import { NestFactory } from '@nestjs/core';
import { A2AService } from 'a2a-nest';
import { Hono } from 'hono';
import { WordCounterModule } from './word-counter.module.js';

// Nest builds the providers and runs the skills. It has no HTTP server here.
const context = await NestFactory.createApplicationContext(WordCounterModule, { logger: ['warn'] });
context.enableShutdownHooks();
const agent = context.get(A2AService);

const app = new Hono()
  .get('/', (c) => c.text('Hono serves this page, and the agent at /a2a.\n'))
  .all('/.well-known/*', (c) => agent.fetch(c.req.raw))
  .all('/a2a/*', (c) => agent.fetch(c.req.raw));

const hostname = '127.0.0.1';
serve({ fetch: app.fetch, hostname, port: Number(process.env.PORT ?? 3000) }, ({ port }) => {
  const message = { messageId: '1', role: 'ROLE_USER', parts: [{ text: 'one two three' }] };
  console.log(`The word counter is running on Hono. Try it:

curl http://${hostname}:${port}/a2a/message:send -H 'Content-Type: application/json' -d '${JSON.stringify({ message })}'
`);
});
