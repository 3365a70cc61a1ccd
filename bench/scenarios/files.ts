// A worker's memory while it takes large results, and what they cost another agent.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { cleanUp } from '../../test/support/cleanup.js';
import { agentWith, endedWith, sha256, sha256OfStream } from '../../test/support/files.js';
import { connect } from '../../test/support/inbox.js';
import { status } from '../../test/support/pushes.js';
import { task03 } from '../../test/support/stand-in.js';
import { folderArchive } from '../../test/support/storage.js';
import { until } from '../../test/support/until.js';
import { median, megabytes, show } from '../figures.js';
import { clock, openConnection } from '../load.js';
import { startOurs } from '../receivers.js';

const TASKS = 10;
const FILE_BYTES = 60_000_000;

/** It answers no fetch with a file until all the tasks are being fetched. */
function startFileAgent(base64) {
  const asked = new Set();
  async function get({ id: taskId }, { id }, response) {
    asked.add(taskId);
    await until(() => asked.size === TASKS);
    const json = JSON.stringify({ jsonrpc: '2.0', id, result: endedWith(taskId, [{ raw: 'FILE' }]) });
    const [before, after] = json.split('FILE');
    for (const piece of [before, base64, after]) response.write(piece);
  }
  return agentWith(undefined, { send: ({ message }) => task03(message.messageId, 'working'), get });
}

async function measure(file) {
  const { options } = folderArchive();
  const { redis, redisUrl, worker } = await startOurs({
    settings: { INBOX_ARCHIVE_URL: options.archiveUrl },
  });
  await redis.config('SET', 'maxmemory', '128mb');
  const inbox = await connect({ redis: redisUrl, ...options });
  await inbox.agents.set('live', { url: (await startFileAgent(Buffer.from(file.toString('base64')))).url });
  await inbox.agents.set('quiet');
  const push = await openConnection(await inbox.webhooks.create('quiet', { scope: 'agent' }));

  const [startedAt, ending] = [clock(), new AbortController()];
  const results = Promise.all(
    Array.from({ length: TASKS }, async () => inbox.waitFor(await inbox.send('live', 'Go'))),
  ).finally(() => ending.abort());
  let sent = 0;
  for (; !ending.signal.aborted; await sleep(50))
    await push(JSON.stringify(status(`q${(sent += 1)}`, 'working', { text: `${clock()} quiet` })));
  const seconds = (clock() - startedAt) / 1000;
  const { quiet, peakRss } = await until(async () =>
    [await worker()].find((state) => state.quiet.length === sent),
  );

  let whole = 0;
  for (const task of await results)
    if ((await sha256OfStream(await inbox.tasks.file(task, 0))) === sha256(file)) whole += 1;
  return {
    whole,
    seconds,
    'worker peak MB': megabytes(peakRss),
    'Redis peak MB': megabytes(Number(/used_memory_peak:(\d+)/.exec(await redis.info('memory'))[1])),
    'other agent: median ms': median(quiet),
    'longest ms': Math.max(...quiet),
  };
}

export async function files({ rounds }) {
  const [file, rows] = [randomBytes(FILE_BYTES), {}];
  for (let round = 1; round <= rounds; round += 1)
    rows[`round ${round}`] = await measure(file).finally(cleanUp);
  show(`${TASKS} results of ${megabytes(FILE_BYTES)} MB at once, on one worker`, rows);
}
