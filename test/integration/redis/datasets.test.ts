import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { resultOf } from '../../../src/tasks/result.js';
import { openCallback } from '../../../src/subscribers/http-subscribers.js';
import { startAgent } from '../../support/agents.js';
import { readFile } from '../../support/files.js';
import { startInbox } from '../../support/inbox.js';
import { chunk, textsOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { folderArchive } from '../../support/storage.js';
import { eventually, until } from '../../support/until.js';

// Written by test/support/record-format.ts. Their tokens and secrets were made for them, and protect nothing.
const DATASETS = [2, 3].map((format) => ({
  format,
  ...JSON.parse(readFileSync(new URL(`../../fixtures/format-${format}.json`, import.meta.url), 'utf8')),
}));

/** Opens a dataset with no workers. */
async function open(dataset) {
  const [redis, archive] = [await startRedis(), folderArchive()];
  for (const command of dataset.commands)
    await redis.client.call(
      ...command.map((word) => (word.base64 ? Buffer.from(word.base64, 'base64') : word)),
    );
  for (const [name, bytes] of Object.entries(dataset.objects)) {
    mkdirSync(dirname(join(archive.folder, name)), { recursive: true });
    writeFileSync(join(archive.folder, name), bytes, 'base64');
  }
  return startInbox({
    redis: redis.url,
    keyPrefix: 'a2a',
    retentionDays: 36_500,
    ...archive.options,
    roles: ['api'],
  });
}

/** Opens a dataset with workers, and with a new agent in place of the one that it was recorded with. */
async function carryOn(dataset) {
  const [{ inbox, options }, agent] = await Promise.all([open(dataset), startAgent()]);
  await inbox.agents.update('live', { url: agent.url });
  return startInbox(options);
}

test.each(DATASETS)(
  'format $format: live, packed and archived tasks, outcomes, indexes and secrets read as they did',
  async (dataset) => {
    const { inbox, runtime, task, events } = await open(dataset);
    const { reads, asked } = dataset.expected;
    for (const [place, read] of Object.entries(reads)) {
      expect((await runtime.store.subjects.read(`a:${place}`)).place).toBe(place);
      expect({ task: await task(place), events: await events(place) }).toMatchObject(read);
    }
    const [{ outcomes }] = (await inbox.tasks.deliveries({ agent: 'a', taskId: 'archived' })).items;
    expect(outcomes.map(({ outcome }) => outcome)).toEqual([
      'delivered',
      ...Array(4).fill('unwanted'),
      'delivered',
    ]);
    expect((await inbox.tasks.list({ search: asked.taskId.slice(0, 8) })).items).toMatchObject([asked]);
    expect((await inbox.tasks.list({ label: 'customer:acme' })).items).toMatchObject([
      { taskId: 'live', data: 7 },
    ]);
    const { callback } = await runtime.store.subscribers.get('hook');
    expect(openCallback(runtime, 'hook', callback)).toMatchObject({
      secret: dataset.secrets[1],
      headers: { 'x-key': 'hook' },
    });
  },
);

test.each(DATASETS)('format $format: open questions are listed', async (dataset) => {
  const { inbox } = await open(dataset);
  const asking = (await inbox.tasks.list()).items.filter(({ openQuestion }) => openQuestion);
  expect(asking).not.toEqual([]);
  const listed = (await inbox.tasks.list({ waiting: true })).items;
  expect(new Set(listed)).toEqual(new Set(asking));
});

test.each(DATASETS)(
  'format $format: a stored request can be repeated by its own caller, and by no other',
  async (dataset) => {
    const { inbox } = await open(dataset);
    const send = (key) => inbox.send('live', 'ask', { messageId: 'first', headers: { 'x-key': key } });
    expect((await send('own')).taskId).toBe(dataset.expected.asked.taskId);
    await expect(send('other')).rejects.toMatchObject({ code: 'message_conflict' });
  },
);

test.each(DATASETS)(
  'format $format: queued jobs and sends, parked pushes, a replay, owed events and dead letters carry on',
  async (dataset) => {
    const { inbox, url, push, task } = await carryOn(dataset);
    const webhook = { url: `${url}/webhooks/${dataset.webhook.id}`, token: dataset.webhook.token };
    const handled = [];
    await inbox.subscribe('app', {
      'task.*': ({ agent, taskId, type }) => agent === 'a' && handled.push(`${taskId} ${type}`),
    });
    await inbox.deadLetters.replay();
    const ends = ['archived', 'packed', 'parked', 'queued'].map((taskId) => `${taskId} task.completed`);
    await eventually(() =>
      expect(handled.toSorted()).toEqual([...ends, 'dead task.failed', 'live task.working'].sort()),
    );
    await until(
      async () => textsOf(await task('parked')).out === `${textsOf(dataset.expected.parkedBefore).out}?`,
    );
    expect((await task('queued')).data).toBe(7);
    for (const taskId of ['packed', 'archived'])
      expect((await push(chunk(taskId, '!'), webhook)).verdict).toBe('duplicate');

    await inbox.queue.release();
    expect(resultOf(await inbox.waitFor(await inbox.requests.get('live', 'queued'))).text).toBe('echo later');
  },
);

test('format 3: groups, stored files, keys and the audit log read as they did, and an open group ends', async () => {
  const dataset = DATASETS.at(-1);
  const { groups, keys, audit } = dataset.expected;
  const { inbox, runtime, url } = await carryOn(dataset);
  expect(groups.map(({ state }) => state)).toEqual(['open', 'failed']);
  expect((await inbox.groups.list()).items).toMatchObject(groups);
  expect((await inbox.keys.list()).items).toMatchObject(keys);
  expect(audit.map(({ action }) => action)).toContain('keys.delete');
  expect((await inbox.audit.list()).items.slice(-audit.length)).toMatchObject(audit);
  for (const taskId of ['file-in-archive', 'file-in-redis'])
    expect(String(await readFile(inbox, { agent: 'a', taskId }))).toBe(taskId);
  await until(async () => (await runtime.store.files.all('a:file-in-redis'))[0].object);

  const listWith = (token) => fetch(`${url}/v1/tasks`, { headers: { authorization: `Bearer ${token}` } });
  const { items } = await (await listWith(dataset.tokens.limited)).json();
  expect(items.map(({ taskId }) => taskId)).toContain('live');
  expect(items.filter(({ labels }) => labels.customer !== 'acme')).toEqual([]);
  expect((await listWith(dataset.tokens.revoked)).status).toBe(401);

  const ended = [];
  await inbox.subscribe('trips', { 'group.ended': ({ group }) => ended.push(group) });
  await inbox.queue.release();
  await eventually(() =>
    expect(ended).toMatchObject([
      { id: 'open', state: 'completed', members: { one: { text: 'echo 2' }, two: { text: 'echo 3' } } },
    ]),
  );
});
