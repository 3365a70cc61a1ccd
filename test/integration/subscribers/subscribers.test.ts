import { describe, expect, test } from '@jest/globals';
import { NonRetryableError } from '../../../src/index.js';
import { retryDelay, withRetryDefaults } from '../../../src/delivery/retry.js';
import { defer } from '../../support/cleanup.js';
import { all, connect, post, startInbox } from '../../support/inbox.js';
import { artifact, chunk, said, status, typesOf } from '../../support/pushes.js';
import { eventually, until } from '../../support/until.js';

function collector() {
  const events = [];
  return {
    events,
    handlers: { '*': (event) => void events.push(event) },
    has: (count) => until(() => events.length >= count),
  };
}

/** A promise that the test resolves, or that resolves when the test ends. */
function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  defer(open);
  return { open, opened };
}

test('events have the documented shape, and every matching handler runs', async () => {
  const { inbox, push, task } = await startInbox();
  const calls = [];
  const note = (pattern) => (event) => void calls.push([pattern, event]);
  await inbox.subscribe('app', {
    '*': note('*'),
    'task.*': note('task.*'),
    'task.completed': note('task.completed'),
  });
  await push(artifact('t', 'Hi'));
  await push(status('t', 'completed', { second: 1 }));
  await until(() => calls.length === 5);

  expect(calls.map(([pattern, { type }]) => `${pattern} ${type}`)).toEqual([
    '* artifact.updated',
    '* artifact.completed',
    'task.completed task.completed',
    'task.* task.completed',
    '* task.completed',
  ]);
  expect(calls.at(-1)[1]).toEqual({
    id: expect.stringMatching(/^evt_[\w-]+$/),
    type: 'task.completed',
    seq: 3,
    agent: 'a',
    taskId: 't',
    contextId: 'ctx',
    source: 'push',
    at: expect.stringMatching(/Z$/),
    labels: {},
    status: { timestamp: '2026-01-01T00:00:01.000Z' },
    task: await task('t'),
  });
});

test('a subscriber starts at its first registration, and its events wait while it is down', async () => {
  const { inbox, push } = await startInbox();
  const { events, has } = collector();
  const handlers = { 'task.*': (event) => void events.push(event) };
  await push(status('t', 'submitted'));
  await (await inbox.subscribe('app', handlers)).stop();
  for (const body of [status('t', 'working'), artifact('t', 'x'), status('t', 'failed')]) await push(body);
  expect(await inbox.subscribers.get('app')).toMatchObject({ kind: 'handlers', backlog: 2 });

  await inbox.subscribe('app', handlers);
  await has(2);
  expect(typesOf(events)).toEqual(['task.working', 'task.failed']);
  await eventually(async () => expect((await inbox.subscribers.get('app')).backlog).toBe(0));
});

test('instances of a name share the work, each event once and in order', async () => {
  const { options, webhook } = await startInbox();
  const seen = new Map();
  const instances = new Set();
  for (const instance of [1, 2, 3]) {
    const handler = async ({ taskId, seq }) => {
      instances.add(instance);
      await new Promise(setImmediate);
      seen.set(taskId, [...(seen.get(taskId) ?? []), seq]);
    };
    await (await connect(options)).subscribe('app', { '*': handler }, { concurrency: 2 });
  }
  const seqs = Array.from({ length: 15 }, (_, index) => index + 1);
  const taskIds = seqs.map((index) => `t${index}`);
  await Promise.all(
    taskIds.map(async (id) => {
      for (const seq of seqs) await post(webhook, chunk(id, String(seq)));
    }),
  );
  await until(() => [...seen.values()].flat().length >= 225);
  expect(taskIds.map((id) => seen.get(id))).toEqual(taskIds.map(() => seqs));
  expect(instances.size).toBeGreaterThan(1);
});

