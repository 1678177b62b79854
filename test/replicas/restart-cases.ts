import { TaskState } from '../../lib/protocol/task-state.js';
import type { Backend } from './backends.js';
import { atRest, Observer, type Cluster } from './cluster.js';
import { request, textOf } from './replica.js';

/** What a new process makes of the tasks that were there when every process was killed. */
export function restartCases(cluster: Cluster<Backend>): void {
  describe('after every process was killed', () => {
    let before, after, finished, paused, running, retried;

    beforeAll(async () => {
      before = await cluster.single();
      finished = await before.send(request('count', '3'));
      paused = await before.send(request('ask', 'first'));
      running = await Observer.start(before, 'held', 'ab');
      retried = await Observer.start(before, 'paid', `paid by ${before.pid}`);
      await cluster.killAll();
      after = await cluster.single();
    });

    it('has a finished task as it was', async () => {
      expect(await after.getTask(finished.id)).toEqual(finished);
    });

    it('goes on with a paused task, and its state', async () => {
      expect(await after.getTask(paused.id)).toEqual(paused);
      const task = await after.send(request('ask', 'second', { taskId: paused.id }));
      expect([task.status.state, textOf(task)]).toEqual([TaskState.Completed, 'first, second']);
    });

    it('fails a running task with the reason, and keeps its output', async () => {
      const task = await atRest(after, running.taskId);
      expect([task.status.state, textOf(task)]).toEqual([TaskState.Failed, 'ab']);
      expect(task.status.message!.parts[0]!.text).toMatch(/process/);
    });

    it('runs a skill with retry again, but not its finished step', async () => {
      await after.release(retried.taskId);
      const task = await atRest(after, retried.taskId);
      expect(task.status.state).toBe(TaskState.Completed);
      expect(textOf(task)).toBe(`paid by ${before.pid}, shipped by ${after.pid}`);
      expect(after.timesReported(task.id, 'paid')).toBe(0);
    });
  });
}
