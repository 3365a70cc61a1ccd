// Who is owed an event, while labels, filters and handlers change.
import { expect, test } from '@jest/globals';
import { NonRetryableError } from '../../../src/index.js';
import { hurry } from '../../support/clock.js';
import { record } from '../../support/http.js';
import { connect, post, startInbox } from '../../support/inbox.js';
import { artifact, status } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { eventually, inLanes, until } from '../../support/until.js';

const ref = { agent: 'a', taskId: 't' };
const backlogIs = (inbox, count) =>
  eventually(async () => expect((await inbox.subscribers.get('app')).backlog).toBe(count));

async function withLabelledTask() {
  const service = await startInbox();
  const webhook = await service.inbox.webhooks.create('a', { labels: { stage: 'review' } });
  return {
    ...service,
    pushTask: (body) => service.push(body, webhook),
    relabel: (stage) => service.inbox.tasks.update(ref, { labels: { stage } }),
  };
}

test('an ending that has failed once is retried, although its task has been relabelled', async () => {
  const { inbox, pushTask, relabel } = await withLabelledTask();
  const attempts = [];
  async function handle(_event, { attempt }) {
    attempts.push(attempt);
    if (attempt > 1) return;
    await relabel('done');
    throw new Error('Not yet');
  }
  await inbox.subscribe(
    'app',
    { 'task.completed': handle },
    { labels: { stage: 'review' }, retry: { delayMs: 1 } },
  );
  await pushTask(status('t', 'completed'));
  await eventually(() => expect(attempts).toEqual([1, 2]));
});

test('a subscriber that is behind gets what it was owed at each commit, whatever its filter says by then', async () => {
  const { inbox, pushTask, relabel } = await withLabelledTask();
  const endpoint = await record();
  await inbox.subscribers.set('app', { url: endpoint.url, events: ['task.*'], labels: { stage: 'review' } });
  await inbox.subscribers.pause('app');
  await pushTask(status('t', 'working', { second: 1 }));
  await relabel('draft');
  await pushTask(status('t', 'working', { second: 2 }));
  await relabel('review');
  await pushTask(artifact('t', 'x', { lastChunk: true }));
  await pushTask(status('t', 'completed'));
  await inbox.subscribers.update('app', { events: ['*'], labels: { stage: 'other' } });

  const outcomes = async () =>
    (await inbox.tasks.deliveries(ref)).items[0].outcomes.map(({ outcome }) => outcome);
  expect(await outcomes()).toEqual(['owed', 'unwanted', 'unwanted', 'unwanted', 'owed']);
  await backlogIs(inbox, 2);
  await inbox.subscribers.resume('app');
  await backlogIs(inbox, 0);
  expect(endpoint.requests.map(({ body }) => JSON.parse(body).seq)).toEqual([1, 5]);
  expect((await inbox.tasks.events(ref)).items.filter((event) => 'skip' in event)).toEqual([]);
});

test('erasing a task takes from the backlog only what was owed of it', async () => {
  const { inbox, push, pushTask, relabel } = await withLabelledTask();
  await (await inbox.subscribe('app', { '*': () => {} }, { labels: { stage: 'review' } })).stop();
  await push(status('other', 'working'), await inbox.webhooks.create('a', { labels: { stage: 'review' } }));
  await pushTask(status('t', 'working', { second: 1 }));
  await relabel('draft');
  await pushTask(status('t', 'working', { second: 2 }));
  await inbox.tasks.delete(ref);
  expect((await inbox.subscribers.get('app')).backlog).toBe(1);
});

test.each(['first', 'last'])(
  'an event goes to the one process that has its handler, if that registered %s',
  async (when) => {
    const { inbox, options, webhook } = await startInbox();
    const got = [];
    const note = ({ taskId, seq }) => void got.push(`${taskId} ${seq}`);
    const versions = [{ 'task.working': note }, { 'task.working': note, 'task.failed': note }];
    for (const handlers of when === 'last' ? versions : versions.toReversed())
      await (await connect(options)).subscribe('app', handlers);
    await inLanes(100, async (index) => {
      for (const state of ['working', 'failed']) await post(webhook, status(`t${index}`, state));
    });
    await eventually(() => expect(new Set(got).size).toBe(200));
    await backlogIs(inbox, 0);
  },
);

test('an event waits for the last registration to come back, and holds up no other task', async () => {
  const { inbox, push } = await startInbox({ partitions: 1 });
  const got = [];
  const note = ({ taskId }) => void got.push(taskId);
  await inbox.subscribe('app', { 'task.completed': note }, { concurrency: 1 });
  await (await inbox.subscribe('app', { 'task.*': note })).stop();
  await push(status('t', 'failed'));
  await push(status('other', 'completed'));
  await eventually(() => expect(got).toEqual(['other']));
  await backlogIs(inbox, 1);
  await inbox.subscribe('app', { 'task.*': note });
  await eventually(() => expect(got).toEqual(['other', 't']));
});

