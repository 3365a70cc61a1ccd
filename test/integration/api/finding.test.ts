import { expect, test } from '@jest/globals';
import { startAgent } from '../../support/agents.js';
import { all, post, startInbox, withAgent } from '../../support/inbox.js';
import { keyFor } from '../../support/keys.js';
import { status } from '../../support/pushes.js';
import { inLanes, until } from '../../support/until.js';

const idsIn = async (inbox, filter) =>
  (await all((cursor) => inbox.tasks.list({ ...filter, cursor }))).map(({ taskId }) => taskId);

test('open questions are listed by when they were asked, in pages and with any filter', async () => {
  const { inbox, push, task } = await startInbox();
  for (const id of ['late', 'early', 'auth', 'moved-on', 'erased'])
    await push(status(id, 'working', { second: 1 }));
  for (const id of ['early', 'auth', 'moved-on', 'erased', 'late'])
    await push(status(id, id === 'auth' ? 'auth-required' : 'input-required', { second: 2, text: 'Well?' }));
  await push(status('moved-on', 'working', { second: 3 }));
  await inbox.tasks.delete({ agent: 'a', taskId: 'erased' });
  await inbox.tasks.update({ agent: 'a', taskId: 'late' }, { labels: { team: 'Red' } });

  expect(await idsIn(inbox, { waiting: true, limit: 1 })).toEqual(['early', 'auth', 'late']);
  for (const filter of [
    { label: 'team:Red' },
    { search: 'red' },
    { search: 'late' },
    { until: (await task('early')).createdAt },
  ])
    expect(await idsIn(inbox, { waiting: true, limit: 1, ...filter })).toEqual(['late']);

  await push(status('early', 'input-required', { second: 4, text: 'And then?' }));
  expect(await idsIn(inbox, { waiting: true })).toEqual(['auth', 'late', 'early']);
  expect([
    (await task('early')).waitingSince > (await task('late')).waitingSince,
    (await task('moved-on')).waitingSince,
  ]).toEqual([true, undefined]);
});

test("search finds a label's value beside the ids that begin like it, and an id's end", async () => {
  const { inbox, push } = await startInbox();
  for (const id of ['77-first', 'labelled', 'ends-in-77', 'ends-in-BEEF']) await push(status(id, 'working'));
  await inbox.tasks.update({ agent: 'a', taskId: 'labelled' }, { labels: { order: '77' } });
  expect(await idsIn(inbox, { search: '77', limit: 1 })).toEqual(['labelled', '77-first']);
  expect(await idsIn(inbox, { search: 'ORDER:77' })).toEqual(['labelled']);
  expect(await idsIn(inbox, { search: 'beef' })).toEqual(['ends-in-BEEF']);
});

test('a search goes on by its cursor beyond what one page may read, and a long beginning needs none', async () => {
  const { inbox, push, webhook } = await startInbox({ rateLimit: 0 });
  await push(status('the-oldest-task', 'working'));
  await inLanes(6000, (index) => post(webhook, status(`t${index}`, 'working')));
  await until(async () => (await inbox.counts()).tasks.open === 6001);
  expect(await inbox.tasks.list({ search: 'task' })).toEqual({ items: [], nextCursor: expect.any(String) });
  expect(await idsIn(inbox, { search: 'task' })).toEqual(['the-oldest-task']);
  expect((await inbox.tasks.list({ search: 'the-olde' })).items).toHaveLength(1);
});

test("a customer's key finds no question, task or send of another's", async () => {
  const service = await withAgent(await startAgent());
  const { inbox } = service;
  await inbox.queue.hold();
  const tasks = {};
  for (const customer of ['acme', 'globex']) {
    const labels = { customer, plan: 'gold' };
    tasks[customer] = await inbox.waitFor(await inbox.send('live', 'ask', { labels }));
    for (const word of ['One', 'Two'])
      await inbox.send('live', `${word} for ${customer}`, { labels, queue: true });
  }
  const acme = await keyFor(service, { labels: { customer: 'acme' } });
  const found = (path) =>
    all(async (cursor = '') => (await acme('get', `/v1/${path}&limit=1&cursor=${cursor}`).expect(200)).body);

  for (const query of ['waiting=true', 'search=gold', 'waiting=true&search=gold'])
    expect(await found(`tasks?${query}`)).toMatchObject([{ taskId: tasks.acme.taskId }]);
  for (const search of ['globex', tasks.globex.taskId, tasks.globex.taskId.slice(-8)])
    for (const path of ['tasks?', 'tasks?waiting=true&', 'requests/unanswered?'])
      expect(await found(`${path}search=${search}`)).toEqual([]);
  expect(await found('requests/unanswered?label=customer:globex')).toEqual([]);
  expect(await found('requests/unanswered?search=FOR')).toMatchObject([
    { prompt: 'Two for acme', status: 'queued', labels: { customer: 'acme' } },
    { prompt: 'One for acme' },
  ]);
  expect((await inbox.overview()).sendQueues).toMatchObject([
    { agent: 'live', queued: 4, queue: { waitingFor: 'held' } },
  ]);
});
