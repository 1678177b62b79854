import { Inject, Injectable, Module } from '@nestjs/common';
import { A2AModule, type AgentContext, AgentSkill, Ctx, Role } from 'a2a-nest';
import { OpenAI } from 'openai';

const INSTRUCTIONS = 'You are a helpful assistant. Answer briefly.';

@Injectable()
class Chat {
  constructor(@Inject(OpenAI) private readonly openai: OpenAI) {}

  @AgentSkill({ id: 'chat', description: 'Talks about anything', examples: ['What is A2A?'] })
  async *chat(@Ctx() context: AgentContext) {
    // This caller's messages in this context, and the answers to them, up to the present one.
    const conversation = await context.conversation({ limit: 40 });
    const messages = conversation.map(({ role, text }) => ({
      role: role === Role.User ? ('user' as const) : ('assistant' as const),
      content: text,
    }));
    const chunks = await this.openai.chat.completions.create(
      {
        model: process.env.OPENAI_MODEL ?? 'gpt-4o-mini',
        messages: [{ role: 'system', content: INSTRUCTIONS }, ...messages],
        stream: true,
      },
      // A cancel ends the request to the model, and with it the bill.
      { signal: context.signal },
    );
    for await (const chunk of chunks) {
      const text = chunk.choices[0]?.delta.content;
      if (text) yield text;
    }
  }
}

const card = {
  name: 'Chat',
  description: 'A model that remembers the conversation',
  version: '1.0.0',
};

/** A chat agent. `OPENAI_API_KEY` is its key, and `OPENAI_BASE_URL` names any compatible server. */
@Module({
  imports: [A2AModule.forRoot({ card, auth: 'none', playground: true })],
  providers: [Chat, { provide: OpenAI, useFactory: () => new OpenAI() }],
})
export class ChatModule {}
