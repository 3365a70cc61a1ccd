import { expect, test } from '@jest/globals';
import { unavailable } from '../../../src/redis/connection/faults.js';
import { record } from '../../support/http.js';
import { post, startInbox } from '../../support/inbox.js';
import { artifact, said, status } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { folderArchive, startPacker } from '../../support/storage.js';
import { eventually, inLanes, until } from '../../support/until.js';

const names = (events) => events.map(({ taskId, seq }) => `${taskId ?? '-'}#${seq}`);
const ref = (taskId) => ({ agent: 'a', taskId });
const outcomesOf = async (inbox, taskId) =>
  Object.fromEntries(
    (await inbox.tasks.deliveries(ref(taskId))).items.map(({ subscriber, outcomes }) => [
      subscriber,
      outcomes.map(({ outcome }) => outcome),
    ]),
  );
const isIdle = async (inbox, name) =>
  (await inbox.subscribers.get(name)).replays === 0 && (await inbox.subscribers.get(name)).backlog === 0;

test('a replay takes the events of its period, types, agent and label, wherever they are stored; a dry run only counts', async () => {
  const { inbox, push, pack, events } = await startPacker(folderArchive().options);
  await inbox.agents.set('b');
  const acme = await inbox.webhooks.create('b', { scope: 'agent', labels: { customer: 'acme' } });
  const got = [];
  await inbox.subscribe('app', {
    'task.*': (event) => void got.push(event),
    'message.*': (event) => void got.push(event),
  });
  await push(status('old', 'completed'));
  const since = new Date(Date.parse((await events('old'))[0].at) + 1);
  await until(() => Date.now() > since);
  for (const body of [
    status('archived', 'working'),
    artifact('archived', 'x'),
    status('archived', 'completed'),
    status('open', 'working'),
  ])
    await push(body);
  await push(status('theirs', 'completed'), acme);
  await push({ message: said('Hello', 'm') }, acme);
  await pack('archived');
  await until(() => got.length === 6);
  const original = got.splice(0);

  const replay = async (options) => {
    const { replayed } = await inbox.subscribers.replay('app', { since, ...options });
    await until(() => isIdle(inbox, 'app'));
    return [replayed, ...names(got.splice(0)).sort()];
  };
  expect(await replay({ dryRun: true })).toEqual([5]);
  expect(await replay({ events: ['task.completed'] })).toEqual([2, 'archived#4', 'theirs#1']);
  expect(await replay({ agent: 'a' })).toEqual([3, 'archived#1', 'archived#4', 'open#1']);
  expect(await replay({ label: 'customer:acme' })).toEqual([2, '-#1', 'theirs#1']);
  expect(await replay({ since: '2020-01-01', until: since })).toEqual([1, 'old#1']);
  await inbox.subscribers.replay('app', { since: '2020-01-01' });
  await until(() => got.length === 6);
  expect(got).toEqual(expect.arrayContaining(original));
  await expect(replay({ since: 'yesterday' })).rejects.toThrow('since: must be a date');
  await expect(replay({ since: '2999-01-01' })).rejects.toThrow('since: must be before now');
});

test('a replay goes on counting through a restart of Redis, and counts each event once', async () => {
  const redis = await startRedis('--appendfsync', 'always');
  const { inbox, push, runtime } = await startInbox({ redis: redis.url });
  for (const taskId of ['x', 'y', 'z']) await push(status(taskId, 'completed'));
  const got = [];
  await inbox.subscribe('app', { '*': (event) => void got.push(event) });
  const { taskIndex } = runtime.store;
  const oldest = taskIndex.oldest.bind(taskIndex);
  let hasCounted = false;
  taskIndex.oldest = async (...args) => {
    if (hasCounted) {
      taskIndex.oldest = oldest;
      await redis.kill();
      return oldest(...args).finally(() => redis.start());
    }
    const entries = await oldest(...args);
    hasCounted = entries.length > 0;
    return entries;
  };
  expect(await inbox.subscribers.replay('app', { since: '2020-01-01' })).toEqual({ replayed: 3 });
  await eventually(() => expect(names(got).sort()).toEqual(['x#1', 'y#1', 'z#1']));
});

