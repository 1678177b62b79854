import type { Dialect } from '../../../protocol/dialect.js';
import type { Operation } from '../../../protocol/requests.js';
import { bool, enumeration, message, type MessageType, string } from './codec.js';
import { Struct, Timestamp } from './well-known.js';

/** One package's `A2AService`. */
export interface Service {
  readonly name: string;
  readonly dialect: Dialect;
  /** Each operation's messages, and its method's name where that is not the operation's. */
  readonly methods: Partial<
    Record<Operation, readonly [request: MessageType, response: MessageType, method?: string]>
  >;
}

/** The messages that hold tasks, which both packages build alike from their own parts. */
export function taskMessages(
  Message: MessageType,
  Artifact: MessageType,
  states: readonly string[],
) {
  const Status = message({
    state: [1, enumeration(states)],
    message: [2, Message],
    timestamp: [3, Timestamp],
  });
  const Task = message({
    id: [1, string],
    contextId: [2, string],
    status: [3, Status],
    artifacts: [4, Artifact, 'repeated'],
    history: [5, Message, 'repeated'],
    metadata: [6, Struct],
  });
  const ArtifactUpdate = message({
    taskId: [1, string],
    contextId: [2, string],
    artifact: [3, Artifact],
    append: [4, bool],
    lastChunk: [5, bool],
    metadata: [6, Struct],
  });
  /** Also serves as `SendMessageResponse`, which is its first two fields. */
  const streamResponse = (statusUpdateFields: Parameters<typeof message>[0]) =>
    message({
      task: [1, Task],
      message: [2, Message],
      statusUpdate: [
        3,
        message({
          taskId: [1, string],
          contextId: [2, string],
          status: [3, Status],
          ...statusUpdateFields,
        }),
      ],
      artifactUpdate: [4, ArtifactUpdate],
    });
  return { Task, streamResponse };
}
