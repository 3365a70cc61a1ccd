import { expect, test } from '@jest/globals';
import { Queue } from 'bullmq';
import { defer } from '../../support/cleanup.js';
import { connect, freshOptions, post, startInbox } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { eventually, until } from '../../support/until.js';

function queueOf({ runtime }, { client }) {
  const queue = new Queue('apply', {
    connection: client,
    prefix: runtime.store.db.partitions[0].queuePrefix,
  });
  defer(() => queue.close());
  return queue;
}

const hasEnded = ({ task }, taskId) => until(async () => (await task(taskId))?.state === 'completed');

test.each(['proto-max-bulk-len', 'client-query-buffer-limit'])(
  'a write over %s is set aside with its stack, and can be retried once that is raised',
  async (limit) => {
    const redis = await startRedis(`--${limit}`, '1mb');
    const service = await startInbox({ redis: redis.url, partitions: 1, roles: ['ingest'] });
    for (const taskId of ['large', 'larger'])
      await post(service.webhook, status(taskId, 'completed', { text: 'x'.repeat(600_000) }));
    await post(service.webhook, status('small', 'completed'));
    await service.inbox.startWorkers();

    await hasEnded(service, 'small');
    const queue = queueOf(service, redis);
    await eventually(async () => expect(await queue.getFailedCount()).toBe(2));
    const fault = expect.stringMatching(new RegExp(`${limit}[^]*\\n +at `));
    expect(service.logs).toContainEqual(expect.objectContaining({ taskId: 'large', stack: fault }));
    const failed = await queue.getFailed();
    expect(failed.map(({ stacktrace }) => stacktrace)).toEqual([[fault], [fault]]);

    await redis.client.config('SET', limit, '100mb');
    for (const job of failed) await job.retry();
    for (const taskId of ['large', 'larger']) await hasEnded(service, taskId);
  },
);

test('a push that Redis can never take is too large, and no outage', async () => {
  const { url } = await startRedis('--proto-max-bulk-len', '1mb');
  const { webhook } = await startInbox({ redis: url });
  const body = status('t', 'working', { text: 'x'.repeat(2_000_000) });
  await eventually(async () =>
    expect((await post(webhook, body)).body).toMatchObject({
      code: 'too_large',
      detail: expect.stringContaining('proto-max-bulk-len'),
    }),
  );
});

test('an error that is not known to pass fails one push, and is logged with where it was thrown', async () => {
  const service = await startInbox({ partitions: 1 });
  const { db, subjects } = service.runtime.store;
  const commit = subjects.commit.bind(subjects);
  subjects.commit = (keys, commits) =>
    commits.some(({ stored }) => stored.subject === 'a:odd')
      ? db.use(async function oddCall(redis) {
          await redis.eval("return redis.error_reply('NOVEL trouble')", 1, keys.base);
        })
      : commit(keys, commits);
  await post(service.webhook, status('odd', 'completed'));
  await post(service.webhook, status('next', 'completed'));
  await hasEnded(service, 'next');
  expect(service.logs).toContainEqual(
    expect.objectContaining({ taskId: 'odd', stack: expect.stringMatching(/NOVEL trouble[^]*\n +at /) }),
  );
});

test.each([
  ['takes no writes for want of replicas', ['CONFIG', 'SET', 'min-replicas-to-write'], '1', '0'],
  ['has taken a right away', ['ACL', 'SETUSER', 'default'], '-hincrby', '+hincrby'],
])('a Redis that %s is waited for', async (_, command, on, off) => {
  const { url, client } = await startRedis();
  const { db } = (await startInbox({ redis: url, roles: [] })).runtime.store;
  const write = () => db.write(db.registry, [['HINCRBY', `${db.registry.base}test`, 'count', 1]]);
  await client.call(...command, on);
  await expect(write()).rejects.toMatchObject({ code: 'redis_unavailable' });
  await client.call(...command, off);
  expect(await write()).toBe(true);
});

test("a loop's unforeseen error is logged with its stack", async () => {
  const { runtime, logs } = await startInbox();
  runtime.store.schedule.dueFetches = async function brokenLook() {
    throw new TypeError('A bug');
  };
  runtime.runner.pollAll();
  const line = await until(() => logs.find(({ error }) => error === 'A bug'));
  expect(line.stack).toContain('brokenLook');
});

test('startWorkers rejects, like any call, once Redis has turned out to be one that cannot be used', async () => {
  const redis = await startRedis('--appendfsync', 'always');
  const options = await freshOptions({ redis: redis.url });
  await redis.client.hset(`${options.keyPrefix}:{registry}:meta`, 'format', 99);
  await redis.kill();
  const errors = [];
  const logger = { debug() {}, info() {}, warn() {}, error: (_, message) => errors.push(message) };
  const inbox = await connect({ ...options, logger });
  await inbox.startWorkers();
  await redis.start();
  await until(() => errors.includes('The workers cannot start'));
  await expect(inbox.startWorkers()).rejects.toMatchObject({ code: 'unsupported_format' });
  await expect(inbox.agents.list()).rejects.toMatchObject({ code: 'unsupported_format' });
});

test('startWorkers rejects on an inbox that is closed', async () => {
  const inbox = await connect(await freshOptions());
  await inbox.close();
  await expect(inbox.startWorkers()).rejects.toMatchObject({ code: 'closed' });
});
