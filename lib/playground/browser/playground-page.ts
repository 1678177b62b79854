import type { AgentCard } from '../../protocol/card-types.js';
import { ExtensionUri } from '../../protocol/extensions.js';
import type { Task } from '../../protocol/types.js';
import { AgentClient } from './agent-client.js';
import { showCard } from './card-view.js';
import { Composer } from './composer.js';
import { Conversation } from './conversation.js';
import { CredentialsDialog } from './credentials-dialog.js';
import { byId, el, fill, say } from './dom.js';
import { keyOf, type Question } from './draft.js';
import { describeError } from './format.js';
import { FrameLog } from './frame-log.js';
import { hasSecrets, haveSameSecrets, NO_CREDENTIALS, type Credentials } from './http-request.js';
import { Refusal } from './refusal.js';
import { Scroller } from './scroller.js';
import { Tabs } from './tabs.js';
import { TaskList } from './task-list.js';
import type { TaskView } from './task-view.js';
import { Visit } from './visit.js';

/** Joins the panes of the page to each other. */
export class PlaygroundPage {
  private readonly notice = byId('notice', HTMLElement);
  private readonly timeline = byId('timeline', HTMLElement);
  private readonly panes = new Tabs(byId('panes', HTMLElement));
  private readonly frames = new FrameLog();
  private readonly scroller = new Scroller();
  private readonly dialog = new CredentialsDialog((credentials) => void this.signIn(credentials));
  private readonly composer = new Composer(
    (message) => this.conversation.send(message).then(() => say(this.notice)),
    ({ text, question }) => this.visit.type(text, question && keyOf(question)),
  );
  private readonly client: AgentClient;
  private readonly taskList: TaskList;
  private readonly inspector: Tabs;
  private card: AgentCard | undefined;
  /** Whether the agent's latest word on the credentials was a refusal. */
  private isRefused = false;
  private visit: Visit;
  private conversation: Conversation;

  /** `base` is the agent's address on the page's own origin. */
  constructor(private readonly base: string) {
    this.client = new AgentClient(
      base,
      (request) => this.frames.add(request),
      (accepted) => this.judge(accepted),
    );
    this.visit = new Visit(base, NO_CREDENTIALS);
    this.conversation = this.newConversation();
    this.taskList = new TaskList(this.client, (task) => void this.openTask(task));
    this.inspector = new Tabs(byId('inspector-tabs', HTMLElement), (panel) =>
      this.taskList.setOnShow(panel === 'tasks'),
    );
    byId('new-conversation', HTMLButtonElement).onclick = () => {
      this.visit.enter(undefined);
      this.panes.select('chat');
      void this.openChat(undefined);
    };
  }

  /** Reads the card, and brings back what a reload interrupted. */
  async start(): Promise<void> {
    const { open, text, answers } = this.visit.state;
    this.composer.update((draft) => (draft.text = text));
    const card = (this.card = await this.client.publicCard());
    this.dialog.show(card.securitySchemes);
    this.show(card);
    this.resetTaskList();
    await this.openChat(open);
    this.composer.update((draft) => {
      const question = draft.offers.find((offer) => keyOf(offer) === answers);
      if (question) draft.answer(question);
    });
  }

  private judge(accepted: boolean): void {
    this.isRefused = !accepted;
    this.dialog.showVerdict(accepted);
  }

  private show(card: AgentCard): void {
    const wanted = card.capabilities.extensions?.filter(
      ({ uri, required }) => required === true || uri === ExtensionUri.Transcript,
    );
    this.client.extensions = wanted?.map(({ uri }) => uri) ?? [];
    this.composer.showSkills(card);
    showCard(card, (skillId, example) => {
      this.panes.select('chat');
      this.composer.pick(skillId, example);
    });
  }

  private resetTaskList(): void {
    const isOpenToAll = Object.keys(this.card?.securitySchemes ?? {}).length === 0;
    this.taskList.reset(
      isOpenToAll && !hasSecrets(this.client.credentials),
      this.visit.state.chats,
    );
  }

