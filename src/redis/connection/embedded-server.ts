import { spawn } from 'node:child_process';
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { lstatSync, mkdirSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import { ensureDataFolder } from '../../config/data-folder.js';
import type { Logger } from '../../config/options.js';
import { backoff } from '../../scheduling/backoff.js';
import type { Runner } from '../../scheduling/runner.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { InboxError } from '../../support/errors.js';
import { sleep } from '../../support/async.js';
import type { Running } from '../../support/running.js';
import { requireInstalledRedis, type RedisBinary } from './embedded-binary.js';

const MAX_SOCKET_PATH = 100;

/** Runs Redis until standard input closes, which it does when we stop and also when we are killed. */
const WATCHDOG = 'exec 3<&0; "$@" & redis=$!; { read -r _ <&3; kill $redis; } 2>/dev/null & wait $redis';

/** The same for every process that uses the folder, and open to this user alone. */
export function socketPath(dataDir: string): string {
  const folder = realpathSync(dataDir);
  const beside = join(folder, 'redis.sock');
  if (Buffer.byteLength(beside) <= MAX_SOCKET_PATH) return beside;

  const shared = `/tmp/a2a-inbox-${process.getuid?.()}`;
  mkdirSync(shared, { recursive: true, mode: 0o700 });
  if (lstatSync(shared).uid !== process.getuid?.()) {
    throw new InboxError(
      'invalid_setting',
      `INBOX_DATA_DIR must be a shorter path, since ${shared} is another user's`,
    );
  }
  return join(shared, `${hash('sha256', folder).slice(0, 24)}.sock`);
}

function accepts(socket: string): Promise<boolean> {
  return new Promise((resolve) => {
    const connection = createConnection(socket, () => {
      connection.destroy();
      resolve(true);
    });
    connection.on('error', () => resolve(false));
  });
}

function tryLock(path: string): boolean {
  try {
    writeFileSync(path, '', { flag: 'wx' });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    const lockedAt = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
    if (Date.now() - lockedAt > TIMINGS.redis.embeddedLockMs) rmSync(path, { force: true });
    return false;
  }
}

async function launch(binary: RedisBinary, dataDir: string, socket: string): Promise<Running> {
  const logfile = join(dataDir, 'redis.log');
  const config = {
    port: '0',
    unixsocket: socket,
    unixsocketperm: '600',
    dir: dataDir,
    logfile,
    save: '',
    appendonly: 'yes',
    // With everysec, even a kill of Redis alone can lose acknowledged writes.
    appendfsync: 'always',
    'maxmemory-policy': 'noeviction',
  };
  const args = Object.entries(config).flatMap(([name, value]) => [`--${name}`, value]);
  writeFileSync(logfile, '');
  // Detached, so that Ctrl-C reaches us first and the last writes still have a Redis.
  const child = spawn('/bin/sh', ['-c', WATCHDOG, 'redis-watchdog', binary.path, ...args], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { ...process.env, ...binary.env, LC_ALL: 'C' },
  });
  const exited = once(child, 'exit');
  for (let tries = 0; !(await accepts(socket)); tries += 1) {
    if (child.exitCode !== null || child.signalCode !== null) {
      const lastWords = readFileSync(logfile, 'utf8').trim().split('\n').slice(-3).join(' ');
      throw new InboxError(
        'redis_unavailable',
        `The embedded Redis did not start. From ${logfile}: ${lastWords}`,
      );
    }
    await sleep(backoff(tries, TIMINGS.runner.wait));
  }
  return {
    stop: async () => {
      child.stdin.destroy();
      await exited;
    },
  };
}

/**
 * The Redis of a data folder. The first process to need it starts it, and stops it when it ends;
 * if others are still using it then, one of them starts it again.
 */
export async function startEmbeddedRedis(
  dataDir: string,
  log: Logger,
  runner: Runner,
  findRedis: (log: Logger) => Promise<RedisBinary> = requireInstalledRedis,
): Promise<Running & { socket: string }> {
  ensureDataFolder(dataDir);
  const socket = socketPath(dataDir);
  const lock = join(dataDir, 'redis.lock');
  let ours: Running | undefined;

  const ensureRunning = async (): Promise<void> => {
    for (let tries = 0; !(await accepts(socket)); tries += 1) {
      const binary = await findRedis(log);
      if (!tryLock(lock)) {
        await sleep(backoff(tries, TIMINGS.runner.wait));
        continue;
      }
      try {
        if (await accepts(socket)) return;
        ours = await launch(binary, dataDir, socket);
        log.info({ dataDir, program: binary.path }, 'Started an embedded Redis, since REDIS_URL is not set');
      } finally {
        rmSync(lock, { force: true });
      }
    }
  };

  await ensureRunning();
  const watch = runner.start({
    name: 'embedded-redis',
    failure: 'Cannot restart the embedded Redis',
    pollMs: TIMINGS.redis.embeddedCheckMs,
    run: ensureRunning,
  });
  return {
    socket,
    stop: async () => {
      await watch.stop();
      await ours?.stop();
    },
  };
}
