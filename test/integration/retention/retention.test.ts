import { describe, expect, test } from '@jest/globals';
import { Queue } from 'bullmq';
import { parseUpdate } from '../../../src/protocol/parse.js';
import { newArrival } from '../../../src/tasks/arrival.js';
import { startAgent } from '../../support/agents.js';
import { defer } from '../../support/cleanup.js';
import { freePort } from '../../support/http.js';
import { post, startInbox, withAgent } from '../../support/inbox.js';
import { artifact, chunk, said, snapshot, status } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { eventually, until } from '../../support/until.js';

const ONE_SECOND = 1 / 86_400;

/** A fixed few for each partition: counters, capped logs and BullMQ's own. `push-proofs` has one entry for each agent. */
const FIXED =
  /:(counters|activity|feed|notifications|due-agents|push-proofs|audit:tasks|chore:upkeep|apply:(id|meta|events|marker|stalled-check))$/;

/** Each other key with its size. */
async function inventory(client) {
  const sizeOf = async (key) =>
    client.call({ hash: 'hlen', zset: 'zcard' }[await client.type(key)] ?? 'exists', key);
  const keys = (await client.keys('*')).filter((key) => !FIXED.test(key)).sort();
  return Promise.all(keys.map(async (key) => [key, await sizeOf(key)]));
}

test('after 1,000 tasks end and their retention passes, Redis holds the keys that it held before', async () => {
  const redis = await startRedis();
  const { inbox, webhook } = await withAgent(
    await startAgent(),
    {},
    { redis: redis.url, retentionDays: 8 * ONE_SECOND, speed: 4 },
  );
  await inbox.agents.set('gone', { url: `http://127.0.0.1:${await freePort()}` });
  let ended = 0;
  await inbox.subscribe('app', {
    'task.input-required': (event) => inbox.reply(event, 'Paris'),
    'task.completed': () => (ended += 1),
  });
  await until(async () => (await inbox.overview()).queue.jobs === 0);
  const before = await inventory(redis.client);

  for (let index = 0; index < 20; index += 1) {
    await inbox.send('live', index % 2 ? 'ask' : 'chunks', {
      labels: { index: String(index) },
      deadlineMs: 3_600_000,
    });
  }
  await inbox.send('live', 'direct');
  await inbox.send('gone', 'Hi').catch(() => {});
  await post(webhook, { message: said('Hello', 'm') });
  const bound = await inbox.webhooks.create('a');
  for (const id of ['bound', 'quarantined']) await post(bound, status(id, 'failed'));
  for (let start = 0; start < 980; start += 20) {
    const ids = Array.from({ length: 20 }, (_, index) => `t${start + index}`);
    await Promise.all(
      ids.map((id) =>
        post(webhook, snapshot(id, 'completed', { contextId: id, artifacts: { out: ['a', 'b'] } })),
      ),
    );
  }

  await until(() => ended === 1000);
  // An inventory of thousands of keys is too costly to poll with.
  await until(async () => (await redis.client.dbsize()) < 200);
  await eventually(async () => expect(await inventory(redis.client)).toEqual(before));
  expect((await redis.client.keys('*')).filter((key) => FIXED.test(key)).length).toBeLessThanOrEqual(
    2 * 10 + 4,
  );
}, 180_000);

test('retention spares a task that is open, owed to a subscriber or a dead letter', async () => {
  const { inbox, push, task } = await startInbox({ retentionDays: ONE_SECOND / 5, partitions: 1 });
  const handler = ({ taskId }) =>
    (taskId === 'dead' || taskId === 'owed') &&
    Promise.reject(Object.assign(new Error('no'), taskId === 'dead' && { code: 'non_retryable' }));
  await inbox.subscribe('app', { '*': handler }, { retry: { delayMs: 3_600_000 } });
  await push(status('open', 'working'));
  for (const id of ['owed', 'dead', 'plain']) await push(status(id, 'completed'));
  const remaining = async () => (await inbox.tasks.list()).items.map(({ taskId }) => taskId).sort();

  await until(async () => !(await task('plain')));
  expect(await remaining()).toEqual(['dead', 'open', 'owed']);
  await inbox.deadLetters.discard({ subscriber: 'app' });
  await eventually(async () => expect(await remaining()).toEqual(['open', 'owed']));
  await inbox.subscribers.delete('app');
  await eventually(async () => expect(await remaining()).toEqual(['open']));
});

