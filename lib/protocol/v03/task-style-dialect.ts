import type { Dialect } from '../dialect.js';
import { JSON_SPELLING, V03_JSON } from './json-dialect.js';
import { writeArtifactUpdate, writeStatusUpdate } from './write-results.js';

/** 0.3 with the bare stream frames of the task-style routes, such as `tasks/sendSubscribe`. */
export const TASK_STYLE: Dialect = {
  ...V03_JSON,
  event(event, final) {
    const { artifactUpdate, statusUpdate, task } = event;
    if (artifactUpdate) return writeArtifactUpdate(artifactUpdate, JSON_SPELLING, 'artifact');
    if (statusUpdate) return writeStatusUpdate(statusUpdate, final, JSON_SPELLING, 'status');
    const kind = task ? 'task' : 'message';
    return { kind, [kind]: V03_JSON.event(event, final) };
  },
};
