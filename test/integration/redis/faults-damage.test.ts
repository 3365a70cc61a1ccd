import { expect, test } from '@jest/globals';
import { Queue } from 'bullmq';
import { defer } from '../../support/cleanup.js';
import { moveClock } from '../../support/clock.js';
import { post, startInbox } from '../../support/inbox.js';
import { artifact, chunk, status, textsOf, typesOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { eventually, until } from '../../support/until.js';

test.each([
  ['an edited record', (client, key) => client.hset(key, 'head', '{not json')],
  ['a key of the wrong type', (client, key) => client.set(key, 'text')],
])('%s fails only its own task, whose push can be retried after a repair', async (_, damage) => {
  const { url, client } = await startRedis();
  const { runtime, webhook, push, task, api, logs } = await startInbox({ redis: url });
  await push(status('hurt', 'working'));
  const keys = runtime.store.db.partitionFor('a:hurt');
  const key = keys.head('a:hurt');
  await client.copy(key, 'backup');
  await damage(client, key);
  // A worker that remembers the record would write it anew.
  runtime.store.subjects.recent.get = () => undefined;

  const others = Array.from({ length: 12 }, (_, index) => `${index}-other`);
  const [refused] = await Promise.all([
    push(status('hurt', 'completed')),
    ...others.map((taskId) => post(webhook, status(taskId, 'completed'))),
  ]);
  expect(refused).toMatchObject({ verdict: 'error', reason: expect.stringContaining('damaged') });
  expect(logs).toContainEqual(expect.objectContaining({ msg: 'Could not apply a push', taskId: 'hurt' }));
  expect(await api('get', '/v1/agents/a/tasks/hurt')).toMatchObject({
    status: 500,
    body: { code: 'internal' },
  });
  for (const taskId of others)
    await eventually(async () => expect((await task(taskId)).state).toBe('completed'));

  await client.rename('backup', key);
  const queue = new Queue('apply', { connection: client, prefix: keys.queuePrefix });
  defer(() => queue.close());
  await (await until(async () => (await queue.getFailed())[0])).retry();
  await eventually(async () => expect((await task('hurt')).state).toBe('completed'));
});

async function withRedis(options?) {
  const redis = await startRedis();
  const service = await startInbox({ redis: redis.url, partitions: 1, ...options });
  const events = [];
  await service.inbox.subscribe('app', { '*': (event) => events.push(event) });
  return {
    ...service,
    ...redis,
    url: service.url,
    handled: events,
    keys: service.runtime.store.db.partitions[0],
  };
}

test.each(['events', 'seen'])(
  'a commit that meets a damaged %s key writes nothing, so a retry doubles nothing',
  async (kind) => {
    const { client, keys, push, task, runtime } = await withRedis();
    await push(artifact('t', 'A'));
    const { subjects } = runtime.store;
    const commit = subjects.commit.bind(subjects);
    subjects.commit = async (...args) => {
      subjects.commit = commit;
      await client.multi().rename(keys[kind]('a:t'), 'backup').set(keys[kind]('a:t'), 'text').exec();
      return commit(...args);
    };
    expect((await push(chunk('t', 'B'))).verdict).toBe('error');

    await client.rename('backup', keys[kind]('a:t'));
    const queue = new Queue('apply', { connection: client, prefix: keys.queuePrefix });
    defer(() => queue.close());
    await (await until(async () => (await queue.getFailed())[0])).retry();
    await until(async () => (await push(status('t', 'completed'))).verdict === 'applied');
    expect(textsOf(await task('t'))).toEqual({ out: 'AB' });
  },
);

test("a subscriber's damaged due times are named in the log, and its events come after the repair", async () => {
  const { client, keys, push, handled, logs } = await withRedis();
  await client.set(keys.owed('app'), 'text');
  expect((await push(status('t', 'working'))).verdict).toBe('applied');
  await until(() => logs.some(({ error }) => error?.includes(keys.owed('app'))));
  expect(JSON.stringify(logs)).not.toContain('unavailable');
  await client.del(keys.owed('app'));
  await until(() => handled.length === 1);
});

test('an event whose dead letter cannot be stored stays owed', async () => {
  const { client, keys, push, inbox, logs, options } = await withRedis({ speed: 1 });
  await inbox.subscribe(
    'failing',
    { '*': () => Promise.reject(new Error('no')) },
    { retry: { attempts: 1 } },
  );
  await client.set(keys.dead(), 'text');
  await push(status('t', 'working'));
  await until(() => logs.some(({ error }) => error?.includes(keys.dead())));
  await client.del(keys.dead());
  await moveClock(options);
  await eventually(async () => expect((await inbox.deadLetters.list()).items).toHaveLength(1));
});

test('after FLUSHALL the loss is logged, and running handlers get what comes next', async () => {
  const { client, inbox, handled, logs } = await withRedis();
  await client.flushall();
  await inbox.agents.set('a');
  await post(await inbox.webhooks.create('a'), status('t', 'completed'));
  await eventually(() => expect(typesOf(handled)).toEqual(['task.completed']));
  await until(() => logs.some(({ level, msg }) => level === 'error' && msg.includes('has lost')));
});

test('handlers whose subscriber is deleted are told so', async () => {
  const { inbox, logs } = await withRedis();
  await inbox.subscribers.delete('app');
  await eventually(() =>
    expect(logs).toContainEqual(expect.objectContaining({ level: 'warn', subscriber: 'app' })),
  );
});

test('after a restore, another question does not get the id of one that was lost', async () => {
  const { client, keys, push, events } = await withRedis();
  await push(status('t', 'working', { second: 1 }));
  const own = ['head', 'seen', 'events'].map((kind) => keys[kind]('a:t'));
  for (const key of own) await client.copy(key, `backup:${key}`);
  const ids = [];
  for (const question of [
    { second: 2, text: 'Pay 400?' },
    { second: 3, text: 'Pay 40,000?' },
    {},
    {},
    { second: 2, text: 'Pay 400?' },
  ]) {
    for (const key of own) await client.copy(`backup:${key}`, key, 'REPLACE');
    await push(status('t', 'input-required', question));
    ids.push((await events('t'))[1].id);
  }
  expect([new Set(ids).size, ids[4]]).toEqual([4, ids[0]]);
});

test('a paused subscriber keeps from retention only the tasks whose events it wants', async () => {
  const { inbox, push, task } = await startInbox({ retentionDays: 0.2 / 86_400 });
  await inbox.subscribe('app', { 'task.failed': () => {} });
  await inbox.subscribers.pause('app');
  await push(status('wanted', 'failed'));
  await push(status('unwanted', 'completed'));
  await until(async () => !(await task('unwanted')));
  expect([(await task('wanted')).state, (await inbox.subscribers.get('app')).backlog]).toEqual(['failed', 1]);
});

test('a commit that fails half way still owes the events that it has written', async () => {
  const { runtime, webhook, handled, inbox } = await withRedis({ roles: ['ingest'] });
  const { subjects } = runtime.store;
  const commit = subjects.commit.bind(subjects);
  subjects.commit = (keys, commits, offers) => {
    const odd = commits.find(({ stored }) => stored.subject === 'a:odd');
    // Redis refuses this as the score of a due time.
    if (odd) odd.change.head.task.timerAt = 'never';
    return commit(keys, commits, offers);
  };
  for (const taskId of ['before', 'odd']) await post(webhook, status(taskId, 'working'));
  await inbox.startWorkers();
  await eventually(() => expect(handled.map(({ taskId }) => taskId).sort()).toEqual(['before', 'odd']));
});

test('a damaged task in a batch of many commits fails alone, and every other event comes once', async () => {
  const { url, client } = await startRedis();
  const { inbox, runtime, webhook } = await startInbox({ redis: url, partitions: 1, roles: ['ingest'] });
  const handled = [];
  await inbox.subscribe('app', { '*': ({ taskId, seq }) => handled.push(`${taskId} ${seq}`) });
  const tasks = Array.from({ length: 200 }, (_, index) => `t${index}`);
  await client.set(runtime.store.db.partitions[0].events('a:t60'), 'text');
  for (const state of ['working', 'completed'])
    await Promise.all(tasks.map((taskId) => post(webhook, status(taskId, state))));
  await inbox.startWorkers();

  const expected = tasks.filter((id) => id !== 't60').flatMap((id) => [`${id} 1`, `${id} 2`]);
  await until(
    async () => handled.length >= expected.length && (await inbox.subscribers.get('app')).backlog === 0,
  );
  expect(handled.toSorted()).toEqual(expected.toSorted());
});
