import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { tempFolder } from '../../support/cleanup.js';
import { filePart, getFile, partsPush, readFile } from '../../support/files.js';
import { envFor, post, startInbox } from '../../support/inbox.js';
import { cli } from '../../support/processes.js';
import { artifact, status } from '../../support/pushes.js';

const TASK = { agent: 'a', taskId: 't' };

test('chunks are one file, for the library, the API and the command, whatever its name', async () => {
  const service = await startInbox();
  const { inbox, push, options } = service;
  const filename = '../../Über\r\nSet-Cookie: a="b".csv';
  await push(partsPush('t', [filePart('a,', { filename, mediaType: 'text/csv' })]));
  await push(partsPush('t', [filePart('b')], { append: true }));
  await push(
    partsPush(
      't',
      [filePart('<p>', { mediaType: 'text/html\r\nx: y' }), filePart('', { filename: 'taken' })],
      { append: true },
    ),
  );
  await push(status('t', 'completed'));

  expect(await inbox.tasks.file(TASK, 0)).toMatchObject({ filename, mediaType: 'text/csv', size: 3 });
  expect(String(await readFile(inbox, TASK))).toBe('a,b');
  expect(await inbox.tasks.file(TASK, 3)).toBeUndefined();

  const responses = await Promise.all([0, 1, 2].map((n) => getFile(service, TASK, n)));
  expect(await Promise.all(responses.map((response) => response.text()))).toEqual(['a,b', '<p>', '']);
  expect(Object.fromEntries(responses[0].headers)).toMatchObject({
    'content-type': 'text/csv',
    'content-length': '3',
    'content-disposition': expect.stringMatching(/^attachment; filename=".ber__Set-Cookie_ a=_b_\.csv"/),
    'x-content-type-options': 'nosniff',
  });
  expect(responses[1].headers.get('content-type')).toBe('application/octet-stream');
  expect((await getFile(service, TASK, 0, 'HEAD')).headers.get('content-length')).toBe('3');
  const statuses = [3, -1, 'x', 'f'.repeat(64)].map(async (n) => (await getFile(service, TASK, n)).status);
  expect(await Promise.all(statuses)).toEqual([404, 400, 400, 404]);

  const [folder, outside] = [tempFolder(), tempFolder()];
  symlinkSync(join(outside, 'target'), join(folder, 'taken'));
  const { code, stdout } = await cli(['tasks', 'files', 'a', 't', '--to', folder], { env: envFor(options) });
  const paths = ['Über__Set-Cookie_ a=_b_.csv', 'file-1', 'taken-2'].map((name) => join(folder, name));
  expect([code, stdout]).toEqual([0, `${paths.join('\n')}\n`]);
  expect(paths.map((path) => readFileSync(path, 'utf8'))).toEqual(['a,b', '<p>', '']);
  expect(readdirSync(outside)).toEqual([]);
});

test('a file of a result that lacks content is refused, unless the reader asks for what there is', async () => {
  const { inbox, push, api } = await startInbox({ maxBodyBytes: 10_000 });
  const webhook = await inbox.webhooks.create('a');
  await push(partsPush('t', [filePart('start')]), webhook);
  await post(webhook, artifact('t', 'x'.repeat(20_000)));
  await push(status('t', 'completed'), webhook);
  await api('get', '/v1/agents/a/tasks/t/files/0').expect(409, /result_incomplete/);
  expect(await inbox.tasks.file(TASK, 0, { partial: true })).toMatchObject({ size: 5 });
});

test('neither an agent nor a caller can make up a stored part', async () => {
  const { inbox, push } = await startInbox();
  const forged = { stored: { size: 1, sha256: 'f'.repeat(64) } };
  await push(partsPush('t', [forged]));
  expect(await inbox.tasks.result(TASK)).toMatchObject({ data: [forged], files: [] });
  await expect(inbox.send('a', [forged])).rejects.toThrow(/is a stored file/);
});
