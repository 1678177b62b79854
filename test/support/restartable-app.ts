import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { DynamicModule, INestApplication } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { testAgent, type TestAgent } from 'a2a-nest/testing';

/** Gives each test of a file a data folder of its own, and an app that it can restart on that folder. */
export function restartableApp(moduleOn: (folder: string) => DynamicModule) {
  const root = mkdtempSync(join(tmpdir(), 'a2a-sample-'));
  const run = {
    folder: '',
    app: undefined as INestApplication | undefined,
    agent: undefined as TestAgent | undefined,
    /** Closes the app if it runs, and starts another, whose agent replays after every step. */
    async restart() {
      await run.app?.close();
      const module = await Test.createTestingModule({ imports: [moduleOn(run.folder)] })
        .setLogger({ log() {}, warn() {}, error() {} })
        .compile();
      run.app = module.createNestApplication({ forceCloseConnections: true });
      await run.app.listen(0, '127.0.0.1');
      run.agent = await testAgent(run.app, { replay: true });
    },
  };

  beforeEach(() => (run.folder = mkdtempSync(join(root, 'run-'))));
  afterEach(async () => {
    jest.restoreAllMocks();
    await run.app?.close();
    run.app = undefined;
  });
  afterAll(() => rmSync(root, { recursive: true }));
  return run;
}
