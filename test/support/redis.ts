import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { findOrFetchRedis } from '../../src/redis/connection/fetch-binary.js';
import { defer } from './cleanup.js';
import { freePort } from './http.js';
import { until } from './until.js';

let found;

export const redisBinary = () =>
  (found ??= findOrFetchRedis({ warn: (_fields, message) => console.log(message) }));

async function launchRedis(args) {
  const binary = await redisBinary();
  const dir = mkdtempSync(join(tmpdir(), 'inbox-redis-'));
  const port = await freePort();
  const config = [
    '--bind',
    '127.0.0.1',
    '--port',
    port,
    '--dir',
    dir,
    '--save',
    '',
    '--appendonly',
    'yes',
    ...args,
  ].map(String);
  const client = new Redis({
    port,
    host: '127.0.0.1',
    retryStrategy: () => 20,
    maxRetriesPerRequest: null,
    // By default it sleeps for as long as a starting Redis guesses that loading will take, up to 10 s too long.
    maxLoadingRetryTime: 20,
    enableReadyCheck: !args.includes('INFO'),
  });
  client.on('error', () => {});
  let child;

  const redis = {
    url: `redis://127.0.0.1:${port}`,
    port,
    /** For looking at what is stored. */
    client,
    async start() {
      child = spawn(binary.path, config, { stdio: 'ignore', env: { ...process.env, ...binary.env } });
      await until(() => client.status === 'ready' && client.ping());
    },
    signal: (name) => child.kill(name),
    async kill() {
      if (child.exitCode !== null || child.signalCode !== null) return;
      child.kill('SIGKILL');
      await once(child, 'exit');
    },
    async remove() {
      client.disconnect();
      await redis.kill();
      rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
    },
  };
  await redis.start();
  return redis;
}

/** A Redis of the test's own, which it may kill, freeze and start again. */
export async function startRedis(...args) {
  const redis = await launchRedis(args);
  defer(redis.remove);
  return redis;
}

/** The URL of a way to a Redis on which each round trip takes `ms` longer. */
export async function faraway({ port }, ms) {
  const sockets = new Set();
  const relay = (from, to) => {
    sockets.add(from);
    from.on('data', (data) => setTimeout(() => to.write(data), ms / 2));
    from.on('close', () => setTimeout(() => to.destroy(), ms / 2)).on('error', () => {});
  };
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port, host: '127.0.0.1', noDelay: true });
    relay(near, far);
    relay(far, near);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return `redis://127.0.0.1:${server.address().port}`;
}

let shared;

/** The Redis that a file's tests share, each under its own key prefix. TEST_REDIS_URL names another. */
export async function sharedRedisUrl() {
  return process.env.TEST_REDIS_URL ?? (await (shared ??= launchRedis([]))).url;
}

export async function stopSharedRedis() {
  await (await shared)?.remove();
  shared = undefined;
}

/** By a key's type, the command that reads all of it. */
export const READ_COMMANDS = {
  string: ['get'],
  hash: ['hgetall'],
  list: ['lrange', 0, -1],
  set: ['smembers'],
  zset: ['zrange', 0, -1],
  stream: ['xrange', '-', '+'],
};

/** Every key with its content, as text. */
export async function dump(client) {
  const read = async (key) => {
    const [command, ...args] = READ_COMMANDS[await client.type(key)] ?? ['get'];
    return [key, await client.call(command, key, ...args)];
  };
  return JSON.stringify(await Promise.all((await client.keys('*')).map(read)));
}
