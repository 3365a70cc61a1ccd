// What src/redis/queue assumes of BullMQ's private keys. If an upgrade fails this, that folder must follow.
import { expect, test } from '@jest/globals';
import { Queue, Worker } from 'bullmq';
import { defer } from '../../support/cleanup.js';
import { startRedis } from '../../support/redis.js';
import { until } from '../../support/until.js';

async function withJobs() {
  const { client } = await startRedis();
  const queue = new Queue('apply', {
    connection: client,
    prefix: 'p',
    defaultJobOptions: { removeOnComplete: true },
  });
  defer(() => queue.close());
  const jobs = [];
  for (const index of [1, 2, 3]) jobs.push(await queue.add(`${index} bytes`, { index }));
  return { client, queue, jobs };
}

test('ids count up, the oldest job is at the right of "wait", and a job is a hash under its id', async () => {
  const { client, queue, jobs } = await withJobs();
  expect([jobs[0].queueQualifiedName, queue.toKey('wait')]).toEqual(['p:apply', 'p:apply:wait']);
  expect(await client.lrange('p:apply:wait', 0, -1)).toEqual(['3', '2', '1']);
  expect(await queue.getRanges(['waiting'], 0, 0, true)).toEqual(['1']);
  expect(await client.hmget('p:apply:1', 'name', 'data', 'timestamp')).toEqual([
    '1 bytes',
    '{"index":1}',
    String(jobs[0].timestamp),
  ]);
});

test('a running job is in "active", and a waiting one is gone once its id and its hash are', async () => {
  const { client } = await withJobs();
  await client.multi().lrem('p:apply:wait', -1, '2').unlink('p:apply:2').exec();
  const seen = [];
  const worker = new Worker('apply', async () => seen.push(await client.lrange('p:apply:active', 0, -1)), {
    connection: client,
    prefix: 'p',
  });
  defer(() => worker.close());
  await until(async () => (await client.keys('p:apply:[0-9]*')).length === 0);
  expect(seen).toEqual([['1'], ['3']]);
});

test("a running job's lock holds its token, and a paused queue says so in its meta", async () => {
  const { client, queue } = await withJobs();
  const worker = new Worker('apply', null, { connection: client, prefix: 'p' });
  defer(() => worker.close(true));
  const job = await worker.getNextJob('mine');
  await queue.pause();
  expect([job.token, await client.get('p:apply:1:lock')]).toEqual(['mine', 'mine']);
  expect(await client.hexists('p:apply:meta', 'paused')).toBe(1);
});
