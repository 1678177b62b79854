/** The states of a task, spelled as on the 1.0 wire. */
export const TaskState = {
  Submitted: 'TASK_STATE_SUBMITTED',
  Working: 'TASK_STATE_WORKING',
  Completed: 'TASK_STATE_COMPLETED',
  Failed: 'TASK_STATE_FAILED',
  Canceled: 'TASK_STATE_CANCELED',
  InputRequired: 'TASK_STATE_INPUT_REQUIRED',
  Rejected: 'TASK_STATE_REJECTED',
  AuthRequired: 'TASK_STATE_AUTH_REQUIRED',
} as const;
export type TaskState = (typeof TaskState)[keyof typeof TaskState];

/** Whether nothing can follow this state. */
export function isFinal(state: TaskState): boolean {
  return (
    state === TaskState.Completed ||
    state === TaskState.Failed ||
    state === TaskState.Canceled ||
    state === TaskState.Rejected
  );
}

/** Whether a task in this state waits for input or for a credential. */
export function isPaused(state: TaskState): boolean {
  return state === TaskState.InputRequired || state === TaskState.AuthRequired;
}

/** Whether this state ends a turn: it is final, or a pause. */
export function isAtRest(state: TaskState): boolean {
  return state !== TaskState.Working && state !== TaskState.Submitted;
}

/** The state machine: an unfinished task may move to any state but `submitted`. */
export function canMove(from: TaskState, to: TaskState): boolean {
  return !isFinal(from) && to !== TaskState.Submitted;
}

/** The state as it reads in a sentence, and on the 0.3 wire: `input-required`. */
export function stateName(state: TaskState): string {
  return state.slice('TASK_STATE_'.length).toLowerCase().replace('_', '-');
}
