import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import type { Readable } from 'node:stream';

/** A database server in a process of its own, which can be crashed and started again. */
export abstract class ServerProcess {
  private child?: ChildProcess;

  /** `crashSignal` ends the server at once, with nothing saved on the way out. */
  constructor(
    protected readonly folder: string,
    private readonly crashSignal: NodeJS.Signals,
  ) {}

  get pid(): number | undefined {
    return this.child?.pid;
  }

  /** Starts the process, on the same port and files as before, and waits until it serves. */
  abstract start(): Promise<void>;

  /** Ends the process as a crash would, and keeps its files for `start`. */
  async kill(): Promise<void> {
    const { child } = this;
    if (!child || child.exitCode !== null || child.signalCode !== null) return;
    child.kill(this.crashSignal);
    await once(child, 'exit');
  }

  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  /** Ends the process and removes its files. */
  async stop(): Promise<void> {
    await this.kill();
    await rm(this.folder, { recursive: true, force: true });
  }

  /** Ties a new process to this one's life, and waits until its log matches `ready`. */
  protected supervise(child: ChildProcess, output: Readable, ready: RegExp): Promise<void> {
    this.child = child;
    const killWithParent = () => child.kill(this.crashSignal);
    process.once('exit', killWithParent);
    child.once('exit', () => process.off('exit', killWithParent));
    return new Promise((resolve, reject) => {
      let log = '';
      output.on('data', (chunk) => {
        log = log.slice(-10_000) + chunk;
        if (ready.test(log)) resolve();
      });
      child.once('error', reject);
      child.once('exit', () => reject(new Error(`${child.spawnfile} stopped:\n${log}`)));
    });
  }
}
