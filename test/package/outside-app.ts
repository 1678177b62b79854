import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** What sets one kind of Nest app apart from another. */
export interface AppKind {
  name: string;
  nest: string;
  type: 'module' | 'commonjs';
  typescript: string;
}

const TSCONFIG = {
  compilerOptions: {
    target: 'es2023',
    module: 'nodenext',
    strict: true,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
    types: ['node', 'jest'],
    rootDir: 'src',
    outDir: 'out',
  },
  include: ['src'],
};

// `npm run` exports this project's settings, which an app elsewhere would not have.
const env = Object.fromEntries(Object.entries(process.env).filter(([key]) => !/^npm_/.test(key)));

/** A user's app, in a folder that cannot see this project's node_modules. */
export class OutsideApp {
  constructor(
    readonly folder: string,
    readonly kind: AppKind,
  ) {
    mkdirSync(folder);
    cpSync('test/package/app', join(folder, 'src'), { recursive: true });
    cpSync('sample/greeter/main.ts', join(folder, 'src/greeter.ts'));
    this.write('tsconfig.json', JSON.stringify(TSCONFIG));
    this.write(
      'package.json',
      JSON.stringify({
        private: true,
        type: kind.type,
        dependencies: {
          '@nestjs/common': kind.nest,
          '@nestjs/core': kind.nest,
          '@nestjs/platform-express': kind.nest,
          '@types/jest': '^30',
          '@types/node': '^20',
          jest: '^30',
          typescript: kind.typescript,
        },
        jest: { roots: ['out'], transform: {} },
      }),
    );
  }

  write(path: string, text: string): void {
    writeFileSync(join(this.folder, path), text);
  }

  install(...args: string[]): void {
    this.run('npm', 'install', '--prefer-offline', ...args);
  }

  node(...args: string[]): string {
    return this.run(process.execPath, ...args);
  }

  /** Compiles src/, and gives the errors in it and in a2a-nest's own declarations. */
  compile(...flags: string[]): string[] {
    try {
      this.node('node_modules/typescript/bin/tsc', ...flags);
      return [];
    } catch (error) {
      const errors = error.stdout.trim().split(/\n(?! )/);
      return errors.filter((line) => !/^node_modules\/(?!a2a-nest\/)/.test(line));
    }
  }

  jest(pattern: string): void {
    const flags = this.kind.type === 'module' ? ['--experimental-vm-modules'] : [];
    this.node(...flags, 'node_modules/jest/bin/jest.js', '--runInBand', pattern);
  }

  private run(program: string, ...args: string[]): string {
    return execFileSync(program, args, { cwd: this.folder, env, encoding: 'utf8', stdio: 'pipe' });
  }
}
