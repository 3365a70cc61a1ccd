import { expect, test } from '@jest/globals';
import { taskSubject } from '../../../src/tasks/arrival.js';
import { post } from '../../support/inbox.js';
import { asListed } from '../../support/listed.js';
import { artifact, chunk, said, snapshot, status, textsOf } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { folderArchive, startPacker } from '../../support/storage.js';
import { eventually, until } from '../../support/until.js';
import fc from 'fast-check';

const text = fc.constantFrom(
  'a',
  'b',
  'é "\u0000" 😀',
  '',
  ...['', '😀', '😁 more'].map((end) => 'long '.repeat(20) + end),
);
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

test('every read, late push, replay and erasure gives the same on a live, a packed and an archived task', async () => {
  const archive = folderArchive();
  const services = [await startPacker(), await startPacker(), await startPacker(archive.options)];
  const [live, ...packing] = services;
  const handled = new Map(services.map(({ inbox }) => [inbox, []]));
  for (const [inbox, events] of handled)
    await inbox.subscribe('app', { '*': (event) => void events.push(event) });
  const caughtUp = (inbox) =>
    until(async () => {
      const { replays, backlog } = await inbox.subscribers.get('app');
      return !replays && !backlog;
    });
  const expectSame = async (read) => {
    const values = await Promise.all(services.map(read));
    const [first, ...others] = values.map((value) =>
      JSON.stringify(value, (name, field) => (/^(id|webhookId|at|.*At)$/.test(name) ? undefined : field)),
    );
    expect(others).toEqual([first, first]);
    return values;
  };
  const packEach = (taskId, [, ...before]) =>
    Promise.all(
      packing.map(async ({ readAll, pack }, index) => {
        await pack(taskId);
        expect(await readAll(taskId)).toEqual(before[index]);
      }),
    );
  for (const [index, [early, late]] of fc
    .sample(fc.tuple(pushes, pushes), { seed: 14, numRuns: 15 })
    .entries()) {
    const taskId = `t${index}`;
    const ref = { agent: 'a', taskId };
    // A failed task has no timer for late parts, so all stand still between pushes.
    for (const body of [...early.map((make) => make(taskId)), status(taskId, 'failed')])
      await expectSame(({ push, inbox }) => push(body).finally(() => caughtUp(inbox)));
    let read = await expectSame(({ readAll }) => readAll(taskId));
    for (const make of [...late, early[0]]) {
      await packEach(taskId, read);
      await expectSame(({ push, inbox }) => push(make(taskId)).finally(() => caughtUp(inbox)));
      read = await expectSame(({ readAll }) => readAll(taskId));
    }
    await packEach(taskId, read);
    await expectSame(async ({ inbox, events }) => {
      handled.get(inbox).length = 0;
      await inbox.subscribers.replay('app', { since: '2020-01-01' });
      await caughtUp(inbox);
      expect(asListed(handled.get(inbox))).toEqual(await events(taskId));
      return handled.get(inbox);
    });
    await expectSame(({ inbox }) => inbox.tasks.delete(ref));
    await expectSame(async ({ push, task }) => [await push(early[0](taskId)), await task(taskId)]);
    expect(await live.task(taskId)).toBeUndefined();
  }
  await eventually(() => expect(archive.objects()).toEqual([]));
  for (const { inbox } of services)
    expect((await inbox.overview()).storage).toEqual({
      liveBytes: 0,
      packedBytes: 0,
      archivedBytes: 0,
      warnings: [],
    });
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
  const { subjects, packs } = runtime.store;
  await push(status('t', 'failed'));
  const stored = await subjects.read(taskSubject('a', 't'));
  await push(artifact('t', 'late'));
  expect(await packs.pack(stored, Infinity)).toBe('conflict');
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
  const { packs, subjects } = runtime.store;
  const stored = await subjects.read(taskSubject('a', 't'));
  await expect(packs.unpack(stored)).rejects.toThrow('OOM');
  expect(await redis.client.keys('*:staged:*')).toEqual([]);
  expect(textsOf(await task('t')).out).toHaveLength(10_000_000);

  await limitTo(100_000_000);
  await packs.unpack(stored);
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
