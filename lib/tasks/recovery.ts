import { Logger } from '@nestjs/common';
import { A2AError } from '../protocol/errors.js';
import { isPaused, TaskState } from '../protocol/task-state.js';
import type { LogCursor, TaskKey } from '../stores/task-store.js';
import { pauseLeftMs } from './log/commits.js';
import type { Entry } from './log/entries.js';
import type { TaskLog } from './log/task-log.js';
import type { TaskLogs } from './log/task-logs.js';
import type { Skills } from './turns/skill.js';
import { releaseEntries, statusEntry } from './turns/transitions.js';
import type { Turns } from './turns/turns.js';

const SWEEP_SIZE = 200;
const MAX_STUCK = 10_000;

/** Brings to rest, or runs again, the tasks that no process is looking after. */
export class Recovery {
  private readonly logger = new Logger('A2A');

  constructor(
    private readonly logs: TaskLogs,
    private readonly turns: Turns,
    private readonly skills: Skills,
  ) {}

  /** Handles the tasks that are due. Every replica does, and the store lets one of them win. */
  async sweep(): Promise<void> {
    const { client, agent, settings } = this.logs;
    // Tasks that this process cannot handle stay due, and must not hide the others.
    const stuck = new Set<string>();
    for (let more = true; more && !this.turns.draining && stuck.size < MAX_STUCK;) {
      const limit = SWEEP_SIZE + stuck.size;
      const due = await client.due(agent, limit);
      // No lease could be renewed while the store was down, so live runners get time to do so.
      if (performance.now() - client.failedAt < settings.leaseMs / 2) return;
      const fresh = due.filter(({ key }) => !stuck.has(key.id));
      await Promise.all(
        fresh.map(async (cursor) => {
          if (!(await this.recover(cursor).catch(() => false))) stuck.add(cursor.key.id);
        }),
      );
      more = due.length === limit;
    }
  }

  /** Runs the turn that waits on a task, if no one has claimed it. Resolves when it has ended. */
  async work({ scope, id }: TaskKey): Promise<void> {
    try {
      await this.logs.with(scope, id, async (log) => {
        const runner = await this.claim(log);
        if (runner) await this.turns.run(log, runner);
      });
    } catch (error) {
      // The turn stays unclaimed, and the sweep offers it again.
      if (!(error instanceof A2AError)) throw error;
    }
  }

  private recover({ key, after }: LogCursor): Promise<boolean> {
    return this.logs.with(key.scope, key.id, async (log) => {
      // A turn of this process renews its own lease.
      if (log.runsHere) return false;
      const { record } = log;
      const { settings } = this.logs;
      const write = async (entries: () => Entry[]) => {
        const decide = () => (log.version === after ? entries() : undefined);
        return (await log.decide(decide, { exact: true })) !== undefined;
      };
      const fail = async (reason: string, cleanUp: boolean) => {
        if (!(await write(() => [statusEntry(record, TaskState.Failed, reason)]))) return false;
        this.logger.warn(`Task ${key.id} failed: ${reason}`);
        if (cleanUp) this.turns.cleanUp(log, reason);
        return true;
      };

      if (record.owesCleanUp) {
        const won = await write(() => [{ t: 'cleanup' }]);
        if (won) this.turns.cleanUp(log);
        return won;
      }
      if (!record.turn) {
        if (!isPaused(record.state) || pauseLeftMs(record.updatedAt, settings) > 0) {
          // Webhooks are behind. The commit sets the due time anew, and wakes their delivery.
          return write(() => []);
        }
        const { pausedTimeoutMs: ms } = settings.limits;
        return fail(`No answer came within ${ms} ms (limits.pausedTimeoutMs)`, true);
      }
      if (record.turn.runner !== undefined) {
        if (record.turn.losses >= (this.skills.get(record.skillId)?.retries ?? 0)) {
          return fail('The process that ran the task died or stalled: its lease ran out', false);
        }
        if (!(await write(() => releaseEntries(record, true)))) return false;
        this.logger.warn(`Task ${key.id} lost its process, and runs again`);
      } else if (Date.now() - record.updatedAt / 1000 > settings.limits.idleTimeoutMs) {
        const { idleTimeoutMs: ms } = settings.limits;
        return fail(`No process took up the task within ${ms} ms (limits.idleTimeoutMs)`, true);
      }
      return this.restart(log);
    });
  }

  /** Finds a runner for a turn that has none. */
  private async restart(log: TaskLog): Promise<boolean> {
    if (this.turns.queue) {
      const waits = () => (log.record.isUnclaimed ? [] : undefined);
      await log.decide(waits, { exact: true, dueInMs: this.logs.settings.leaseMs });
      this.turns.dispatch(log);
      return true;
    }
    const runner = await this.claim(log);
    if (runner) void this.turns.run(log, runner);
    return runner !== undefined;
  }

  private async claim(log: TaskLog): Promise<string | undefined> {
    const { turns } = this;
    if (!turns.hasRoom || !this.skills.get(log.record.skillId)) return undefined;
    const runner = turns.token();
    turns.reserve();
    try {
      const claim = (): Entry[] | undefined =>
        log.record.isUnclaimed ? [{ t: 'claim', runner }] : undefined;
      return (await log.decide(claim, { exact: true })) && runner;
    } finally {
      // Later, so that shutdown never sees a gap between the claim and its turn.
      setImmediate(() => turns.free());
    }
  }
}
