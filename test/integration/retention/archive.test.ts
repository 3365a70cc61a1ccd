import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { DeleteObjectCommand } from '@aws-sdk/client-s3';
import { expect, test } from '@jest/globals';
import { TIMINGS } from '../../../src/scheduling/timings.js';
import { taskSubject } from '../../../src/tasks/arrival.js';
import { hurry, moveClock, shorten } from '../../support/clock.js';
import { record } from '../../support/http.js';
import { connect, post } from '../../support/inbox.js';
import { chunk, snapshot, status, textsOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { folderArchive, hasSeaweed, s3Archive, startPacker } from '../../support/storage.js';
import { eventually, until } from '../../support/until.js';

const ended = (taskId, text = taskId) => snapshot(taskId, 'failed', { artifacts: { out: [text] } });
const ref = (taskId) => ({ agent: 'a', taskId });

if (!hasSeaweed && !process.env.CI) console.warn("SeaweedFS's weed is not on PATH, so S3 is not tested.");
const testWithSeaweed = hasSeaweed || process.env.CI ? test : test.skip;

testWithSeaweed(
  'S3: tasks are archived, read, recalled, erased and expired, and faults are named',
  async () => {
    const { options, objects, client, server } = await s3Archive();
    const first = await startPacker({ ...options, packAfterMs: 0 });
    const { inbox, push, task, placeOf, api } = first;
    for (const taskId of ['late', 'erased', 'lost']) {
      await push(ended(taskId));
      await until(async () => (await placeOf(taskId)) === 'archived');
    }
    expect(await objects()).toEqual(Array(3).fill(expect.stringMatching(/^my inbox\//)));
    await push(chunk('late', '!'));
    expect(textsOf(await task('late'))).toEqual({ out: 'late!' });
    await inbox.tasks.delete(ref('erased'));
    // The object that the late push has replaced stays.
    await until(async () => (await placeOf('late')) === 'archived' && (await objects()).length === 3);

    const [lost] = await first.runtime.store.archived.objectsOf(taskSubject('a', 'lost'));
    await client.send(new DeleteObjectCommand({ Bucket: 'tasks', Key: `my inbox/${lost}` }));
    await expect(task('lost')).rejects.toMatchObject({
      code: 'archive_damaged',
      message: expect.stringContaining('missing'),
    });

    const env = { ...options.env, AWS_SECRET_ACCESS_KEY: 'a-wrong-secret' };
    const refused = await startPacker({ ...first.options, env, roles: ['api'] });
    const { status: code, text } = await refused.api('get', '/v1/agents/a/tasks/late');
    expect([code, text.includes('signature'), text.includes('a-wrong-secret')]).toEqual([503, true, false]);

    // Redis forgets the object, as it would in a restore.
    const { db } = first.runtime.store;
    await first.runtime.store.subjects.dropDamagedHead(taskSubject('a', 'late'));
    await db.connection.client.hdel(db.partitionFor('a:late').head('a:late'), 'object');
    for (const keys of db.partitions) await db.connection.client.del(keys.objects());
    const expiring = await startPacker({
      ...first.options,
      env: options.env,
      retentionDays: 1 / 86_400,
      packAfterMs: 0,
    });
    await eventually(async () => expect(await objects()).toEqual([]));
    await expiring.stop();

    await push(ended('unread'));
    await until(async () => (await placeOf('unread')) === 'archived');
    await server.stop('SIGKILL');
    expect(await api('get', '/v1/agents/a/tasks/unread')).toMatchObject({
      status: 503,
      body: { code: 'archive_unavailable' },
    });
  },
);

test('while the archive is down, tasks stay in Redis, late pushes wait in order, and everyone is told', async () => {
  const { folder, options } = folderArchive();
  const service = await startPacker({ ...options, partitions: 1, packAfterMs: 0, speed: 1 });
  const { inbox, push, task, placeOf, api, logs, webhook } = service;
  await push(ended('old'));
  await until(async () => (await placeOf('old')) === 'archived');
  renameSync(folder, `${folder}-away`);
  writeFileSync(folder, '');

  for (const text of ['1', '2', '3']) expect((await post(webhook, chunk('old', text))).status).toBe(202);
  expect((await push(ended('new'))).verdict).toBe('applied');
  await until(async () => (await placeOf('new')) === 'packed');
  expect(textsOf(await task('new'))).toEqual({ out: 'new' });
  expect(await api('get', '/v1/agents/a/tasks/old')).toMatchObject({
    status: 503,
    body: { code: 'archive_unavailable' },
  });
  expect((await inbox.tasks.list({ content: false })).items).toHaveLength(2);
  await eventually(async () => {
    expect((await inbox.overview()).storage.warnings).toEqual([
      expect.stringContaining('The archive is unavailable'),
      expect.stringContaining('Late news of 1 archived task'),
    ]);
    expect(await inbox.metrics()).toMatch(/archive_failures_total [1-9].*archive_failing 1.*parked_tasks 1/s);
    expect(logs).toContainEqual(
      expect.objectContaining({ level: 'error', msg: expect.stringContaining('archive') }),
    );
  });

  rmSync(folder);
  renameSync(`${folder}-away`, folder);
  await hurry(
    service.options,
    eventually(async () => {
      expect(textsOf(await task('old'))).toEqual({ out: 'old123' });
      expect((await inbox.overview()).storage).toMatchObject({ liveBytes: 0, packedBytes: 0, warnings: [] });
    }),
  );
});

test.each([
  ['never answers', () => new Promise(() => {}), 'in time'],
  [
    'is full',
    (_request, response) =>
      void response.writeHead(507).write('<Error><Code>Full</Code><Message>No space</Message></Error>'),
    'No space',
  ],
])('an archive that %s holds up neither pushes nor packing', async (_, answer, cause) => {
  shorten(TIMINGS.archive, 'callTimeoutMs', 5000);
  const store = await record(answer);
  const env = { AWS_ENDPOINT_URL: store.url, AWS_ACCESS_KEY_ID: 'id', AWS_SECRET_ACCESS_KEY: 'key' };
  const { inbox, push, task, placeOf } = await startPacker({ archiveUrl: 's3://tasks', env, packAfterMs: 0 });
  await push(ended('first'));
  await until(() => store.requests.length > 0);
  await push(ended('second'));
  await until(async () => (await placeOf('second')) === 'packed');
  await eventually(async () =>
    expect((await inbox.overview()).storage.warnings).toEqual([expect.stringContaining(cause)]),
  );
  expect(textsOf(await task('first'))).toEqual({ out: 'first' });
  await store.stop();
});

test.each([
  ['missing', (path) => rmSync(path)],
  ['corrupt', (path) => writeFileSync(path, readFileSync(path).subarray(1))],
])('a %s object is an error for its own task alone, which can still be erased', async (word, damage) => {
  const { options, objects } = folderArchive();
  const { inbox, push, pack, api, webhook, logs } = await startPacker(options);
  await push(ended('bad'));
  await pack('bad');
  damage(objects()[0]);
  await push(ended('good'));
  await pack('good');

  const problem = { code: 'archive_damaged', detail: expect.stringContaining(word) };
  expect(await api('get', '/v1/agents/a/tasks/bad')).toMatchObject({ status: 500, body: problem });
  expect((await inbox.tasks.list()).items).toMatchObject([
    { artifacts: [{ parts: [{ text: 'good' }] }] },
    { taskId: 'bad', contentError: { code: 'archive_damaged' } },
  ]);
  await post(webhook, chunk('bad', '!'));
  expect((await push(chunk('good', '!'))).verdict).toBe('applied');
  await until(() => logs.some(({ error }) => error?.includes(word)));
  await inbox.tasks.delete(ref('bad'));
  expect((await inbox.overview()).storage.warnings).toEqual([]);
});

test('an object whose writer died, or whose task changed meanwhile, is deleted', async () => {
  const { options, objects } = folderArchive();
  const { push, pack, task, options: same } = await startPacker({ speed: 1 });
  await push(ended('t'));
  await pack('t');
  const { store } = (await startPacker({ ...same, ...options, roles: ['api'] })).runtime;
  const stored = await store.subjects.read('a:t');
  const bytes = await store.packs.bytes(stored);

  const script = store.db.script.bind(store.db);
  store.db.script = (name, ...rest) =>
    name === 'archive' ? Promise.reject(new Error('Killed')) : script(name, ...rest);
  await expect(store.archived.store(stored, bytes)).rejects.toThrow('Killed');
  store.db.script = script;
  await push(chunk('t', '!'));
  await store.archived.store(stored, bytes);
  expect(objects()).toHaveLength(2);

  await moveClock(same, TIMINGS.archive.uploadMs);
  await startPacker({ ...same, ...options });
  await eventually(() => expect(objects()).toEqual([]));
  expect(textsOf(await task('t'))).toEqual({ out: 't!' });
});

test('a process without the archive says so, and its erasure is finished by a worker', async () => {
  const { options, objects } = folderArchive();
  const service = await startPacker({ ...options, packAfterMs: 0 });
  await service.push(ended('t'));
  await service.pack('t');
  const inbox = await connect({ ...service.options, archiveUrl: undefined });
  await expect(inbox.tasks.get(ref('t'))).rejects.toThrow('INBOX_ARCHIVE_URL is not set');
  await inbox.tasks.delete(ref('t'));
  await eventually(() => expect(objects()).toEqual([]));
});

test('a Redis that fills up is warned of early, and can still be emptied into the archive when it is full', async () => {
  const { url, client } = await startRedis();
  const { inbox, push, pack } = await startPacker({ ...folderArchive().options, redis: url });
  await push(status('t', 'completed'));
  const used = Number(/used_memory:(\d+)/.exec(await client.info('memory'))[1]);
  await client.config('SET', 'maxmemory', Math.round(used / 0.68));
  expect((await inbox.overview()).storage).toMatchObject({
    warnings: [expect.stringContaining('of its maxmemory')],
  });
  expect(await inbox.metrics()).toMatch(/stored_bytes{place="live"} [1-9].*redis_memory_ratio 0\.[6-9]/s);

  await client.config('SET', 'maxmemory', 1);
  await pack('t');
  expect((await inbox.overview()).storage).toMatchObject({ liveBytes: 0, packedBytes: 0 });
});
