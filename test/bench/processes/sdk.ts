// The same agent on the official SDK, with only the handler that a row calls.
import { execFileSync } from 'node:child_process';
import { once, setMaxListeners } from 'node:events';
import type { AddressInfo } from 'node:net';
import { promisify } from 'node:util';
import { AgentCard } from '@a2a-js/sdk';
import { DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { jsonRpcHandler, restHandler, UserBuilder } from '@a2a-js/sdk/server/express';
import express from 'express';
import { release } from './behaviour.js';
import { config, ready } from './control.js';
import { executor } from './sdk-executor.js';

// Each subscriber is a listener on its task's bus.
setMaxListeners(0);

async function createStore({ store } = config) {
  if (!store || store.kind === 'memory') return new InMemoryTaskStore();

  const url = store.kind === 'sqlite' ? `sqlite:${store.location}` : store.location;
  execFileSync('node_modules/.bin/a2a-db', ['upgrade', '--url', url]);

  const { DatabaseTaskStore } = await import('@a2a-js/sdk/server/database');
  const { Kysely, PostgresDialect, SqliteDialect } = await import('kysely');
  if (store.kind === 'postgres') {
    const { Pool } = await import('pg');
    const dialect = new PostgresDialect({ pool: new Pool({ connectionString: url }) });
    return new DatabaseTaskStore(new Kysely({ dialect }));
  }
  const { default: Database } = await import('better-sqlite3');
  const database = new Database(store.location);
  // The settings of SqliteTaskStore.
  database.pragma('journal_mode = WAL');
  database.pragma('synchronous = FULL');
  return new DatabaseTaskStore(new Kysely({ dialect: new SqliteDialect({ database }) }));
}

const card = AgentCard.fromJSON({
  name: 'Bench',
  description: 'Is measured',
  version: '1.0.0',
  capabilities: { streaming: true },
  supportedInterfaces: [
    {
      url: 'http://127.0.0.1/a2a',
      protocolBinding: config.grpc ? 'GRPC' : (config.binding ?? 'JSONRPC'),
      protocolVersion: config.legacy ? '0.3' : '1.0',
    },
  ],
});

const options = {
  requestHandler: new DefaultRequestHandler(card, await createStore(), executor),
  userBuilder: UserBuilder.noAuthentication,
  legacyCompat: { enabled: config.legacy ?? false },
};

async function serveGrpc() {
  const { Server, ServerCredentials } = await import('@grpc/grpc-js');
  const server = new Server();
  if (config.legacy) {
    const legacy = await import('@a2a-js/sdk/compat/v0_3/server/grpc');
    server.addService(legacy.LegacyA2AService, legacy.legacyGrpcService(options));
  } else {
    const { A2AService, grpcService } = await import('@a2a-js/sdk/server/grpc');
    server.addService(A2AService, grpcService(options));
  }
  const bind = promisify(server.bindAsync.bind(server));
  return { grpcPort: await bind('127.0.0.1:0', ServerCredentials.createInsecure()) };
}

async function serveHttp() {
  const handler = config.binding === 'HTTP+JSON' ? restHandler : jsonRpcHandler;
  // With ETags on, Express would hash every answer.
  const app = express().disable('etag').use('/a2a', handler(options));
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { port: (server.address() as AddressInfo).port };
}

ready(await (config.grpc ? serveGrpc() : serveHttp()), { release });
