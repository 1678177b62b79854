import { NestFactory } from '@nestjs/core';
import { StorageConfig } from './file-task-store.js';
import { NotesModule } from './notes.module.js';

const app = await NestFactory.create(NotesModule, { logger: ['warn'] });
app.enableShutdownHooks();
await app.listen(process.env.PORT ?? 3000, '127.0.0.1');

const message = { messageId: '1', role: 'ROLE_USER', parts: [{ text: 'Buy milk' }] };
console.log(`The note taker keeps its tasks in ${app.get(StorageConfig).folder}. Try it:

curl ${await app.getUrl()}/a2a/message:send -H 'Content-Type: application/json' -d '${JSON.stringify({ message })}'
`);
