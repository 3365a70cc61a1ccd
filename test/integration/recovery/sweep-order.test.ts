import { expect, test } from '@jest/globals';
import { connect, post, withAgent } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { standIn, task03 } from '../../support/stand-in.js';
import { inLanes, until } from '../../support/until.js';

/** Tasks whose ids begin with `ask` wait for input. The others work, until they are in `ended`. */
async function setUp(taskIds, config = {}) {
  const ended = new Set();
  const stateOf = (id) => (ended.has(id) ? 'completed' : id.startsWith('ask') ? 'input-required' : 'working');
  const agent = await standIn({ get: ({ id }) => task03(id, stateOf(id)) });
  const service = await withAgent(agent, { pollAfterMs: 3_600_000, ...config });
  const { inbox } = service;
  const webhook = await inbox.webhooks.create('live', { scope: 'agent' });
  await inLanes(taskIds.length, (index) => post(webhook, status(taskIds[index], stateOf(taskIds[index]))));
  await until(async () => (await inbox.counts()).tasks.open === taskIds.length);
  return { ...service, webhook, ended, fetched: () => agent.callsOf('get').map(({ params }) => params.id) };
}

const named = (start, count) => Array.from({ length: count }, (_, index) => `${start}${index}`);

test('after a restart, a working task is fetched before those that wait for a person, and then they all are', async () => {
  const { options, inbox, ended, fetched, push, webhook } = await setUp(named('ask', 200));
  await push(status('work', 'working'), webhook);
  ended.add('work');
  await (await connect(options)).startWorkers();
  await inbox.waitFor({ agent: 'live', taskId: 'work' });
  // The other partition's sweep may be a moment ahead.
  expect(fetched().indexOf('work')).toBeLessThan(100);
  await until(() => new Set(fetched()).size === 201);
});

test('a malformed push that names no task has only the working tasks fetched', async () => {
  const { inbox, webhook, ended, fetched, push } = await setUp(named('ask', 20));
  await push(status('work', 'working'), webhook);
  ended.add('work');
  expect((await post(webhook, '{"statusUpdate":')).status).toBe(400);
  await inbox.waitFor({ agent: 'live', taskId: 'work' });
  expect(fetched()).toEqual(['work']);
});

test('a malformed push that names a task has only that task fetched', async () => {
  const { inbox, webhook, ended, fetched } = await setUp([...named('work', 20), 'ask']);
  ended.add('ask');
  expect((await post(webhook, { statusUpdate: { taskId: 'ask', status: [7] } })).status).toBe(400);
  await until(async () => (await inbox.counts()).tasks.completed);
  expect(fetched()).toEqual(['ask']);
});

test('working tasks that are always due leave one fetch in ten to those that wait for a person', async () => {
  const taskIds = [...named('work', 100), ...named('ask', 20)];
  const { fetched } = await setUp(taskIds, { pollAfterMs: 1, maxPollsPerSecond: 30 });
  const before = fetched().length;
  await until(() => fetched().length >= before + 100);
  const asked = fetched()
    .slice(before, before + 100)
    .filter((id) => id.startsWith('ask'));
  expect(asked.length).toBeGreaterThanOrEqual(5);
});
