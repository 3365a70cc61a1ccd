// Builds earlier releases from this repository's history, and cuts an upgrade from one short.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, symlinkSync } from 'node:fs';
import { connect as dial, createServer } from 'node:net';
import { expect } from '@jest/globals';
import { defer, tempFolder } from '../support/cleanup.js';
import { CLI, launch, ROOT, run } from '../support/processes.js';

export function isInHistory(commit) {
  const isThere = spawnSync('git', ['cat-file', '-e', commit], { cwd: ROOT }).status === 0;
  if (!isThere)
    console.warn(`The commit ${commit} is not in this copy, so the upgrade from it is not tested.`);
  return isThere;
}

/** Resolves to the function that starts the release's service. */
export async function buildRelease(commit) {
  const cwd = tempFolder();
  symlinkSync(`${ROOT}node_modules`, `${cwd}/node_modules`);
  // Types are not checked, since one release loads a library for OAuth on demand that is no longer installed.
  const build = `git -C "$0" archive ${commit} | tar x && node_modules/.bin/tsc --noCheck --declaration false`;
  expect(await run('sh', ['-c', build, ROOT], { cwd })).toMatchObject({ code: 0 });
  cpSync(`${cwd}/src/redis`, `${cwd}/dist/src/redis`, { recursive: true });
  return async (role, env) => {
    const started = launch(process.execPath, [`${cwd}/dist/src/cli/main.js`, 'serve', '--role', role], {
      env: { ...env, PORT: '0' },
    });
    const [, url] = await started.prints(/"url":"([^"]+)".*"Listening".*"Ready"/s);
    return { ...started, url };
  };
}

/** Starts a worker whose way to Redis leads through this process, and kills it at the `count`-th match of `write`. */
export async function killDuringUpgrade(redis, env, { write, count }) {
  let seen = 0;
  const proxy = createServer((socket) => {
    const upstream = dial(redis.port, '127.0.0.1');
    for (const each of [socket, upstream])
      each.on('error', () => {}).on('close', () => [socket.destroy(), upstream.destroy()]);
    upstream.pipe(socket);
    socket.on('data', (bytes) => {
      seen += bytes.toString('latin1').match(write)?.length ?? 0;
      if (seen < count) upstream.write(bytes);
      else worker.signal('SIGKILL');
    });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  defer(() => proxy.close());
  const REDIS_URL = `redis://127.0.0.1:${proxy.address().port}`;
  const worker = launch(process.execPath, [CLI, 'serve', '--role', 'worker'], {
    env: { ...env, REDIS_URL, PORT: '0' },
  });
  expect(await worker.exited).toBe('SIGKILL');
}
