import { Injectable } from '@nestjs/common';
import { A2AService, AgentSkill, Caller } from 'a2a-nest';
import jwt from 'jsonwebtoken';
import { message, startAgent } from '../support/start-agent.js';

export const ROADS = ['express', 'fastify', 'fetch'];
export const SECRET = 'a-secret-of-at-least-thirty-two-bytes';
export const CLAIMS = { issuer: 'https://id.example', audience: 'travel' };

@Injectable()
export class Skills {
  @AgentSkill({ id: 'whoami', description: 'Names the caller', default: true })
  whoami(@Caller() user) {
    return { user };
  }

  @AgentSkill({ id: 'book', description: 'Books a seat', scopes: ['book', 'pay'] })
  book() {
    return 'booked';
  }
}

/** The header of a token for `claims`, which is valid unless they or `options` say otherwise. */
export function bearer(claims = {}, key = SECRET, options = {}) {
  const exp = Math.floor(Date.now() / 1000) + 86_400;
  const payload = { sub: 'ada', iss: CLAIMS.issuer, aud: CLAIMS.audience, exp, ...claims };
  // Through JSON, so that a claim set to undefined is left out.
  return { authorization: `Bearer ${jwt.sign(JSON.parse(JSON.stringify(payload)), key, options)}` };
}

/** Starts an agent, and calls it over a socket or through `A2AService.fetch`. */
export async function agentOn(road, auth, setup = {}) {
  const platform = road === 'fastify' ? 'fastify' : 'express';
  const agent = await startAgent({ platform, providers: [Skills], options: { auth }, ...setup });
  const service = agent.app.get(A2AService);

  async function call(method, params, headers = {}) {
    const request = new Request(agent.url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
    });
    const response = await (road === 'fetch' ? service.fetch(request) : fetch(request));
    const { result, error } = await response.json();
    return { status: response.status, headers: response.headers, result, error };
  }

  async function send(headers = {}, skillId = 'whoami') {
    const params = { message: message('hi', { metadata: { skillId } }) };
    const reply = await call('SendMessage', params, headers);
    const task = reply.result?.task;
    return { ...reply, task, user: task?.artifacts?.[0].parts[0].data?.user };
  }

  const card = async () => (await fetch(`${agent.origin}/.well-known/agent-card.json`)).json();
  return { ...agent, call, send, card };
}
