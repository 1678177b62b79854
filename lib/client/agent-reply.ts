import { textOf } from '../protocol/parts.js';
import { TaskState } from '../protocol/task-state.js';
import type { SendMessageResponse } from '../protocol/types.js';

/** The answer to a send: a task or a direct message, and what it says. */
export interface AgentReply extends SendMessageResponse {
  /** The task's state. A direct message counts as completed. */
  state: TaskState;
  /** The artifacts' text, one a line; or the question, or the reason for a failure. */
  text: string;
  /** The value of the first data part in the same place, or `null`. */
  data: unknown;
}

/** Reads an answer. */
export function toReply(response: SendMessageResponse): AgentReply {
  const { task, message } = response;
  const state = task?.status.state ?? TaskState.Completed;
  const said = message ?? task?.status.message;
  const output = state === TaskState.Completed || !said ? task?.artifacts : undefined;
  const sources = output?.length ? output : said ? [said] : [];
  // An artifact's parts are the chunks of one text.
  const texts = sources.map(({ parts }) =>
    sources === output ? parts.map(({ text }) => text).join('') : textOf(parts),
  );
  const dataPart = sources.flatMap(({ parts }) => parts).find(({ data }) => data !== undefined);
  return {
    ...response,
    state,
    text: texts.filter(Boolean).join('\n'),
    data: dataPart?.data ?? null,
  };
}
