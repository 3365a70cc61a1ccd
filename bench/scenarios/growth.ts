import { cleanUp } from '../../test/support/cleanup.js';
import { artifact, snapshot, status } from '../../test/support/pushes.js';
import { until } from '../../test/support/until.js';
import { median, medians, show } from '../figures.js';
import { clock, openConnection, openConnections, send, statusUpdates } from '../load.js';
import { startOurs } from '../receivers.js';

const text = (index) => String(index).padEnd(100, 'x');

function* chunksOf(taskId, count) {
  for (let index = 0; index < count; index += 1) {
    yield JSON.stringify(
      artifact(taskId, text(index), { append: index > 0, lastChunk: index === count - 1 }),
    );
  }
  yield JSON.stringify(status(taskId, 'completed'));
}

function* snapshotsOf(taskId, count) {
  const out = [];
  while (out.length < count) {
    out.push(text(out.length));
    yield JSON.stringify(
      snapshot(taskId, out.length === count ? 'completed' : 'working', { artifacts: { out } }),
    );
  }
}

/** One task from its first push until its subscriber has all its events. Memory is that of the task's own keys. */
async function costOf({ inbox, webhook, redis }, pushesOf, count) {
  const taskId = `task-${count}-${clock()}`;
  const post = await openConnection(webhook);
  const startedAt = clock();
  let sentBytes = 0;
  for (const body of pushesOf(taskId, count)) {
    sentBytes += body.length;
    await post(body);
  }
  const task = await until(() => inbox.waitFor({ agent: 'bench', taskId }));
  await until(async () => (await inbox.subscribers.get('bench')).backlog === 0);
  const ms = clock() - startedAt;
  if (task.artifacts[0].parts.length !== count) throw new Error('The artifact is not whole');
  const sizes = await Promise.all(
    (await redis.keys(`*${taskId}*`)).map((key) => redis.memory('USAGE', key, 'SAMPLES', 0)),
  );
  return { ms, 'Redis kB': sizes.reduce((sum, size) => sum + size) / 1000, 'sent kB': sentBytes / 1000 };
}

export async function chunks({ rounds }) {
  const receiver = await startOurs();
  await costOf(receiver, chunksOf, 3000);
  for (const [kind, pushesOf, sizes] of [
    ['chunks', chunksOf, [1000, 10_000]],
    ['snapshots', snapshotsOf, [100, 1000]],
  ]) {
    const costs = [[], []];
    for (let round = 0; round < rounds; round += 1) {
      for (const [index, size] of sizes.entries()) costs[index].push(await costOf(receiver, pushesOf, size));
    }
    const [small, large] = costs.map(medians);
    const ratio = Object.fromEntries(Object.keys(small).map((name) => [name, large[name] / small[name]]));
    show(`One task whose artifact grows by 100 bytes with each of its ${kind}`, {
      [sizes[0]]: small,
      [sizes[1]]: large,
      ratio,
    });
  }
  await cleanUp();
}

export async function lists() {
  const { inbox, webhook, worker } = await startOurs({ settings: { INBOX_PACK_AFTER_MS: '0' } });
  const timeOf = async (list) => {
    const times = [];
    for (let run = 0; run < 300; run += 1) {
      const startedAt = clock();
      await list();
      times.push(clock() - startedAt);
    }
    return median(times.slice(100));
  };

  const rows = {};
  let stored = 0;
  for (const size of [1000, 100_000]) {
    await send(await openConnections(webhook), statusUpdates((size - stored) / 1000, 1000, 1));
    await until(async () => (await worker()).handled >= size, 300_000);
    await until(async () => (await inbox.overview()).storage.liveBytes === 0, 900_000);
    stored = size;
    let cursor;
    for (let page = 0; page < 10; page += 1)
      ({ nextCursor: cursor } = await inbox.tasks.list({ limit: size / 100 / 2, cursor, content: false }));
    const filters = {
      all: {},
      'further on': { cursor },
      'by state': { state: 'completed' },
      'by agent and state': { agent: 'bench', state: 'completed' },
    };
    rows[`${size} tasks`] = {};
    for (const [name, filter] of Object.entries(filters))
      rows[`${size} tasks`][name] = await timeOf(() => inbox.tasks.list(filter));
  }
  show('A page of 100 packed tasks (median ms)', rows);
  await cleanUp();
}
