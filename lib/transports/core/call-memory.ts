import { A2AError } from '../../protocol/errors.js';
import type { StreamResponse } from '../../protocol/types.js';
import {
  type Hold,
  type MemoryBudget,
  payerAt,
  payerOf,
  type RequestMemory,
} from '../../tasks/memory-budget.js';

/** A request that is charged more than this loses its body when its call is over. */
const KEPT_BYTES = 256 * 1024;

/**
 * The memory that one call keeps in its transport. The caller's address pays for it until the owner
 * is known. It is freed when the reply has gone, or the caller has, and the operation has returned.
 */
export class CallMemory implements RequestMemory {
  /** The body while it arrives, and then what was parsed from it. */
  readonly request: Hold;
  /** What has been written to the caller, and not yet taken. */
  readonly reply: Hold;
  /** The object on which guards find the body. */
  carrier: { body?: unknown; rawBody?: unknown } | undefined;
  private users = 1;

  constructor(
    budget: MemoryBudget,
    readonly address: string | undefined,
  ) {
    const payer = payerAt(address);
    this.request = budget.hold(payer);
    this.reply = budget.hold(payer);
  }

  /** Throws the caller's refusal if the owner has no room for the request. */
  chargeOwner(owner: string | undefined): void {
    const payer = payerOf(owner);
    this.reply.moveTo(payer);
    try {
      this.request.moveTo(payer);
    } catch (refusal) {
      this.dropRequest();
      throw refusal;
    }
  }

  /**
   * Makes room for `bytes` more of the reply, or throws the caller's refusal. The work is done by
   * then, so the refusal names the task of `about`, the result or event that will not be sent.
   */
  reserveReply(bytes: number, about?: StreamResponse): void {
    const { reply } = this;
    if (reply.resize(reply.bytes + bytes)) return;
    const refusal = reply.refusal(reply.bytes + bytes);
    const taskId = about?.task?.id ?? (about?.statusUpdate ?? about?.artifactUpdate)?.taskId;
    if (taskId === undefined) throw refusal;
    const { reason, message, metadata, retryAfterSeconds } = refusal;
    const text = `${message}. Only the reply was refused: read task ${taskId} with GetTask`;
    throw new A2AError(reason, text, { metadata: { ...metadata, taskId }, retryAfterSeconds });
  }

  /** Puts the freeing off until one more call of {@link free}. */
  retain(): void {
    this.users++;
  }

  free(): void {
    if (--this.users > 0) return;
    this.dropRequest();
    this.request.close();
    this.reply.close();
  }

  dropRequest(): void {
    const { carrier, request } = this;
    // A turn can outlive its call, and keeps the request. The host's access log reads it first.
    if (carrier && request.bytes > KEPT_BYTES) {
      setImmediate(() => (carrier.body = carrier.rawBody = undefined));
    }
    request.free();
  }
}
