// A subscriber in the worker's own process gets its events from the commit.
import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { moveClock } from '../../support/clock.js';
import { connect, post, startInbox } from '../../support/inbox.js';
import { artifact, chunk, status, textsOf } from '../../support/pushes.js';
import { until } from '../../support/until.js';

/**
 * Waits until Redis has confirmed every channel that the inbox listens on. Each confirmation makes the subscriber
 * claim, which would race with the test. Redis confirms them in order, so a signal on one more channel comes last.
 */
async function listening({ signals, connection }) {
  const channel = randomUUID();
  let isHeard = false;
  signals.on(channel, () => (isHeard = true));
  await until(() => connection.client.publish(channel, '').then(() => isHeard));
}

/** Subscribes, and waits until the subscriber has nothing left to claim. `claimed` then lists the lanes that it claims. */
async function subscribed(handlers, options?) {
  const service = await startInbox({ partitions: 1, speed: 1 });
  const { deliveries } = service.runtime.store;
  const [claim, claimed] = [deliveries.claim.bind(deliveries), []];
  let hasClaimed = false;
  deliveries.claim = async (...args) => {
    const result = await claim(...args);
    claimed.push(...result.claims.map(({ delivery }) => delivery.name));
    hasClaimed = true;
    return result;
  };
  await service.inbox.subscribe('app', handlers, options);
  await listening(service.runtime.store.db);
  await until(() => hasClaimed && service.runtime.runner.isIdle);
  return { ...service, claimed };
}

test('events come with no claim, from the first one that the subscriber wants', async () => {
  const seen = [];
  const { push, claimed, inbox } = await subscribed({ 'task.completed': (event) => seen.push(event) });
  await push(artifact('t', 'A'));
  await push(status('t', 'completed'));
  await until(async () => seen.length > 0 && (await inbox.subscribers.get('app')).backlog === 0);
  expect([seen.map(({ task }) => textsOf(task)), claimed]).toEqual([[{ out: 'A' }], []]);
});

test('a handler that changes its event changes no record', async () => {
  let calls = 0;
  const { push, task } = await subscribed({
    'task.working': (event) => {
      event.status.message.parts[0].text = 'changed';
      event.labels.changed = 'yes';
      calls += 1;
    },
  });
  await push(status('t', 'working', { text: 'as sent' }));
  await until(() => calls === 1);
  await push(chunk('t', 'A'));
  const { status: now, labels } = await task('t');
  expect([now.message.parts, labels]).toEqual([[{ text: 'as sent' }], {}]);
});

test('a paused subscriber gets nothing until it is resumed', async () => {
  const seen = [];
  const { push, inbox, claimed } = await subscribed({ '*': ({ taskId }) => seen.push(taskId) });
  await inbox.subscribers.pause('app');
  await push(status('t', 'working'));
  expect([seen, (await inbox.subscribers.get('app')).backlog]).toEqual([[], 1]);
  await inbox.subscribers.resume('app');
  await until(() => seen.length === 1);
  expect(claimed).toEqual(['a:t']);
});

test('a quick handler that turns slow keeps to its concurrency, and leaves the rest to another process', async () => {
  const [here, there] = [[], []];
  let finish;
  const finished = new Promise((resolve) => (finish = resolve));
  const { push, webhook, options, inbox, claimed } = await subscribed(
    { '*': ({ taskId }) => (here.push(taskId), taskId.startsWith('slow') && finished) },
    { concurrency: 2 },
  );
  for (const taskId of ['quick-1', 'quick-2']) await push(status(taskId, 'working'));
  await until(() => here.length === 2);
  here.length = 0;
  for (let index = 0; index < 10; index += 1) await post(webhook, status(`slow-${index}`, 'working'));
  await until(async () => (await inbox.subscribers.get('app')).backlog === 10);

  const other = await connect(options);
  await other.subscribe('app', { '*': ({ taskId }, { attempt }) => there.push([taskId, attempt]) });
  await until(() => moveClock(options, 500).then(() => there.length === 8));
  finish();
  expect([here.length, claimed, new Set(there.map(([, attempt]) => attempt))]).toEqual([2, [], new Set([1])]);
  expect(new Set([...here, ...there.map(([taskId]) => taskId)]).size).toBe(10);
});

test('a handler that passes on a copy of its context passes on the signal too', async () => {
  const copies = [];
  const { push } = await subscribed({ '*': (_, context) => copies.push({ ...context }) });
  await push(status('t', 'working'));
  await until(() => copies.length > 0);
  expect(copies).toMatchObject([{ attempt: 1, signal: { aborted: false }, inbox: expect.anything() }]);
});
