import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { packResting } from '../../../src/retention/pack.js';
import { taskSubject } from '../../../src/tasks/arrival.js';
import { all, post, startInbox } from '../../support/inbox.js';
import { artifact, chunk, said, snapshot, status, textsOf } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { eventually, until } from '../../support/until.js';

/** An inbox that packs only when the test says so. */
async function startPacker(options = {}) {
  const service = await startInbox({ packAfterMs: 3_600_000, ...options });
  const { runtime, inbox } = service;
  const faults = [];
  const isPacked = async (taskId) => (await runtime.store.subjects.read(taskSubject('a', taskId))).packed;
  const packAll = () =>
    packResting({ ...runtime, settings: { packAfterMs: 0 } }, (error) => void faults.push(error));
  const pack = (taskId) => until(async () => (await packAll(), isPacked(taskId)));
  const readAll = async (taskId) => ({
    task: await service.task(taskId),
    bare: await inbox.tasks.get({ agent: 'a', taskId }, { content: false }),
    events: await all((cursor) => inbox.tasks.events({ agent: 'a', taskId }, { cursor, limit: 3 })),
    log: (await inbox.notifications.list({ agent: 'a', taskId })).items,
    listed: (await inbox.tasks.list({ search: taskId })).items,
  });
  return { ...service, faults, isPacked, packAll, pack, readAll };
}

const text = fc.constantFrom('a', 'b', 'é "\u0000" 😀', '');
const artifactId = fc.constantFrom('out', 'two words:{x}');
const pushes = fc.array(
  fc.oneof(
    fc.tuple(text, artifactId, fc.boolean()).map(
      ([words, id, lastChunk]) =>
        (taskId) =>
          chunk(taskId, words, { artifactId: id, lastChunk }),
    ),
    fc.tuple(text, artifactId).map(
      ([words, id]) =>
        (taskId) =>
          artifact(taskId, words, { artifactId: id }),
    ),
    fc.tuple(fc.constantFrom('working', 'input-required'), fc.nat(3)).map(
      ([state, second]) =>
        (taskId) =>
          status(taskId, state, { second }),
    ),
    text.map(
      (words) => (taskId) =>
        snapshot(taskId, 'working', { artifacts: { out: [words] }, history: [said('Go', 'h')] }),
    ),
    text.map((words) => (taskId) => ({ message: { ...said('Note', `m${words.length}`), taskId } })),
  ),
  { minLength: 1, maxLength: 6 },
);

test('every read and every late push gives the same on a packed task as on a live one', async () => {
  const [live, packing] = [await startPacker(), await startPacker()];
  const comparable = (value) =>
    JSON.stringify(value, (name, field) => (/^(id|webhookId|at|.*At)$/.test(name) ? undefined : field));
  for (const [index, [early, late]] of fc
    .sample(fc.tuple(pushes, pushes), { seed: 14, numRuns: 15 })
    .entries()) {
    const taskId = `t${index}`;
    const pushBoth = (body) => Promise.all([live.push(body), packing.push(body)]);
    // A failed task has no timer for late parts, so both stand still between pushes.
    for (const body of [...early.map((make) => make(taskId)), status(taskId, 'failed')]) await pushBoth(body);
    for (const make of [...late, early[0]]) {
      const before = await packing.readAll(taskId);
      await packing.pack(taskId);
      expect(await packing.readAll(taskId)).toEqual(before);
      await pushBoth(make(taskId));
      expect(comparable(await packing.readAll(taskId))).toBe(comparable(await live.readAll(taskId)));
    }
  }
});

test('workers pack by themselves, reads stay whole while late pushes come, and those reach a subscriber', async () => {
  const { inbox, push, task, events, isPacked } = await startPacker({ packAfterMs: 0 });
  const notes = [];
  await inbox.subscribe('app', { 'message.received': ({ message }) => void notes.push(message.messageId) });
  const large = ['x', 'y', 'z'].map((letter) => letter.repeat(700_000));
  for (const piece of large) await push(chunk('t', piece));
  await push(status('t', 'completed'));
  for (const messageId of ['m1', 'm2', 'm3']) {
    for (let packed = false; !packed; packed = await isPacked('t')) {
      expect(textsOf(await task('t')).out === large.join('')).toBe(true);
      expect((await events('t')).length).toBeGreaterThanOrEqual(5);
    }
    await push({ message: { ...said('Note', messageId), taskId: 't' } });
  }
  await eventually(() => expect(notes).toEqual(['m1', 'm2', 'm3']));
});

