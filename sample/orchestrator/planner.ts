import { type DynamicModule, Injectable, Module } from '@nestjs/common';
import { A2AModule, type AgentContext, type AgentResponse, AgentSkill } from 'a2a-nest';
import { A2AClientModule, InjectAgent, type RemoteAgent } from 'a2a-nest/client';

@Injectable()
class Planner {
  constructor(
    @InjectAgent('geographer') private readonly geographer: RemoteAgent,
    @InjectAgent('adviser') private readonly adviser: RemoteAgent,
  ) {}

  @AgentSkill({
    id: 'plan',
    description: 'Plans a trip between two cities',
    examples: ['From Paris to Rome', 'I am in Lisbon and want to travel'],
  })
  async plan(context: AgentContext, response: AgentResponse) {
    const route = await this.geographer.consult(context, response);
    // The geographer has asked the caller something. The answer runs this skill again.
    if (!route) return;
    return this.adviser.delegate(context, response, { input: { data: route.data } });
  }
}

const card = {
  name: 'Planner',
  description: 'Plans trips with two other agents',
  version: '1.0.0',
};

/** The orchestrator: it consults one agent, and hands the result to another. */
@Module({
  imports: [A2AModule.forRoot({ card, auth: 'none', playground: true })],
  providers: [Planner],
})
export class PlannerModule {
  static using(urls: { geographer: string; adviser: string }): DynamicModule {
    const imports = Object.entries(urls).map(([name, url]) =>
      A2AClientModule.register({ name, url }),
    );
    return { module: PlannerModule, imports };
  }
}
