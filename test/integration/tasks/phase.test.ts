import { expect, test } from '@jest/globals';
import { resultOf } from '../../../src/tasks/result.js';
import { connect, withAgent } from '../../support/inbox.js';
import { status, typesOf } from '../../support/pushes.js';
import { rpcError, standIn, task03 } from '../../support/stand-in.js';
import { eventually, fromAsync, until } from '../../support/until.js';

const ref = { agent: 'live', taskId: 't' };

/** An agent whose GetTask answers only once `confirm` has been called. */
async function slowToConfirm(config = {}, options = {}) {
  let confirm;
  const confirmed = new Promise((resolve) => (confirm = resolve));
  const agent = await standIn({
    send: ({ message }) => task03(message.taskId ?? message.messageId, 'working'),
    get: async ({ id }) => (await confirmed, task03(id, 'completed', { texts: ['result'] })),
  });
  const service = await withAgent(agent, { pollAfterMs: 3_600_000, ...config }, options);
  const webhook = await service.inbox.webhooks.create('live', { scope: 'agent' });
  return { ...service, confirm, push: (body) => service.push(body, webhook) };
}

const listed = async (inbox, open) => (await inbox.tasks.list({ open })).items.map(({ taskId }) => taskId);

test('a task is open everywhere until its terminal event', async () => {
  const { inbox, api, push, confirm } = await slowToConfirm();
  const seen = async () => {
    const { open, completed } = (await inbox.counts()).tasks;
    return {
      counts: { open, completed },
      lists: [await listed(inbox, true), await listed(inbox, false)],
      overview: (await api('get', '/v1/overview')).body.tasks.open,
      gauge: Number(/^a2a_inbox_open_tasks (\d+)/m.exec((await api('get', '/metrics')).text)[1]),
      hasEndedAt: (await inbox.tasks.get(ref)).endedAt !== undefined,
    };
  };
  await push(status('t', 'completed'));
  const streamed = fromAsync(inbox.tasks.stream(ref));
  expect(await seen()).toEqual({
    counts: { open: 1, completed: 0 },
    lists: [['t'], []],
    overview: 1,
    gauge: 1,
    hasEndedAt: false,
  });
  await expect(inbox.waitFor(ref, { timeoutMs: 0 })).rejects.toMatchObject({ code: 'wait_timeout' });

  confirm();
  expect(resultOf(await inbox.waitFor(ref)).text).toBe('result');
  expect(await seen()).toEqual({
    counts: { open: 0, completed: 1 },
    lists: [[], ['t']],
    overview: 0,
    gauge: 0,
    hasEndedAt: true,
  });
  expect(typesOf(await streamed).at(-1)).toBe('task.completed');
});

test('waiting for a request whose task once asked a question gives no end without its result', async () => {
  const { inbox, push, confirm } = await slowToConfirm();
  const sent = await inbox.send('live', 'Hi', { messageId: 't' });
  await push(status('t', 'input-required', { text: 'Where?' }));
  await push(status('t', 'completed'));
  await expect(inbox.waitFor(sent, { timeoutMs: 0 })).rejects.toMatchObject({ code: 'wait_timeout' });
  confirm();
  expect(resultOf(await inbox.waitFor(sent)).text).toBe('result');
});

test('a confirming task keeps its place under maxOpenTasks', async () => {
  const { inbox, agent, push, confirm } = await slowToConfirm({ maxOpenTasks: 1 });
  await push(status('t', 'completed'));
  await inbox.send('live', 'Next', { queue: true });
  // The queue of another agent shows that the workers have had their chance.
  const other = await standIn({ send: () => task03('o', 'input-required') });
  await inbox.agents.set('other', { url: other.url });
  await inbox.waitFor(await inbox.send('other', 'Hi', { queue: true }));
  expect(agent.callsOf('send')).toEqual([]);
  confirm();
  await until(() => agent.callsOf('send').length === 1);
});

test('a subscriber that wants only new events gets the ending of a task that was confirming', async () => {
  const { inbox, push, confirm } = await slowToConfirm();
  await push(status('t', 'completed'));
  const results = [];
  await inbox.subscribe('late', { 'task.completed': ({ task }) => results.push(resultOf(task).text) });
  confirm();
  await eventually(() => expect(results).toEqual(['result']));
});

/** Subscribes from the start, and resolves once the subscriber is given events. Its replay is left undone. */
async function subscribeLate({ inbox, runtime }) {
  const got = [];
  runtime.store.replays.start = async () => undefined;
  await inbox.subscribe('late', { 'task.*': ({ type }) => got.push(type) }, { from: 'start' });
  await until(async () => (await runtime.store.subscribers.get('late')).startingFrom === undefined);
  return got;
}

test('a subscriber that starts while a task is confirming gets its past and then its ending, however slow the replay', async () => {
  const service = await slowToConfirm();
  await service.push(status('t', 'working'));
  await service.push(status('t', 'completed'));
  const got = await subscribeLate(service);
  service.confirm();
  await until(() => got.includes('task.completed'));
  expect(got).toEqual(['task.working', 'task.completed']);
});

test("a new subscriber gets a lost task's past before its return, however slow the replay", async () => {
  const service = await slowToConfirm({ pollAfterMs: 1 });
  const { inbox, agent, push } = service;
  agent.get = () => rpcError(-32_001, 'Task not found');
  await push(status('t', 'working'));
  await until(async () => (await inbox.counts()).tasks.lost === 1);
  expect((await inbox.counts()).tasks).toMatchObject({ open: 0, working: 0 });
  const got = await subscribeLate(service);
  agent.get = ({ id }) => task03(id, 'completed', { texts: ['result'] });
  await push(status('t', 'completed'));
  await until(() => got.includes('task.completed'));
  expect(got).toEqual(['task.working', 'task.lost', 'task.completed']);
  expect((await inbox.counts()).tasks).toMatchObject({ open: 0, lost: 0, completed: 1 });
});

/** A confirming task, listed as format 2 listed it, and then migrated. */
async function listedAsEnded() {
  const service = await slowToConfirm();
  await service.push(status('t', 'completed'));
  const { db } = service.runtime.store;
  const keys = db.partitionFor('live:t');
  await until(() => service.agent.callsOf('get').length > 0);
  await db.use((redis) => redis.rename(keys.index('open'), keys.index('ended')));
  await db.use((redis) => redis.hset(db.registry.meta(), 'format', 2));
  await connect(service.options);
  return service;
}

test('a confirming task that an earlier release listed as ended is open after the upgrade', async () => {
  const { inbox, confirm } = await listedAsEnded();
  expect([await listed(inbox, true), await listed(inbox, false)]).toEqual([['t'], []]);
  confirm();
  await inbox.waitFor(ref);
  expect([await listed(inbox, true), await listed(inbox, false)]).toEqual([[], ['t']]);
});

test('erasing such a task leaves no entry', async () => {
  const { inbox, runtime } = await listedAsEnded();
  await inbox.tasks.delete(ref);
  expect(await runtime.store.taskIndex.counts([{ open: true }, { open: false }])).toEqual([0, 0]);
});
