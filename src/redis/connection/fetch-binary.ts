// Fetches a Redis with a package manager. Only the command line and the test kit do that.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Logger } from '../../config/options.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { messageOf } from '../../support/text.js';
import {
  cacheFolder,
  inFolder,
  installedRedis,
  noRedisError,
  onPath,
  works,
  type RedisBinary,
} from './embedded-binary.js';

const run = promisify(execFile);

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

/** An installed Redis server, else one fetched into the user's cache without root. */
export async function findOrFetchRedis(log: Logger): Promise<RedisBinary> {
  const binary = (await installedRedis()) ?? (await fetchIntoCache(cacheFolder(), log));
  if (binary) return binary;
  throw noRedisError('None could be fetched.');
}
