import { NEW_TASK_MARK } from '../../protocol/extensions.js';
import { Role, type Message, type StreamResponse } from '../../protocol/types.js';
import type { AgentClient } from './agent-client.js';
import type { Outgoing } from './composer.js';
import { byId, fill, randomId } from './dom.js';
import { describeError } from './format.js';
import { Refusal } from './refusal.js';
import { TaskView } from './task-view.js';
import { lastAddressed } from './transcript.js';

const POLL_MS = 500;
const RETRY_MS = 3000;
/** How often a task is looked at while it waits for the app, which may take days. */
const WAIT_POLL_MS = 2000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** A browser opens six connections to a host, and other calls need some of them. */
const MAX_STREAMS = 4;
/** A chat is opened with this many of its latest tasks. */
const MAX_TASKS = 50;

/** What the rest of the page learns from a conversation. */
export interface ConversationListener {
  /** The agent has named the conversation, or has shown that it is the caller's. */
  started(contextId: string): void;
  /** A task has moved to another state, or paused again. */
  moved(view: TaskView): void;
  /** The user has written to a task, or opened it. */
  focus(view: TaskView): void;
  inspect(view: TaskView): void;
  /** The user wants the next message to go to this task. */
  reply(view: TaskView): void;
}

/** The tasks of one context: sends messages, and keeps each task's view up to date. */
export class Conversation {
  private readonly log = byId('conversation', HTMLElement);
  private readonly views = new Map<string, TaskView>();
  /** The latest stream of each task. An earlier one stops polling when this takes over. */
  private readonly streams = new WeakMap<TaskView, object>();
  private readonly closing = new AbortController();
  private openStreams = 0;
  private loading: Promise<unknown> = Promise.resolve();
  contextId: string | undefined;

  constructor(
    private readonly client: AgentClient,
    private readonly streaming: boolean,
    private readonly listener: ConversationListener,
  ) {}

  private get canStream(): boolean {
    return this.streaming && this.openStreams < MAX_STREAMS;
  }

  /** Shows what the agent has of an earlier chat. If that is nothing, this stays a new chat. */
  load(contextId: string): Promise<void> {
    this.contextId = contextId;
    return this.inTurn(async () => {
      const params = { contextId, pageSize: MAX_TASKS, historyLength: 0 };
      const page = await this.client.call('ListTasks', params, this.closing.signal);
      if (page.tasks.length === 0) return void (this.contextId = undefined);
      await this.add(page.tasks.map(({ id }) => id).reverse());
      this.listener.started(contextId);
    });
  }

  /** Brings one of the chat's tasks into view, as it is now. */
  open(id: string): Promise<void> {
    return this.inTurn(async () => {
      const known = this.views.get(id);
      if (!known) return this.add([id]);
      this.listener.focus(known);
      if (!known.isRunning) await this.refresh(known);
    });
  }

  /** Resolves at the agent's first event, and rejects if the message is refused. */
  async send({ parts, taskId, waitId, skillId }: Outgoing): Promise<void> {
    await this.loading;
    const message: Message = {
      messageId: randomId(),
      role: Role.User,
      parts,
      taskId,
      contextId: this.contextId,
      metadata: (skillId ?? waitId) === undefined ? undefined : { skillId, waitId },
    };
    const continued = taskId === undefined ? undefined : this.views.get(taskId);
    const view = continued ?? this.newView();
    view.transcript.addMessage(message);
    this.log.append(view.element);
    this.listener.focus(view);
    const events = this.replies(message);
    try {
      const first = await events.next();
      if (first.done) throw new Error('The agent closed the stream without an answer');
      this.apply(view, first.value);
    } catch (error) {
      if (this.closing.signal.aborted) return;
      view.transcript.removeMessage(message);
      // An answer is often refused because its task has moved on.
      if (continued) await this.refresh(view);
      else view.element.remove();
      throw error;
    }
    void this.follow(view, events);
  }

  /** Stops listening. The tasks themselves go on. */
  close(): void {
    this.closing.abort();
    fill(this.log);
  }

  /**
   * Runs after any earlier load, so that no task is added twice. Once the chat is closed, its
   * errors are ignored.
   */
  private inTurn(work: () => Promise<void>): Promise<void> {
    const { signal } = this.closing;
    const done = this.loading.then(() => (signal.aborted ? undefined : work()));
    this.loading = done.catch(() => undefined);
    return done.catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
  }

  private async add(ids: string[]): Promise<void> {
    const { signal } = this.closing;
    const tasks = await Promise.all(ids.map((id) => this.client.call('GetTask', { id }, signal)));
    signal.throwIfAborted();
    tasks.sort((a, b) => Date.parse(lastAddressed(a)) - Date.parse(lastAddressed(b)));
    const views = tasks.map(() => this.newView());
    this.log.append(...views.map(({ element }) => element));
    // The latest comes first, so that its question is the one that the next message answers.
    for (const [index, view] of [...views.entries()].reverse()) {
      this.apply(view, { task: tasks[index] });
      this.watch(view);
    }
    this.listener.focus(views.at(-1)!);
  }

