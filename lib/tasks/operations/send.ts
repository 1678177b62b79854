import { randomUUID } from 'node:crypto';
import { invalidParams } from '../../protocol/errors.js';
import type { SendMessageRequest } from '../../protocol/requests.js';
import { TaskState } from '../../protocol/task-state.js';
import type { Message } from '../../protocol/types.js';
import { digest, scopeKey } from '../../stores/store-keys.js';
import { presentContext } from '../async-context.js';
import type { Call } from '../call.js';
import type { EngineParts } from '../engine-parts.js';
import { LOG_FORMAT, type Entry } from '../log/entries.js';
import { asCallers, type TaskFold, type TurnInput } from '../log/task-fold.js';
import type { TaskLog } from '../log/task-log.js';
import type { Sent } from '../streams/answer.js';
import type { Scheduler } from '../turns/scheduler.js';
import { afterPause, statusEntry } from '../turns/transitions.js';
import { TurnContext } from '../turns/turn-context.js';
import { withOwnTask } from './access.js';
import { answerEntries, assertNamedWait, hasAnswered } from './answer.js';
import {
  findFollowUp,
  mayFollowUp,
  MOVED_ON_ENTRY,
  placeOf,
  withoutMark,
  type FollowUp,
} from './follow-up.js';
import { askedSchemaOf, assertTakesMessage, skillOf, unsupported } from './refusals.js';

/** How a send is answered. `task` is called the moment that the store holds the message. */
export interface SendAnswer<T> {
  task(log: TaskLog, sent: Sent): T | Promise<T>;
  /** Called once a `reply: 'message'` skill has been admitted. */
  message(reply: Promise<Message>): Promise<T>;
}

/** Entries that are stored with the message, given the task as it then stands: an inline webhook. */
export type Companions = (fold: TaskFold) => Entry[];

/** Takes a message: routes it, admits it, stores it and starts its turn. */
export class Sends {
  constructor(
    private readonly parts: EngineParts,
    private readonly scheduler: Scheduler,
  ) {}

  send<T>(
    request: SendMessageRequest,
    call: Call,
    answer: SendAnswer<T>,
    companions?: Companions,
  ): Promise<T> {
    this.scheduler.assertOpen();
    const scope = scopeKey(call.owner, request.tenant);
    const { taskId } = request.message;
    if (taskId === undefined) return this.create(scope, request, call, answer, companions);
    return withOwnTask(this.parts, call, request.tenant, taskId, async (log) =>
      answer.task(log, await this.continue(log, request, call, companions)),
    );
  }

  private async create<T>(
    scope: string,
    request: SendMessageRequest,
    call: Call,
    answer: SendAnswer<T>,
    companions: Companions | undefined,
  ): Promise<T> {
    const { logs, skills, conversations, settings } = this.parts;
    const { owner } = call;
    const { tenant, message } = request;
    const contextId = message.contextId ?? randomUUID();
    const key = logs.newKey(scope);
    const input = this.inputOf(request, call);
    const origin = { contextId, owner, tenant };
    const context = new TurnContext(key, origin, input, call.user, conversations, call);
    const isInContext = message.contextId !== undefined && conversations.isShared(origin);
    const followUp =
      isInContext && mayFollowUp(this.parts, request, call) && !context.requestedSkill
        ? await findFollowUp(this.parts, scope, message, call)
        : undefined;
    if (typeof followUp === 'object') {
      return withOwnTask(this.parts, call, tenant, followUp.taskId, async (log) =>
        answer.task(log, await this.follow(log, followUp, request, call, companions)),
      );
    }
    // Most agents have no router and many skills no guard, and an await is not free.
    const routed = skills.route(context, call);
    const skill = 'then' in routed ? await routed : routed;
    context.skillId = skill.id;
    const execution = skill.admit(context, call);
    const admitted = { context, execution: 'then' in execution ? await execution : execution };
    if (skill.reply === 'message') {
      call.accepted?.();
      return answer.message(this.scheduler.reply(skill, admitted, call));
    }

    const repeat = this.digestOf(request, call, skill.id, message.contextId);
    const skillVersion = skill.version === 1 ? undefined : skill.version;
    const log = logs.open(key);
    try {
      void log.loadAll();
      const result = await this.scheduler.begin(log, {
        decide: (runner) => [
          {
            t: 'task',
            format: LOG_FORMAT,
            contextId,
            skill: skill.id,
            skillVersion,
            owner,
            tenant,
          },
          ...(companions?.(log.fold) ?? []),
          input,
          ...(followUp === 'moves-on' ? [MOVED_ON_ENTRY] : []),
          // The names of what the request had are needed only by a turn that runs without it. One
          // that runs here, with no retry, stores them later, if it ends in a wait or a pause.
          ...(skill.retries > 0 || !runner ? context.unkept() : []),
          statusEntry(log, TaskState.Submitted),
          { t: 'turn', runner },
        ],
        admitted: () => admitted,
        claim: repeat === undefined ? undefined : { key: repeat, ttlMs: settings.deduplicateMs },
        maxUnfinished: settings.limits.maxUnfinishedTasks,
        untraceable: repeat === undefined,
        memory: call.memory,
      });
      if (result?.outcome !== 'duplicate') return answer.task(log, { input: input.id });
      // Not awaited, so that a repeat which waits for the first send keeps nothing of its own.
      return logs.with(scope, result.id, async (first) => {
        await first.loadAll();
        return answer.task(first, { isRepeat: true });
      });
    } finally {
      log.close();
    }
  }