test.each(['throws', 'hangs'])(
  'a handler that %s for one task delays no other task and no other subscriber',
  async (fault) => {
    const { inbox, push } = await startInbox({ partitions: 1 });
    const [faulty, healthy, never] = [collector(), collector(), gate()];
    const fail = () => (fault === 'throws' ? Promise.reject(new Error('no')) : never.opened);
    const handler = (event) => (event.taskId === 'bad' ? fail() : faulty.events.push(event));
    await inbox.subscribe(
      'faulty',
      { '*': handler },
      { concurrency: 2, retry: { delayMs: 3_600_000 }, timeoutMs: 3_600_000 },
    );
    await inbox.subscribe('healthy', healthy.handlers);
    for (const state of ['working', 'completed'])
      for (const id of ['bad', 'x', 'y']) await push(status(id, state));

    await Promise.all([faulty.has(4), healthy.has(6)]);
    await eventually(async () => {
      const { items } = await inbox.tasks.deliveries({ agent: 'a', taskId: 'bad' });
      expect(items).toMatchObject([
        { subscriber: 'faulty', doneSeq: 0, lastSeq: 2 },
        { subscriber: 'healthy', doneSeq: 2 },
      ]);
    });
  },
);

test("a retry has the same event id, and holds back the task's later events", async () => {
  const { inbox, push } = await startInbox();
  const calls = [];
  const handler = ({ id, seq }, { attempt }) => {
    calls.push({ id, seq, attempt });
    if (seq === 1 && attempt < 3) throw new Error('not yet');
  };
  await inbox.subscribe('app', { '*': handler }, { retry: { delayMs: 20 } });
  await push(status('t', 'working'));
  await push(status('t', 'completed'));
  await until(() => calls.length === 4);
  expect(calls.map(({ seq, attempt }) => [seq, attempt])).toEqual([
    [1, 1],
    [1, 2],
    [1, 3],
    [2, 1],
  ]);
  expect(new Set(calls.map(({ id }) => id)).size).toBe(2);
});

describe('dead letters', () => {
  test('a timeout aborts the signal and counts as a failure', async () => {
    const { inbox, push } = await startInbox();
    const signals = [];
    await inbox.subscribe(
      'app',
      { '*': (_, { signal }) => new Promise(() => signals.push(signal)) },
      { timeoutMs: 20, retry: { attempts: 2, delayMs: 0 } },
    );
    await push(status('t', 'working'));
    const letter = await until(async () => (await inbox.deadLetters.list()).items[0]);
    expect(letter.attempts.map(({ error }) => error)).toEqual([
      'Timed out after 20 ms',
      'Timed out after 20 ms',
    ]);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
  });

  test('they can be listed, replayed one or all, failed again, and discarded', async () => {
    const { inbox, push } = await startInbox();
    const { events, has } = collector();
    let broken = true;
    const handler = (event) =>
      broken ? Promise.reject(new NonRetryableError('Bad order')) : events.push(event);
    await inbox.subscribe('app', { '*': handler });
    await inbox.subscribe('other', { '*': () => Promise.reject(undefined) }, { retry: { attempts: 1 } });
    const counts = (expected) =>
      eventually(async () =>
        expect(
          (await inbox.subscribers.list()).items.map(({ deadLetters, backlog }) => [deadLetters, backlog]),
        ).toEqual(expected),
      );
    for (const id of ['x', 'y', 'z']) await push(status(id, 'completed'));
    await counts([
      [3, 0],
      [3, 0],
    ]);

    expect(await inbox.deadLetters.replay()).toEqual({ replayed: 6 });
    await counts([
      [3, 0],
      [3, 0],
    ]);
    const letters = await all((cursor) => inbox.deadLetters.list({ subscriber: 'app', limit: 2, cursor }));
    expect(letters.map(({ attempts }) => attempts.map(({ error }) => error))).toEqual([
      ['Bad order'],
      ['Bad order'],
      ['Bad order'],
    ]);

    broken = false;
    expect(await inbox.deadLetters.replay({ ids: [letters[1].id, 'unknown'] })).toEqual({ replayed: 1 });
    await has(1);
    expect(events).toEqual([letters[1].event]);
    expect(await inbox.deadLetters.replay({ ids: [] })).toEqual({ replayed: 0 });
    expect(await inbox.deadLetters.discard({ subscriber: 'other' })).toEqual({ discarded: 3 });
    await counts([
      [2, 0],
      [0, 0],
    ]);
  });
});

