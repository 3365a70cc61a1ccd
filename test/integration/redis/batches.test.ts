import { expect, test } from '@jest/globals';
import { all, post, startInbox } from '../../support/inbox.js';
import { chunk, snapshot, status, textsOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';

import { inLanes, until } from '../../support/until.js';

test('the log of pushes gives each once, over pages that end inside a batch', async () => {
  const { inbox, webhook } = await startInbox({ roles: ['ingest'] });
  const answers = await inLanes(350, (index) => post(webhook, status(`t${index}`, 'working')));
  await inbox.startWorkers();
  await until(async () => (await inbox.counts()).tasks.open === 350);

  const logged = await all((cursor) => inbox.notifications.list({ limit: 7, cursor }));
  expect(logged.map(({ id }) => id).sort()).toEqual(answers.map(({ body }) => body.receiptId).sort());
});

test('the feed keeps its last 10,000 events, and does not grow beyond about twice that', async () => {
  const { push, runtime } = await startInbox({ partitions: 1 });
  const artifacts = Object.fromEntries(Array.from({ length: 999 }, (_, index) => [`a${index}`, ['x']]));
  for (let index = 0; index < 35; index += 1) await push(snapshot(`t${index}`, 'working', { artifacts }));

  const reads = [await runtime.store.feed.after(['0-0'])];
  while (reads.at(-1).hasMore)
    reads.push(await runtime.store.feed.after(reads.at(-1).entries.at(-1).position));
  const kept = reads.flatMap(({ entries }) => entries.map(({ subject, seq }) => `${subject}#${seq}`));
  expect(reads.map(({ gap }) => gap)).toEqual(reads.map((_, index) => index === 0));
  expect(new Set(kept).size).toBe(kept.length);
  expect(kept.length).toBeGreaterThanOrEqual(10_000);
  expect(kept.length).toBeLessThanOrEqual(21_000);
});

test('a worker that remembers a task does not overwrite what has happened to it since', async () => {
  const { inbox, push, task, runtime } = await startInbox();
  const { recent } = runtime.store.subjects;
  await push(chunk('t', 'a'));
  const remembered = await until(() => recent.get({ subject: 'a:t', artifacts: 'all' }));
  await inbox.tasks.update({ agent: 'a', taskId: 't' }, { labels: { kept: 'yes' } });
  await push(chunk('t', 'b'));
  // As if another worker had applied those two.
  recent.get = () => remembered;

  await push(chunk('t', 'c'));
  const record = await task('t');
  expect([textsOf(record), record.labels]).toEqual([{ out: 'abc' }, { kept: 'yes' }]);
});

test('a worker that remembers a task does not bring it back once it is erased', async () => {
  const { inbox, push, task } = await startInbox();
  await push(chunk('t', 'a'));
  await inbox.tasks.delete({ agent: 'a', taskId: 't' });
  expect(await push(chunk('t', 'b'))).toMatchObject({ verdict: 'stale', reason: 'the task was erased' });
  expect(await task('t')).toBeUndefined();
});

async function withOwnRedis() {
  const { url, client } = await startRedis();
  const service = await startInbox({ redis: url, partitions: 1 });
  const queue = `${service.runtime.store.db.partitions[0].queuePrefix}:apply:`;
  return { ...service, client, queue };
}

test('a worker takes the jobs that follow its own straight from the queue, and leaves no content in them', async () => {
  const { push, client, queue, runtime } = await withOwnRedis();
  for (let index = 0; index < 10; index += 1) await push(chunk('t', `secret ${index}`));
  await until(() => runtime.store.queues.countIfDrained());
  expect(await runtime.store.queues.weight()).toBe(0);
  const jobs = await Promise.all((await client.keys(`${queue}*[0-9]`)).map((key) => client.hgetall(key)));
  expect(JSON.stringify(jobs)).not.toContain('secret');
  const activated = (await client.xrange(`${queue}events`, '-', '+')).filter(
    ([, [, event]]) => event === 'active',
  );
  expect(activated.length).toBeLessThan(10);
});

test('a job that is too large for a batch keeps its place among those that follow', async () => {
  const { push, webhook, task } = await withOwnRedis();
  const large = 'b'.repeat(2_000_000);
  await push(chunk('t', 'a'));
  await post(webhook, chunk('t', large));
  await push(chunk('t', 'c'));
  expect(textsOf(await task('t')).out === `a${large}c`).toBe(true);
});
