import { unavailable, type A2AError } from '../protocol/errors.js';
import { stateName, TaskState } from '../protocol/task-state.js';
import { sourceOf } from '../tasks/api/announce.js';
import type { Entry } from '../tasks/log/entries.js';
import { inheritedSnapshot } from '../tasks/log/inheritance.js';
import { isNotFound } from '../tasks/log/log-reader.js';
import type { TaskFold } from '../tasks/log/task-fold.js';
import type { TaskLog } from '../tasks/log/task-log.js';
import { MAX_RETRIES, retryIdOf } from '../tasks/operations/lineage.js';
import { unsupported } from '../tasks/operations/refusals.js';
import type { TaskEngine } from '../tasks/task-engine.js';
import type { Skills } from '../tasks/turns/skill.js';
import { statusEntry } from '../tasks/turns/transitions.js';
import type { AdminRetryOptions, AdminTask } from './admin-types.js';
import { InheritedJournal } from './inherited-journal.js';
import { describeTask } from './listing.js';
import { cleanedUp, hookDeadline, removeTasks } from './removal.js';

export const RETRY_IS_GONE = 'The task has been retried, and its retry has been deleted since';

/** Why a task cannot be retried, if it cannot. */
export function retryRefusal(
  skills: Skills,
  fold: TaskFold,
  rewinds = false,
): A2AError | undefined {
  const refuse = (why: string) => unsupported(fold, why);
  if (fold.state !== TaskState.Failed) {
    return refuse(`The task is ${stateName(fold.state)}, and only a failed one can be retried`);
  }
  if (fold.retriedAs) return undefined;
  const skill = skills.handlerOf(fold);
  const name = `The skill ${JSON.stringify(fold.skillId)}`;
  if (!skill) {
    const version = fold.skillVersion ?? 1;
    return unavailable(
      `${name} is not on this replica in version ${version}, which began the task`,
    );
  }
  if (skill.retries === 0) {
    return refuse(`${name} lacks the option retry, which says that it is safe to run again`);
  }
  if (fold.wereHooksDue && skills.hasCancelHooks(fold)) {
    return refuse("The task's cancel hooks have run, and may have undone what its steps did");
  }
  if (fold.isBare) return refuse("The store had no room for the task's journal, so it is lost");
  if (fold.lineage?.number === MAX_RETRIES) {
    return refuse(`The task has been retried ${MAX_RETRIES} times, which is the most`);
  }
  const journal = new InheritedJournal(fold);
  const step = journal.stepWithLostOutput(rewinds);
  if (step !== undefined) {
    return refuse(
      `${name} lacked the option retry when the task ran, so the output of its step ${JSON.stringify(step)} cannot be written again`,
    );
  }
  if (rewinds || !journal.wouldFailAgain) return undefined;
  const { to, steps } = journal.rewind!;
  return refuse(
    `The task failed at ${JSON.stringify(to)} and then finished ${JSON.stringify(steps[0])}, which may have undone or replaced earlier work. If it has not, rewind the task`,
  );
}

/** Gives the retry of a failed task, and begins it unless it exists. */
export function retryTask(
  engine: TaskEngine,
  taskId: string,
  { by, rewind = false }: AdminRetryOptions,
): Promise<AdminTask> {
  const { logs, skills } = engine.parts;
  return logs.withAny(taskId, async (failed) => {
    const { fold, key } = failed;
    const refusal = retryRefusal(skills, fold, rewind);
    if (refusal) throw refusal;
    if (fold.retriedAs) {
      return logs.with(key.scope, fold.retriedAs, describeTask).catch((error: unknown) => {
        if (!isNotFound(error)) throw error;
        throw unsupported(fold, RETRY_IS_GONE);
      });
    }
    // The failed task's remote tasks are canceled first, or the retry could attach to one that is
    // about to be.
    if (!(await cleanedUp(failed, hookDeadline(logs)))) {
      throw unavailable("The task's calls to other agents are still being canceled");
    }
    const id = retryIdOf({ first: fold.firstId, number: (fold.lineage?.number ?? 0) + 1 });
    const retry = logs.open({ ...key, id });
    try {
      if (await begin(engine, failed, retry, rewind)) {
        logs.bus.publish({ type: 'admin.retry', retryId: id, by, ...sourceOf(fold) });
      }
      const mark = (): Entry[] | undefined => (fold.retriedAs ? undefined : [{ t: 'retried', id }]);
      await failed.decide(mark, { essential: true }).catch(async (error: unknown) => {
        // The owner was erased meanwhile. That erasure may have ended before the retry was stored,
        // and so missed it.
        if (isNotFound(error)) await removeTasks(engine, [retry.key]);
        throw error;
      });
      return describeTask(retry);
    } finally {
      retry.close();
    }
  });
}

/** Stores the retry, and tells whether this call did. The store lets only one writer create a task. */
async function begin(
  { scheduler }: TaskEngine,
  failed: TaskLog,
  retry: TaskLog,
  rewinds: boolean,
): Promise<boolean> {
  await failed.loadAll();
  const inherited = new InheritedJournal(failed.fold).inheritance(rewinds);
  const snapshot = inheritedSnapshot(failed.fold, retry.key.id, inherited, failed.clock.stamp());
  const decide = () =>
    retry.fold.version > 0 ? undefined : [snapshot, statusEntry(retry, TaskState.Submitted)];
  // Its turn has no runner, so whichever process has room takes it, also if this one dies now.
  if (!(await retry.decide(decide, { isLeftToOthers: true }))) return false;
  if (scheduler.queue) scheduler.dispatch(retry);
  else await scheduler.takeUp(retry).catch(() => undefined);
  return true;
}