test('pause holds events, resume delivers them, and delete forgets them', async () => {
  const { inbox, push } = await startInbox();
  const [paused, witness] = [collector(), collector()];
  await inbox.subscribe('app', paused.handlers);
  await inbox.subscribe('witness', witness.handlers);
  await inbox.subscribers.pause('app');
  await push(status('t', 'working'));
  await witness.has(1);
  expect([paused.events, await inbox.subscribers.get('app')]).toMatchObject([
    [],
    { paused: true, backlog: 1 },
  ]);
  await inbox.subscribers.resume('app');
  await paused.has(1);

  await inbox.subscribers.pause('app');
  await push(status('t', 'completed'));
  await inbox.subscribers.delete('app');
  await inbox.subscribe('app', paused.handlers);
  expect(await inbox.subscribers.get('app')).toMatchObject({ paused: false, backlog: 0 });
});

test('stopping lets a running handler finish, so that its event is not delivered again', async () => {
  const { inbox, push } = await startInbox();
  const [started, finish, next] = [gate(), gate(), collector()];
  const subscription = await inbox.subscribe('app', { '*': () => (started.open(), finish.opened) });
  await push(status('t', 'working'));
  await push(status('t', 'completed'));
  await started.opened;
  const stopped = subscription.stop();
  finish.open();
  await stopped;
  await inbox.subscribe('app', next.handlers);
  await next.has(1);
  expect(typesOf(next.events)).toEqual(['task.completed']);
});

test('messages without a task are ordered within their context', async () => {
  const { inbox, push } = await startInbox();
  const { events, handlers, has } = collector();
  await inbox.subscribe('app', handlers);
  for (const id of ['1', '2', '1']) await push({ message: { ...said(id, id), contextId: 'c' } });
  await has(2);
  expect(events.map(({ seq, taskId, contextId }) => [seq, taskId, contextId])).toEqual([
    [1, undefined, 'c'],
    [2, undefined, 'c'],
  ]);
  expect(await inbox.contexts.get({ agent: 'a', contextId: 'c' })).toMatchObject({
    tasks: [],
    messages: [{ messageId: '1' }, { messageId: '2' }],
  });
});

test('a misspelt event name or option is refused by name', async () => {
  const { inbox } = await startInbox();
  await expect(inbox.subscribe('app', { 'task.complete': () => {} })).rejects.toThrow(
    /task\.complete.*is not an event type/,
  );
  await expect(inbox.subscribe('app', { '*': () => {} }, { retries: 3 })).rejects.toThrow('"retries"');
  await expect(inbox.subscribe('a b', { '*': () => {} })).rejects.toThrow('subscriber: must be');
});

test('by default, retries go on for about a day', () => {
  const delays = Array.from({ length: 100 }, (_, index) =>
    retryDelay(withRetryDefaults(), index + 1, new Error()),
  );
  expect(delays.pop()).toBeUndefined();
  const hours = delays.reduce((sum, delay) => sum + delay) / 3_600_000;
  expect(hours).toBeGreaterThan(22);
  expect(hours).toBeLessThan(28);
  expect(new Set(delays.slice(20)).size).toBeGreaterThan(1);
});

test('results that are too large for one trip to Redis all arrive whole', async () => {
  const { inbox, webhook } = await startInbox({ partitions: 1 });
  const sizes = [];
  await inbox.subscribe('app', {
    'task.completed': ({ task }) => sizes.push(task.artifacts[0].parts[0].text.length),
  });
  await inbox.subscribers.pause('app');
  const ids = ['a', 'b', 'c', 'd', 'e'];
  for (const id of ids) await post(webhook, artifact(id, 'x'.repeat(5_000_000)));
  await Promise.all(ids.map((id) => post(webhook, status(id, 'completed'))));
  await until(async () => (await inbox.subscribers.get('app')).backlog === 5);
  await inbox.subscribers.resume('app');
  await eventually(() => expect(sizes).toEqual(ids.map(() => 5_000_000)));
});
