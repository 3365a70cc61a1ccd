// What one ended task takes in Redis while it is live, packed and archived.
import { readFileSync } from 'node:fs';
import { cleanUp } from '../../test/support/cleanup.js';
import { ROOT } from '../../test/support/processes.js';
import { chunk, snapshot, status } from '../../test/support/pushes.js';
import { folderArchive } from '../../test/support/storage.js';
import { inLanes, until } from '../../test/support/until.js';
import { show } from '../figures.js';
import { clock, openConnection } from '../load.js';
import { startOurs } from '../receivers.js';

const PUSHES = 500;
const PIECE = 40;

/** Real prose, since repeated letters would compress far too well. */
const prose = ['handlers', 'conversations', 'failures']
  .map((page) => readFileSync(`${ROOT}docs/${page}.md`, 'utf8').replace(/[^\w.,`()]+/g, ' '))
  .join('');

const SHAPES = {
  '500 chunks': (taskId, index) =>
    chunk(taskId, prose.slice(index * PIECE, (index + 1) * PIECE), { append: index > 0 }),
  'one growing part': (taskId, index) =>
    snapshot(taskId, 'working', { artifacts: { out: [prose.slice(0, (index + 1) * PIECE)] } }),
};

const TASKS = 20;

/** Each key's memory, less the queue's and the logs of fixed length, which all tasks share. */
async function kilobytesIn(redis) {
  const keys = (await redis.keys('*')).filter((key) => !/:(feed|notifications|apply:.*)$/.test(key));
  const sizes = await Promise.all(keys.map((key) => redis.memory('USAGE', key, 'SAMPLES', 0)));
  return sizes.reduce((sum, size) => sum + size, 0) / 1000;
}

/** What each of several tasks adds to Redis, its index entries included, once all are in `place`. */
async function measure(pushOf, place) {
  const archive = folderArchive();
  const settings = {
    live: {},
    packed: { INBOX_PACK_AFTER_MS: '0' },
    archived: { INBOX_PACK_AFTER_MS: '0', INBOX_ARCHIVE_URL: archive.options.archiveUrl },
  };
  const { inbox, webhook, redis } = await startOurs({ settings: settings[place] });
  const before = await kilobytesIn(redis);
  await inLanes(TASKS, async () => {
    const [post, taskId] = [await openConnection(webhook), crypto.randomUUID()];
    for (let index = 0; index < PUSHES; index += 1) await post(JSON.stringify(pushOf(taskId, index)));
    await post(JSON.stringify(status(taskId, 'completed')));
  });
  await until(async () => {
    const { storage: bytes, backlog } = await inbox.overview();
    const elsewhere = bytes.liveBytes + bytes.packedBytes + bytes.archivedBytes - bytes[`${place}Bytes`];
    return (await inbox.counts()).tasks.completed === TASKS && backlog === 0 && elsewhere === 0;
  });
  const kilobytes = ((await kilobytesIn(redis)) - before) / TASKS;
  const inArchive = (await inbox.overview()).storage.archivedBytes / 1000 / TASKS;
  await cleanUp();
  return { [`${place} kB`]: kilobytes, ...(place === 'archived' && { 'its object kB': inArchive }) };
}

export async function storage() {
  const rows = {};
  for (const [name, pushOf] of Object.entries(SHAPES))
    for (const place of ['live', 'packed', 'archived'])
      rows[name] = { ...rows[name], ...(await measure(pushOf, place)) };
  show('One task with a result of 20 kB', rows);
}

/** What a push costs, by the number of its task's artifacts. */
export async function artifacts() {
  const { webhook, redis, worker } = await startOurs();
  const post = await openConnection(webhook);
  const written = async () => Number(/aof_current_size:(\d+)/.exec(await redis.info('persistence'))[1]);
  const costOf = async (bodies, events) => {
    const before = { ...(await worker()), written: await written(), at: clock() };
    for (const body of bodies) await post(JSON.stringify(body));
    await until(async () => (await worker()).handled >= before.handled + events);
    return {
      ms: (clock() - before.at) / bodies.length,
      kB: ((await written()) - before.written) / bodies.length / 1000,
    };
  };
  const rows = {};
  for (const count of [1000, 50, 500, 5000]) {
    const taskId = `t${count}`;
    const all = Object.fromEntries(Array.from({ length: count }, (_, index) => [`a${index}`, ['x']]));
    await costOf([snapshot(taskId, 'working', { artifacts: all })], count + 1);
    const chunks = await costOf(Array(500).fill(chunk(taskId, 'y', { artifactId: 'grows' })), 500);
    const snapshots = await costOf(
      Array.from({ length: 20 }, (_, second) => snapshot(taskId, 'working', { artifacts: all, second })),
      20,
    );
    // The first only warms up.
    if (count !== 1000)
      rows[`${count} artifacts`] = {
        'chunk ms': chunks.ms,
        'chunk kB written': chunks.kB,
        'snapshot ms': snapshots.ms,
      };
  }
  show("One push, by the number of its task's artifacts", rows);
  await cleanUp();
}
