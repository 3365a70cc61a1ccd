import { fork } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { createInbox } from '../src/index.js';
import { defer, tempFolder } from '../test/support/cleanup.js';
import { freePort } from '../test/support/http.js';
import { cleanEnv, CLI, ROOT } from '../test/support/processes.js';
import { startRedis } from '../test/support/redis.js';
import { until } from '../test/support/until.js';

const PROGRAMS = `${ROOT}bench/programs`;

/** Starts a program with the probe in it. Its log goes to a file, so that reading it costs the benchmark nothing. */
async function startProbed(program, args, env) {
  const cwd = tempFolder();
  const log = openSync(`${cwd}/log`, 'w');
  const profile = process.env.BENCH_PROFILE_DIR
    ? ['--cpu-prof', '--cpu-prof-dir', process.env.BENCH_PROFILE_DIR]
    : [];
  const execArgv = ['--import', `${PROGRAMS}/probe.js`, ...profile];
  const child = fork(program, args, {
    cwd,
    env: { ...cleanEnv(), ...env },
    execArgv,
    stdio: ['ignore', log, 'inherit', 'ipc'],
  });
  const exited = once(child, 'exit');
  closeSync(log);
  defer(() => (child.kill(), exited));
  await until(() => readFileSync(`${cwd}/log`, 'utf8').includes('Ready'));
  return async (question = 'state') => (child.send(question), (await once(child, 'message'))[0]);
}

/** Each receiver gets a fresh Redis with an append-only file. `route` gives the URL by which it reaches that. */
async function surroundings({ appendfsync = 'everysec', route = (redis) => redis.url } = {}) {
  const redis = await startRedis('--appendfsync', appendfsync);
  const info = async (section, field) =>
    Number(new RegExp(`${field}:(\\S+)`).exec(await redis.client.info(section))[1]);
  const port = await freePort();
  return {
    redis: redis.client,
    redisUrl: redis.url,
    /** Those that scripts run count too. */
    commands: () => info('stats', 'total_commands_processed'),
    env: { REDIS_URL: await route(redis), PORT: port, TOKEN: 'token' },
    webhook: { url: `http://127.0.0.1:${port}/webhooks/bench`, token: 'token' },
    redisCpuUs: async () =>
      1e6 * ((await info('cpu', 'used_cpu_sys')) + (await info('cpu', 'used_cpu_user'))),
    /** Of the data alone, without the buffers of clients and of the append-only file. */
    redisBytes: async () => {
      const buffers = (await info('memory', 'mem_clients_normal')) + (await info('memory', 'mem_aof_buffer'));
      return (await info('memory', 'used_memory')) - buffers;
    },
  };
}

export async function startBare() {
  const rig = await surroundings();
  return { ...rig, ingest: await startProbed(`${PROGRAMS}/bare.js`, [], rig.env) };
}

export async function startTextbook(options?) {
  const rig = await surroundings(options);
  const [ingest, worker] = await Promise.all(
    ['ingest', 'worker'].map((role) => startProbed(`${PROGRAMS}/textbook.js`, [role], rig.env)),
  );
  return { ...rig, ingest, worker };
}

interface Build {
  cli: string;
  createInbox: typeof createInbox;
}

/** Another checkout of this project, installed and built. */
export async function buildIn(folder: string): Promise<Build> {
  const { bin, exports } = JSON.parse(readFileSync(resolve(folder, 'package.json'), 'utf8'));
  const library = await import(resolve(folder, exports['.'].default));
  return { cli: resolve(folder, bin['a2a-inbox']), createInbox: library.createInbox };
}

/** Default settings, but for the rate limit. */
export async function startOurs({ settings = {}, build = { cli: CLI, createInbox }, ...options } = {}) {
  const rig = await surroundings(options);
  const env = { ...rig.env, INBOX_RATE_LIMIT: '0', ...settings };
  const [ingest, worker] = await Promise.all([
    startProbed(build.cli, ['serve', '--role', 'ingest'], env),
    startProbed(build.cli, ['serve', '--role', 'worker', '--handlers', `${PROGRAMS}/handlers.js`], {
      ...env,
      PORT: '0',
    }),
  ]);
  const inbox = await build.createInbox({ redis: rig.redisUrl, logLevel: 'silent' });
  defer(() => inbox.close());
  await inbox.agents.set('bench');
  return { ...rig, ingest, worker, inbox, webhook: await inbox.webhooks.create('bench', { scope: 'agent' }) };
}

/** A process with the `api` role, beside those of `startOurs`. Resolves to its URL. */
export async function startApi({ env }, token) {
  const port = await freePort();
  await startProbed(CLI, ['serve', '--role', 'api'], { ...env, PORT: port, INBOX_API_TOKEN: token });
  return `http://127.0.0.1:${port}`;
}

export const RECEIVERS = { 'bare Express': startBare, textbook: startTextbook, 'a2a-inbox': startOurs };
