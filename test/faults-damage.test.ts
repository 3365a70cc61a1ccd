import { expect, test } from '@jest/globals';
import { Queue } from 'bullmq';
import { defer } from './support/cleanup.js';
import { post, startInbox } from './support/inbox.js';
import { status } from './support/pushes.js';
import { startRedis } from './support/redis.js';
import { eventually, until } from './support/until.js';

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
