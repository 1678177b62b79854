import { Global, Injectable, Module } from '@nestjs/common';
import { A2AModule, AgentSkill, InputText } from 'a2a-nest';
import { FileTaskStore, StorageConfig } from './file-task-store.js';

@Global()
@Module({ providers: [StorageConfig], exports: [StorageConfig] })
class StorageModule {}

@Injectable()
class Notes {
  @AgentSkill({ id: 'note', description: 'Keeps a note, which GetTask gives back' })
  note(@InputText() text: string) {
    return `Noted: ${text}`;
  }
}

@Module({
  imports: [
    StorageModule,
    A2AModule.forRoot({
      card: { name: 'Notes', description: 'Keeps notes in files', version: '1.0.0' },
      auth: 'none',
      store: FileTaskStore,
    }),
  ],
  providers: [Notes],
})
export class NotesModule {}
