import { accessSync, constants } from 'node:fs';
import { delimiter, resolve } from 'node:path';

/** The path of the first executable called `name` in `PATH`, or else in `folders`. */
export function findProgram(name: string, folders: string[] = []): string | undefined {
  return [...(process.env.PATH ?? '').split(delimiter), ...folders]
    .map((folder) => resolve(folder, name))
    .find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export interface Program {
  name: string;
  /** Where it was found, if it was. */
  path: string | undefined;
  /** The command that installs it. */
  install: string;
}

/**
 * A `describe` for suites that need a program. Without the program they are skipped, with a line
 * that says how to get it. Where `CI` is set they fail instead.
 */
export function needsProgram({ name, path, install }: Program) {
  return (title: string, suite: () => void): void => {
    if (path) return describe(title, suite);
    const reason = `${name} is not installed. To get it: ${install}`;
    if (process.env.CI) {
      return it(title, () => {
        throw new Error(reason);
      });
    }
    // Jest drops the console output of a file whose tests are all skipped.
    process.stderr.write(`Skipped "${title}": ${reason}\n`);
    describe.skip(title, suite);
  };
}
