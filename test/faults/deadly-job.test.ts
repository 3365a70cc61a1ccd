import { rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { defer, tempFolder } from '../support/cleanup.js';
import { envFor, post, startInbox } from '../support/inbox.js';
import { launch, ROOT } from '../support/processes.js';
import { chunk, status, textsOf } from '../support/pushes.js';
import { startRedis } from '../support/redis.js';
import { bundleCommand } from '../support/runner/bundle.js';
import { until } from '../support/until.js';

/** Ends the process when it commits one task, as running out of memory would. */
const TRAP = `
import { Subjects } from '${ROOT}dist/src/redis/stores/subjects/subjects.js';
const { commit } = Subjects.prototype;
Subjects.prototype.commit = function (keys, commits) {
  if (commits.some(({ stored }) => stored.subject === 'a:deadly')) process.kill(process.pid, 'SIGKILL');
  return commit.call(this, keys, commits);
};`;

async function commandWithTrap() {
  const trap = join(tempFolder(), 'trap.mjs');
  writeFileSync(trap, TRAP);
  const command = `${ROOT}node_modules/.cache/deadly-${process.pid}/main.cjs`;
  defer(() => rmSync(dirname(command), { recursive: true, force: true }));
  await bundleCommand(command, [trap]);
  return command;
}

test('a push that keeps killing its worker is set aside, and those around it are applied', async () => {
  const { url, client } = await startRedis();
  const { webhook, options, inbox, task } = await startInbox({
    redis: url,
    partitions: 1,
    roles: ['ingest'],
    speed: 2,
  });
  await post(webhook, chunk('t', 'before '));
  const { receiptId } = (await post(webhook, status('deadly', 'completed'))).body;
  await post(webhook, chunk('t', 'after'));

  const command = await commandWithTrap();
  let [deaths, isOver] = [0, false];
  void (async () => {
    for (; !isOver; deaths += 1) {
      const env = { ...envFor(options), PORT: '0' };
      const worker = launch(process.execPath, [command, 'serve', '--role', 'worker'], { env });
      await worker.exited;
      // Spares the test the time in which a dead worker's lock runs out.
      for (const lock of isOver ? [] : await client.keys('*:apply:*:lock')) await client.del(lock);
    }
  })();
  try {
    await until(async () => textsOf(await task('t')).out === 'before after', 120_000);
    const entry = await until(async () =>
      (await inbox.notifications.list()).items.find(({ id }) => id === receiptId),
    );
    expect(entry).toMatchObject({ verdict: 'error', reason: '3 workers died while they applied this' });
    expect(deaths).toBe(5);
  } finally {
    isOver = true;
  }
});
