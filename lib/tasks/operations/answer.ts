import { invalidParams } from '../../protocol/errors.js';
import { Role, type Message } from '../../protocol/types.js';
import type { Entry, Wait } from '../log/entries.js';
import { asCallers, type TaskFold } from '../log/task-fold.js';
import type { TaskLog } from '../log/task-log.js';
import { wakeEntries } from '../turns/transitions.js';
import { assertRoomToEndWait, unsupported } from './refusals.js';

/** Whether a task that has put a question has had a message with this id. It answers nothing twice. */
export function hasAnswered(fold: TaskFold, { messageId }: Message): boolean {
  if (!fold.hasAsked) return false;
  return fold.history.some((one) => one.messageId === messageId && one.role === Role.User);
}

/** Throws if a message names a wait other than the question that the task has open, if any. */
export function assertNamedWait(message: Message, question: Wait | undefined): void {
  const waitId = message.metadata?.waitId;
  if (waitId === undefined || waitId === question?.id) return;
  throw invalidParams('message.metadata.waitId', 'is not the question that the task has open');
}

/** The entries that give `message` to the question that was open when it arrived. */
export function answerEntries(
  log: TaskLog,
  question: Wait,
  message: Message,
  runner: string | undefined,
): Entry[] {
  const { fold } = log;
  // The sweep may not have woken the run yet, but the question's time is up all the same.
  const isLate = !question.fails && log.clock.now() > question.until;
  if (fold.question?.id !== question.id || isLate) {
    throw unsupported(fold, 'The question that this message answers is no longer open');
  }
  assertRoomToEndWait(log, message, 'answer');
  const answer: Entry = {
    t: 'answer',
    waitId: question.id,
    at: log.clock.stamp(),
    message: asCallers(message),
  };
  // If another of the run's waits has already woken it, no wake is needed: its runner will see the
  // answer.
  return fold.inTurn ? [answer] : [answer, ...wakeEntries(log, runner)];
}
