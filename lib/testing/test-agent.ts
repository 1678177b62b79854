import { randomUUID } from 'node:crypto';
import type { INestApplicationContext } from '@nestjs/common';
import { getA2AToken } from '../a2a.module.js';
import { A2AService, type A2ACaller } from '../a2a.service.js';
import { toReply, type AgentReply } from '../client/agent-reply.js';
import type { SendMessageRequest } from '../protocol/requests.js';
import type { TaskState } from '../protocol/task-state.js';
import {
  Role,
  type Metadata,
  type Part,
  type StreamResponse,
  type Task,
} from '../protocol/types.js';

/** What a test says: text, data, or a message's parts. */
export type TestInput = string | Part[] | { data: unknown; text?: string };

/** Where a test's message goes. */
export interface TestSendOptions {
  /** The skill's id. By default the agent routes the message as it would a client's. */
  skill?: string;
  taskId?: string;
  contextId?: string;
  tenant?: string;
  metadata?: Metadata;
}

/** All that a client would have seen of one send. */
export interface TestReply extends AgentReply {
  /** Each state, in order. */
  states: TaskState[];
  /** The text of each chunk, in order. */
  chunks: string[];
  events: StreamResponse[];
  /** Answers the task's question, as the same user. */
  answer(input: TestInput): Promise<TestReply>;
}

/** Starts a compiled testing module, or an app, with no port, and gives a caller of its agent. */
export async function testAgent(
  app: Pick<INestApplicationContext, 'init' | 'get'>,
  options: { name?: string } = {},
): Promise<TestAgent> {
  await app.init();
  return new TestAgent(
    app.get<A2AService>(options.name ? getA2AToken(options.name) : A2AService),
    {},
  );
}

/** Calls skills through validation, guards, the engine and the store. A refusal is an `A2AError`. */
export class TestAgent {
  constructor(
    readonly service: A2AService,
    readonly caller: A2ACaller,
  ) {}

  /** The same agent, called as a user. No credential is asked for; scopes and roles still are. */
  as(user: unknown, headers = this.caller.headers): TestAgent {
    return new TestAgent(this.service, { user, headers });
  }

  /** The same agent, called with these headers and no user, so that the `auth` guards decide. */
  withHeaders(headers: A2ACaller['headers']): TestAgent {
    return new TestAgent(this.service, { headers });
  }

  /** Sends a message, and waits until the task pauses or ends. */
  async send(input: TestInput, options: TestSendOptions = {}): Promise<TestReply> {
    const { service, caller } = this;
    const { tenant } = options;
    const request = requestOf(input, options);
    const events: StreamResponse[] = [];
    if (service.getAgentCard().capabilities.streaming) {
      for await (const event of service.sendStreamingMessage(request, caller)) events.push(event);
    } else events.push(await service.sendMessage(request, caller));
    const taskId = events[0]?.task?.id;
    const task = taskId === undefined ? undefined : await this.get(taskId, { tenant });
    return {
      ...toReply({ task, message: events[0]?.message }),
      states: events.flatMap((event) => (event.task ?? event.statusUpdate)?.status.state ?? []),
      chunks: events.flatMap((event) => event.artifactUpdate?.artifact.parts[0]?.text || []),
      events,
      answer: (next) => this.send(next, { taskId, tenant, contextId: task?.contextId }),
    };
  }

  /** Sends a message, and gives its task without waiting: for a test that cancels it. */
  async start(input: TestInput, options: TestSendOptions = {}): Promise<Task> {
    const request = { ...requestOf(input, options), configuration: { returnImmediately: true } };
    const { task } = await this.service.sendMessage(request, this.caller);
    if (!task)
      throw new Error('The skill replied with a message, so there is no task. Use send().');
    return task;
  }

  get(id: string, { tenant }: Pick<TestSendOptions, 'tenant'> = {}): Promise<Task> {
    return this.service.getTask({ id, tenant }, this.caller);
  }

  cancel(id: string, { tenant }: Pick<TestSendOptions, 'tenant'> = {}): Promise<Task> {
    return this.service.cancelTask({ id, tenant }, this.caller);
  }
}

function requestOf(input: TestInput, options: TestSendOptions): SendMessageRequest {
  const { skill, taskId, contextId, tenant, metadata } = options;
  const message = {
    messageId: randomUUID(),
    role: Role.User,
    parts: partsOf(input),
    taskId,
    contextId,
  };
  return { message, tenant, metadata: skill ? { ...metadata, skillId: skill } : metadata };
}

function partsOf(input: TestInput): Part[] {
  if (typeof input === 'string') return [{ text: input }];
  if (Array.isArray(input)) return input;
  const { data, text } = input;
  return text === undefined ? [{ data }] : [{ text }, { data }];
}