test('new events do not wait behind a replay, even when one task is handled at a time', async () => {
  const { inbox, push, webhook } = await startInbox();
  await inLanes(60, async (index) => {
    for (const second of [1, 2, 3]) await post(webhook, status(`t${index}`, 'working', { second }));
  });
  await until(async () => (await inbox.overview()).queue.jobs === 0);
  await Promise.all(['x', 'y', 'z', 'w'].map((taskId) => push(status(taskId, 'submitted'))));
  const got = [];
  const handle = async ({ taskId }) => got.push(taskId) === 2 && push(status('new', 'working'));
  await inbox.subscribe('app', { 'task.working': handle }, { concurrency: 1 });
  await inbox.subscribers.replay('app', { since: '2020-01-01' });
  await until(() => got.length === 181);
  expect(got.indexOf('new')).toBeLessThan(10);
});

test('a replayed event of an archived task can become a dead letter, once, and be replayed or erased from there', async () => {
  const { url, client } = await startRedis();
  const { inbox, push, pack } = await startPacker({ ...folderArchive().options, redis: url });
  await push(status('t', 'completed'));
  await pack('t');
  let [calls, isBroken] = [0, true];
  const handle = () => ((calls += 1), isBroken && Promise.reject(new Error('no')));
  await inbox.subscribe('app', { '*': handle }, { retry: { attempts: 1 } });
  for (const round of [1, 2]) {
    await inbox.subscribers.replay('app', { since: '2020-01-01' });
    await until(async () => calls === round && (await isIdle(inbox, 'app')));
  }
  expect([(await inbox.subscribers.get('app')).deadLetters, await outcomesOf(inbox, 't')]).toEqual([
    1,
    { app: ['dead'] },
  ]);
  isBroken = false;
  await inbox.deadLetters.replay();
  await eventually(async () => expect(await outcomesOf(inbox, 't')).toEqual({ app: ['delivered'] }));

  await inbox.subscribers.pause('app');
  await inbox.subscribers.replay('app', { since: '2020-01-01' });
  await eventually(async () => expect(await outcomesOf(inbox, 't')).toEqual({ app: ['owed'] }));
  await inbox.tasks.delete(ref('t'));
  expect([(await inbox.subscribers.get('app')).backlog, await client.keys('*:stubs:*')]).toEqual([0, []]);
});

test("a subscriber from the start gets each task's past before its news, each once; from counts only the first time", async () => {
  const { inbox, push, pack, webhook } = await startPacker();
  await push(status('packed', 'completed'));
  await pack('packed');
  await push({ message: said('Hello', 'm') });
  let [second, isPushing] = [0, true];
  const pushing = (async () => {
    while (isPushing)
      for (const taskId of ['u', 'v'])
        await post(webhook, status(taskId, 'working', { second: (second += 1) }));
  })();
  await until(() => second > 20);

  const got = [];
  const subscribe = () => inbox.subscribe('app', { '*': (event) => void got.push(event) }, { from: 'start' });
  const subscription = await subscribe();
  await until(() => got.length > 60);
  isPushing = false;
  await pushing;
  await until(async () => got.length >= second + 2 && (await isIdle(inbox, 'app')));
  await subscription.stop();
  await subscribe();
  await push(status('last', 'working'));
  await until(async () => got.at(-1).taskId === 'last' && (await isIdle(inbox, 'app')));

  const seqsOf = (id) => got.filter(({ taskId }) => taskId === id).map(({ seq }) => seq);
  const counted = Array.from({ length: second / 2 }, (_, index) => index + 1);
  expect(['u', 'v', 'packed', undefined].map(seqsOf)).toEqual([counted, counted, [1], [1]]);
});

test('a subscriber from a time gets only what came since', async () => {
  const { inbox, push, events } = await startInbox();
  for (const taskId of ['open', 'ended']) await push(status(taskId, 'submitted'));
  const from = new Date(Date.parse((await events('ended'))[0].at) + 1);
  await until(() => Date.now() > from);
  await push(status('open', 'working'));
  await push(status('ended', 'completed'));
  const endpoint = await record();
  await inbox.subscribers.set('app', { url: endpoint.url, from: from.toISOString() });
  await until(async () => endpoint.requests.length >= 2 && (await isIdle(inbox, 'app')));
  expect(names(endpoint.requests.map(({ body }) => JSON.parse(body))).sort()).toEqual(['ended#2', 'open#2']);
  expect(await outcomesOf(inbox, 'open')).toEqual({ app: ['earlier', 'delivered'] });
  await expect(inbox.subscribers.set('late', { url: endpoint.url, from: '2999-01-01' })).rejects.toThrow(
    'future',
  );
});

