import { execFile } from 'node:child_process';
import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  rmSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import type { Logger } from '../../config/options.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { InboxError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';

export interface RedisBinary {
  path: string;
  /** What it needs in its environment to run. */
  env?: Record<string, string>;
}

const run = promisify(execFile);

function onPath(name: string): string | undefined {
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

function cacheFolder(): string {
  const fallback = join(homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache');
  return join(process.env.XDG_CACHE_HOME || fallback, 'a2a-inbox', 'redis');
}

/** A conda-forge environment or unpacked Debian packages. */
function inFolder(folder: string): RedisBinary | undefined {
  const conda = join(folder, 'bin/redis-server');
  if (existsSync(conda)) return { path: conda };
  const debian = join(folder, 'usr/bin/redis-server');
  if (!existsSync(debian)) return undefined;
  const libraries = readdirSync(join(folder, 'usr/lib')).map((name) => join(folder, 'usr/lib', name));
  return { path: debian, env: { LD_LIBRARY_PATH: libraries.join(delimiter) } };
}

/** Whether it runs here and is Redis 6.2 or later, or Valkey. */
async function works(binary: RedisBinary | undefined): Promise<boolean> {
  if (!binary) return false;
  const version = await run(binary.path, ['--version'], { env: { ...process.env, ...binary.env } }).catch(
    () => undefined,
  );
  const [, major, minor] = /v=(\d+)\.(\d+)/.exec(version?.stdout ?? '') ?? [];
  return Number(major) * 100 + Number(minor) >= 602;
}

async function fetchWithConda(tool: string, into: string, scratch: string): Promise<void> {
  const source = ['--override-channels', '--channel', 'conda-forge'];
  await run(tool, ['create', '--yes', '--quiet', '--prefix', into, ...source, 'redis-server'], {
    timeout: TIMINGS.redis.downloadTimeoutMs,
    env: { ...process.env, MAMBA_ROOT_PREFIX: scratch },
  });
}

/** Keeps apt's lists in a folder of our own, which needs no root. */
async function fetchWithApt(tool: string, into: string, scratch: string): Promise<void> {
  mkdirSync(join(scratch, 'lists/partial'), { recursive: true });
  const options = [`Dir::State::Lists=${scratch}/lists`, `Dir::Cache=${scratch}`, 'Debug::NoLocking=1'];
  const apt = (...args: string[]): Promise<{ stdout: string }> =>
    run(tool, [...options.flatMap((option) => ['-o', option]), ...args], {
      cwd: scratch,
      timeout: TIMINGS.redis.downloadTimeoutMs,
    });

  await apt('update');
  const plan = await apt('install', '--simulate', '--reinstall', '--no-install-recommends', 'redis-tools');
  await apt('download', ...Array.from(plan.stdout.matchAll(/^Inst (\S+)/gm), ([, name]) => name as string));
  mkdirSync(join(into, 'usr/lib'), { recursive: true });
  for (const file of readdirSync(scratch).filter((name) => name.endsWith('.deb'))) {
    await run('dpkg-deb', ['-x', join(scratch, file), into]);
  }
  // The package holds one program, which takes its mode from its name.
  renameSync(join(into, 'usr/bin/redis-check-rdb'), join(into, 'usr/bin/redis-server'));
}

const FETCHERS = { micromamba: fetchWithConda, 'apt-get': fetchWithApt, conda: fetchWithConda };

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

async function fetchIntoCache(cache: string, log: Logger): Promise<RedisBinary | undefined> {
  for (const [name, fetchWith] of Object.entries(FETCHERS)) {
    const tool = onPath(name);
    if (!tool) continue;
    log.warn({ cache }, `No Redis is installed; fetching one with ${name}, this once`);
    mkdirSync(join(cache, '..'), { recursive: true });
    const scratch = mkdtempSync(`${cache}-`);
    const fetched = join(scratch, 'redis');
    try {
      await fetchWith(tool, fetched, scratch);
      if (!(await works(inFolder(fetched))))
        throw new Error('what it fetched is too old or does not run here');
      // Another process may have got there first.
      if (!(await works(inFolder(cache)))) {
        rmSync(cache, { recursive: true, force: true });
        renameSync(fetched, cache);
      }
      return inFolder(cache);
    } catch (error) {
      log.warn({ error: messageOf(error) }, `${name} could not fetch Redis`);
    } finally {
      rmSync(scratch, { recursive: true, force: true });
    }
  }
  return undefined;
}

/** A Redis server from PATH, else from the user's cache, else fetched into that cache without root. */
export async function findRedisBinary(log: Logger): Promise<RedisBinary> {
  if (process.platform === 'win32') {
    throw new InboxError(
      'invalid_setting',
      'Redis does not run on Windows. Set REDIS_URL, or work in WSL: wsl --install',
    );
  }
  const cache = cacheFolder();
  const installed = ['redis-server', 'valkey-server'].flatMap((name) => onPath(name) ?? []);
  for (const binary of [...installed.map((path) => ({ path })), inFolder(cache)]) {
    if (binary && (await works(binary))) return binary;
  }
  const fetched = await fetchIntoCache(cache, log);
  if (fetched) return fetched;
  throw new InboxError(
    'invalid_setting',
    `No Redis 6.2 or later was found, and none could be fetched. Set REDIS_URL, or install one: ${installCommand()}`,
  );
}
