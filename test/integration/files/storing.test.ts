// Files that go to the archive. On a Redis this small even a file of 1 MB must, which keeps most of these tests quick.
import { randomBytes } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { resultOf } from '../../../src/index.js';
import { NoRoomError } from '../../../src/intake/headroom.js';
import { TIMINGS } from '../../../src/scheduling/timings.js';
import { fileBytesOf } from '../../../src/support/file-bytes.js';
import { hurry, moveClock, shorten } from '../../support/clock.js';
import {
  agentWith,
  endedWith,
  filePart,
  getFile,
  LARGE,
  partsPush,
  readFile,
  sha256,
  unmount,
} from '../../support/files.js';
import { post, startInbox, withAgent } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { folderArchive } from '../../support/storage.js';
import { until } from '../../support/until.js';

const DAY = 86_400_000;
const TASK = { agent: 'a', taskId: 't' };
const BYTES = randomBytes(2_000_000);

async function onSmallRedis(agent, options = {}) {
  const [archive, redis] = [folderArchive(), await startRedis('--maxmemory', '16mb')];
  return { archive, ...(await withAgent(agent, {}, { redis: redis.url, ...archive.options, ...options })) };
}

test('a part over 10 MiB is stored, and the one beside it stays inline', async () => {
  const [archive, large] = [folderArchive(), randomBytes(LARGE)];
  const parts = [
    filePart(large, { filename: 'big', mediaType: 'a/b' }),
    filePart(BYTES, { filename: 'small' }),
  ];
  const agent = await agentWith(() => parts, { send: () => endedWith('t', parts) });
  const { inbox } = await withAgent(agent, {}, archive.options);
  const task = await inbox.waitFor(await inbox.send('live', 't'));
  const stored = { size: LARGE, sha256: sha256(large) };
  expect(resultOf(task).files).toEqual([{ stored, filename: 'big', mediaType: 'a/b' }, parts[1]]);
  expect(sha256(await readFile(inbox, task, stored.sha256))).toBe(stored.sha256);
  expect(archive.objects()).toHaveLength(1);
});

test('a file that Redis has no room for is stored; damage stops its reader, and a sync repairs it', async () => {
  const service = await onSmallRedis(await agentWith(() => [filePart(BYTES)]));
  const { inbox, archive } = service;
  const task = await inbox.waitFor(await inbox.send('live', 't'));
  const [object] = archive.objects();
  writeFileSync(object, randomBytes(BYTES.length));
  await expect(readFile(inbox, task)).rejects.toMatchObject({ code: 'archive_damaged' });
  await expect((await getFile(service, task)).arrayBuffer()).rejects.toThrow('terminated');
  rmSync(object);
  expect((await getFile(service, task)).status).toBe(500);
  await inbox.sync(task);
  expect(sha256(await readFile(inbox, task))).toBe(sha256(BYTES));
});

test('with the archive away, a file that fits nowhere waits at its agent, and other tasks go on', async () => {
  const agent = await agentWith((id) => (id === 'text' ? [{ text: 'done' }] : [filePart(BYTES)]));
  const { inbox, archive, options } = await onSmallRedis(agent, { speed: 1 });
  shorten(TIMINGS.files, 'skipArchiveMs', 0);
  const first = await inbox.waitFor(await inbox.send('live', 'first'));
  const mount = unmount(archive);
  const sent = await inbox.send('live', 'second');
  const { message } = await until(async () => (await inbox.tasks.get(sent)).missing);
  expect(message).toMatch(/2000000 bytes cannot be stored.*maxmemory.*archive is unavailable/);
  expect(resultOf(await inbox.waitFor(await inbox.send('live', 'text'))).text).toBe('done');
  await expect(readFile(inbox, first)).rejects.toMatchObject({ code: 'archive_unavailable' });
  mount();
  await hurry(options, inbox.waitFor(sent));
  expect(sha256(await readFile(inbox, sent))).toBe(sha256(BYTES));
});

test('an answer past the limit is refused with its cause, and none of it is stored', async () => {
  const { inbox, archive } = await onSmallRedis(await agentWith(() => [filePart(BYTES)]), {
    maxResultBytes: BYTES.length,
  });
  const sent = await inbox.send('live', 't');
  await until(async () => (await inbox.tasks.get(sent)).missing);
  await expect(inbox.tasks.file(sent, 0)).rejects.toThrow(
    /larger than 2000000 bytes \(INBOX_MAX_RESULT_BYTES\)/,
  );
  expect(archive.objects()).toEqual([]);
});

test('a chunk that comes again in another form is a duplicate', async () => {
  const [archive, chunks] = [folderArchive(), [randomBytes(20_000), randomBytes(20_000)]];
  const { inbox, push, webhook, runtime } = await startInbox(archive.options);
  const pushes = chunks.map((bytes, index) =>
    partsPush('t', [filePart(bytes)], { append: index > 0, lastChunk: index > 0 }),
  );
  for (const body of pushes) await push(body);
  // Redis is short of room for each repeat, until its file has been taken out.
  runtime.intake.reserve = async (bytes) => bytes > 20_000 && Promise.reject(new NoRoomError(false));
  for (const body of pushes) expect(await push(body, webhook)).toMatchObject({ verdict: 'duplicate' });
  expect(archive.objects()).toHaveLength(2);
  expect(await readFile(inbox, TASK)).toEqual(Buffer.concat(chunks));
});

test('retention removes a file with its task, and what a crash has left of others', async () => {
  const { inbox, archive, options, runtime } = await onSmallRedis(await agentWith(() => [filePart(BYTES)]), {
    speed: 1,
    retentionDays: 1,
  });
  await inbox.waitFor(await inbox.send('live', 't'));
  await runtime.intake.files.keep('live:never-queued', fileBytesOf(Buffer.from('orphan')));
  async function* read() {
    yield Buffer.from('half');
    throw new Error('the process dies');
  }
  await expect(runtime.store.files.putInArchive('live:t', { ...fileBytesOf(BYTES), read })).rejects.toThrow(
    'dies',
  );
  expect(archive.objects()).toHaveLength(3);
  await moveClock(options, 2 * DAY);
  await hurry(
    options,
    until(() => archive.objects().length === 0),
    10_000,
  );
  expect((await inbox.overview()).storage).toMatchObject({ liveBytes: 0, archivedBytes: 0 });
});

test('erasing a label reaches the file of a push that is still in the queue', async () => {
  const { inbox, archive } = await onSmallRedis({}, { roles: ['ingest', 'api'] });
  const webhook = await inbox.webhooks.create('a', { scope: 'agent', labels: { customer: 'acme' } });
  expect((await post(webhook, partsPush('t', [filePart(BYTES)]))).status).toBe(202);
  await post(webhook, status('t', 'completed'));
  expect(archive.objects()).toHaveLength(1);
  await inbox.tasks.deleteMany({ label: 'customer:acme' });
  await inbox.startWorkers();
  await until(() => archive.objects().length === 0);
  expect(await inbox.tasks.get(TASK)).toBeUndefined();
});