  /** The chat is read again with the new credentials, so it stays only if it is that caller's too. */
  private async signIn(credentials: Credentials): Promise<void> {
    const { contextId } = this.conversation;
    const before = this.client.credentials;
    // The next user must not send what this one wrote. Whoever corrects a refused key keeps it.
    const mayBeAnother =
      hasSecrets(before) && !this.isRefused && !haveSameSecrets(before, credentials);
    if (mayBeAnother) this.composer.empty();
    this.isRefused = false;
    this.client.credentials = credentials;
    this.visit.type('');
    this.visit = new Visit(this.base, credentials);
    this.frames.clear();
    this.resetTaskList();
    const reopened = this.openChat(hasSecrets(credentials) ? contextId : this.visit.state.open);
    this.composer.update((draft) => draft.forgetForms());
    await Promise.all([reopened, this.greet(credentials)]);
  }

  /** Makes a first call, to learn at once if the agent takes the credentials, and what it offers. */
  private async greet(credentials: Credentials): Promise<void> {
    const { client } = this;
    let { card } = this;
    try {
      if (card?.capabilities.extendedAgentCard)
        card = await client.call('GetExtendedAgentCard', {});
      else await client.call('ListTasks', { pageSize: 1, historyLength: 0 });
    } catch (error) {
      // With no credentials entered, the call only tested whether the browser holds a cookie or a
      // certificate.
      if (client.credentials === credentials && hasSecrets(credentials)) {
        const isRefused = error instanceof Refusal && error.isOfCaller;
        if (isRefused) this.judge(false);
        const what = isRefused ? 'were refused' : 'could not be checked';
        say(this.notice, `The credentials ${what}: ${describeError(error)}`);
      }
    }
    if (card && client.credentials === credentials) this.show(card);
  }

  private newConversation(): Conversation {
    return new Conversation(this.client, this.card?.capabilities.streaming === true, {
      started: (contextId) => {
        this.visit.enter(contextId);
        this.taskList.enter(contextId, this.visit.state.chats);
      },
      moved: (view) => this.moved(view),
      focus: (view) => {
        this.scroller.follow(view);
        this.showTimeline(view);
      },
      reply: (view) => this.composer.update((draft) => draft.answer(questionOf(view))),
      inspect: (view) => {
        this.showTimeline(view);
        this.panes.select('inspector');
        this.inspector.select('timeline');
      },
    });
  }

  /** Shows an earlier chat, or with no id a new one. */
  private async openChat(contextId: string | undefined): Promise<void> {
    this.conversation.close();
    this.conversation = this.newConversation();
    this.composer.clearError();
    this.composer.update((draft) => draft.leaveChat());
    fill(this.timeline);
    say(this.notice);
    try {
      if (contextId) await this.conversation.load(contextId);
    } catch (error) {
      // A caller who is refused is told so, and the chat comes back with the right credentials.
      if (error instanceof Refusal && error.isOfCaller) return;
      say(this.notice, `The chat could not be opened: ${describeError(error)}`);
    }
  }

  private async openTask({ id, contextId }: Task): Promise<void> {
    this.panes.select('chat');
    if (contextId !== this.conversation.contextId) void this.openChat(contextId);
    try {
      await this.conversation.open(id);
    } catch (error) {
      say(this.notice, `The task could not be opened: ${describeError(error)}`);
    }
  }

  private moved(view: TaskView): void {
    this.composer.update((draft) =>
      view.isAsking ? draft.offer(questionOf(view)) : draft.settle(view.id!),
    );
    this.showTimeline(view);
    this.taskList.refresh();
  }

  private showTimeline({ id, timeline }: TaskView): void {
    if (!id) return;
    const title = el('p', { className: 'hint' }, 'Task ', el('code', {}, id));
    fill(this.timeline, title, timeline.element);
  }
}

function questionOf({ id, status, wait }: TaskView): Question {
  return { taskId: id!, message: status?.message, waitId: wait?.id };
}
