import { Injectable } from '@nestjs/common';
import { A2AService, type AgentContext, AgentSkill, Ctx, isSuspension } from 'a2a-nest';

/** Each skill counts to the number that it is given, by adding up what its journal holds. */
@Injectable()
export class RunSkills {
  constructor(private readonly agent: A2AService) {}

  @AgentSkill({ id: 'steps', description: 'Counts in steps', retry: true })
  async steps(@Ctx() context: AgentContext) {
    let sum = 0;
    for (let left = Number(context.textContent); left > 0; left--) {
      sum += await context.step('add', () => 1);
    }
    return `counted ${sum}`;
  }

  @AgentSkill({ id: 'branches', description: 'Counts in parallel, and then waits', retry: true })
  async branches(@Ctx() context: AgentContext) {
    async function branch() {
      const found = await context.step('find', () => 1);
      return context.step('pass on', () => found);
    }
    const ones = await Promise.all(Array.from({ length: Number(context.textContent) }, branch));
    await this.suspend(context);
    return `counted ${ones.reduce((sum, one) => sum + one)}`;
  }

  @AgentSkill({ id: 'wakes', description: 'Counts signals', retry: true })
  async wakes(@Ctx() context: AgentContext) {
    let sum = 0;
    for (let left = Number(context.textContent); left > 0; left--) {
      sum += await this.suspend(context);
    }
    return `counted ${sum}`;
  }

  /** Waits for a signal that is sent only once the run is suspended, so that it has to be replayed. */
  private async suspend(context: AgentContext): Promise<number> {
    try {
      return Number(await context.waitFor('go'));
    } catch (error) {
      if (isSuspension(error)) void this.agent.signal(context.taskId, 'go', 1);
      throw error;
    }
  }
}
