import { hash } from 'node:crypto';
import { existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { TIMINGS } from '../../../src/scheduling/timings.js';
import { hurry, moveClock } from '../../support/clock.js';
import { serve } from '../../support/http.js';
import { chunk, snapshot, textsOf } from '../../support/pushes.js';
import { folderArchive, startPacker } from '../../support/storage.js';
import { post } from '../../support/inbox.js';
import { eventually, until } from '../../support/until.js';

const ended = (taskId) => snapshot(taskId, 'failed', { artifacts: { out: [taskId] } });
const isMarker = (path) => path.endsWith('/owner');

/** A store that answers 404 for any missing object, and whatever `refuse` gives as `[status, code]`. */
async function startStore(refuse = () => undefined) {
  const objects = new Map();
  const { url } = await serve(async (request, response) => {
    const { method, headers } = request;
    const { pathname: path, searchParams } = new URL(request.url, 'http://store');
    const body = await buffer(request);
    if (searchParams.has('list-type')) return void response.end('<ListBucketResult></ListBucketResult>');
    const missing = method !== 'PUT' && !objects.has(path) ? [404, 'NoSuchKey'] : undefined;
    const [status, code] = refuse({ method, path, headers, body }) ?? missing ?? [];
    if (status)
      return void response
        .writeHead(status)
        .end(`<Error><Code>${code}</Code><Message>${code}</Message></Error>`);
    if (method === 'PUT') objects.set(path, body);
    if (method === 'DELETE') objects.delete(path);
    response.end(method === 'GET' ? objects.get(path) : undefined);
  });
  const env = { AWS_ENDPOINT_URL: url, AWS_ACCESS_KEY_ID: 'id', AWS_SECRET_ACCESS_KEY: 'key' };
  const service = await startPacker({
    archiveUrl: 's3://tasks',
    env,
    partitions: 1,
    packAfterMs: 0,
    speed: 1,
  });
  return { ...service, objects: () => [...objects.keys()].filter((path) => !isMarker(path)) };
}

const isArchived = ({ placeOf }, taskId) => until(async () => (await placeOf(taskId)) === 'archived');

test('a store that answers 404 to deleting a missing object goes on after a failed upload', async () => {
  let refused;
  const service = await startStore(({ method, path }) => {
    if (method === 'PUT' && !isMarker(path) && (refused ??= path) === path) return [400, 'Interrupted'];
  });
  const { inbox, runtime, push, objects } = service;
  await push(ended('t'));
  await until(async () => (await inbox.overview()).storage.warnings.length > 0);
  await moveClock(service.options, TIMINGS.archive.uploadMs);
  await eventually(async () => {
    const { db } = runtime.store;
    expect(await db.connection.client.zcount(db.partitions[0].objects(), 0, '(+inf')).toBe(0);
    expect((await inbox.overview()).storage).toMatchObject({ packedBytes: 0, warnings: [] });
  });
  expect(objects()).toHaveLength(1);
});

test('a store that demands a checksum, as one with Object Lock does, gets one', async () => {
  const service = await startStore(({ method, headers, body }) => {
    if (method === 'PUT' && headers['content-md5'] !== hash('md5', body, 'base64'))
      return [400, 'InvalidRequest'];
  });
  await service.push(ended('t'));
  await isArchived(service, 't');
  expect(textsOf(await service.task('t'))).toEqual({ out: 't' });
});

test('a 404 for the whole bucket is neither a deleted object nor a damaged task', async () => {
  let isGone = false;
  const service = await startStore(() => (isGone ? [404, 'NoSuchBucket'] : undefined));
  await service.push(ended('t'));
  await isArchived(service, 't');
  isGone = true;
  await expect(service.task('t')).rejects.toMatchObject({ code: 'archive_unavailable' });
  await service.inbox.tasks.delete({ agent: 'a', taskId: 't' });
  isGone = false;
  await hurry(
    service.options,
    eventually(() => expect(service.objects()).toEqual([])),
  );
});

test('an object that cannot be deleted is told of, and holds up no other', async () => {
  let locked;
  const service = await startStore(({ method, path }) =>
    method === 'DELETE' && path === locked ? [403, 'AccessDenied'] : undefined,
  );
  const { inbox, push, objects } = service;
  await push(ended('locked'));
  await isArchived(service, 'locked');
  [locked] = objects();
  await inbox.tasks.delete({ agent: 'a', taskId: 'locked' });
  await eventually(async () =>
    expect((await inbox.overview()).storage.warnings).toEqual([expect.stringContaining('AccessDenied')]),
  );

  // Its next try is due when the next task is.
  await moveClock(service.options);
  await push(ended('next'));
  await isArchived(service, 'next');
});

test('a folder that is lost or cannot be listed affects only its own objects', async () => {
  const archive = folderArchive();
  const service = await startPacker({ ...archive.options, partitions: 1, packAfterMs: 0, speed: 1 });
  const { inbox, push, task, webhook, runtime } = service;
  await push(ended('bad'));
  await isArchived(service, 'bad');
  rmSync(dirname(archive.objects()[0]), { recursive: true });
  await expect(task('bad')).rejects.toMatchObject({ code: 'archive_damaged' });
  await post(webhook, chunk('bad', '!'));
  await push(ended('good'));
  await isArchived(service, 'good');
  await inbox.tasks.delete({ agent: 'a', taskId: 'bad' });

  const top = join(archive.folder, runtime.store.db.epoch, '0');
  const forgotten = ['g1', 'g2', 'g3', 'g4'].map((folder) => {
    symlinkSync(join(top, `${folder}-loop`), join(top, `${folder}-loop`));
    mkdirSync(join(top, folder));
    writeFileSync(join(top, folder, 'forgotten'), '');
    return join(top, folder, 'forgotten');
  });
  const expiring = await startPacker({ ...service.options, retentionDays: 1 / 86_400 });
  await hurry(
    service.options,
    eventually(() => expect(forgotten.filter(existsSync)).toEqual([])),
  );
  await until(() => expiring.logs.some(({ error }) => error?.includes('ELOOP')));
});
