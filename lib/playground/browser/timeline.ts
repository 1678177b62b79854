import type { TaskArtifactUpdateEvent, TaskStatus } from '../../protocol/types.js';
import { el, fill, type Child } from './dom.js';
import { count, duration, gist, stateBadge } from './format.js';

/** An artifact or a piece of one, from an event or from a task's snapshot. */
export type Chunk = Pick<TaskArtifactUpdateEvent, 'artifact' | 'append' | 'lastChunk'>;

/** The events of one task, each with the time at which this page saw it. */
export class Timeline {
  readonly element = el('ol', { className: 'timeline' });
  private readonly startedAt = performance.now();
  /** The chunks of an artifact share one row. */
  private readonly chunks = new Map<string, { total: number; label: HTMLElement }>();

  status({ state, message }: TaskStatus): void {
    this.add(stateBadge(state), el('span', { className: 'detail' }, gist(message)));
  }

  artifact({ artifact, append }: Chunk): void {
    let row = this.chunks.get(artifact.artifactId);
    if (!row || !append) {
      row = { total: 0, label: el('span') };
      this.chunks.set(artifact.artifactId, row);
      const name = artifact.name && `${artifact.name}, `;
      this.add(
        el('span', { className: 'state' }, 'artifact'),
        el('span', { className: 'detail' }, name, row.label),
      );
    }
    fill(row.label, count(++row.total, 'chunk'));
  }

  private add(...content: Child[]): void {
    const elapsed = el('time', {}, duration(performance.now() - this.startedAt));
    this.element.append(el('li', {}, elapsed, ...content));
  }
}
