import { Injectable, Module } from '@nestjs/common';
import { A2AModule, AgentSkill, InputText } from 'a2a-nest';

@Injectable()
class WordCounter {
  @AgentSkill({ id: 'count', description: 'Counts the words of a text' })
  count(@InputText() text: string) {
    return { words: text.match(/\S+/g)?.length ?? 0 };
  }
}

const card = { name: 'Word counter', description: 'Counts words', version: '1.0.0' };

@Module({
  imports: [A2AModule.forRoot({ card, auth: 'none' })],
  providers: [WordCounter],
})
export class WordCounterModule {}
