import { execFile } from 'node:child_process';
import { accessSync, constants, existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { InboxError } from '../../support/errors.js';

export interface RedisBinary {
  path: string;
  /** What it needs in its environment to run. */
  env?: Record<string, string>;
}

const run = promisify(execFile);

export function onPath(name: string): string | undefined {
  const candidates = (process.env.PATH ?? '')
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => join(folder, name));
  return candidates.find((path) => {
    try {
      accessSync(path, constants.X_OK);
      return true;
    } catch {
      // It is not in this folder.
      return false;
    }
  });
}

export function cacheFolder(): string {
  const fallback = join(homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache');
  return join(process.env.XDG_CACHE_HOME || fallback, 'a2a-inbox', 'redis');
}

/** A conda-forge environment or unpacked Debian packages. */
export function inFolder(folder: string): RedisBinary | undefined {
  const conda = join(folder, 'bin/redis-server');
  if (existsSync(conda)) return { path: conda };
  const debian = join(folder, 'usr/bin/redis-server');
  if (!existsSync(debian)) return undefined;
  const libraries = readdirSync(join(folder, 'usr/lib')).map((name) => join(folder, 'usr/lib', name));
  return { path: debian, env: { LD_LIBRARY_PATH: libraries.join(delimiter) } };
}

/** Whether it runs here and is Redis 6.2 or later, or Valkey. */
export async function works(binary: RedisBinary | undefined): Promise<boolean> {
  if (!binary) return false;
  const version = await run(binary.path, ['--version'], { env: { ...process.env, ...binary.env } }).catch(
    () => undefined,
  );
  const [, major, minor] = /v=(\d+)\.(\d+)/.exec(version?.stdout ?? '') ?? [];
  return Number(major) * 100 + Number(minor) >= 602;
}

const INSTALL_COMMANDS = {
  brew: 'brew install redis',
  'apt-get': 'sudo apt-get install redis-server',
  dnf: 'sudo dnf install valkey',
  pacman: 'sudo pacman -S valkey',
  apk: 'sudo apk add redis',
  zypper: 'sudo zypper install redis',
};

function installCommand(): string {
  if (process.platform === 'darwin') return INSTALL_COMMANDS.brew;
  const known = Object.entries(INSTALL_COMMANDS).find(
    ([tool]) => onPath(tool) ?? existsSync(`/usr/bin/${tool}`),
  );
  return known?.[1] ?? 'micromamba install -c conda-forge redis-server';
}

export function noRedisError(advice: string): InboxError {
  return new InboxError(
    'invalid_setting',
    `No Redis 6.2 or later was found. ${advice} Set REDIS_URL, or install one: ${installCommand()}`,
  );
}

/** A Redis server from PATH, else from the user's cache. */
export async function installedRedis(): Promise<RedisBinary | undefined> {
  if (process.platform === 'win32') {
    throw new InboxError(
      'invalid_setting',
      'Redis does not run on Windows. Set REDIS_URL, or work in WSL: wsl --install',
    );
  }
  const installed = ['redis-server', 'valkey-server'].flatMap((name) => onPath(name) ?? []);
  for (const binary of [...installed.map((path) => ({ path })), inFolder(cacheFolder())]) {
    if (await works(binary)) return binary;
  }
  return undefined;
}

/** The library's way to a server. It runs no package manager, which no application expects of an import. */
export async function requireInstalledRedis(): Promise<RedisBinary> {
  const binary = await installedRedis();
  if (binary) return binary;
  throw noRedisError('The library fetches none; "npx a2a-inbox serve" does, if you run it once.');
}
