// Installs better-sqlite3's native addon for this checkout's tests. package.json turns the
// package's own install script off, because npm also installs dev dependencies when it builds
// a2a-nest from a git URL, and that should need neither a C++ compiler nor a minute of its time.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const folder = 'node_modules/better-sqlite3';
const buildingFromGit = '_PACOTE_NO_PREPARE_' in process.env;
const missing = existsSync(folder) && !existsSync(`${folder}/build/Release/better_sqlite3.node`);

if (missing && !buildingFromGit) execSync('npm run install', { cwd: folder, stdio: 'inherit' });
