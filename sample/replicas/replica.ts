import { NestFactory } from '@nestjs/core';
import { CountdownModule } from './countdown.module.js';

const { REDIS_URL = '', JWT_SECRET = '', PORT = 3000 } = process.env;
const module = CountdownModule.register(REDIS_URL, JWT_SECRET);
const app = await NestFactory.create(module, { logger: ['warn'] });
app.enableShutdownHooks();
await app.listen(PORT, '127.0.0.1');

// The launcher prints the address, and this replica ends with it.
process.send?.(await app.getUrl());
process.on('disconnect', () => process.kill(process.pid, 'SIGTERM'));
