import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { findOrFetchRedis } from '../../../dist/src/redis/connection/fetch-binary.js';
import { bundleCommand } from './bundle.js';

/** The demo runs most of the code. If it fails there is less in the cache, and its own test says why. */
function fillCodeCache(command) {
  const cwd = mkdtempSync(join(tmpdir(), 'inbox-'));
  const { PATH, HOME, XDG_CACHE_HOME } = process.env;
  const env = { PATH, HOME, XDG_CACHE_HOME, PORT: '0', TEST_SAVE_CODE: '1' };
  spawnSync(process.execPath, [command, 'demo'], { cwd, env, stdio: 'ignore', timeout: 30_000 });
  rmSync(cwd, { recursive: true, force: true, maxRetries: 5 });
}

export default async function setup(_config, { runner }) {
  // Fetches a Redis once, if there is none, rather than in every test file at the same time.
  await findOrFetchRedis({ warn: (_fields, message) => console.log(`\n${message}`) });
  if (!runner.endsWith(join('support', 'runner', 'runner.js'))) return;
  const command = resolve('node_modules/.cache/command/main.cjs');
  rmSync(`${command}.cache`, { force: true });
  await bundleCommand(command);
  fillCodeCache(command);
  process.env.TEST_COMMAND = command;
}