test('deliveries say what became of each event, and still do once the task is archived', async () => {
  const { inbox, push, pack } = await startPacker(folderArchive().options);
  await push(status('t', 'submitted'));
  const fail = () => Promise.reject(new Error('no'));
  await inbox.subscribe('ends', { 'task.completed': () => {} });
  await inbox.subscribe('other', { '*': () => {} }, { agents: ['b'] });
  await inbox.subscribe('dead', { '*': fail }, { retry: { attempts: 1 } });
  await inbox.subscribe('retries', { 'task.working': fail }, { retry: { delayMs: 3_600_000 } });
  await push(status('t', 'working'));
  await push(status('t', 'completed'));
  await until(async () => (await inbox.subscribers.get('dead')).deadLetters === 2);
  const { id } = (await inbox.deadLetters.list()).items.find(({ event }) => event.seq === 3);
  await inbox.deadLetters.discard({ ids: [id] });
  await inbox.subscribe('late', { '*': () => {} });
  const expected = {
    ends: ['earlier', 'unwanted', 'delivered'],
    other: ['earlier', 'unwanted', 'unwanted'],
    dead: ['earlier', 'dead', 'discarded'],
    late: ['earlier', 'earlier', 'earlier'],
  };
  await eventually(async () => {
    expect(await outcomesOf(inbox, 't')).toEqual({ ...expected, retries: ['earlier', 'owed', 'unwanted'] });
    expect((await inbox.tasks.deliveries(ref('t'))).items.at(-1)).toMatchObject({
      attempts: [{ error: 'no' }],
      nextTryAt: expect.any(String),
    });
  });

  await inbox.subscribers.delete('retries');
  await inbox.deadLetters.discard({ subscriber: 'dead' });
  await pack('t');
  // A wider filter does not rewrite what happened.
  await inbox.subscribe('ends', { '*': () => {} });
  expect(await outcomesOf(inbox, 't')).toEqual({ ...expected, dead: ['earlier', 'discarded', 'discarded'] });
});

test("a subscriber with a filter is owed only its agents' and its labels' events, in a shared context too", async () => {
  const { inbox, push } = await startInbox();
  await inbox.agents.set('b');
  const webhookOf = (agent, customer) =>
    inbox.webhooks.create(agent, { scope: 'agent', labels: { customer, tier: 'a b|c' } });
  const got = [];
  const filter = { agents: ['a'], labels: { customer: 'acme', tier: 'a b|c' } };
  await inbox.subscribe(
    'app',
    { '*': ({ taskId, message }) => void got.push(taskId ?? message.messageId) },
    filter,
  );
  await inbox.subscribers.pause('app');
  for (const [agent, customer] of [
    ['a', 'acme2'],
    ['b', 'acme'],
    ['a', 'acme'],
  ])
    await push(status(`${agent}-${customer}`, 'working'), await webhookOf(agent, customer));
  expect(await inbox.subscribers.get('app')).toMatchObject({ ...filter, backlog: 1 });
  for (const customer of ['acme', 'globex'])
    await push(
      { message: { ...said('Hello', customer), contextId: 'shared' } },
      await webhookOf('a', customer),
    );
  await inbox.subscribers.resume('app');
  await until(() => isIdle(inbox, 'app'));
  expect(got.sort()).toEqual(['a-acme', 'acme']);
});

test('a subscriber from the start is not left waiting by a worker that dies while it starts it', async () => {
  const { inbox, push, runtime } = await startInbox();
  await push(status('past', 'working'));
  const { subscribers } = runtime.store;
  const enlist = subscribers.enlist.bind(subscribers);
  subscribers.enlist = (subscriber) => {
    if (subscriber.startingFrom !== undefined) return enlist(subscriber);
    subscribers.enlist = enlist;
    return Promise.reject(new Error('Killed'));
  };
  const got = [];
  await inbox.subscribe('app', { '*': (event) => void got.push(event) }, { from: 'start' });
  await eventually(() => expect(names(got)).toEqual(['past#1']));
});

test('a replay whose start meets a short outage is started, once', async () => {
  const { inbox, runtime, push } = await startInbox();
  const seen = [];
  await inbox.subscribe('app', { '*': ({ taskId }) => seen.push(taskId) });
  await push(status('t', 'failed'));
  await until(() => seen.length === 1);
  const { replays } = runtime.store;
  const start = replays.start.bind(replays);
  replays.start = async (name, replay) => {
    replays.start = start;
    const others = runtime.store.db.partitions.filter(
      (keys) => keys !== runtime.store.db.partitionFor('a:t'),
    );
    await start(name, replay, others);
    throw unavailable('it is loading');
  };
  expect(await inbox.subscribers.replay('app', { since: '2020-01-01' })).toEqual({ replayed: 1 });
  await until(async () => seen.length > 1 && !(await inbox.subscribers.get('app')).replays);
  expect(seen).toEqual(['t', 't']);
});
