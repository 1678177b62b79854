import { NestFactory } from '@nestjs/core';
import { READY_RELEASE } from './release-review/examples.js';
import { ReleaseReviewModule } from './release-review/release-review.module.js';

const app = await NestFactory.create(ReleaseReviewModule, { logger: ['warn'] });
app.enableShutdownHooks();
await app.listen(process.env.PORT ?? 3000, '127.0.0.1');

const origin = await app.getUrl();
const request = JSON.stringify({
  jsonrpc: '2.0',
  id: 1,
  method: 'SendStreamingMessage',
  params: { message: { messageId: '1', role: 'ROLE_USER', parts: [{ data: READY_RELEASE }] } },
});

console.log(`The release reviewer is running.

  Playground  ${origin}/a2a/playground
  Card        ${origin}/.well-known/agent-card.json

Stream a review:

curl -N ${origin}/a2a -H 'Content-Type: application/json' -H 'A2A-Version: 1.0' -d '${request}'
`);
