// A queue whose agent is away, refuses or asks for a pause.
import { expect, test } from '@jest/globals';
import { hurry } from '../../support/clock.js';
import { record } from '../../support/http.js';
import { envFor, withAgent } from '../../support/inbox.js';
import { cli } from '../../support/processes.js';
import { httpAnswer, quickStandIn, rpcError, task03 } from '../../support/stand-in.js';
import { eventually, inLanes, until } from '../../support/until.js';

const done = ({ message }) => task03(message.messageId, 'completed');
const sentTo = (agent) => agent.callsOf('send').map(({ params }) => params.message.messageId);

async function withQueue(agent, config = {}) {
  const service = await withAgent(agent, config, { speed: 1 });
  const { inbox } = service;
  return {
    ...service,
    /** Queues them all before the first leaves. */
    async queue(prefix, count, options = {}) {
      await inbox.queue.hold();
      await inLanes(count, (index) =>
        inbox.send('live', 'Go', { ...options, queue: true, messageId: prefix + index }),
      );
      await inbox.queue.release();
    },
    expectCounts: (completed, requests = {}) =>
      eventually(async () =>
        expect(await inbox.counts()).toMatchObject({
          tasks: { completed },
          requests: { queued: 0, pending: 0, failed: 0, unknown: 0, ...requests },
        }),
      ),
    expectWaitingFor: (waitingFor, words) =>
      eventually(async () =>
        expect((await inbox.agents.get('live')).queue).toEqual({
          waitingFor,
          since: expect.any(String),
          message: expect.stringContaining(words),
        }),
      ),
  };
}

test('an agent whose GetTask is a bare 501 gets the rest of its queue after a 502', async () => {
  const send = (params) => (params.message.messageId === 'm0' ? httpAnswer(502) : done(params));
  const { queue, expectCounts } = await withQueue(await quickStandIn({ send, get: () => httpAnswer(501) }), {
    maxOpenTasks: 1,
  });
  await queue('m', 1);
  await expectCounts(0, { unknown: 1 });
  await queue('later', 3);
  await expectCounts(3, { unknown: 1 });
});

test.each([
  ['a 404', httpAnswer(404, 'No route')],
  ['a 401', httpAnswer(401, 'No route')],
  ['-32602', rpcError(-32_602, 'No route')],
])('while every send gets %s, all wait and none fails', async (_name, refusal) => {
  const agent = await quickStandIn({ send: () => refusal });
  const { inbox, options, queue, expectCounts, expectWaitingFor } = await withQueue(agent);
  await queue('m', 60);
  await hurry(
    options,
    until(() => sentTo(agent).length >= 7),
  );
  expect((await inbox.counts()).requests.failed).toBe(0);
  await expectWaitingFor('refusals', 'No route');
  agent.send = done;
  await hurry(options, expectCounts(60));
});

test('while the token endpoint refuses, all wait and none fails', async () => {
  let status = 401;
  const tokens = await record((_request, response) =>
    response.writeHead(status).write('{"access_token":"token-1"}'),
  );
  const oauth2 = { tokenUrl: tokens.url, clientId: 'inbox', clientSecret: 'secret' };
  const { inbox, options, queue, expectCounts, expectWaitingFor } = await withQueue(await quickStandIn(), {
    oauth2,
  });
  await queue('m', 40);
  await hurry(
    options,
    until(() => tokens.requests.length >= 4),
  );
  expect((await inbox.counts()).requests.failed).toBe(0);
  await expectWaitingFor('refusals', 'The token endpoint');
  status = 200;
  await hurry(options, expectCounts(40));
});

test.each([1, 30])('%i wrong messages at the front fail, and the others go', async (count) => {
  const send = (params) =>
    params.message.messageId.startsWith('bad') ? rpcError(-32_602, 'No such skill') : done(params);
  const { inbox, options, queue, expectCounts } = await withQueue(await quickStandIn({ send }));
  await inbox.queue.hold();
  await inLanes(count, (index) => inbox.send('live', 'Go', { queue: true, messageId: `bad${index}` }));
  await queue('good', 40);
  await hurry(options, expectCounts(40, { failed: count }));
  expect((await inbox.requests.get('live', 'bad0')).error.message).toContain('No such skill');
});

test('a lone message that is refused fails, and is sent once', async () => {
  const { agent, queue, expectCounts } = await withQueue(await quickStandIn({ send: () => httpAnswer(401) }));
  await queue('m', 1);
  await expectCounts(0, { failed: 1 });
  expect(sentTo(agent)).toEqual(['m0']);
});

test.each([
  ['429', httpAnswer(429, '', { 'retry-after': '600' }), 'retry-after'],
  ['401', httpAnswer(401), 'refusals'],
])("a %s to one customer's key holds up no other's sends or polls", async (words, answer, waitingFor) => {
  const agent = await quickStandIn({
    before: ({ method, headers }) => method === 'POST' && headers['x-key'] === 'key-of-acme' && answer,
    send: ({ message }) => task03(message.messageId, 'working'),
  });
  const { queue, expectCounts, expectWaitingFor } = await withQueue(agent);
  await queue('acme', 20, { headers: { 'X-Key': 'key-of-acme' } });
  await until(() => agent.requests.some(({ method }) => method === 'POST'));
  await queue('globex', 20, { headers: { 'X-Key': 'key-of-globex' } });
  await queue('shared', 5);
  await expectCounts(25, { queued: 20 });
  await expectWaitingFor(waitingFor, words);
});

test("a change of the agent's settings ends a pause, and setting the same again does not", async () => {
  const before = ({ method, headers }) =>
    method === 'POST' && !headers['x-key'] && httpAnswer(429, '', { 'retry-after': '600' });
  const { inbox, agent, queue, expectCounts, expectWaitingFor } = await withQueue(
    await quickStandIn({ before }),
  );
  await queue('m', 3);
  await expectWaitingFor('retry-after', '429');
  expect((await inbox.agents.set('live', { url: agent.url })).queue.waitingFor).toBe('retry-after');
  await inbox.agents.update('live', { headers: { 'X-Key': 'paid-plan' } });
  await expectCounts(3);
});

test('a queue says why it waits, and takes a changed limit at once', async () => {
  const { inbox, api, options, queue, expectCounts, expectWaitingFor } = await withQueue(
    await quickStandIn(),
    { maxSendsPerSecond: 0.001 },
  );
  await queue('m', 3);
  await expectCounts(1, { queued: 2 });
  await expectWaitingFor('limit', 'maxSendsPerSecond');
  expect((await cli(['queue', 'list', 'live'], { env: envFor(options) })).stderr).toContain(
    'maxSendsPerSecond',
  );
  await inbox.queue.hold();
  expect((await api('get', '/v1/agents')).body.items.map((each) => each.queue.waitingFor)).toEqual([
    undefined,
    'held',
  ]);
  await inbox.queue.release();
  await inbox.agents.update('live', { maxSendsPerSecond: null });
  await expectCounts(3);
  expect((await inbox.agents.get('live')).queue).toEqual({});
});
