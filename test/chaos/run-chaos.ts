import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { TaskState } from '../../lib/protocol/task-state.js';
import type { ServerBackend } from '../replicas/backends.js';
import { Replica, statusOf } from '../replicas/replica.js';
import { auditTask, auditTotals } from './audit.js';
import { followTask, type Witness } from './follow-task.js';
import { plan, REPLICAS, type PlannedFault } from './plan.js';

const LEASE_MS = 2_000;
const CLIENTS = 40;

/** Streams tasks through replicas that suffer faults, and returns what went wrong. */
export async function runChaos(
  startBackend: () => Promise<ServerBackend>,
  count: number,
  seed: number,
): Promise<string[]> {
  const { tasks, faults } = plan(count, seed);
  const backend = await startBackend();
  const startReplica = () => Replica.start(backend.url, { leaseMs: LEASE_MS });
  const replicas: Replica[] = [];
  const witnesses: Witness[] = [];
  const problems: string[] = [];
  const note = (error: Error) => void problems.push(error.message);
  const startedAt = performance.now();
  // The bound on the run: a task that never ends is reported, not waited for.
  const signal = AbortSignal.timeout(90_000 + count * 100);
  setMaxListeners(0, signal);

  async function strike({ kind, replica: at, leases }: PlannedFault): Promise<void> {
    const victim = replicas[at]!;
    if (!victim.isAlive) throw new Error(`a replica ended by itself:\n${victim.script.output()}`);
    if (kind === 'kill a replica') {
      await victim.script.stop('SIGKILL');
      replicas[at] = await startReplica();
    } else if (kind === 'freeze a replica') {
      victim.freeze();
      await sleep(leases * LEASE_MS);
      victim.thaw();
    } else {
      await backend.kill();
      await sleep(leases * LEASE_MS);
      await backend.start();
    }
  }

  try {
    replicas.push(...(await Promise.all(Array.from({ length: REPLICAS }, startReplica))));

    // Faults take turns, and no task is started ahead of one that is due, so each strikes under load.
    let calm = Promise.resolve();
    let due = Promise.resolve();
    await inParallel(tasks, async (task, at) => {
      const fault = faults.find(({ after }) => after === at);
      if (fault) {
        due = calm;
        calm = due.then(() => sleep(60)).then(() => strike(fault).catch(note));
      }
      await due;
      await followTask(task, replicas, signal).then((witness) => witnesses.push(witness), note);
    });
    await calm;

    for (const { isAlive, script } of replicas) {
      if (!isAlive) problems.push(`a replica ended by itself:\n${script.output()}`);
    }
    await Promise.all(replicas.map((replica) => untilServing(replica, signal)));
    await inParallel(witnesses, (witness, at) =>
      auditTask(witness, replicas[at % REPLICAS]!, signal).catch(note),
    );
    await auditTotals(tasks, replicas[0]!, signal);
  } catch (error) {
    note(error as Error);
  } finally {
    await Promise.all(replicas.map(({ script }) => script.stop()));
    await backend.stop();
  }

  const tally = summarize(witnesses);
  const seconds = Math.round((performance.now() - startedAt) / 1000);
  console.log(`  ${faults.length} faults struck in ${seconds} s:`, JSON.stringify(tally));
  if (tally.resumed === 0 || tally.failed + tally.retried === 0) {
    problems.push('no stream or no turn was interrupted, so the run shows nothing');
  }
  return problems;
}

async function inParallel<T>(items: T[], work: (item: T, at: number) => Promise<unknown>) {
  const queue = items.entries();
  const client = async () => {
    for (const [at, item] of queue) await work(item, at);
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
}

async function untilServing(replica: Replica, signal: AbortSignal): Promise<void> {
  while (!(await replica.call('ListTasks', { pageSize: 1 }, { signal }).catch(() => false))) {
    await sleep(50, undefined, { signal });
  }
}

function summarize(witnesses: Witness[]) {
  const having = (test: (witness: Witness) => boolean) => witnesses.filter(test).length;
  const endedAs = (state: TaskState) =>
    having(({ events }) => statusOf(events.at(-1))?.state === state);
  return {
    events: witnesses.reduce((sum, { events }) => sum + events.length, 0),
    completed: endedAs(TaskState.Completed),
    failed: endedAs(TaskState.Failed),
    // A retry starts its artifact afresh.
    retried: having(
      ({ events }) =>
        events.filter(({ artifactUpdate: update }) => update && !update.append).length > 1,
    ),
    resumed: having(({ resumes }) => resumes > 0),
  };
}