  private newView(): TaskView {
    return new TaskView({
      cancel: (view) => void this.cancel(view),
      inspect: (view) => this.listener.inspect(view),
      reply: (view) => this.listener.reply(view),
    });
  }

  /** Without streaming the send returns at once, so that the task can be watched and canceled. */
  private async *replies(message: Message): AsyncGenerator<StreamResponse, void> {
    const { signal } = this.closing;
    const params = { message, metadata: message.taskId ? undefined : { [NEW_TASK_MARK]: true } };
    if (this.canStream) {
      yield* this.client.stream('SendStreamingMessage', params, signal);
    } else {
      const configuration = { returnImmediately: true };
      yield await this.client.call('SendMessage', { ...params, configuration }, signal);
    }
  }

  /** Keeps up with a task that no send of this page is following. */
  private watch(view: TaskView): void {
    const streams = this.canStream && view.isRunning && !view.wait;
    const { signal } = this.closing;
    void this.follow(
      view,
      streams ? this.client.stream('SubscribeToTask', { id: view.id! }, signal) : [],
    );
  }

  private async follow(
    view: TaskView,
    events: AsyncIterable<StreamResponse> | StreamResponse[],
  ): Promise<void> {
    const connections = Array.isArray(events) ? 0 : 1;
    this.streams.set(view, events);
    this.openStreams += connections;
    try {
      for await (const event of events) {
        this.apply(view, event);
        // A subscription stays open through a pause, but the answer brings a stream of its own.
        if (event.task === undefined && event.message === undefined && !view.isRunning) break;
      }
    } catch {
      // The frames show why the stream broke. The task may well be alive, which a poll will tell.
    }
    this.openStreams -= connections;
    await this.poll(view, events);
  }

  /** Goes on for as long as the task can move by itself: it runs, or its wait can end. */
  private async poll(view: TaskView, after: object): Promise<void> {
    const isLatest = () => !this.closing.signal.aborted && this.streams.get(view) === after;
    const goesOn = () => isLatest() && (view.isRunning || view.wait !== undefined);
    for (let delay = view.isRunning ? 0 : delayOf(view); view.id && goesOn();) {
      await new Promise((resolve) => setTimeout(resolve, delay));
      if (!goesOn()) return;
      try {
        await this.read(view, isLatest);
        delay = delayOf(view);
      } catch (error) {
        delay = RETRY_MS;
        view.showError(`Lost track of the task, trying again. ${describeError(error)}`);
      }
    }
  }

  /** Shows the task as the agent has it now, unless a stream has taken over meanwhile. */
  private async read(view: TaskView, isWanted: () => boolean): Promise<void> {
    try {
      const task = await this.client.call('GetTask', { id: view.id! }, this.closing.signal);
      if (!isWanted()) return;
      view.showError();
      this.apply(view, { task });
    } catch (error) {
      if (!(error instanceof Refusal && error.reason === 'TASK_NOT_FOUND')) throw error;
      view.markGone();
      this.listener.moved(view);
    }
  }

  /** Looks again at a task that may have moved without the page hearing of it. */
  private async refresh(view: TaskView): Promise<void> {
    const stream = this.streams.get(view);
    const isLatest = () => this.streams.get(view) === stream;
    try {
      await this.read(view, isLatest);
      if (isLatest()) this.watch(view);
    } catch (error) {
      view.showError(describeError(error));
    }
  }

  private async cancel(view: TaskView): Promise<void> {
    try {
      const task = await this.client.call('CancelTask', { id: view.id! }, this.closing.signal);
      this.apply(view, { task });
    } catch (error) {
      view.showError(describeError(error));
      const reason = error instanceof Refusal && error.reason;
      if (reason === 'TASK_NOT_FOUND' || reason === 'TASK_NOT_CANCELABLE') await this.refresh(view);
    }
  }

  private apply(view: TaskView, event: StreamResponse): void {
    const contextId = (event.task ?? event.message)?.contextId;
    if (contextId && !this.contextId) {
      this.contextId = contextId;
      this.listener.started(contextId);
    }
    const before = view.status;
    view.apply(event);
    if (view.id) this.views.set(view.id, view);
    const stillRunning = view.isRunning && view.status?.state === before?.state;
    if (view.status !== before && !stillRunning) this.listener.moved(view);
  }
}

/** When to look at a task again. One that has put a question is left alone until its time is up. */
function delayOf({ wait }: TaskView): number {
  if (wait?.on !== 'caller') return wait ? WAIT_POLL_MS : POLL_MS;
  const left = (wait.until?.getTime() ?? Infinity) - Date.now();
  return Math.min(Math.max(left, POLL_MS), LONGEST_TIMER_MS);
}
