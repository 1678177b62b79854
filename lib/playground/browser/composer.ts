import type { AgentCard } from '../../protocol/card-types.js';
import type { Part } from '../../protocol/types.js';
import { Attachments, filePart } from './attachments.js';
import { byId, el, fill, say } from './dom.js';
import { Draft } from './draft.js';
import { formView } from './form-view.js';
import type { Form } from './form.js';
import { describeError, gist, shortId } from './format.js';
import { asObject, skillSchemas } from './json-schema.js';
import { parseReply, Refusal } from './refusal.js';

/** Matches the part of a violation's path that leads to the message's data. */
const DATA_PATH = /^message\.parts\[\d+\]\.data/;
const SEE_FIELDS = 'Correct the marked fields.';

/** What the user wants sent: to a paused task, to a skill, or wherever the agent routes it. */
export interface Outgoing {
  parts: Part[];
  taskId?: string;
  /** Names the question, so that the answer can reach no other. */
  waitId?: string;
  skillId?: string;
}

/** The message box, where a draft is put together from text, a form and files. */
export class Composer {
  private readonly draft = new Draft();
  private readonly text = byId('text', HTMLTextAreaElement);
  private readonly skill = byId('skill', HTMLSelectElement);
  private readonly sendButton = byId('send', HTMLButtonElement);
  private readonly dataToggle = byId('toggle-data', HTMLButtonElement);
  private readonly error = byId('composer-error', HTMLElement);
  private readonly attachments = new Attachments();
  /** The form that is drawn, and the question that it was drawn for. */
  private drawn: [Form | undefined, object | undefined] | undefined;
  private example: string | undefined;

  constructor(
    /** Resolves once the agent has taken the message. After a refusal the draft is kept. */
    private readonly send: (message: Outgoing) => Promise<void>,
    private readonly onChange: (draft: Draft) => void,
  ) {
    const { draft } = this;
    const act = (change: () => void) => () => {
      this.clearError();
      this.update(change);
    };
    byId('composer', HTMLFormElement).onsubmit = (event) => {
      event.preventDefault();
      void this.submit();
    };
    // The second click of a double click would answer the question that the first one brought.
    this.sendButton.onclick = (event) => event.detail <= 1;
    this.text.oninput = () => {
      draft.text = this.text.value;
      onChange(draft);
    };
    this.text.onkeydown = (event) => {
      if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      // For the same reason, an empty form is sent only by the button.
      const hasContent = draft.text.trim() || this.attachments.files.length > 0;
      if (hasContent || draft.form?.isEmpty === false) void this.submit();
    };
    this.skill.onchange = act(() => draft.choose(this.skill.value));
    this.dataToggle.onclick = act(() => draft.toggleForm());
    byId('skip-question', HTMLButtonElement).onclick = act(() => draft.answer(undefined));
    byId('take-question', HTMLButtonElement).onclick = act(() => draft.answer(draft.offers.at(-1)));
  }

  /** Changes the draft, and shows it. */
  update(change: (draft: Draft) => void): void {
    change(this.draft);
    this.draw();
  }

  /** Drops all that was typed and attached. */
  empty(): void {
    this.attachments.remove(this.attachments.files);
    this.update((draft) => draft.empty());
  }

  clearError(): void {
    say(this.error);
  }

  showSkills(card: AgentCard): void {
    const options = card.skills.map(({ id, name }) => el('option', { value: id }, name));
    if (options.length !== 1) options.unshift(el('option', { value: '' }, 'Any skill'));
    fill(this.skill, ...options);
    this.update((draft) => {
      draft.schemas = skillSchemas(card);
      if (options.some(({ value }) => value === draft.skillId)) return;
      if (draft.question) draft.skillId = options[0]!.value;
      else draft.choose(options[0]!.value);
    });
  }

  /** An example that is a JSON object fills the skill's form; any other is the message's text. */
  pick(skillId: string, example?: string): void {
    this.clearError();
    this.update((draft) => {
      const isData = draft.schemas.has(skillId) && example?.trimStart().startsWith('{');
      const parsed = isData ? asObject(parseReply(example!)) : undefined;
      const data = parsed && Object.keys(parsed).length > 0 ? parsed : undefined;
      draft.choose(skillId, data);
      if (example === undefined) return;
      if (!data) draft.text = this.example = example;
      else if (draft.text === this.example) draft.text = '';
    });
    this.text.focus();
  }

  private draw(): void {
    const { text, skillId, question, offers, form, isSending } = this.draft;
    if (this.text.value !== text) this.text.value = text;
    this.onChange(this.draft);
    this.skill.value = skillId;
    this.skill.disabled = question !== undefined;
    this.sendButton.disabled = isSending;
    this.dataToggle.ariaPressed = String(form !== undefined);
    byId('answering', HTMLElement).hidden = !question;
    byId('offer', HTMLElement).hidden = question !== undefined || offers.length === 0 || isSending;
    const asked = question && [
      'Answering ',
      shortId(question.taskId),
      ` ${gist(question.message)}`,
    ];
    fill(byId('question', HTMLElement), ...(asked ?? []));
    // Drawing the same form again would take the cursor out of it.
    if (this.drawn && this.drawn[0] === form && this.drawn[1] === question) return;
    this.drawn = [form, question];
    const box = byId('data-form', HTMLElement);
    fill(box, form && formView(form, question ? 'Answer' : 'Value'));
    box.querySelector('.fault:not(:empty)')?.parentElement?.scrollIntoView({ block: 'nearest' });
  }

  private async submit(): Promise<void> {
    const { draft, attachments } = this;
    if (draft.isSending) return;
    const { text, form, question, skillId } = draft;
    const offered = [...draft.offers];
    const { files } = attachments;
    this.clearError();
    this.update(() => (draft.isSending = true));
    try {
      const parts = partsOf(text, form, files.length > 0);
      parts.push(...(await Promise.all(files.map(filePart))));
      if (parts.length === 0) return;
      await this.send(
        question
          ? { parts, taskId: question.taskId, waitId: question.waitId }
          : { parts, skillId: skillId || undefined },
      );
      attachments.remove(files);
      draft.sent(text, form, offered);
    } catch (error) {
      say(this.error, explain(error, form === draft.form ? form : undefined));
      this.drawn = undefined;
    } finally {
      this.update(() => (draft.isSending = false));
    }
  }
}

/** The text and the data. A form whose fields are all optional may be sent as it is. */
function partsOf(text: string, form: Form | undefined, hasFiles: boolean): Part[] {
  const parts: Part[] = text.trim() ? [{ text }] : [];
  if (!form || (form.isEmpty && (parts.length > 0 || hasFiles))) return parts;
  const data = form.read();
  if (form.hasFaults) throw new Error(SEE_FIELDS);
  if (data === undefined) throw new Error('Give an answer first.');
  return [...parts, { data }];
}

/** Marks the fields that a refusal names, and gives what is left to say. */
function explain(error: unknown, form: Form | undefined): string {
  const violations = error instanceof Refusal ? error.violations : [];
  if (violations.some(({ field }) => field === 'message.metadata.waitId')) {
    return 'That question has been answered already, or withdrawn.';
  }
  if (!form || violations.length === 0 || !violations.every(({ field }) => DATA_PATH.test(field))) {
    return describeError(error);
  }
  form.mark(violations.map((one) => ({ ...one, field: one.field.replace(DATA_PATH, '') })));
  return SEE_FIELDS;
}
