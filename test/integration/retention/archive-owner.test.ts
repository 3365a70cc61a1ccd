import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { defer } from '../../support/cleanup.js';
import { hurry, moveClock } from '../../support/clock.js';
import { envFor, post } from '../../support/inbox.js';
import { cli } from '../../support/processes.js';
import { chunk, snapshot, textsOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { folderArchive, startPacker } from '../../support/storage.js';
import { eventually, until } from '../../support/until.js';

const ended = (taskId) => snapshot(taskId, 'failed', { artifacts: { out: [taskId] } });
const ref = (taskId) => ({ agent: 'a', taskId });

const warns = ({ inbox, options }, text) =>
  hurry(
    options,
    eventually(async () =>
      expect((await inbox.overview()).storage.warnings).toContainEqual(expect.stringContaining(text)),
    ),
  );

async function archives({ push, placeOf, options }, taskId) {
  await push(ended(taskId));
  await hurry(
    options,
    until(async () => (await placeOf(taskId)) === 'archived'),
  );
}

/** An inbox on a Redis of its own, with the task `old` in its archive. */
async function production(...redisArgs) {
  const [redis, archive] = [await startRedis(...redisArgs), folderArchive()];
  const service = await startPacker({ ...archive.options, redis: redis.url, packAfterMs: 0, speed: 1 });
  await archives(service, 'old');
  const { epoch, registry } = service.runtime.store.db;
  const marker = join(archive.folder, epoch, 'owner');
  return {
    ...service,
    ...archive,
    options: service.options,
    redis,
    marker,
    /** As if the marker had been written `ms` earlier. */
    ageMarker(ms) {
      const stored = JSON.parse(readFileSync(marker, 'utf8'));
      writeFileSync(`${marker}.new`, JSON.stringify({ ...stored, at: stored.at - ms }));
      renameSync(`${marker}.new`, marker);
    },
    /** As if the data in this Redis had been saved `ms` earlier. */
    ageData: ({ client }, ms) => client.hincrby(registry.meta(), 'archiveMarkedAt', -ms),
    forgetMarker: () => redis.client.hdel(registry.meta(), 'archiveMarkedAt'),
  };
}

async function copyOf({ client }, ...redisArgs) {
  const copy = await startRedis(...redisArgs);
  for (const key of await client.keys('*')) {
    const value = await client.dumpBuffer(key);
    if (value) await copy.client.restore(key, Math.max(await client.pttl(key), 0), value);
  }
  return copy;
}

const claim = (options) =>
  cli(['archive', 'claim'], { env: { ...envFor(options), INBOX_ARCHIVE_URL: options.archiveUrl } });

test('a mount point whose volume is away counts as down, and what was erased meanwhile is deleted later', async () => {
  const service = await production();
  const { inbox, folder, objects, push, task, placeOf } = service;
  await archives(service, 'erased');
  renameSync(folder, `${folder}-away`);
  defer(() => rmSync(`${folder}-away`, { recursive: true, force: true }));
  mkdirSync(folder);

  await inbox.tasks.delete(ref('erased'));
  await push(ended('new'));
  await until(async () => (await placeOf('new')) !== 'live');
  await warns(service, 'not mounted');
  await expect(task('old')).rejects.toMatchObject({ code: 'archive_unavailable' });
  const restarted = await startPacker(service.options);
  await hurry(
    service.options,
    until(() => restarted.logs.some(({ error }) => error?.includes('not mounted'))),
  );
  expect([await placeOf('new'), readdirSync(folder)]).toEqual(['packed', []]);

  renameSync(`${folder}-away`, folder);
  await hurry(
    service.options,
    eventually(async () => {
      expect([await placeOf('new'), objects().length]).toEqual(['archived', 2]);
      expect((await inbox.overview()).storage.warnings).toEqual([]);
    }),
  );
  expect([textsOf(await task('old')), textsOf(await task('new'))]).toEqual([{ out: 'old' }, { out: 'new' }]);
});

test.each([
  ['with INFO', []],
  ['without INFO', ['--rename-command', 'INFO', '']],
])("a restored copy reads production's archive, and neither puts nor deletes (%s)", async (_, args) => {
  const original = await production(...args);
  const before = original.objects();
  const copy = await startPacker({ ...original.options, redis: (await copyOf(original.redis, ...args)).url });
  expect(textsOf(await copy.task('old'))).toEqual({ out: 'old' });
  await copy.inbox.tasks.delete(ref('old'));
  expect(original.objects()).toEqual(before);
  await copy.push(ended('new'));
  await until(async () => (await copy.placeOf('new')) === 'packed');
  await warns(copy, 'is a copy');
  expect(original.objects()).toEqual(before);
  expect(textsOf(await original.task('old'))).toEqual({ out: 'old' });
  await archives(original, 'next');
});

test('a claim does not take the archive from an inbox that is running', async () => {
  const original = await production();
  const redis = await copyOf(original.redis);
  await original.ageData(redis, 3_600_000);
  const copy = await startPacker({ ...original.options, redis: redis.url });
  await warns(copy, 'archive claim');
  expect(await claim(copy.options)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('unless another'),
  });
  await warns(copy, 'is a copy');

  // The owner renews its marker long before it would count as abandoned.
  const { at } = JSON.parse(readFileSync(original.marker, 'utf8'));
  original.ageMarker(25_000);
  await hurry(
    original.options,
    until(() => JSON.parse(readFileSync(original.marker, 'utf8')).at > at),
  );
  await copy.inbox.tasks.delete(ref('old'));
  expect(textsOf(await original.task('old'))).toEqual({ out: 'old' });
});

