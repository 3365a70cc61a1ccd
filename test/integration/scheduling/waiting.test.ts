import { describe, expect, test } from '@jest/globals';
import { moveClock } from '../../support/clock.js';
import { post, startInbox, withAgent } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { httpAnswer, quickStandIn } from '../../support/stand-in.js';
import { eventually, inLanes, until } from '../../support/until.js';

describe('a queue at its limit', () => {
  /** Resolves once the queue has been put off for longer than any wait of a test. */
  async function setUp() {
    const service = await withAgent(
      await quickStandIn(),
      { maxOpenTasks: 1, pollAfterMs: 3_600_000 },
      { speed: 1 },
    );
    const { inbox, runtime, push } = service;
    const { db } = runtime.store;
    const webhook = await inbox.webhooks.create('live', { scope: 'agent' });
    await push(status('open', 'working'), webhook);
    const request = await inbox.send('live', 'Hi', { queue: true });
    const dueAt = async () =>
      Number(await db.use((redis) => redis.zscore(db.registry.queuedAgents(), 'live')));
    const isAsleep = () => until(async () => (await dueAt()) > db.now() + 60_000);
    await isAsleep();
    expect((await inbox.requests.get('live', request.messageId)).status).toBe('queued');
    const isSent = () =>
      until(async () => (await inbox.requests.get('live', request.messageId)).status === 'answered');
    return { ...service, webhook, isAsleep, isSent };
  }

  test.each([
    ['its task ends', ({ webhook }) => post(webhook, status('open', 'completed'))],
    ['its task is erased', ({ inbox }) => inbox.tasks.delete({ agent: 'live', taskId: 'open' })],
    ['its limit is raised', ({ inbox }) => inbox.agents.update('live', { maxOpenTasks: 2 })],
    [
      'it is released',
      async ({ inbox, isAsleep }) => {
        await inbox.queue.hold();
        await inbox.agents.update('live', { maxOpenTasks: 2 });
        await isAsleep();
        await inbox.queue.release();
      },
    ],
  ])('sleeps, and is woken when %s', async (_name, free) => {
    const service = await setUp();
    await free(service);
    await service.isSent();
    await eventually(async () => expect(await service.runtime.store.requests.queuedAgents()).toEqual([]));
  });

  test('goes on by itself if a crash has lost the wake-up', async () => {
    const { inbox, runtime, options, webhook, isSent } = await setUp();
    runtime.store.requests.wakeQueues = async () => {};
    await post(webhook, status('open', 'completed'));
    await eventually(async () => expect((await inbox.counts()).tasks.open).toBe(0));
    await moveClock(options, 120_000);
    await isSent();
  });
});

test('a queue that is asked to wait sleeps until then', async () => {
  const agent = await quickStandIn();
  const { send } = agent;
  agent.send = () => ((agent.send = send), httpAnswer(429, '', { 'retry-after': '90' }));
  const { inbox, runtime, options } = await withAgent(agent, {}, { speed: 1 });
  const { db } = runtime.store;
  const { messageId } = await inbox.send('live', 'Hi', { queue: true });
  await until(
    async () =>
      (await db.use((redis) => redis.zscore(db.registry.queuedAgents(), 'live'))) > db.now() + 60_000,
  );
  expect(agent.callsOf('send')).toHaveLength(1);
  await moveClock(options, 90_000);
  await until(async () => (await inbox.requests.get('live', messageId)).status === 'answered');
});

test('a push neither wakes the subscribers that want nothing of it, nor touches their keys', async () => {
  const { inbox, runtime, push } = await startInbox();
  const { db, deliveries } = runtime.store;
  const got = [];
  await inbox.subscribe('wanted', { '*': ({ seq }) => got.push(seq) });
  await inLanes(10, (index) =>
    inbox.subscribe(`other-${index}`, { '*': () => {} }, { labels: { customer: String(index) } }),
  );
  // A commit that so much as checked this key would fail.
  await db.use((redis) => redis.set(db.partitionFor('a:t').lanes('other-0'), 'damaged'));
  const woken = new Set();
  for (const name of ['wanted', 'other-1'])
    deliveries.onOwed(db.partitionFor('a:t'), name, () => woken.add(name));
  await push(status('t', 'working', { second: 1 }));
  await until(() => got.length === 1);
  woken.clear();

  await push(status('t', 'completed', { second: 2 }));
  await until(() => got.length === 2);
  expect(woken.has('other-1')).toBe(false);
});
