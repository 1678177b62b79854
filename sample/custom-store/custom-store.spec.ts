import { exec } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Test } from '@nestjs/testing';
import { describeTaskStore } from 'a2a-nest/testing';
import { spawnScript } from '../../test/support/spawn-script.js';
import { FileTaskStore, StorageConfig } from './file-task-store.js';
import { NotesModule } from './notes.module.js';

const root = mkdtempSync(join(tmpdir(), 'a2a-files-'));
const config = (ttlSeconds = 0) => ({ folder: join(root, crypto.randomUUID()), ttlSeconds });

afterAll(() => rmSync(root, { recursive: true }));

describeTaskStore('FileTaskStore', {
  create: () => new FileTaskStore(config()),
  expiring: (ttlSeconds) => new FileTaskStore(config(ttlSeconds)),
});

describe('an agent with store: FileTaskStore', () => {
  /** Boots the app, makes one call, and shuts it down. */
  async function callOnce(storage, method, params) {
    const module = await Test.createTestingModule({ imports: [NotesModule] })
      .overrideProvider(StorageConfig)
      .useValue(storage)
      .compile();
    const app = module.createNestApplication();
    try {
      await app.listen(0, '127.0.0.1');
      const response = await fetch(`${await app.getUrl()}/a2a`, {
        method: 'POST',
        headers: { 'content-type': 'application/json', 'a2a-version': '1.0' },
        body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
      });
      return (await response.json()).result;
    } finally {
      await app.close();
    }
  }

  it('keeps a task in the injected folder, and has it after a restart', async () => {
    const storage = config();
    const message = { messageId: 'one', role: 'ROLE_USER', parts: [{ text: 'Buy milk' }] };
    const { task } = await callOnce(storage, 'SendMessage', { message });
    expect(task.artifacts[0].parts).toMatchObject([{ text: 'Noted: Buy milk' }]);
    expect(readdirSync(storage.folder)).toHaveLength(1);
    expect(await callOnce(storage, 'GetTask', { id: task.id })).toEqual(task);
  });
});

it('starts with one command, and prints a curl line that works', async () => {
  const { folder } = config();
  const sample = spawnScript('sample/custom-store/main.ts', {
    env: { PORT: '0', TASKS_FOLDER: folder },
  });
  const [command] = await sample.waitFor(/^curl .*'$/m);
  expect((await promisify(exec)(command)).stdout).toContain('Noted: Buy milk');
  expect(readdirSync(folder)).toHaveLength(1);
  await sample.stop();
}, 60_000);
