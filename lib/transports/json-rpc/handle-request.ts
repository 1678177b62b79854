import type { Exchange } from '../../auth/exchange.js';
import type { Dialect } from '../../protocol/dialect.js';
import { EventStream } from '../../tasks/event-stream.js';
import type { Gateway } from '../gateway-contract.js';
import { parseJson, tooLarge } from '../http/request-body.js';
import { requestedVersion } from '../http/request-target.js';
import { spellResult } from '../http/result-json.js';
import { callJsonRpc } from './call-json-rpc.js';
import { JsonRpcEnvelope, type JsonRpcResponse } from './json-rpc-envelope.js';

export type { JsonRpcResponse };

/**
 * Answers a JSON-RPC request, parsed or as text, with no HTTP around it. A refusal is a response
 * too, so this never rejects.
 */
export async function handleRequest(
  gateway: Gateway,
  request: unknown,
  exchange: Exchange,
): Promise<JsonRpcResponse | AsyncIterable<JsonRpcResponse>> {
  const { maxBodyBytes } = gateway.settings.limits;
  const isText = typeof request === 'string';
  if (isText && Buffer.byteLength(request) > maxBodyBytes) {
    return new JsonRpcEnvelope(undefined).error(tooLarge(maxBodyBytes));
  }
  const { body, fault } = isText ? parseJson(request) : { body: request, fault: undefined };
  const envelope = new JsonRpcEnvelope(body);
  try {
    const version = requestedVersion(exchange.request.headers, '');
    const outcome = await callJsonRpc(gateway, { exchange, body, fault, version });
    const { result, target } = outcome;
    if (!target || !(result instanceof EventStream)) return envelope.result(spellResult(outcome));
    exchange.onDisconnect(() => result.close());
    return responses(gateway, result, target.dialect, envelope);
  } catch (thrown) {
    return envelope.error(gateway.refusal(thrown).error);
  }
}

function responses(
  gateway: Gateway,
  stream: EventStream,
  dialect: Dialect,
  envelope: JsonRpcEnvelope,
): AsyncIterable<JsonRpcResponse> {
  const frames = (async function* () {
    try {
      for await (const { event, final } of stream.events()) {
        // Other readers share the event, so app code gets a copy of its own.
        yield envelope.result(JSON.parse(event.json(dialect, final)));
      }
    } catch (thrown) {
      yield envelope.error(gateway.refusal(thrown).error);
    }
  })();
  // A generator holds `return` back until the next event, which on a quiet task may never come.
  const stop = frames.return.bind(frames);
  frames.return = (value) => {
    stream.close();
    return stop(value);
  };
  return frames;
}
