import { expect, jest, test } from '@jest/globals';
import { pollRate } from '../../../src/recovery/poll-rate.js';
import { post, withAgent } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { httpAnswer, standIn, task03 } from '../../support/stand-in.js';
import { inLanes, until } from '../../support/until.js';

const finished = ({ id }) => task03(id, 'completed', { texts: ['result'] });

async function setUp(get, config = {}) {
  const service = await withAgent(await standIn({ get }), { pollAfterMs: 3_600_000, ...config });
  const { inbox, runtime } = service;
  const confirmed = new Set();
  await inbox.subscribe('app', {
    'task.completed': ({ task }) => task.confirmed && confirmed.add(task.taskId),
  });
  const webhook = await inbox.webhooks.create('live', { scope: 'agent' });
  const end = (count) => inLanes(count, (index) => post(webhook, status(`t${index}`, 'completed')));
  return { ...service, confirmed, webhook, end, rate: pollRate(runtime, 'live').rate };
}

const askedFor = (agent) => agent.calls.map(({ params }) => params.id);

test('while the default limit on polls is used up, confirmations go on and polls wait', async () => {
  const get = ({ id }) => (id === 'open' ? task03(id, 'working') : finished({ id }));
  const { agent, confirmed, end, push, rate, webhook } = await setUp(get, { pollAfterMs: 1 });
  const available = jest.spyOn(rate, 'available').mockReturnValue(0);
  await push(status('open', 'working'), webhook);
  await end(20);
  await until(() => confirmed.size === 20);
  expect(askedFor(agent)).not.toContain('open');
  available.mockRestore();
  await until(() => askedFor(agent).includes('open'));
});

test('a limit that the user has set holds for confirmations, even if it equals the default', async () => {
  const { agent, confirmed, end, inbox, rate } = await setUp(finished, { maxPollsPerSecond: 100 });
  const available = jest.spyOn(rate, 'available').mockReturnValue(0);
  await end(3);
  await until(() => available.mock.calls.length >= 3);
  expect(agent.calls).toEqual([]);
  await inbox.agents.update('live', { maxPollsPerSecond: null });
  await until(() => confirmed.size === 3);
});

test('an agent that fails to confirm is asked again only within the default limit', async () => {
  const { agent, end, rate } = await setUp(() => httpAnswer(500));
  const spend = rate.spend.bind(rate);
  // The first repeat uses up an hour's allowance.
  jest.spyOn(rate, 'spend').mockImplementation(() => spend(360_000));
  const isOverdrawn = jest.spyOn(rate, 'isOverdrawn');
  await end(1);
  await until(() => isOverdrawn.mock.results.filter(({ value }) => value).length >= 3);
  expect(askedFor(agent)).toEqual(['t0', 't0']);
});

test('a Retry-After holds confirmations', async () => {
  const { agent, runtime, push, webhook } = await setUp(() => httpAnswer(429, '', { 'retry-after': '600' }));
  await push(status('first', 'completed'), webhook);
  await until(async () => (await runtime.store.breakers.heldMs('live', '')) > 0);
  const postpone = jest.spyOn(runtime.store.schedule, 'postponeFetch');
  await push(status('second', 'completed'), webhook);
  await until(() => postpone.mock.calls.some(([, subject]) => subject.endsWith('second')));
  expect(askedFor(agent)).toEqual(['first']);
});

test("an agent gets 16 confirmations at a time, and its backlog holds up no other agent's", async () => {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const { agent, confirmed, end, inbox } = await setUp((params) => released.then(() => finished(params)));
  await inbox.agents.set('other', { url: (await standIn({ get: finished })).url });
  await end(40);
  await until(() => agent.calls.length >= 16);
  await post(await inbox.webhooks.create('other'), status('quiet', 'completed'));
  await until(() => confirmed.has('quiet'));
  expect(agent.calls).toHaveLength(16);
  release();
  await until(() => confirmed.size === 41);
});
