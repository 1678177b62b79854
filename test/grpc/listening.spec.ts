import { credentials, ServerCredentials, status } from '@grpc/grpc-js';
import { Injectable } from '@nestjs/common';
import { AgentSkill } from 'a2a-nest';
import { GrpcTransport } from 'a2a-nest/grpc';
import { execFileSync } from 'node:child_process';
import { findProgram, needsProgram } from '../support/needs-program.js';
import { call, sendOf, startGrpcAgent } from './grpc-agent.js';

@Injectable()
class Skills {
  @AgentSkill({ id: 'greet', description: 'Greets' })
  greet() {
    return 'Hello';
  }
}

const providers = [Skills];
const addressesOf = (transport) =>
  ['1.0', '0.3'].map((version) => transport.address(version, 'https://agent.example:8443'));

describe('the address', () => {
  it('is on the card of each version, with the port that was bound', async () => {
    const { origin, address } = await startGrpcAgent({ providers });
    const card = await (await fetch(`${origin}/.well-known/agent-card.json`)).json();
    expect(address).not.toMatch(/:0$/);
    expect(card.supportedInterfaces).toContainEqual({
      protocolBinding: 'GRPC',
      protocolVersion: '1.0',
      url: address,
    });
    expect(card.additionalInterfaces).toContainEqual({
      transport: 'GRPC',
      url: address,
    });
  });

  it.each([
    [{ host: '0.0.0.0' }, 'agent.example:50051', 'agent.example:50051'],
    [{ host: '::' }, 'agent.example:50051', 'agent.example:50051'],
    [{ host: '::1' }, '[::1]:50051', '[::1]:50051'],
    [{ url: 'https://grpc.example' }, 'grpc.example:443', 'https://grpc.example:443'],
    [{ url: 'http://127.0.0.1:8080' }, '127.0.0.1:8080', 'http://127.0.0.1:8080'],
    [{ url: 'grpc.example:8443' }, 'grpc.example:8443', 'grpc.example:8443'],
  ])('follows from %j', (options, v1, v03) => {
    expect(addressesOf(new GrpcTransport({ port: 50051, ...options }))).toEqual([v1, v03]);
  });
});

describe('boot fails, naming the option,', () => {
  it.each([
    [{ port: '50051' }, 'grpc: port'],
    [{ port: 70_000 }, 'grpc: port'],
    [{ port: 0, url: 'grpc.example' }, 'grpc: url'],
    [{ port: 0, url: 'https://grpc.example/a2a' }, 'grpc: url'],
  ])('for %j', (options, text) => {
    expect(() => new GrpcTransport(options)).toThrow(text);
  });

  it('for a port that is taken', async () => {
    const { grpc, address } = await startGrpcAgent({ providers });
    await expect(startGrpcAgent({ providers, transport: { port: grpc.port } })).rejects.toThrow(
      `grpc: cannot listen on ${address}`,
    );
  });
});

const openssl = { name: 'openssl', path: findProgram('openssl'), install: 'apt install openssl' };

needsProgram(openssl)('TLS', () => {
  const named = { 'grpc.ssl_target_name_override': 'agent.test' };
  /** A key and its self-signed certificate. */
  let pem: Buffer;

  beforeAll(() => {
    const request = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=agent.test -keyout -';
    pem = execFileSync('openssl', request.split(' '), { stdio: 'pipe' });
  });

  const start = (mutual: boolean) => {
    const keys = [{ private_key: pem, cert_chain: pem }];
    return startGrpcAgent({
      providers,
      transport: { credentials: ServerCredentials.createSsl(pem, keys, mutual) },
    });
  };
  const codeOf = async (client) =>
    (await call(client, 'sendMessage', sendOf('hi'))).error?.code ?? status.OK;

  it('serves a client that trusts the certificate, and no plaintext', async () => {
    const agent = await start(false);
    expect(await codeOf(agent.connect(named, credentials.createSsl(pem)))).toBe(status.OK);
    expect(await codeOf(agent.v1)).toBe(status.UNAVAILABLE);
  });

  it("can require the client's certificate", async () => {
    const agent = await start(true);
    expect(await codeOf(agent.connect(named, credentials.createSsl(pem, pem, pem)))).toBe(
      status.OK,
    );
    expect(await codeOf(agent.connect(named, credentials.createSsl(pem)))).toBe(status.UNAVAILABLE);
  });
});
