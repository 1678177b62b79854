import { isFinal, TaskState } from '../protocol/task-state.js';
import type { SendMessageResponse, TaskStatus } from '../protocol/types.js';
import type { StepEntry } from '../tasks/log/entries.js';
import { nameIn } from '../tasks/log/journal-keys.js';
import { CALL_STEP, type CallMarks } from '../tasks/runs/open-calls.js';

/** What the steps of a call to another agent journal. The first has the `messageId`. */
interface CallResult extends CallMarks {
  messageId?: string;
  isAbandoned?: boolean;
  status?: TaskStatus;
  answer?: SendMessageResponse;
  error?: unknown;
}

/** A call to another agent, as the indexes of its entries in the journal. */
export interface RemoteCall {
  readonly beganAt: number;
  /** Where the other agent stopped answering: the first error that no success followed. */
  lostAt?: number;
  /** Where its remote task was seen to finish, and whether that task failed to complete. */
  endedAt?: number;
  hasFailed?: boolean;
}

/** The calls to other agents in a journal. */
export function callsIn(entries: readonly StepEntry[]): RemoteCall[] {
  const calls = new Map<string, RemoteCall>();
  for (const [place, { key, kind, value }] of entries.entries()) {
    const name = nameIn(key);
    if (kind || !name.startsWith(CALL_STEP)) continue;
    const { messageId, status, answer, error } = (value ?? {}) as CallResult;
    // A call's later entries are named `<first entry's name> <8 digits of its messageId> <action>`.
    const [, prefix = '', action] = /^(.* [\da-f]{8})(?: (\w+))?$/s.exec(name) ?? [];
    const call = calls.get(prefix);
    if (!call) {
      if (messageId) calls.set(`${name} ${messageId.slice(0, 8)}`, { beganAt: place });
    } else if (action !== 'cancel') {
      call.lostAt = error ? (call.lostAt ?? place) : undefined;
      const state = (status ?? answer?.task?.status)?.state ?? (answer && TaskState.Completed);
      if (!state || !isFinal(state)) continue;
      // A retry replaces the remote task that our own failure has canceled.
      const isReplaced =
        state === TaskState.Canceled && (entries[call.beganAt]!.value as CallResult).isAbandoned;
      call.endedAt = place;
      call.hasFailed = state !== TaskState.Completed && !isReplaced;
    }
  }
  return [...calls.values()];
}
