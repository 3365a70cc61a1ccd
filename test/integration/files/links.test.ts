import { gzipSync } from 'node:zlib';
import { describe, expect, test } from '@jest/globals';
import { resultOf } from '../../../src/index.js';
import { hurry, moveClock } from '../../support/clock.js';
import { agentWith, getFile, partsPush, readFile, sha256, unmount } from '../../support/files.js';
import { record, serve } from '../../support/http.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { status, typesOf } from '../../support/pushes.js';
import { httpAnswer } from '../../support/stand-in.js';
import { folderArchive } from '../../support/storage.js';
import { eventually, until } from '../../support/until.js';

const TASK = { agent: 'a', taskId: 't' };

const textOf = async (inbox, task) => String(await readFile(inbox, task));

async function ended(inbox, id, options?) {
  return inbox.waitFor(await inbox.send('live', id, options));
}

describe.each([
  ['an archive', () => folderArchive().options],
  ['no archive', () => ({})],
])('with %s', (_name, optionsOf) => {
  test('a link that lasts two seconds is readable a minute later, by a handler that was down', async () => {
    let now;
    const host = await record(({ url }, response) =>
      now() > Number(url.split('until=')[1])
        ? response.writeHead(403)
        : response.writeHead(200, { 'content-type': 'application/pdf' }).write('the report'),
    );
    const agent = await agentWith(() => [{ url: `${host.url}/r?until=${now() + 2000}`, filename: 'r.pdf' }]);
    const service = await withAgent(agent, { fileOrigins: [host.url] }, { speed: 1, ...optionsOf() });
    const { inbox, options, runtime } = service;
    now = () => runtime.store.db.now();
    const got = [];
    const handlers = { 'task.completed': async ({ task }) => got.push(await textOf(inbox, task)) };
    await (await inbox.subscribe('app', handlers)).stop();

    const task = await ended(inbox, 't');
    await agent.stop();
    await moveClock(options, 60_000);
    const [file] = resultOf(task).files;
    expect(file).toMatchObject({
      mediaType: 'application/pdf',
      stored: { size: 10, sha256: sha256('the report') },
    });
    await until(async () => (await fetch(file.url)).status === 403);
    await inbox.subscribe('app', handlers);
    expect(await until(() => got[0])).toBe('the report');
    expect(await (await getFile(service, task)).text()).toBe('the report');
  });
});

test('with no fileOrigins, or with other ones, no URL is fetched', async () => {
  const host = await record();
  const agent = await agentWith(() => [{ url: `${host.url}/r` }, { url: `${agent.url}/own` }]);
  const service = await withAgent(agent, {}, { packAfterMs: 0, ...folderArchive().options });
  const tasks = [await ended(service.inbox, 'none')];
  await service.inbox.agents.update('live', { fileOrigins: [host.url.replace('http', 'https')] });
  tasks.push(await ended(service.inbox, 'other'));
  for (const task of tasks) {
    expect(resultOf(task).files).toEqual([{ url: `${host.url}/r` }, { url: `${agent.url}/own` }]);
    expect(await (await getFile(service, task)).json()).toMatchObject({
      status: 409,
      code: 'file_not_copied',
    });
  }
  expect([...host.requests, ...agent.requests.filter(({ url }) => url === '/own')]).toEqual([]);

  await until(async () => (await service.runtime.store.subjects.read('live:none')).place === 'archived');
  await service.inbox.agents.update('live', { fileOrigins: [`${host.url.toUpperCase()}/`] });
  await eventually(async () =>
    expect(resultOf(await service.inbox.sync(tasks[0])).files[0].stored.size).toBe(0),
  );
  for (const origin of ['https://*.example.com', `${host.url}/path`, 'file:///', 'example.com'])
    await expect(service.inbox.agents.set('b', { fileOrigins: [origin] })).rejects.toThrow(
      /must be an origin/,
    );
});

test('a link that has expired is replaced by a new one before the task ends', async () => {
  let signed = 0;
  const host = await record(({ url }, response) =>
    url.endsWith('=1') ? response.writeHead(403) : response.write('new'),
  );
  const agent = await agentWith(() => [{ url: `${host.url}/r?signature=${(signed += 1)}` }]);
  const { inbox, eventsOf } = await withAgent(agent, { fileOrigins: [host.url] }, folderArchive().options);
  const task = await ended(inbox, 't');
  expect([task.missing, task.fetchError, await textOf(inbox, task)]).toEqual([undefined, undefined, 'new']);
  expect(typesOf(await eventsOf(task)).at(-1)).toBe('task.completed');
  expect(host.requests).toHaveLength(2);
});

test.each([
  ['has expired', (response) => response.writeHead(403), 'first'],
  [
    'is unchanged',
    (response, { headers }) => response.writeHead(headers['if-none-match'] === '"1"' ? 304 : 500),
    'first',
  ],
  [
    'has changed',
    (response) => response.writeHead(200, { 'content-encoding': 'gzip' }).write(gzipSync('last')),
    'last',
  ],
])('a link of an open task is copied at once, and at the end it %s', async (_name, answerAtEnd, expected) => {
  let hasEnded = false;
  const host = await record((request, response) =>
    hasEnded ? answerAtEnd(response, request) : response.writeHead(200, { etag: '"1"' }).write('first'),
  );
  const { inbox, push } = await startInbox(folderArchive().options);
  await inbox.agents.set('a', { fileOrigins: [host.url] });
  await push(partsPush('t', [{ url: `${host.url}/r` }]));
  expect(await until(() => textOf(inbox, TASK))).toBe('first');
  hasEnded = true;
  await push(status('t', 'completed'));
  await inbox.waitFor(TASK);
  expect(await textOf(inbox, TASK)).toBe(expected);
});

