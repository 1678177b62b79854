import type { ListedTask } from '../stores/task-store.js';
import type { TaskLog } from './log/task-log.js';

/** A paused task, and the time of its pause. */
export type Pause = Pick<ListedTask, 'key' | 'updatedAt'>;

/** Past this many, the oldest is forgotten. */
const MAX_QUESTIONS = 20_000;
/** Large questions are counted apart, so that they go before small ones from the same address. */
const LARGE_BYTES = 64 * 1024;
/** A source is heavy if it has over this part of all, and more than a few questions or a large one. */
const HEAVY_PART = 1 / 16;
const FEW = 4;

/** The questions of one scope, address and size, oldest first. */
interface Source {
  readonly name: string;
  readonly scope: string;
  readonly questions: Set<Question>;
  bytes: number;
}

interface Question extends Pause {
  readonly source: Source;
  readonly bytes: number;
}

/**
 * The questions that this process has put to anonymous callers, by the caller's address. It is all
 * that tells a flood from other callers, and it is never stored.
 */
export class RecentQuestions {
  private readonly byTask = new Map<string, Question>();
  private readonly sources = new Map<string, Source>();

  /** Notes a task's question, in place of its earlier one. */
  set({ key, fold }: TaskLog, address: string | undefined): void {
    const bytes = fold.inlineBytes + fold.blobBytes;
    const name = `${key.scope} ${address} ${bytes > LARGE_BYTES}`;
    const source = this.sources.get(name) ?? {
      name,
      scope: key.scope,
      questions: new Set(),
      bytes: 0,
    };
    const question = { key, updatedAt: fold.updatedAt, source, bytes };
    this.sources.set(name, source);
    source.questions.add(question);
    source.bytes += bytes;
    // Deleted only now, since a source goes with its last question.
    this.delete(key.id);
    this.byTask.set(key.id, question);
    if (this.byTask.size > MAX_QUESTIONS) this.delete(this.byTask.keys().next().value!);
  }

  delete(id: string): void {
    const question = this.byTask.get(id);
    if (!question) return;
    const { source } = question;
    this.byTask.delete(id);
    source.questions.delete(question);
    source.bytes -= question.bytes;
    if (source.questions.size === 0) this.sources.delete(source.name);
  }

  /** The oldest question of the heaviest source, if that is heavy: by count in one scope, or by bytes in all. */
  ofFlood(scope: string | undefined): Pause | undefined {
    let [total, most] = [0, scope === undefined ? LARGE_BYTES : FEW];
    let heaviest: Source | undefined;
    for (const source of this.sources.values()) {
      if (scope !== undefined && source.scope !== scope) continue;
      const weight = scope === undefined ? source.bytes : source.questions.size;
      total += weight;
      if (weight > most) [heaviest, most] = [source, weight];
    }
    return most > total * HEAVY_PART ? heaviest?.questions.values().next().value : undefined;
  }
}
