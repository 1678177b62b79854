import type * as Official from '@a2a-js/sdk';
import type { AgentCard } from '../protocol/card-types.js';
import type { Artifact, Message, StreamResponse, Task, TaskStatus } from '../protocol/types.js';
import type { OfficialSdk } from './official-sdk.js';

// The SDK's `toJSON` gives our shape, except that it leaves out every empty string and list.
// These functions put back those that our types promise, and throw where there is no sane value.

/** A card of the SDK, as ours. */
export function plainCard({ core }: OfficialSdk, official: Official.AgentCard): AgentCard {
  const card = core.AgentCard.toJSON(official) as AgentCard;
  card.capabilities ??= {};
  card.defaultInputModes ??= [];
  card.defaultOutputModes ??= [];
  for (const skill of (card.skills ??= [])) skill.tags ??= [];
  for (const entry of (card.supportedInterfaces ??= [])) {
    entry.url ??= '';
    entry.protocolBinding ??= '';
    entry.protocolVersion ??= '0.3';
  }
  return card;
}

/** A task of the SDK, as ours. */
export function plainTask({ core }: OfficialSdk, official: Official.Task): Task {
  return completeTask(core.Task.toJSON(official) as Task);
}

/** A stream's event, or the answer to a send, of the SDK, as ours. */
export function plainEvent(sdk: OfficialSdk, official: Official.StreamResponse): StreamResponse {
  const event = sdk.core.StreamResponse.toJSON(official) as StreamResponse;
  if (event.artifactUpdate) completeParts(event.artifactUpdate.artifact);
  else if (event.statusUpdate) completeStatus(event.statusUpdate.status);
  else if (event.task) completeTask(event.task);
  else if (event.message) completeParts(event.message);
  else throw new Error('it holds no task, message or update');
  return event;
}

function completeTask(task: Task): Task {
  if (!task.id) throw new Error('a task has no id');
  task.contextId ??= '';
  completeStatus(task.status);
  task.artifacts?.forEach(completeParts);
  task.history?.forEach(completeParts);
  return task;
}

function completeStatus(status: TaskStatus | undefined): void {
  if (!status?.state?.startsWith('TASK_STATE_')) throw new Error('a task has no known state');
  if (status.message) completeParts(status.message);
}

function completeParts(holder: Artifact | Message | undefined): void {
  if (!holder) throw new Error('an update has no artifact');
  for (const part of (holder.parts ??= [])) {
    // The SDK reads `data: null` as no content at all.
    if ((part.text ?? part.raw ?? part.url ?? part.data) === undefined) part.data = null;
  }
}
