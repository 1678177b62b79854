import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Injectable, Module } from '@nestjs/common';
import { LazyModuleLoader, NestFactory } from '@nestjs/core';
import { A2AModule, A2AService, AgentSkill, TaskState, TaskStore } from 'a2a-nest';
import { SqliteTaskStore } from 'a2a-nest/sqlite';
import { artifactText, skill } from '../support/skills.js';
import { CARD, gate, message, startAgent, until } from '../support/start-agent.js';
import { recipe } from './recipes.js';

describe('a task that another process has left', () => {
  const folder = mkdtempSync(join(tmpdir(), 'a2a-start-up-'));
  const apps = [];
  let files = 0;
  let optionsOf;
  let id;
  let runs;

  beforeEach(async () => {
    const path = join(folder, `${++files}.db`);
    optionsOf = () => ({
      store: new SqliteTaskStore({ path }),
      leaseMs: 200,
      shutdownTimeoutMs: 0,
    });
    const started = gate();
    const stalls = skill(() => (started.open(), gate()), { retry: true });
    const first = await startAgent({ options: optionsOf(), providers: [stalls] });
    ({ id } = await first.start('go'));
    await started;
    await first.close();
    runs = [];
  });
  afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));
  afterAll(() => rmSync(folder, { recursive: true }));

  const moduleOf = (name, options = {}, providers = []) => {
    @Module({
      imports: [A2AModule.forRoot({ card: CARD, auth: 'none', ...optionsOf(), ...options })],
      providers: [skill(() => (runs.push(name), name), { retry: true }), ...providers],
    })
    class AppModule {}
    return AppModule;
  };
  const load = async (...args) => {
    apps.push(await NestFactory.createApplicationContext(moduleOf(...args), { logger: false }));
    return apps.at(-1);
  };
  const finisherIn = async (app) => {
    const get = () => app.get(A2AService).getTask({ id });
    await until(async () => (await get()).status.state === TaskState.Completed);
    return artifactText(await get());
  };
  /** Resolves once a process with a store of its own, started now, has swept three times. */
  const sweeps = async () => {
    const clock = await startAgent({ options: { leaseMs: 200 } });
    const due = jest.spyOn(clock.app.get(TaskStore), 'due');
    await until(() => due.mock.calls.filter(([, lane]) => lane === 'urgent').length >= 3);
    await clock.close();
  };
  const getTask = () => ({ jsonrpc: '2.0', id: 1, method: 'GetTask', params: { id } });

  it('is not run by a script, which still runs its own, until it answers a request', async () => {
    const script = await load('script');
    const agent = script.get(A2AService);
    expect(artifactText((await agent.sendMessage({ message: message('go') })).task)).toBe('script');
    await sweeps();
    expect(runs).toHaveLength(1);
    await agent.handleRequest(getTask());
    expect(await finisherIn(script)).toBe('script');
  });

  it('is run by a process with recover: true, and by none with false', async () => {
    await (await load('never', { recover: false })).get(A2AService).handleRequest(getTask());
    await sweeps();
    expect(await finisherIn(await load('asked', { recover: true }))).toBe('asked');
  });

  it('is run by a server once it listens', async () => {
    const app = await NestFactory.create(moduleOf('server'), { logger: false });
    apps.push(await app.init());
    await sweeps();
    expect(runs).toEqual([]);
    await app.listen(0, '127.0.0.1');
    expect(await finisherIn(app)).toBe('server');
  });

  it('waits for a provider that is slow to boot', async () => {
    class Slow {
      async onApplicationBootstrap() {
        await sweeps();
        runs.push('booted');
      }
    }
    await finisherIn(await load('recovered', { recover: true }, [Slow]));
    expect(runs).toEqual(['booted', 'recovered']);
  });

  it('is run by a serverless host that has been called', async () => {
    const create = jest.spyOn(NestFactory, 'createApplicationContext');
    const { handler } = recipe('handler', { AppModule: moduleOf('function') });
    const card = await handler(new Request('https://agent.example/.well-known/agent-card.json'));
    apps.push(await create.mock.results[0].value);
    expect((await card.json()).supportedInterfaces[0].url).toBe('https://agent.example/a2a');
    expect(await finisherIn(apps[0])).toBe('function');
  });
});

describe('a skill that cannot be found', () => {
  const Skill = AgentSkill({ id: 'wrapped', description: 'Wrapped' });
  const Logged = (_target, _key, descriptor) => {
    const { value } = descriptor;
    descriptor.value = function (...args) {
      return `logged ${value.apply(this, args)}`;
    };
  };

  it('stops the boot under a decorator that replaces it, and works above that', async () => {
    class Lost {
      @Logged @Skill run() {}
    }
    class Kept {
      @Skill @Logged run() {
        return 'run';
      }
    }
    await expect(startAgent({ providers: [skill(() => 'x'), Lost] })).rejects.toThrow(
      /Lost\.run has lost its @AgentSkill.*below all the others/,
    );
    expect(artifactText(await (await startAgent({ providers: [Kept] })).send('go'))).toBe(
      'logged run',
    );
  });

  it('is named when a class decorator has put a subclass in its place', async () => {
    const Subclassed = (type) => class extends type {};
    @Subclassed
    @Skill
    class Lost {
      execute() {}
    }
    const { logs } = await startAgent({ providers: [skill(() => 'x'), Lost] });
    expect(logs.join()).toMatch(/extends Lost and is no skill/);
  });

  it('is named once when its lazy module loads', async () => {
    @Injectable()
    class Late {
      @Skill run() {}
    }
    @Module({ providers: [Late] })
    class LateModule {}
    const { app, logs } = await startAgent();
    for (let loads = 0; loads < 2; loads++) await app.get(LazyModuleLoader).load(() => LateModule);
    expect(logs).toEqual([expect.stringContaining('Late.run is in a lazy module')]);
  });
});
