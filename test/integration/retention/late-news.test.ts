import { randomBytes } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { newArrival } from '../../../src/tasks/arrival.js';
import { moveClock } from '../../support/clock.js';
import { post } from '../../support/inbox.js';
import { chunk, snapshot, status, textsOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { folderArchive, startPacker } from '../../support/storage.js';
import { eventually, until } from '../../support/until.js';

const MB = 1 << 20;
const RESULT_BYTES = MB / 2;
const usedBy = async ({ client }) => Number(/used_memory:(\d+)/.exec(await client.info('memory'))[1]);

/** Tasks with a large result each, packed or archived, in a Redis that could not hold them all unpacked. */
async function fill(count, maxmemory, options, textOf = () => 'x'.repeat(RESULT_BYTES)) {
  const redis = await startRedis('--appendonly', 'no');
  const service = await startPacker({ ...options, redis: redis.url, partitions: 1, speed: 1 });
  const taskIds = Array.from({ length: count }, (_, index) => `t${index}`);
  for (const taskId of taskIds) {
    await service.push(snapshot(taskId, 'failed', { second: 1, artifacts: { out: [textOf()] } }));
  }
  for (const taskId of taskIds) await service.pack(taskId);
  await redis.client.config('SET', 'maxmemory', maxmemory);
  // The guard has seen the limit once it refuses what could never fit.
  await until(async () => !(await service.runtime.intake.hasRoom(maxmemory)));
  const recalls = service.runtime.store.db.partitions[0].lateNews();
  return {
    ...service,
    redis,
    taskIds,
    places: () => Promise.all(taskIds.map((taskId) => service.placeOf(taskId))),
    isSettled: async () =>
      (await service.runtime.store.queues.weight()) === 0 && (await redis.client.zcount(recalls, 0, 0)) === 0,
  };
}

test.each([
  ['archived', 60, () => randomBytes(0.75 * RESULT_BYTES).toString('base64')],
  ['packed', 30, undefined],
])('repeating the final status of %s tasks unpacks none of them', async (place, count, textOf) => {
  const archive = folderArchive();
  const service = await fill(count, 16 * MB, place === 'archived' ? archive.options : {}, textOf);
  const { inbox, push, webhook, taskIds, places } = service;
  const [objects, { storage }] = [archive.objects(), await inbox.overview()];

  for (const taskId of taskIds)
    expect((await post(webhook, status(taskId, 'failed', { second: 1 }))).status).toBe(202);
  await eventually(async () => {
    const { items } = await inbox.notifications.list({ limit: count });
    expect(items.map(({ verdict }) => verdict)).toEqual(Array(count).fill('duplicate'));
    expect((await inbox.overview()).storage).toEqual(storage);
  });
  expect(await places()).toEqual(Array(count).fill(place));
  expect(archive.objects()).toEqual(objects);
  expect((await push(status('new', 'working'))).verdict).toBe('applied');
});

test.each(['archived', 'packed'])(
  'news that changes %s tasks waits for room, in order, and holds up no other task',
  async (place) => {
    const service = await fill(30, 16 * MB, place === 'archived' ? folderArchive().options : {});
    const { inbox, redis, push, webhook, task, taskIds, places, packAll } = service;
    for (const text of ['1', '2'])
      for (const taskId of taskIds) {
        // In so small a Redis, the buffers of one unpacking can take the room for pushes for a moment.
        const answer = await until(async () => {
          const posted = await post(webhook, chunk(taskId, text));
          return posted.body.code !== 'overloaded' && posted;
        });
        expect(answer.status).toBe(202);
      }
    // A task that is packed is decided at once, and an archived one when a worker has taken it from the list.
    await until(async () => (await places()).includes('live') && (await service.isSettled()));
    expect((await push(status('new', 'working'))).verdict).toBe('applied');
    expect(await usedBy(redis)).toBeLessThan(0.8 * 16 * MB);
    expect(await places()).toContain(place);
    expect((await inbox.overview()).storage.warnings).toContainEqual(expect.stringContaining('for room'));

    await until(async () => {
      await packAll();
      await moveClock(service.options);
      return (await service.runtime.store.archived.countParked()) === 0;
    });
    for (const taskId of taskIds) expect(textsOf(await task(taskId)).out.slice(RESULT_BYTES - 1)).toBe('x12');
  },
);

test('news that has waited long is unpacked in a Redis that stays nearly full', async () => {
  const { redis, runtime, task, placeOf } = await fill(1, 64 * MB, {});
  for (let index = 0; (await usedBy(redis)) < 0.76 * 64 * MB; index += 1)
    await redis.client.set(`other:${index}`, 'x'.repeat(250_000));
  await until(async () => !(await runtime.intake.hasRoom(20_000)));
  const artifact = { artifactId: 'out', parts: [{ text: '!' }] };
  const update = { kind: 'artifact', taskId: 't0', artifact, append: true, lastChunk: false };
  await runtime.store.queues.add(
    { ...newArrival('a', 'push', update), receivedAt: Date.now() - 600_000 },
    500,
  );
  await until(async () => (await placeOf('t0')) === 'live');
  await eventually(async () => expect(textsOf(await task('t0')).out.slice(RESULT_BYTES)).toBe('!'));
});

test('what was noted beside a pack is still known once the task is unpacked', async () => {
  const { inbox, push, pack, placeOf, webhook } = await startPacker(folderArchive().options);
  const headers = { 'x-a2a-notification-token': webhook.token, 'webhook-id': 'first' };
  await push(status('t', 'failed'));
  await pack('t');
  const late = await push(status('t', 'working'), webhook, headers);
  expect([late.verdict, await placeOf('t')]).toEqual(['stale', 'archived']);
  await push(chunk('t', 'more'));
  expect(await push(status('t', 'working'), webhook, headers)).toMatchObject({
    reason: expect.stringContaining('seen before'),
  });
  const { items } = await inbox.notifications.list({ agent: 'a', taskId: 't' });
  expect(items.map(({ verdict }) => verdict)).toEqual(['duplicate', 'applied', 'stale', 'applied']);
});
