import { spawn, type ChildProcess } from 'node:child_process';
import { EventEmitter, once } from 'node:events';

/** One of the project's TypeScript files, running in a process of its own. */
export interface Script {
  /** The Node process itself, with no shell between: signals reach it, and IPC is open. */
  readonly child: ChildProcess;
  /** Resolves once the process has ended and its output is read; `null` if a signal ended it. */
  readonly exited: Promise<number | null>;
  /** Everything printed so far, on stdout and stderr. */
  output(): string;
  /** The first match in the output. Rejects, with the output, if the process ends without one. */
  waitFor(pattern: RegExp): Promise<RegExpExecArray>;
  /** Signals the process and waits for its end. SIGKILL also ends a frozen one. */
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

export interface ScriptOptions {
  args?: string[];
  /** Added to this process's environment. */
  env?: Record<string, string | undefined>;
  /** Flags for Node, such as `--max-old-space-size=256`. */
  nodeArgs?: string[];
}

const running = new Set<Script>();

/** Ends every script that is still running. */
export async function stopScripts(): Promise<void> {
  await Promise.all([...running].map((script) => script.stop()));
}

if (typeof afterAll === 'function') afterAll(stopScripts);
else process.on('exit', () => running.forEach(({ child }) => child.kill('SIGKILL')));

/** Runs `file`, a path from the project's root, which must be the working directory. */
export function spawnScript(file: string, options: ScriptOptions = {}): Script {
  const { args = [], env, nodeArgs = [] } = options;
  const child = spawn(
    process.execPath,
    [...nodeArgs, '--import', '@swc-node/register/esm-register', file, ...args],
    { env: { ...process.env, NO_COLOR: '1', ...env }, stdio: ['ignore', 'pipe', 'pipe', 'ipc'] },
  );

  let output = '';
  const changes = new EventEmitter();
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding('utf8').on('data', (text: string) => {
      output += text;
      changes.emit('change');
    });
  }

  const script: Script = {
    child,
    exited: once(child, 'close').then(([code]) => {
      running.delete(script);
      changes.emit('change');
      return code as number | null;
    }),
    output: () => output,
    async waitFor(pattern) {
      for (;;) {
        const match = pattern.exec(output);
        if (match) return match;
        if (!running.has(script)) throw new Error(`${file} ended before ${pattern}:\n${output}`);
        await once(changes, 'change');
      }
    },
    stop(signal = 'SIGKILL') {
      child.kill(signal);
      return script.exited;
    },
  };
  running.add(script);
  return script;
}
