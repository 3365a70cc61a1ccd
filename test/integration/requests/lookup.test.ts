// Requests whose answer never came, and whose task is found in the agent's list.
import { expect, test } from '@jest/globals';
import { TIMINGS } from '../../../src/scheduling/timings.js';
import { isSend, loseAnswers, startAgent } from '../../support/agents.js';
import { hurry, moveClock, shorten } from '../../support/clock.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { inLanes, until } from '../../support/until.js';

const isList = ({ body }) => body?.method === 'ListTasks';
const listsOf = (agent) => agent.calls.filter(isList);

test('the task is found on a later page, with its own credentials, and then followed with its terms', async () => {
  let isListing = false;
  const lose = loseAnswers(({ headers }) => headers['x-key']);
  const intercept = (request, response, next) =>
    isList(request) && !isListing ? response.sendStatus(502) : lose(request, response, next);
  const agent = await startAgent('1.x', { push: false, intercept });
  const { inbox, options } = await withAgent(agent, {}, { speed: 1 });
  const before = Date.now();
  const { request } = await inbox
    .send('live', 'held', { data: 7, headers: { 'x-key': 'k' } })
    .catch((error) => error);
  expect(request.status).toBe('unknown');
  await inLanes(110, () => agent.begin('echo'));
  isListing = true;
  await hurry(
    options,
    until(async () => (await inbox.requests.get('live', request.messageId)).taskId),
  );
  agent.release();
  expect(await inbox.outcome(request)).toMatchObject({ state: 'completed', text: '100!' });
  expect((await inbox.waitFor(request)).data).toBe(7);
  expect(agent.messages.filter(({ text }) => text === 'held')).toHaveLength(1);
  expect(listsOf(agent).at(-1)).toMatchObject({
    headers: { 'x-key': 'k' },
    body: { params: { pageToken: expect.any(String) } },
  });
  const since = Date.parse(listsOf(agent)[0].body.params.statusTimestampAfter);
  expect(since).toBeGreaterThan(before - 2 * TIMINGS.sends.lookupSkewMs);
});

test('forty unknown requests share their lists', async () => {
  const agent = await startAgent('1.x', { push: false, intercept: loseAnswers() });
  const { inbox, options } = await withAgent(agent, {}, { roles: ['ingest'], speed: 1 });
  const sent = await inLanes(40, (index) =>
    inbox.send('live', `echo ${index}`).catch((error) => error.request),
  );
  await moveClock(options);
  await startInbox(options);
  const outcomes = await Promise.all(sent.map((request) => inbox.outcome(request)));
  expect(outcomes.map(({ text }) => text)).toEqual(sent.map((_, index) => `echo ${index}`));
  expect(listsOf(agent).length).toBeLessThan(20);
});

test('a message that never arrived stays unknown, and a Retry-After holds the search', async () => {
  let isBusy = false;
  const intercept = (request, response, next) => {
    if (isSend(request)) response.sendStatus(502);
    else if (isBusy && isList(request)) response.set('retry-after', '600').sendStatus(429);
    else next();
  };
  const agent = await startAgent('1.x', { intercept });
  const { inbox, options, runtime } = await withAgent(agent, {}, { speed: 1 });
  const { request } = await inbox.send('live', 'echo').catch((error) => error);
  await hurry(
    options,
    until(() => listsOf(agent).length >= 3),
  );
  isBusy = true;
  await hurry(
    options,
    until(() => runtime.store.breakers.heldMs('live', '')),
  );
  const lists = listsOf(agent).length;
  await hurry(
    options,
    until(async () => (await runtime.store.breakers.heldMs('live', '')) < 300_000),
    60_000,
  );
  expect(listsOf(agent)).toHaveLength(lists);
  expect(await inbox.outcome(request, { timeoutMs: 0 })).toMatchObject({ state: 'unknown' });
  expect(agent.calls.filter(isSend)).toHaveLength(1);
});

test("an erased task with the same messageId is not taken for a new request's", async () => {
  let isDown = false;
  const intercept = (request, response, next) =>
    isDown && isSend(request) ? response.sendStatus(502) : next();
  const agent = await startAgent('1.x', { intercept });
  const { inbox, options } = await withAgent(agent, {}, { speed: 1 });
  await inbox.tasks.delete(await inbox.ask('live', 'echo one', { messageId: 'm' }));
  isDown = true;
  const { request } = await inbox.send('live', 'echo two', { messageId: 'm' }).catch((error) => error);
  await hurry(
    options,
    until(() => listsOf(agent).length >= 3),
  );
  expect(await inbox.outcome(request, { timeoutMs: 0 })).toMatchObject({ state: 'unknown' });
});

test('a found task keeps the one webhook that went with its message', async () => {
  const scripts = {
    async quiet(turn) {
      await turn.released;
      await turn.stream('out', ['1', '0', '0']);
      await turn.status('completed');
    },
  };
  const agent = await startAgent('1.x', { scripts, intercept: loseAnswers() });
  // The first push is refused, so only the list can tell of the task.
  let takesPushes = false;
  const { inbox } = await withAgent(agent, {}, { verify: () => takesPushes });
  const { request } = await inbox.send('live', 'quiet').catch((error) => error);
  const task = await until(async () => {
    const record = await inbox.tasks.get(await inbox.requests.get('live', request.messageId));
    return record.push.mode === 'registered' && record;
  });
  takesPushes = true;
  agent.release();
  expect((await inbox.outcome(request)).text).toBe('100');
  expect((await inbox.webhooks.list('live')).items).toMatchObject([{ taskId: task.taskId }]);
  expect((await inbox.notifications.list({ verdict: 'quarantined' })).items).toEqual([]);
});

test.each(['JSONRPC', 'HTTP+JSON'])(
  'a redeploy loses no result of an agent on %s that blocks and lists its tasks',
  async (binding) => {
    shorten(TIMINGS.process, 'sendsTimeoutMs', 200);
    const block = ({ body }, _response, next) => {
      if (body?.params?.configuration ?? body?.configuration)
        (body.params ?? body).configuration.returnImmediately = false;
      next();
    };
    const agent = await startAgent('1.x', { push: false, binding, intercept: block });
    const old = await withAgent(agent);
    const sent = await inLanes(5, () => old.inbox.send('live', 'held', { queue: true }));
    await until(() => agent.messages.length === 5);
    await old.stop();
    const { inbox } = await startInbox(old.options);
    agent.release();
    const outcomes = await Promise.all(sent.map((request) => inbox.outcome(request)));
    expect(outcomes.map(({ text }) => text)).toEqual(Array(5).fill('100!'));
    expect(agent.messages).toHaveLength(5);
  },
);