  /** Gives a task a message that named only its context. The task may have moved on since it was found. */
  private async follow(
    log: TaskLog,
    { askedAt }: FollowUp,
    request: SendMessageRequest,
    call: Call,
    companions: Companions | undefined,
  ): Promise<Sent> {
    const { fold } = log;
    const isHeld = () => placeOf(request.message, fold) > 0;
    if (!isHeld() && fold.updatedAt !== askedAt) {
      throw unsupported(fold, 'The question that this message answers is no longer open');
    }
    return this.continue(log, request, call, companions, isHeld);
  }

  /** Adds a message to an existing task. `isHeld` is a further way to know that the task has it. */
  private async continue(
    log: TaskLog,
    request: SendMessageRequest,
    call: Call,
    companions: Companions | undefined,
    isHeld?: () => boolean,
  ): Promise<Sent> {
    const { fold } = log;
    const { scheduler } = this;
    const { skills, conversations, settings } = this.parts;
    const { contextId, messageId } = request.message;
    if (contextId !== undefined && contextId !== fold.contextId) {
      throw invalidParams('message.contextId', 'is not the context of the task');
    }
    const input = this.inputOf(request, call);
    input.digest = this.digestOf(request, call, fold.skillId, undefined);
    const repeated = (): Sent | undefined => {
      if (hasAnswered(fold, request.message) || isHeld?.()) return { messageId, isRepeat: true };
      const first = input.digest === undefined ? undefined : fold.digests?.get(input.digest);
      if (!first || log.clock.now() - first.at / 1000 >= settings.deduplicateMs) return undefined;
      return { input: first.id, messageId, isRepeat: true };
    };
    const { turnCount: seenTurns, question } = fold;
    const skill = skillOf(skills, fold);
    if (!repeated()) {
      assertNamedWait(request.message, question);
      if (!question) assertTakesMessage(log, skill, seenTurns);
    }
    await log.loadAll();
    const first = repeated();
    if (first) return first;

    const context = new TurnContext(log.key, fold, input, call.user, conversations, call);
    context.skillId = skill.id;
    context.log = log;
    if (question) {
      // The answerer must pass the skill's guards. The run goes on as the user who began it.
      await skill.authorize(context, call);
      const decide = (runner: string | undefined) =>
        repeated()
          ? undefined
          : [
              ...(companions?.(fold) ?? []),
              ...answerEntries(log, question, request.message, runner),
            ];
      const result = await scheduler.begin(log, { decide, refusable: true, memory: call.memory });
      return { messageId, isRepeat: !result };
    }
    const execution = await skill.admit(context, call);
    const admitted = { context, execution, enter: presentContext() };
    try {
      const result = await scheduler.begin(log, {
        decide: (runner) => {
          if (repeated()) return undefined;
          assertTakesMessage(log, skill, seenTurns);
          const schema = askedSchemaOf(fold);
          if (schema) skill.assertAnswers(context, schema);
          const entries = [...(companions?.(fold) ?? []), input, ...context.unkept()];
          if (!fold.inRun) return [...entries, ...afterPause(log, runner)];
          // The message is queued, so its turn must start from the state that the turns ahead of it
          // leave.
          context.touchedState = undefined;
          scheduler.line(log, admitted);
          return entries;
        },
        admitted: () => admitted,
        refusable: true,
        memory: call.memory,
      });
      if (!result) scheduler.unline(log, input.id);
      return (!result && repeated()) || { input: input.id, messageId };
    } catch (error) {
      scheduler.unline(log, input.id);
      throw error;
    }
  }

  private inputOf({ message, metadata, configuration }: SendMessageRequest, call: Call): TurnInput {
    return {
      t: 'input',
      id: randomUUID(),
      at: this.parts.logs.client.clock.stamp(),
      message: asCallers(message),
      user: call.storedUser,
      hiddenSkills: this.parts.skills.hiddenFrom(call),
      metadata: withoutMark(metadata),
      extensions: call.extensions.length > 0 ? call.extensions : undefined,
      acceptedOutputModes: configuration?.acceptedOutputModes,
      trace: this.parts.observer.trace(),
    };
  }

  /** What a repeat of this send is recognised by. Owner and tenant are in the scope. */
  private digestOf(
    { message }: SendMessageRequest,
    call: Call,
    skillId: string,
    contextId: string | undefined,
  ): string | undefined {
    if (call.owner === undefined || this.parts.settings.deduplicateMs === 0) return undefined;
    return digest([message.messageId, message.parts, contextId, skillId]);
  }
}
