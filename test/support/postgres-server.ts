import { execFile, execFileSync, spawn } from 'node:child_process';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { chown, mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import pg from 'pg';
import { findProgram, needsProgram } from './needs-program.js';
import { freePort } from './redis-server.js';
import { ServerProcess } from './server-process.js';
import { startRelay, type TcpRelay } from './tcp-relay.js';

const HOST = '127.0.0.1';
// Debian keeps the server's programs off PATH, in a folder for each major version.
const DEBIAN = '/usr/lib/postgresql';
const debianFolders = (existsSync(DEBIAN) ? readdirSync(DEBIAN) : [])
  .sort((a, b) => Number(b) - Number(a))
  .map((version) => join(DEBIAN, version, 'bin'));

const postgresProgram = {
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
    await this.supervise(child, child.stderr, /ready to accept (read.only )?connections/);
  }

  /** Makes an empty database, with `clauses` added to CREATE DATABASE, and returns its URL. */
  async createDatabase(clauses = ''): Promise<string> {
    const name = `db${++this.databases}`;
    await queryOnce(this.url, `create database ${name} ${clauses}`);
    return this.urlOf(name);
  }

  /** Starts a copy of this server, which streams from it until it is promoted. */
  async startStandby(): Promise<PostgresStandby> {
    const link = await startRelay(this.port);
    const source = ['-h', HOST, '-p', `${link.port}`, '-U', 'postgres'];
    const folder = await makeFolder('pg_basebackup', [...source, '-R', '--checkpoint=fast']);
    const standby = new PostgresStandby(await freePort(), folder, this.settings, this, link);
    await standby.start();
    return standby;
  }

  private urlOf(database: string): string {
    return `postgres://postgres@${HOST}:${this.port}/${database}`;
  }
}

/** A streaming standby. To give clients one address for both servers, put `startRelay` in front. */
export class PostgresStandby extends PostgresServer {
  constructor(
    port: number,
    folder: string,
    settings: Record<string, string | number>,
    private readonly primary: PostgresServer,
    private readonly link: TcpRelay,
  ) {
    super(port, folder, settings);
  }

  /** From now on it receives the primary's writes this much later. */
  lag(ms: number): void {
    this.link.lag(ms);
  }

  /** Waits until it has all that the primary has written so far. */
  async catchUp(): Promise<void> {
    const [{ lsn }] = await queryOnce(this.primary.url, 'select pg_current_wal_flush_lsn() as lsn');
    const isBehind = 'select where pg_last_wal_replay_lsn() < $1';
    while ((await queryOnce(this.url, isBehind, [lsn])).length > 0) await sleep(20);
  }

  /** Makes it a primary. What it has not received is lost to it. The old primary is left running. */
  async promote(): Promise<void> {
    this.link.close();
    const [{ done }] = await queryOnce(this.url, 'select pg_promote() as done');
    if (!done) throw new Error('The standby was not promoted.');
  }

  override async stop(): Promise<void> {
    this.link.close();
    await super.stop();
  }
}

export async function startPostgres(options: PostgresServerOptions = {}): Promise<PostgresServer> {
  const how = ['-U', 'postgres', '--auth=trust', '--encoding=UTF8', '--locale=C'];
  const folder = await makeFolder('initdb', how);
  const server = new PostgresServer(await freePort(), folder, options.settings ?? {});
  await server.start();
  return server;
}

/** Makes a server's data folder with one of its programs. */
async function makeFolder(name: string, options: string[]): Promise<string> {
  const path = program(name);
  const folder = await mkdtemp(join(tmpdir(), 'a2a-postgres-'));
  const owner = account();
  if (owner) await chown(folder, owner.uid, owner.gid);
  await promisify(execFile)(path, ['-D', folder, '--no-sync', ...options], {
    ...owner,
    cwd: folder,
  });
  return folder;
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

/** PostgreSQL and PgBouncer refuse to run as root, so root runs them as `nobody`. */
export function account(): { uid: number; gid: number } | undefined {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag: string) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}
