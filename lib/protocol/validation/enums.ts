import { TaskState } from '../task-state.js';
import { Role } from '../types.js';

/** The roles, in the order of their protobuf numbers in both versions. */
export const ROLES = ['ROLE_UNSPECIFIED', Role.User, Role.Agent] as const;

/** The states, in the order of their protobuf numbers in both versions. */
export const STATES = [
  'TASK_STATE_UNSPECIFIED',
  TaskState.Submitted,
  TaskState.Working,
  TaskState.Completed,
  TaskState.Failed,
  TaskState.Canceled,
  TaskState.InputRequired,
  TaskState.Rejected,
  TaskState.AuthRequired,
] as const;
