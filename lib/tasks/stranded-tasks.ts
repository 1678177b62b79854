import { Logger } from '@nestjs/common';
import { isFinal, TaskState } from '../protocol/task-state.js';
import { pagesOf } from '../stores/pages.js';
import type { ListedTask } from '../stores/task-store.js';
import type { EngineParts } from './engine-parts.js';
import { ListedFolds } from './log/listed-folds.js';
import { foldOfSummary } from './log/summaries.js';
import type { TaskLogs } from './log/task-logs.js';
import { payerOf } from './memory-budget.js';
import type { HandlerName } from './turns/skill.js';

const PAGE_SIZE = 200;
/** How many tasks of each state are looked at, so that a boot costs the same on any larger store. */
const MAX_PER_STATE = 2000;
const UNFINISHED = [
  TaskState.Submitted,
  TaskState.Working,
  TaskState.InputRequired,
  TaskState.AuthRequired,
];

/** Logs how many unfinished tasks no handler of this process can take. Never rejects. */
export async function warnOfStrandedTasks(
  { logs, skills }: EngineParts,
  isClosing: () => boolean,
): Promise<void> {
  const counts = new Map<string, number>();
  let isPartial = false;
  try {
    for (const state of UNFINISHED) {
      let seen = 0;
      const pages = pagesOf(PAGE_SIZE, async (range) =>
        isClosing() ? [] : logs.client.search({ agent: logs.agent, state, ...range }),
      );
      for await (const page of pages) {
        for (const task of await handlersOf(logs, page)) {
          if (skills.handlerOf(task)) continue;
          const name = `${JSON.stringify(task.skillId)} version ${task.skillVersion ?? 1}`;
          counts.set(name, (counts.get(name) ?? 0) + 1);
        }
        if ((seen += page.length) >= MAX_PER_STATE) {
          isPartial = true;
          break;
        }
      }
    }
  } catch {
    // The store is down, which its client has logged, or memory is short.
    isPartial = true;
  }
  if (counts.size === 0) return;
  const least = isPartial ? 'at least ' : '';
  const list = Array.from(counts, ([name, count]) => `${least}${count} of the skill ${name}`);
  new Logger('A2A').warn(
    `This process has no handler for some unfinished tasks: ${list.join(', ')}. Unless another ` +
      "has one, keep that version beside the new one, or list a renamed skill's old id in aliases.",
  );
}

async function handlersOf(logs: TaskLogs, page: ListedTask[]): Promise<HandlerName[]> {
  const summarized = page.map((task) => foldOfSummary(task, 0));
  const folds = new ListedFolds(
    logs,
    page.filter((_, index) => !summarized[index]),
  );
  const hold = logs.memory.hold(payerOf(undefined));
  const names: HandlerName[] = [];
  try {
    for (const [index, task] of page.entries()) {
      const fold = summarized[index] ?? (await folds.fold(task, (bytes) => hold.require(bytes)));
      if (!fold || isFinal(fold.state)) continue;
      names.push({ skillId: fold.skillId, skillVersion: fold.skillVersion });
    }
  } finally {
    hold.free();
  }
  return names;
}
