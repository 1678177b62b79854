import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { A2AError, exhausted, invalidParams } from '../protocol/errors.js';
import type { SendMessageRequest } from '../protocol/requests.js';
import { isFinal, stateName, TaskState } from '../protocol/task-state.js';
import type { Message } from '../protocol/types.js';
import type { TaskKey } from '../stores/task-store.js';
import type { Call } from './call.js';
import type { Conversations } from './conversations.js';
import { stamp } from './log/clock.js';
import { LOG_FORMAT, type Entry } from './log/entries.js';
import { digest, scopeKey } from './log/store-keys.js';
import type { TaskLog } from './log/task-log.js';
import type { TaskLogs } from './log/task-logs.js';
import type { TaskRecord, TurnInput } from './log/task-record.js';
import type { RunHost } from './turns/run.js';
import type { Skill } from './turns/skill.js';
import { afterPause, statusEntry } from './turns/transitions.js';
import { TurnContext } from './turns/turn-context.js';
import type { Admitted, Turns } from './turns/turns.js';

const ADOPT_EVERY_MS = 100;

/** How a send is answered. `task` is called the moment that the store holds the message. */
export interface SendAnswer<T> {
  /** `input` is the id of the message's input, which may be waiting behind a running turn. */
  task(log: TaskLog, input: string | undefined): T;
  message(message: Message): T;
}

/** Entries that are stored with the message, given the task as it then stands: an inline webhook. */
export type Companions = (record: TaskRecord) => Entry[];

/** Takes a message: routes it, admits it, stores it and starts its turn. */
export class Sends {
  constructor(
    private readonly host: RunHost,
    private readonly logs: TaskLogs,
    private readonly turns: Turns,
    private readonly conversations: Conversations,
  ) {}

  /** The answer is boxed, so that one which is a promise holds no place among the running turns. */
  send<T>(
    request: SendMessageRequest,
    call: Call,
    answer: SendAnswer<T>,
    companions?: Companions,
  ): Promise<[T]> {
    this.turns.assertOpen();
    const scope = scopeKey(call.owner, request.tenant);
    const { taskId } = request.message;
    if (taskId === undefined) return this.open(scope, request, call, answer, companions);
    return this.logs.with(scope, taskId, async (log) => [
      answer.task(log, await this.continue(log, request, call, companions)),
    ]);
  }

  private async open<T>(
    scope: string,
    request: SendMessageRequest,
    call: Call,
    answer: SendAnswer<T>,
    companions: Companions | undefined,
  ): Promise<[T]> {
    const { host, turns, logs } = this;
    const { owner } = call;
    const { tenant, message } = request;
    const contextId = message.contextId ?? randomUUID();
    const key = logs.newKey(scope);
    const input = this.inputOf(request, call);
    const origin = { contextId, owner, tenant };
    const context = new TurnContext(key, origin, input, call.user, this.conversations);
    if (message.contextId !== undefined) this.conversations.isShared(origin);
    const skill = await host.skills.route(context, call);
    context.skillId = skill.id;
    const admitted = { context, execution: await skill.admit(context, call) };
    if (skill.reply === 'message')
      return [answer.message(await turns.reply(skill, admitted, call))];

    const { deduplicateMs, limits } = host.settings;
    const repeat = this.digestOf(request, call, skill.id, message.contextId);
    const runner = this.reserve();
    const log = logs.retain(key);
    try {
      const result = await log.decide(
        (record) => [
          { t: 'task', format: LOG_FORMAT, contextId, skill: skill.id, owner, tenant },
          ...(companions?.(record) ?? []),
          input,
          statusEntry(record, TaskState.Submitted),
          { t: 'turn', runner },
        ],
        {
          claim: repeat === undefined ? undefined : { key: repeat, ttlMs: deduplicateMs },
          maxUnfinished: limits.maxUnfinishedTasks,
        },
      );
      if (result?.outcome === 'duplicate') {
        return await logs.with(scope, result.id, (first) => [answer.task(first, undefined)]);
      }
      if (result?.outcome === 'full') throw full(result.limit);
      this.begin(log, runner, admitted);
      return [answer.task(log, input.id)];
    } catch (error) {
      // Only a repeat can find the task, and without one the caller's retry would run it twice.
      if (runner && repeat) void this.adopt(error, key, runner, admitted);
      throw error;
    } finally {
      log.release();
      if (runner) turns.free();
    }
  }