test('a task stays live while it is open, owed or a dead letter', async () => {
  const { inbox, push, pack, isPacked } = await startPacker();
  let isBroken = true;
  const handle = ({ taskId }) => isBroken && taskId === 'dead' && Promise.reject(new Error('No'));
  await inbox.subscribe('app', { 'task.completed': handle }, { retry: { attempts: 1 } });
  await push(status('open', 'working'));
  for (const taskId of ['dead', 'free']) await push(status(taskId, 'completed'));
  await until(
    async () =>
      (await inbox.deadLetters.list()).items.length === 1 &&
      (await inbox.subscribers.get('app')).backlog === 0,
  );
  await inbox.subscribers.pause('app');
  await push(status('owed', 'completed'));
  await pack('free');
  expect(await Promise.all(['open', 'dead', 'owed'].map(isPacked))).toEqual([false, false, false]);
  isBroken = false;
  await inbox.deadLetters.replay();
  await inbox.subscribers.resume('app');
  for (const taskId of ['dead', 'owed']) await pack(taskId);
});

test('a push that comes while a task is being packed is not lost', async () => {
  const { runtime, push, task } = await startPacker();
  const { subjects } = runtime.store;
  await push(status('t', 'failed'));
  const stored = await subjects.read(taskSubject('a', 't'));
  await push(artifact('t', 'late'));
  expect(await subjects.packs.pack(stored, Infinity)).toBe('conflict');
  expect(textsOf(await task('t'))).toEqual({ out: 'late' });
});

test('an unpacking that finds no room leaves the pack whole and nothing behind, and a huge task is not packed', async () => {
  const redis = await startRedis();
  const { runtime, push, pack, packAll, task, isPacked } = await startPacker({ redis: redis.url });
  const limitTo = async (freeBytes) =>
    redis.client.config(
      'SET',
      'maxmemory',
      Number(/used_memory:(\d+)/.exec(await redis.client.info('memory'))[1]) + freeBytes,
    );
  for (let index = 0; index < 20; index += 1) await push(chunk('t', 'x'.repeat(500_000)));
  await push(status('t', 'failed'));
  await pack('t');
  await limitTo(6_000_000);
  const { packs } = runtime.store.subjects;
  await expect(packs.unpack(taskSubject('a', 't'))).rejects.toThrow('OOM');
  expect(await redis.client.keys('*:staged:*')).toEqual([]);
  expect(textsOf(await task('t')).out).toHaveLength(10_000_000);

  await limitTo(100_000_000);
  await packs.unpack(taskSubject('a', 't'));
  await push(status('small', 'failed'));
  await pack('small');
  await until(async () => (await packAll(), (await redis.client.keys('*:resting')).length === 0));
  expect(await isPacked('t')).toBe(false);
});

test('a full Redis can still be packed, a damaged pack fails its own task alone, and erasing leaves nothing', async () => {
  const redis = await startRedis();
  const { inbox, push, pack, task, webhook } = await startPacker({ redis: redis.url });
  for (const taskId of ['bad', 'good'])
    await push(snapshot(taskId, 'completed', { artifacts: { out: ['PRIVATE'] } }));
  await redis.client.config('SET', 'maxmemory', '1');
  for (const taskId of ['bad', 'good']) await pack(taskId);
  await redis.client.config('SET', 'maxmemory', '0');

  await redis.client.hset((await redis.client.keys('*:head:*bad'))[0], 'pack', 'garbage');
  await expect(task('bad')).rejects.toMatchObject({
    code: 'internal',
    message: expect.stringContaining('damaged'),
  });
  const { body } = await post(webhook, status('bad', 'completed'));
  await eventually(async () =>
    expect((await inbox.notifications.list()).items[0]).toMatchObject({
      id: body.receiptId,
      verdict: 'error',
    }),
  );
  expect(textsOf(await task('good'))).toEqual({ out: 'PRIVATE' });

  for (const taskId of ['bad', 'good']) await inbox.tasks.delete({ agent: 'a', taskId });
  const heads = await redis.client.keys('*:head:*');
  expect(await Promise.all(heads.map((key) => redis.client.hkeys(key)))).toEqual([['version'], ['version']]);
  expect(await dump(redis.client)).not.toContain('PRIVATE');
});
