import { randomUUID } from 'node:crypto';
import { Role, TaskState } from '@a2a-js/sdk';
import { AgentEvent } from '@a2a-js/sdk/server';
import { answer, ASK } from './behaviour.js';

const textPart = (value: string) => ({
  content: { $case: 'text', value },
  filename: '',
  mediaType: '',
});
const statusOf = (state, message?) => ({ state, message, timestamp: new Date().toISOString() });

/** Publishes the events that a2a-nest makes of the same answer. */
export const executor = {
  async execute({ taskId, contextId, task, userMessage }, bus) {
    const setStatus = (state, message?) =>
      bus.publish(AgentEvent.statusUpdate({ taskId, contextId, status: statusOf(state, message) }));

    const artifactId = randomUUID();
    const emit = (text: string, append: boolean, lastChunk: boolean) => {
      const artifact = {
        artifactId,
        name: '',
        description: '',
        parts: [textPart(text)],
        extensions: [],
      };
      bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact, append, lastChunk }));
    };

    const status = statusOf(TaskState.TASK_STATE_SUBMITTED);
    bus.publish(
      AgentEvent.task(
        task ?? { id: taskId, contextId, status, artifacts: [], history: [userMessage] },
      ),
    );
    setStatus(TaskState.TASK_STATE_WORKING);

    const text = userMessage.parts[0].content.value;
    if (text === ASK) {
      return setStatus(TaskState.TASK_STATE_INPUT_REQUIRED, {
        messageId: randomUUID(),
        taskId,
        contextId,
        role: Role.ROLE_AGENT,
        parts: [textPart('And then?')],
        extensions: [],
        referenceTaskIds: [],
      });
    }

    const result = answer(text);
    if (typeof result === 'string') {
      emit(result, false, true);
    } else {
      let append = false;
      for await (const chunk of result) {
        emit(chunk, append, false);
        append = true;
      }
      emit('', true, true);
    }
    setStatus(TaskState.TASK_STATE_COMPLETED);
  },

  async cancelTask() {
    throw new Error('No row cancels a task.');
  },
};