test('after erasing a task no key holds its content, and a late push does not bring it back', async () => {
  const redis = await startRedis();
  const { inbox, agent, push } = await withAgent(await startAgent(), {}, { redis: redis.url });
  const fail = () => Promise.reject(new Error('Cannot store PRIVATE'));
  await inbox.subscribe('dies', { '*': fail }, { retry: { attempts: 1 } });
  await inbox.subscribe('retries', { '*': fail }, { retry: { delayMs: 3_600_000 } });
  const sent = await inbox.send('live', 'ask PRIVATE', { data: 'PRIVATE', labels: { PRIVATE: 'PRIVATE' } });
  await inbox.waitFor(sent);
  const again = await inbox.waitFor(await inbox.reply(sent, 'PRIVATE'));
  await inbox.waitFor(await inbox.reply(again, 'PRIVATE too'));
  const anyTask = await inbox.webhooks.create('live', { scope: 'agent' });
  await push(artifact(sent.taskId, 'PRIVATE', { contextId: 'foreign' }), anyTask);
  await until(async () => (await inbox.subscribers.get('dies')).backlog === 0);
  await inbox.subscribers.pause('dies');
  await inbox.deadLetters.replay({ ids: [(await inbox.deadLetters.list()).items[0].id] });
  expect(await dump(redis.client)).toContain('PRIVATE');

  await inbox.tasks.delete(sent);
  expect(await push(chunk(sent.taskId, 'PRIVATE'), anyTask)).toMatchObject({
    verdict: 'stale',
    reason: 'the task was erased',
  });
  const own = agent.calls.find(({ body }) => body?.method === 'SendMessage').body.params.configuration
    .taskPushNotificationConfig;
  expect((await post(own, status(sent.taskId, 'working'))).status).toBe(401);
  await expect(inbox.sync(sent)).rejects.toMatchObject({ code: 'not_found' });

  await eventually(async () => expect(await dump(redis.client)).not.toContain('PRIVATE'));
  expect([await inbox.tasks.get(sent), await inbox.requests.get('live', sent.rpcId)]).toEqual([
    undefined,
    undefined,
  ]);
  expect(await inbox.overview()).toMatchObject({ backlog: 0, deadLetters: 0 });
  const left = await redis.client.keys(`*${sent.taskId}*`);
  expect(left).toHaveLength(1);
  expect(await redis.client.pttl(left[0])).toBeGreaterThan(0);
});

describe('one bad notification', () => {
  test.each(
    [
      ['a record that is not JSON', (client, base) => client.hset(`${base}head:a:bad`, 'head', '{')],
      ['a key of the wrong type', (client, base) => client.set(`${base}events:a:bad`, 'x')],
      ['an item that no version wrote', () => {}, { update: { kind: 'artifact', taskId: 'bad' } }],
    ].map(([name, damage, fields]) => ({ name, damage, fields })),
  )('blocks neither its batch nor its partition: $name', async ({ damage, fields }) => {
    const redis = await startRedis();
    const { inbox, options, task, push } = await startInbox({ redis: redis.url, partitions: 1 });
    const queue = new Queue('apply', { connection: redis.client, prefix: `${options.keyPrefix}:{p0}` });
    defer(() => queue.close());
    await damage(redis.client, `${options.keyPrefix}:{p0}:`);

    const arrivals = ['before', 'bad', 'after'].map((id) =>
      newArrival('a', 'push', parseUpdate(chunk(id, 'x'))),
    );
    Object.assign(arrivals[1], fields);
    await queue.add('arrivals', { arrivals });
    await push(status('later', 'working'));

    for (const id of ['before', 'after'])
      expect((await task(id)).artifacts[0].parts).toEqual([{ text: 'x' }]);
    expect((await inbox.notifications.list({ verdict: 'error' })).items).toMatchObject([
      { id: arrivals[1].id },
    ]);
    expect((await queue.getFailed()).map(({ data }) => data.arrivals.map(({ id }) => id))).toEqual([
      [arrivals[1].id],
    ]);
  });
});

test('a task whose record is damaged can still be erased', async () => {
  const redis = await startRedis();
  const { inbox, options, push, task } = await startInbox({ redis: redis.url, partitions: 1 });
  await push(artifact('t', 'PRIVATE'));
  await redis.client.hset(`${options.keyPrefix}:{p0}:head:a:t`, 'head', '{');
  await expect(task('t')).rejects.toThrow('damaged');
  await inbox.tasks.delete({ agent: 'a', taskId: 't' });
  expect(await dump(redis.client)).not.toContain('PRIVATE');
  expect((await inbox.tasks.list()).items).toEqual([]);
});
