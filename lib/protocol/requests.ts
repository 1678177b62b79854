import type { AgentCard } from './card-types.js';
import type { TaskState } from './task-state.js';
import type {
  Message,
  Metadata,
  SendMessageResponse,
  Task,
  TaskPushNotificationConfig,
} from './types.js';

/** What every request may carry. */
export interface TenantRequest {
  tenant?: string;
}

/** How a send is to be answered. */
export interface SendMessageConfiguration {
  acceptedOutputModes?: string[];
  taskPushNotificationConfig?: TaskPushNotificationConfig;
  historyLength?: number;
  returnImmediately?: boolean;
}

/** The parameters of SendMessage and SendStreamingMessage. */
export interface SendMessageRequest extends TenantRequest {
  message: Message;
  configuration?: SendMessageConfiguration;
  metadata?: Metadata;
}

/** The parameters of SubscribeToTask. */
export interface SubscribeToTaskRequest extends TenantRequest {
  id: string;
}

/** The parameters of GetTask. */
export interface GetTaskRequest extends SubscribeToTaskRequest {
  historyLength?: number;
}

/** The parameters of CancelTask. */
export interface CancelTaskRequest extends SubscribeToTaskRequest {
  metadata?: Metadata;
}

/** The parameters of ListTasks. */
export interface ListTasksRequest extends TenantRequest {
  contextId?: string;
  status?: TaskState;
  /** From 1 to 100; 50 by default. */
  pageSize?: number;
  pageToken?: string;
  historyLength?: number;
  statusTimestampAfter?: string;
  includeArtifacts?: boolean;
}

/** One page of tasks, the latest status first. */
export interface ListTasksResponse {
  tasks: Task[];
  /** Empty on the last page. */
  nextPageToken: string;
  pageSize: number;
  totalSize: number;
}

/** Names one webhook of a task. */
export interface PushConfigRequest extends TenantRequest {
  taskId: string;
  id: string;
}

/** The parameters of ListTaskPushNotificationConfigs. */
export interface ListPushConfigsRequest extends TenantRequest {
  taskId: string;
  pageSize?: number;
  pageToken?: string;
}

/** One page of a task's webhooks. */
export interface ListPushConfigsResponse {
  configs: TaskPushNotificationConfig[];
  nextPageToken: string;
}

/** The parameters of every operation, by its 1.0 name. */
export interface OperationParams {
  SendMessage: SendMessageRequest;
  SendStreamingMessage: SendMessageRequest;
  GetTask: GetTaskRequest;
  ListTasks: ListTasksRequest;
  CancelTask: CancelTaskRequest;
  SubscribeToTask: SubscribeToTaskRequest;
  CreateTaskPushNotificationConfig: TaskPushNotificationConfig & { taskId: string };
  GetTaskPushNotificationConfig: PushConfigRequest;
  ListTaskPushNotificationConfigs: ListPushConfigsRequest;
  DeleteTaskPushNotificationConfig: PushConfigRequest;
  GetExtendedAgentCard: TenantRequest;
}

/** The result of every operation that answers once. */
export interface UnaryResults {
  SendMessage: SendMessageResponse;
  GetTask: Task;
  ListTasks: ListTasksResponse;
  CancelTask: Task;
  CreateTaskPushNotificationConfig: TaskPushNotificationConfig;
  GetTaskPushNotificationConfig: TaskPushNotificationConfig;
  ListTaskPushNotificationConfigs: ListPushConfigsResponse;
  DeleteTaskPushNotificationConfig: Record<string, never>;
  GetExtendedAgentCard: AgentCard;
}

export type Operation = keyof OperationParams;
export type UnaryOperation = keyof UnaryResults;
export type StreamingOperation = Exclude<Operation, UnaryOperation>;
