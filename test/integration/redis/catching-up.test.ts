import { expect, jest, test } from '@jest/globals';
import { Worker } from 'bullmq';
import { peekJobs } from '../../../src/redis/queue/next-jobs.js';
import { defer } from '../../support/cleanup.js';
import { hurry } from '../../support/clock.js';
import { post, startInbox } from '../../support/inbox.js';
import { chunk, snapshot, textsOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { until } from '../../support/until.js';

const numbers = Array.from({ length: 300 }, (_, index) => `${index},`);

async function withBacklog() {
  const redis = await startRedis();
  const service = await startInbox({ redis: redis.url, roles: ['ingest'], partitions: 1 });
  for (const number of numbers) await post(service.webhook, chunk('t', number));
  return { ...service, redis, queue: `${service.options.keyPrefix}:{p0}:apply` };
}

test('a backlog of single pushes is applied in order, in far fewer jobs, and leaves none behind', async () => {
  const { inbox, task, redis, queue } = await withBacklog();
  await inbox.startWorkers();
  await until(async () => (await redis.client.keys(`${queue}:[0-9]*`)).length === 0);

  expect(textsOf(await task('t'))).toEqual({ out: numbers.join('') });
  const events = await redis.client.xrange(`${queue}:events`, '-', '+');
  expect(events.filter(([, fields]) => fields.includes('completed')).length).toBeLessThan(20);
});

test('a worker whose job has passed to another takes no further jobs', async () => {
  const { runtime, redis, queue } = await withBacklog();
  const { db } = runtime.store;
  const next = () => redis.client.rpoplpush(`${queue}:wait`, `${queue}:active`);
  const taken = async (id, token = 'ours') => {
    await redis.client.set(`${queue}:${id}:lock`, 'ours');
    const job = {
      id,
      name: '1 bytes from a',
      data: { arrivals: [] },
      token,
      queueQualifiedName: queue,
    };
    return peekJobs(db, db.partitions[0], job, 1 << 20);
  };
  const first = await next();
  await redis.client.del(`${queue}:active`);
  const second = await next();
  expect(await taken(first)).toEqual([]);
  // Another worker may have the job, or after a failover another job with the same id.
  expect(await taken(second, 'lost')).toEqual([]);
  expect((await taken(second)).length).toBeGreaterThan(0);
});

test("a quiet agent's pushes pass another agent's backlog, and each agent's stay in order", async () => {
  const { inbox, webhook, task } = await withBacklog();
  for (let index = 0; index < 10; index += 1) await post(webhook, chunk('large', 'x'.repeat(500_000)));
  await post(webhook, chunk('t', 'end'));
  await inbox.agents.set('quiet');
  const quiet = await inbox.webhooks.create('quiet', { scope: 'agent' });
  for (const text of ['1', '2', '3']) await post(quiet, chunk('q', text));
  await inbox.startWorkers();
  await until(async () => textsOf(await task('t')).out.endsWith('end'));

  expect(textsOf(await task('t'))).toEqual({ out: `${numbers.join('')}end` });
  expect(textsOf(await task('q', 'quiet'))).toEqual({ out: '123' });
  const newestFirst = (await inbox.notifications.list({ limit: 1000 })).items.map(({ taskId }) => taskId);
  expect(newestFirst.indexOf('q')).toBeGreaterThan(newestFirst.lastIndexOf('large'));
});

test("a quiet agent's event goes ahead at a subscriber that is behind", async () => {
  const { inbox, webhook, push } = await startInbox({ partitions: 1, rateLimit: 0 });
  await (await inbox.subscribe('app', { '*': () => {} })).stop();
  const artifacts = Object.fromEntries(numbers.map((number) => [number, ['x']]));
  for (const id of ['x', 'y', 'z']) await push(snapshot(id, 'working', { artifacts }), webhook);
  await inbox.agents.set('quiet');
  await push(chunk('q', '1'), await inbox.webhooks.create('quiet', { scope: 'agent' }));

  const taskIds = [];
  await inbox.subscribe('app', { '*': ({ taskId }) => taskIds.push(taskId) }, { concurrency: 1 });
  await until(() => taskIds.length > 0);
  expect(taskIds[0]).toBe('q');
});

test('a worker that is left waiting for ever is replaced', async () => {
  const hang = jest.spyOn(Worker.prototype, 'waitForJob').mockImplementationOnce(() => new Promise(() => {}));
  defer(() => hang.mockRestore());
  const { push, logs, options } = await startInbox({ partitions: 1, speed: 1 });
  await until(() => hang.mock.calls.length > 0);
  expect((await hurry(options, push(chunk('t', 'x')))).verdict).toBe('applied');
  expect(logs).toContainEqual(expect.objectContaining({ error: expect.stringContaining('is replaced') }));
});