test('an event whose handler has been removed everywhere does not hold up its task', async () => {
  const { inbox, push } = await startInbox();
  const got = [];
  await (await inbox.subscribe('app', { 'task.*': () => {} })).stop();
  for (const state of ['working', 'completed']) await push(status('t', state));
  await inbox.subscribe('app', { 'task.completed': ({ type }) => void got.push(type) });
  await eventually(() => expect(got).toEqual(['task.completed']));
});

test('the failures at an event that is passed over are forgotten, and count against no other', async () => {
  const { inbox, push } = await startInbox();
  const attempts = [];
  const fail = () => Promise.reject(new Error('Cannot save'));
  const first = await inbox.subscribe('app', { 'task.*': fail }, { retry: { delayMs: 3_600_000 } });
  for (const state of ['working', 'completed']) await push(status('t', state));
  await until(async () => (await inbox.tasks.deliveries(ref)).items[0].attempts.length === 1);
  await first.stop();
  await inbox.subscribe('app', { 'task.completed': (_event, { attempt }) => void attempts.push(attempt) });
  await inbox.subscribers.retry('app');
  await eventually(() => expect(attempts).toEqual([1]));
});

test.each(['creation', 'resumption'])('a %s that a crash cut short is finished by a worker', async (kind) => {
  const { inbox, options, runtime, push } = await startInbox({ roles: ['ingest', 'worker'] });
  const endpoint = await record();
  if (kind === 'resumption') {
    await inbox.subscribers.set('app', { url: endpoint.url });
    await inbox.subscribers.pause('app');
  }
  const dying = await startInbox({ ...options, roles: ['api'] });
  dying.runtime.store.subscribers.enlist = () => Promise.reject(new Error('Killed'));
  const { subscribers } = dying.inbox;
  await expect(
    kind === 'creation' ? subscribers.set('app', { url: endpoint.url }) : subscribers.resume('app'),
  ).rejects.toThrow('Killed');
  expect((await runtime.store.subscribers.get('app')).paused).toBe(false);
  await push(status('t', 'completed'));
  await until(() => endpoint.requests.length > 0);
  expect(JSON.parse(endpoint.requests[0].body).type).toBe('task.completed');
});

test.each([
  ['lacks their subscriber', false],
  ['has an older version of them', true],
])('running handlers go on after a restore that %s', async (_name, hasOlder) => {
  const { url, client } = await startRedis();
  const { inbox, push } = await startInbox({ redis: url });
  if (hasOlder) await (await inbox.subscribe('app', { 'task.failed': () => {} })).stop();
  const backup = await Promise.all(
    (await client.keys('*')).map(async (key) => [key, await client.dumpBuffer(key)]),
  );
  const got = [];
  await inbox.subscribe('app', { 'task.completed': ({ taskId }) => void got.push(taskId) });

  const restore = client.multi().flushall();
  for (const [key, value] of backup) if (value) restore.restore(key, 0, value);
  await restore.client('KILL', 'TYPE', 'normal').exec();
  await eventually(async () =>
    expect((await inbox.subscribers.get('app')).events).toEqual(['task.completed']),
  );
  await until(() => push(status('t', 'completed')));
  await eventually(() => expect(got).toEqual(['t']));
});

test('a subscriber that is deleted while its handlers run stays deleted', async () => {
  const { inbox, logs } = await startInbox();
  await inbox.subscribe('app', { '*': () => {} });
  await inbox.subscribers.delete('app');
  await until(() => logs.some(({ msg }) => msg.includes('has been deleted')));
  expect(await inbox.subscribers.get('app')).toBeUndefined();
});

test("a handler's error keeps its stack and its cause, in the log and the dead letter", async () => {
  const { inbox, push, logs } = await startInbox();
  function saveOrder(order) {
    try {
      return order.total;
    } catch (cause) {
      throw Object.assign(new NonRetryableError('Cannot save'), { cause });
    }
  }
  await inbox.subscribe('app', { '*': () => saveOrder(undefined) });
  await push(status('t', 'completed'));
  const { attempts } = await until(async () => (await inbox.deadLetters.list()).items[0]);
  expect(attempts[0].stack).toMatch(/at saveOrder[^]*Caused by: TypeError/);
  expect(logs.find(({ msg }) => msg.includes('dead letter')).stack).toBe(attempts[0].stack);
});

test('an event that takes longer to read than a lease lasts is no death', async () => {
  const { inbox, push, runtime, options } = await startInbox({ partitions: 1, speed: 1 });
  const { subjects, db } = runtime.store;
  const leaseEnd = async () => Number(await db.connection.client.zscore(db.partitions[0].owed('app'), 'a:t'));
  const hydrate = subjects.hydrate.bind(subjects);
  subjects.hydrate = async (...args) => {
    subjects.hydrate = hydrate;
    const first = await leaseEnd();
    await hurry(
      options,
      until(() => db.now() > first + 500),
    );
    return hydrate(...args);
  };
  const attempts = [];
  const handlers = { '*': (_event, { attempt }) => void attempts.push(attempt) };
  for (const _process of [1, 2]) await inbox.subscribe('app', handlers, { concurrency: 1 });
  await push(status('t', 'completed'));
  await backlogIs(inbox, 0);
  expect(attempts).toEqual([1]);
});
