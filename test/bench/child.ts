import { type ChildProcess, fork } from 'node:child_process';
import { on, once } from 'node:events';
import type { Config } from './processes/control.js';

/** A measured process: plain Node in production mode, on built code. */
export class Child {
  /** What it said when it came up. */
  facts: { port?: number; grpcPort?: number; bootMs?: number };
  private readonly process: ChildProcess;
  private readonly ended = new AbortController();
  private questions = 0;

  constructor(script: string, config: Config) {
    this.process = fork(script, [JSON.stringify(config)], {
      execArgv: ['--expose-gc'],
      env: { ...process.env, NODE_ENV: 'production' },
      // Its output goes to stderr, so that stdout holds only the report.
      stdio: ['ignore', 2, 2, 'ipc'],
    }).on('exit', () => this.ended.abort(`${script} ended`));
  }

  async whenReady(): Promise<this> {
    this.facts = await this.reply(0);
    return this;
  }

  /** Runs one of the commands of processes/control.ts, or of the process's own. */
  ask(command: string, argument?: unknown) {
    const number = ++this.questions;
    this.process.send({ number, command, argument });
    return this.reply(number);
  }

  /** The time that `work` takes, with the CPU that it costs this process and the runner. */
  async measure(work: () => Promise<unknown>) {
    const cpuBefore = await this.ask('cpuUs');
    const loadBefore = process.cpuUsage();
    const start = performance.now();
    await work();
    const ms = performance.now() - start;
    const { user, system } = process.cpuUsage(loadBefore);
    return { ms, cpuUs: (await this.ask('cpuUs')) - cpuBefore, loadCpuUs: user + system };
  }

  /** What `work` adds to this process's memory, after garbage collection. */
  async measureMemory(work: () => Promise<unknown>) {
    const before = await this.ask('memory');
    await work();
    const after = await this.ask('memory');
    return { liveMb: (after.live - before.live) / 1e6, rssMb: (after.rss - before.rss) / 1e6 };
  }

  async stop(): Promise<void> {
    if (this.process.kill('SIGKILL')) await once(this.process, 'exit');
  }

  private async reply(number: number) {
    for await (const [reply] of on(this.process, 'message', { signal: this.ended.signal })) {
      if (reply.number === number) return reply.result;
    }
  }
}
