import type * as Official from '@a2a-js/sdk';
import type { AgentInterface } from '../protocol/card-types.js';
import type { OfficialSdk } from './official-sdk.js';

/** The JSON of one SSE event. */
export type Frame = Record<string, Record<string, unknown> | undefined>;

/** Reads one event with the SDK's codecs. */
export type EventDecoder = (
  frame: Frame,
) => Official.StreamResponse | Promise<Official.StreamResponse>;

/** The decoder for the binding and version that are spoken at an interface. */
export function eventDecoder(sdk: OfficialSdk, spoken: AgentInterface): EventDecoder {
  const rpc = spoken.protocolBinding === 'JSONRPC';
  if (spoken.protocolVersion === '1.0') {
    return (frame) => sdk.core.StreamResponse.fromJSON(rpc ? frame.result : frame);
  }
  // A 0.3 webhook's body and a 0.3 event have the same shape.
  if (rpc) return (frame) => sdk.legacy.legacyPushNotificationToV1StreamResponse(frame.result);
  return (frame) => decodeLegacyRest(sdk, frame);
}

/**
 * The SDK exports no codec for 0.3 REST. Its transport reads tasks and messages, though, and an
 * update is a piece of a task.
 */
async function decodeLegacyRest(sdk: OfficialSdk, frame: Frame): Promise<Official.StreamResponse> {
  const { core, legacyClient } = sdk;
  const update = frame.statusUpdate ?? frame.artifactUpdate;
  const artifacts = update?.artifact ? [update.artifact] : [];
  const body = update ? { task: { status: update.status ?? {}, artifacts } } : frame;
  const transport = new legacyClient.LegacyRestTransport({
    endpoint: '',
    fetchImpl: () => Promise.resolve(Response.json(body)),
  });
  const value = await transport.sendMessage(core.SendMessageRequest.fromJSON({ message: {} }));
  if ('messageId' in value) return { payload: { $case: 'message', value } };
  if (!update) return { payload: { $case: 'task', value } };
  const event = core.StreamResponse.fromJSON(frame);
  if (event.payload?.$case === 'statusUpdate') event.payload.value.status = value.status;
  if (event.payload?.$case === 'artifactUpdate') event.payload.value.artifact = value.artifacts[0];
  return event;
}