  /** Adds a message to an existing task, and returns the id of its input. */
  private async continue(
    log: TaskLog,
    request: SendMessageRequest,
    call: Call,
    companions: Companions | undefined,
  ): Promise<string> {
    const { record } = log;
    const { contextId } = request.message;
    if (contextId !== undefined && contextId !== record.contextId) {
      throw invalidParams('message.contextId', 'is not the context of the task');
    }
    const input = this.inputOf(request, call);
    input.digest = this.digestOf(request, call, record.skillId, undefined);
    const repeated = () => {
      const first = input.digest === undefined ? undefined : record.digests?.get(input.digest);
      return first && Date.now() - first.at / 1000 < this.host.settings.deduplicateMs
        ? first.id
        : undefined;
    };
    const seenTurn = record.latestTurn;
    const skill = this.skillOf(record);
    const first = repeated();
    if (first) return first;
    this.assertAccepts(log, skill, seenTurn);

    const context = new TurnContext(log.key, record, input, call.user, this.conversations);
    context.skillId = skill.id;
    context.log = log;
    const admitted = { context, execution: await skill.admit(context, call) };
    const runner = this.reserve();
    try {
      const result = await log.decide(
        () => {
          if (repeated()) return undefined;
          this.assertAccepts(log, skill, seenTurn);
          const entries = [...(companions?.(record) ?? []), input];
          if (!record.turn) return [...entries, ...afterPause(record, runner)];
          // Its state is that which the turns ahead of it will leave.
          context.touchedState = undefined;
          this.turns.hold(log, admitted);
          return entries;
        },
        { refusable: true },
      );
      if (result?.outcome === 'full') {
        this.turns.forget(log, input.id);
        throw full(result.limit);
      }
      if (!result) return repeated() ?? input.id;
      if (record.turn?.input.id === input.id) this.begin(log, runner, admitted);
      return input.id;
    } catch (error) {
      if (runner) void this.adopt(error, log.key, runner, admitted);
      throw error;
    } finally {
      if (runner) this.turns.free();
    }
  }

  /** The skill of an existing task. */
  skillOf(record: TaskRecord): Skill {
    const skill = this.host.skills.get(record.skillId);
    if (skill) return skill;
    throw new A2AError('UNSUPPORTED_OPERATION', 'The agent no longer has the skill of this task');
  }

  /** Holds a place for a turn and names its runner, unless workers run the turns. */
  reserve(): string | undefined {
    this.turns.assertOpen();
    if (this.turns.queue) return undefined;
    this.turns.reserve();
    return this.turns.token();
  }

  begin(log: TaskLog, runner: string | undefined, admitted: Admitted | undefined): void {
    if (runner) void this.turns.run(log, runner, admitted);
    else this.turns.dispatch(log);
  }

  /** A write that failed may be stored all the same, and then its turn waits for this process. */
  async adopt(
    fault: unknown,
    { scope, id }: TaskKey,
    runner: string,
    admitted?: Admitted,
  ): Promise<void> {
    const { turns, logs, host } = this;
    const isOutage = (error: unknown) =>
      error instanceof A2AError && error.reason === 'UNAVAILABLE';
    if (!isOutage(fault) || !turns.hasRoom) return;
    turns.reserve();
    const giveUpAt = performance.now() + host.settings.leaseMs;
    while (isOutage(fault) && !turns.draining && performance.now() < giveUpAt) {
      await sleep(ADOPT_EVERY_MS);
      fault = await logs
        .with(scope, id, (log) => this.begin(log, runner, admitted))
        .catch((error: unknown) => error);
    }
    turns.free();
  }

  private assertAccepts(log: TaskLog, skill: Skill, seenTurn: TaskRecord['latestTurn']): void {
    const { record } = log;
    const refuse = (why: string) =>
      new A2AError('UNSUPPORTED_OPERATION', why, { metadata: { taskId: record.id } });
    if (isFinal(record.state)) {
      throw refuse(`The task is ${stateName(record.state)}, and takes no more messages`);
    }
    // A turn that ran since the message arrived may have asked something its sender never saw.
    if (skill.whileRunning !== 'queue' && (record.turn || record.latestTurn !== seenTurn)) {
      throw refuse('The task is busy with another message; wait until it pauses or ends');
    }
    const { maxQueuedMessages, maxTaskBytes } = this.host.settings.limits;
    if (record.turn && record.waiting.length >= maxQueuedMessages) {
      throw exhausted('limits.maxQueuedMessages', 'Too many messages are waiting for this task');
    }
    if (record.turn && log.size > maxTaskBytes) {
      throw exhausted('limits.maxTaskBytes', 'The task is too large to take another message');
    }
  }

  private inputOf({ message, metadata, configuration }: SendMessageRequest, call: Call): TurnInput {
    return {
      t: 'input',
      id: randomUUID(),
      at: stamp(),
      message,
      user: call.storedUser,
      metadata,
      extensions: call.extensions.length > 0 ? call.extensions : undefined,
      acceptedOutputModes: configuration?.acceptedOutputModes,
      trace: this.host.observer.trace(),
    };
  }

  /** What a repeat of this send is recognised by. Owner and tenant are in the scope. */
  private digestOf(
    { message }: SendMessageRequest,
    call: Call,
    skillId: string,
    contextId: string | undefined,
  ): string | undefined {
    if (call.owner === undefined || this.host.settings.deduplicateMs === 0) return undefined;
    return digest([message.messageId, message.parts, contextId, skillId]);
  }
}

/** The refusal for a store's `full`. */
export function full(limit: 'scope' | 'store'): A2AError {
  if (limit === 'scope') return exhausted('limits.maxUnfinishedTasks', 'Too many unfinished tasks');
  return new A2AError('UNAVAILABLE', 'The task store is full of unfinished tasks (maxBytes)', {
    retryAfterSeconds: 1,
    metadata: { limit: 'maxBytes' },
  });
}
