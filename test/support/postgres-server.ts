import { execFile, execFileSync, spawn } from 'node:child_process';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { chown, mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { findProgram, needsProgram } from './needs-program.js';
import { freePort } from './redis-server.js';
import { ServerProcess } from './server-process.js';

const HOST = '127.0.0.1';
// Debian keeps the server's programs off PATH, in a folder for each major version.
const DEBIAN = '/usr/lib/postgresql';
const debianFolders = (existsSync(DEBIAN) ? readdirSync(DEBIAN) : [])
  .sort((a, b) => Number(b) - Number(a))
  .map((version) => join(DEBIAN, version, 'bin'));

export const postgresProgram = {
  name: 'postgres',
  path: findProgram('postgres', debianFolders),
  install: 'apt-get install postgresql, or brew install postgresql',
};

/** A `describe` for suites that start PostgreSQL. */
export const describeWithPostgres = needsProgram(postgresProgram);

export interface PostgresServerOptions {
  /** Server settings, such as `{ fsync: 'off' }`. Otherwise PostgreSQL's defaults hold. */
  settings?: Record<string, string | number>;
}

/** A PostgreSQL server of its own, on a free loopback port. */
export class PostgresServer extends ServerProcess {
  readonly host = HOST;
  readonly url: string;
  private databases = 0;

  constructor(
    readonly port: number,
    folder: string,
    private readonly settings: Record<string, string | number>,
  ) {
    // SIGQUIT ends it with no checkpoint. SIGKILL would leave its backends and shared memory behind.
    super(folder, 'SIGQUIT');
    this.url = this.urlOf('postgres');
  }

  async start(): Promise<void> {
    const settings = Object.entries({
      listen_addresses: HOST,
      port: this.port,
      unix_socket_directories: '',
      lc_messages: 'C',
      ...this.settings,
    }).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
    const child = spawn(program('postgres'), ['-D', this.folder, ...settings], {
      ...account(),
      cwd: this.folder,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    await this.supervise(child, child.stderr, /ready to accept connections/);
  }

  /** Makes an empty database, with `clauses` added to CREATE DATABASE, and returns its URL. */
  async createDatabase(clauses = ''): Promise<string> {
    const name = `db${++this.databases}`;
    await queryOnce(this.url, `create database ${name} ${clauses}`);
    return this.urlOf(name);
  }

  private urlOf(database: string): string {
    return `postgres://postgres@${HOST}:${this.port}/${database}`;
  }
}

export async function startPostgres(options: PostgresServerOptions = {}): Promise<PostgresServer> {
  const initdb = program('initdb');
  const folder = await mkdtemp(join(tmpdir(), 'a2a-postgres-'));
  const owner = account();
  if (owner) await chown(folder, owner.uid, owner.gid);
  await promisify(execFile)(
    initdb,
    ['-D', folder, '-U', 'postgres', '--auth=trust', '--encoding=UTF8', '--locale=C', '--no-sync'],
    { ...owner, cwd: folder },
  );
  const server = new PostgresServer(await freePort(), folder, options.settings ?? {});
  await server.start();
  return server;
}

/** Runs SQL on a connection of its own, and returns the rows. */
export async function queryOnce(url: string, text: string, values?: unknown[]) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** The path of one of the server's programs. */
export function program(name: string): string {
  if (!postgresProgram.path) throw new Error(`No postgres. To get it: ${postgresProgram.install}`);
  return join(dirname(realpathSync(postgresProgram.path)), name);
}

/** PostgreSQL refuses to run as root, so root runs it as `nobody`. */
function account(): { uid: number; gid: number } | undefined {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag: string) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}
