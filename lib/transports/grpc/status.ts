import { Metadata, status, type StatusObject } from '@grpc/grpc-js';
import type { A2AError, ErrorDetail, ErrorReason } from '../../protocol/errors.js';
import type { ProtocolVersion } from '../../protocol/types.js';
import { bytes, encode, int32, message, type MessageType, string } from './protobuf/codec.js';
import { Duration } from './protobuf/well-known.js';

// A status travels in trailers, and most clients reset a call whose trailers pass 8 KiB. The text
// is there twice, once percent-encoded at up to three times its size.
const MAX_TEXT_BYTES = 768;
const MAX_DETAILS_BYTES = 2560;

/** What the clients of 0.3 know by the status `UNIMPLEMENTED`. */
const V03_UNIMPLEMENTED: readonly ErrorReason[] = [
  'PUSH_NOTIFICATION_NOT_SUPPORTED',
  'UNSUPPORTED_OPERATION',
];

/** Names and values that are legal in metadata, but for those that HTTP/2 or gRPC own. */
const METADATA_NAME =
  /^(?!grpc-|content-|proxy-connection$|connection$|keep-alive$|te$|transfer-encoding$|upgrade$|.*-bin$)[\w.-]+$/;
const METADATA_VALUE = /^[ -~]*$/;

const Any = message({ typeUrl: [1, string], value: [2, bytes] });
const Status = message({ code: [1, int32], message: [2, string], details: [3, Any, 'repeated'] });
const FieldViolation = message({ field: [1, string], description: [2, string] });
const DETAILS: Record<string, MessageType> = {
  ErrorInfo: message({ reason: [1, string], domain: [2, string], metadata: [3, string, 'map'] }),
  BadRequest: message({ fieldViolations: [1, FieldViolation, 'repeated'] }),
  RetryInfo: message({ retryDelay: [1, Duration] }),
};

/** An error as a gRPC status, with its `google.rpc` details added to `metadata`. */
export function toStatus(
  error: A2AError,
  version: ProtocolVersion,
  metadata = new Metadata(),
): StatusObject {
  const unimplemented = version === '0.3' && V03_UNIMPLEMENTED.includes(error.reason);
  const code = unimplemented ? status.UNIMPLEMENTED : status[error.rpcStatus];
  const text = Buffer.from(error.message).toString('utf8', 0, MAX_TEXT_BYTES);
  let room = MAX_DETAILS_BYTES;
  const details = error.details.flatMap((detail) => {
    const packed = pack(detail, room);
    room -= packed?.length ?? 0;
    return packed ? { typeUrl: detail['@type'], value: packed.toString('base64') } : [];
  });
  metadata.set('grpc-status-details-bin', encode(Status, { code, message: text, details }));
  return { code, details: text, metadata };
}

/** A detail's bytes. A long list of violations is halved until it fits. */
function pack(detail: ErrorDetail, room: number): Buffer | undefined {
  const type = DETAILS[detail['@type'].split('.').pop() ?? ''];
  const packed = type && encode(type, detail);
  if (!packed || packed.length <= room) return packed;
  const { fieldViolations: all } = detail;
  if (!Array.isArray(all) || all.length === 1) return undefined;
  return pack({ ...detail, fieldViolations: all.slice(0, all.length >> 1) }, room);
}

/** The HTTP headers that gRPC can carry, as metadata. */
export function toMetadata(headers: Record<string, unknown>): Metadata {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(headers)) {
    const text = String(value);
    if (METADATA_NAME.test(name) && METADATA_VALUE.test(text)) metadata.set(name, text);
  }
  return metadata;
}