test("the agent's credentials go to its own origin alone, through a redirect too", async () => {
  const host = await record((_request, response) => response.write('moved'));
  const before = ({ url }) => url === '/own' && httpAnswer(302, '', { location: `${host.url}/r` });
  const agent = await agentWith(() => [{ url: `${agent.url}/own` }], { before });
  const { inbox } = await withAgent(agent, {
    fileOrigins: [agent.url, host.url],
    headers: { 'x-key': 'agent-key' },
  });
  expect(await textOf(inbox, await ended(inbox, 't', { headers: { 'x-user': 'user-key' } }))).toBe('moved');
  expect(agent.requests.find(({ url }) => url === '/own').headers).toMatchObject({
    'x-key': 'agent-key',
    'x-user': 'user-key',
  });
  expect(JSON.stringify(host.requests)).not.toContain('-key');
});

test('a bad link costs only its own task, says why, and is tried until it works', async () => {
  const unlisted = await record();
  let isRepaired = false;
  const pour = (response) => response.write(Buffer.alloc(10_000), (error) => error || pour(response));
  const faults = {
    hangs: [() => undefined, /sent less than 1 MiB in 1000 ms/],
    endless: [pour, /larger than 100000 bytes \(INBOX_MAX_RESULT_BYTES\)/],
    huge: [
      (response) => response.writeHead(200, { 'content-length': 1e12 }).write('x'),
      /INBOX_MAX_RESULT_BYTES/,
    ],
    cut: [
      (response) => response.writeHead(200, { 'content-length': 9 }).write('x', () => response.destroy()),
      /broke/,
    ],
    away: [
      (response) => response.writeHead(302, { location: `${unlisted.url}/SIGNED` }).end(),
      /not in the agent's fileOrigins/,
    ],
    loop: [(response) => response.writeHead(302, { location: '/loop/SIGNED' }).end(), /redirects too often/],
    gone: [(response) => response.writeHead(404).end(), /answered 404/],
  };
  const host = await serve(({ url }, response) => {
    const [fault] = faults[url.split('/')[1]] ?? [];
    if (fault && !isRepaired) fault(response);
    else response.end('whole');
  });
  const agent = await agentWith((id) => [{ url: `${host.url}/${id}/SIGNED?key=SIGNED` }]);
  const settings = { speed: 1, agentTimeoutMs: 1000, maxResultBytes: 100_000, ...folderArchive().options };
  const { inbox, logs, options, eventsOf } = await withAgent(agent, { fileOrigins: [host.url] }, settings);
  const [good, ...bad] = await Promise.all(['good', ...Object.keys(faults)].map((id) => ended(inbox, id)));
  expect(await textOf(inbox, good)).toBe('whole');
  for (const task of bad) expect(() => resultOf(task)).toThrow(faults[task.taskId][1]);
  expect(unlisted.requests).toEqual([]);
  expect(JSON.stringify([logs, bad.map(({ missing }) => missing)])).not.toContain('SIGNED');

  isRepaired = true;
  const texts = Promise.all(
    bad.map((task) => until(async () => !(await inbox.tasks.get(task)).missing && textOf(inbox, task))),
  );
  expect(await hurry(options, texts)).toEqual(bad.map(() => 'whole'));
  expect(typesOf(await eventsOf(bad[0])).slice(-2)).toEqual(['task.completed', 'task.confirmed']);
});

test('while the archive is away a copy waits in Redis, and then moves', async () => {
  const [archive, host] = [folderArchive(), await record(({ url }, response) => response.write(url))];
  const agent = await agentWith((id) => [{ url: `${host.url}/${id}` }]);
  const { inbox, options } = await withAgent(
    agent,
    { fileOrigins: [host.url] },
    { speed: 1, ...archive.options, packAfterMs: 1e9 },
  );
  await ended(inbox, 'first');
  const mount = unmount(archive);
  const task = await ended(inbox, 'second');
  expect(await textOf(inbox, task)).toBe('/second');
  await until(async () => (await inbox.overview()).storage.warnings.length > 0);
  mount();
  await hurry(
    options,
    until(async () => (await inbox.overview()).storage.archivedBytes === 13),
  );
  expect([archive.objects().length, await textOf(inbox, task)]).toEqual([2, '/second']);
});

test('a task that is erased while its link is being copied leaves nothing', async () => {
  const [archive, held] = [folderArchive(), {}];
  const host = await serve((_request, response) => void (held.response = response));
  const { inbox, push, runtime } = await startInbox(archive.options);
  await inbox.agents.set('a', { fileOrigins: [host.url] });
  await push(partsPush('t', [{ url: host.url }]));
  await until(() => held.response);
  const { files } = runtime.store;
  const put = files.putInArchive.bind(files);
  // The erasure comes at the worst moment: the file has been downloaded, and is about to be stored.
  files.putInArchive = async (...args) => {
    await inbox.tasks.delete(TASK);
    await put(...args);
    held.isDone = true;
  };
  held.response.end('secret');
  await until(() => held.isDone);
  expect([archive.objects(), await files.all('a:t')]).toEqual([[], []]);
});
