import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { groupBy } from '../../src/support/objects.js';
import { tempFolder } from './cleanup.js';
import { all, envFor, post, startInbox } from './inbox.js';
import { spawnService } from './processes.js';
import { status } from './pushes.js';
import { folderArchive } from './storage.js';
import { inLanes, until } from './until.js';

const EVENTS_PER_TASK = 10;

/**
 * Stores and archives some tasks, replays all their events to a worker's handlers, and kills that worker a third of
 * the way through. Resolves to what went wrong, as counts.
 */
export async function replayThroughKill(tasks, limitMs?) {
  const { options: archive } = folderArchive();
  const { inbox, webhook, options } = await startInbox({ ...archive, roles: ['ingest'], rateLimit: 0 });
  const env = {
    ...envFor(options),
    INBOX_ARCHIVE_URL: archive.archiveUrl,
    INBOX_PACK_AFTER_MS: '0',
    LOG_LEVEL: 'info',
  };
  const folder = tempFolder();
  const file = `${folder}/handled`;
  appendFileSync(file, '');
  writeFileSync(
    `${folder}/handlers.mjs`,
    `import { appendFileSync } from 'node:fs';
     export default { app: { '*': ({ taskId, id }) => appendFileSync(${JSON.stringify(file)}, taskId + ' ' + id + '\\n') } };`,
  );
  const handled = () => readFileSync(file, 'utf8').split('\n').slice(0, -1);
  const startWorker = () =>
    spawnService({ args: ['--role', 'worker', '--handlers', `${folder}/handlers.mjs`], env });
  const total = tasks * EVENTS_PER_TASK;

  const first = await startWorker();
  await inLanes(tasks, async (index) => {
    for (let second = 1; second <= EVENTS_PER_TASK; second += 1)
      await post(
        webhook,
        status(`t${index}`, second < EVENTS_PER_TASK ? 'working' : 'completed', { second }),
      );
  });
  await until(async () => {
    const { liveBytes, packedBytes } = (await inbox.overview()).storage;
    return liveBytes + packedBytes === 0 && handled().length >= total;
  }, limitMs);
  const original = [...new Set(handled())];
  writeFileSync(file, '');

  const startedAt = performance.now();
  const { replayed } = await inbox.subscribers.replay('app', { since: '2020-01-01' });
  const countedAt = performance.now();
  await until(() => handled().length >= total / 3, limitMs);
  await first.stop('SIGKILL');
  const beforeKill = handled().length;
  await startWorker();
  await until(async () => {
    const { replays, backlog } = await inbox.subscribers.get('app');
    return replays + backlog === 0 && (await inbox.subscribers.get('app')).backlog === 0;
  }, limitMs);

  const again = handled();
  const byTask = (lines) => groupBy(lines, (line) => line.split(' ')[0]);
  const seen = byTask(again);
  // The event in hand at the kill comes twice, but no earlier one does.
  const withoutRepeats = (lines = []) => lines.filter((line, index) => line !== lines[index - 1]);
  return {
    replayed,
    beforeKill,
    wrongTasks: [...byTask(original)].filter(
      ([taskId, lines]) => withoutRepeats(seen.get(taskId)).join() !== lines.join(),
    ).length,
    repeats: again.length - total,
    deadLetters: (await all((cursor) => inbox.deadLetters.list({ cursor }))).length,
    countSeconds: (countedAt - startedAt) / 1000,
    deliverSeconds: (performance.now() - countedAt) / 1000,
  };
}