test('a restore of a backup gets the archive by a claim, and not before', async () => {
  const original = await production();
  const redis = await copyOf(original.redis);
  await original.stop();
  original.ageMarker(120_000);
  await original.ageData(redis, 3_600_000);

  const restored = await startPacker({ ...original.options, redis: redis.url });
  await warns(restored, 'archive claim');
  expect(await claim(restored.options)).toMatchObject({
    code: 0,
    stdout: 'This inbox may write to the archive.\n',
  });
  await archives(restored, 'new');
  await restored.inbox.tasks.delete(ref('old'));
  expect(original.objects()).toHaveLength(1);
});

test('a restart of Redis needs no claim: running workers go on at once, and new ones after a minute', async () => {
  const original = await production();
  const restart = () => original.redis.kill().then(original.redis.start);
  await restart();
  await until(async () => (await post(original.webhook, ended('probe')).catch(() => ({}))).status === 202);
  const before = readFileSync(original.marker, 'utf8');
  await archives(original, 'second');
  await hurry(
    original.options,
    until(() => readFileSync(original.marker, 'utf8') !== before),
  );

  await original.stop();
  await restart();
  const next = await startPacker(original.options);
  await warns(next, 'has restarted');
  await moveClock(next.options, 60_000);
  await archives(next, 'third');
  await eventually(async () => expect((await next.inbox.overview()).storage.warnings).toEqual([]));
});

test('an archive from before there were markers is adopted, but an empty place only by a claim', async () => {
  const original = await production();
  await original.stop();
  rmSync(original.marker);
  await original.forgetMarker();

  const empty = folderArchive();
  const misled = await startPacker({ ...original.options, ...empty.options });
  await warns(misled, 'not mounted');
  expect(readdirSync(empty.folder)).toEqual([]);
  await misled.stop();

  const upgraded = await startPacker(original.options);
  await archives(upgraded, 'new');
  expect(existsSync(original.marker)).toBe(true);
  await upgraded.stop();

  expect(await claim(misled.options)).toMatchObject({ code: 0 });
  await archives(await startPacker(misled.options), 'elsewhere');
  expect(empty.objects()).toHaveLength(1);
});

test('a replica that was cut off can take over, and read the objects that have been replaced since', async () => {
  const original = await production('--repl-diskless-sync-delay', '0');
  await archives(original, 'repeated');
  const replica = await startRedis('--replicaof', '127.0.0.1', original.redis.port);
  await until(async () => (await replica.client.info('replication')).includes('master_link_status:up'));
  await replica.client.replicaof('NO', 'ONE');

  await original.push(ended('repeated'));
  await original.push(chunk('old', '!'));
  await moveClock(original.options, 3_600_000);
  for (const taskId of ['old', 'repeated']) await original.pack(taskId);
  await original.packAll();
  await original.stop();

  const { task } = await startPacker({ ...original.options, redis: replica.url });
  for (const taskId of ['old', 'repeated']) expect(textsOf(await task(taskId))).toEqual({ out: taskId });
});

test.each(['archived', 'live'])(
  'erasing a task that is %s deletes its replaced objects at once',
  async (place) => {
    const { options, objects } = folderArchive();
    const { inbox, push, pack } = await startPacker(options);
    await push(ended('t'));
    for (const text of ['1', '2']) {
      await pack('t');
      await push(chunk('t', text));
    }
    if (place === 'archived') await pack('t');
    expect(objects()).toHaveLength(place === 'archived' ? 3 : 2);
    await inbox.tasks.delete(ref('t'));
    expect(objects()).toEqual([]);
  },
);

test('a replaced object is deleted after a week, or when its task expires', async () => {
  const service = await production();
  const { push, pack, objects, options } = service;
  for (const text of ['1', '2']) {
    await push(chunk('old', text));
    await pack('old');
    await moveClock(options, 3.5 * 86_400_000);
  }
  await eventually(() => expect(objects()).toHaveLength(2));
  await startPacker({ ...service.options, retentionDays: 1 / 86_400 });
  await eventually(() => expect(objects()).toEqual([]));
});
