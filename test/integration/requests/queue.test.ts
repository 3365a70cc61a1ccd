import { expect, test } from '@jest/globals';
import { resultOf } from '../../../src/index.js';
import { freePort } from '../../support/http.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { httpAnswer, quickStandIn, rpcError, task03 } from '../../support/stand-in.js';
import { eventually, until } from '../../support/until.js';

const ids = (count) => Array.from({ length: count }, (_, index) => `m${index}`);
const sentTo = (agent) => agent.callsOf('send').map(({ params }) => params.message.messageId);

async function queueAll(inbox, messageIds, options = {}, agent = 'live') {
  const requests = [];
  for (const messageId of messageIds)
    requests.push(await inbox.send(agent, 'Hello', { ...options, messageId, queue: true }));
  return requests;
}

const batchIsDone = (inbox, filter?) =>
  until(async () => {
    const counts = await inbox.counts(filter);
    return counts.tasks.open + counts.requests.queued + counts.requests.pending === 0 && counts;
  });

test('a queued send is stored whole, and goes once a worker runs', async () => {
  const agent = await quickStandIn();
  const { inbox, options } = await withAgent(agent, {}, { roles: ['ingest'] });
  const text = 'long '.repeat(20_000);
  const given = {
    queue: true,
    messageId: 'm',
    data: { orderId: 7 },
    headers: { 'X-Key': 'own' },
    requestMetadata: { tier: 1 },
  };
  const request = await inbox.send('live', text, given);
  expect(await inbox.send('live', text, given)).toMatchObject({ status: 'queued' });
  expect(agent.requests).toEqual([]);

  await startInbox({ ...options, roles: ['worker'] });
  const task = await inbox.waitFor(request);
  expect([resultOf(task).text, task.data]).toEqual(['done', { orderId: 7 }]);
  expect(agent.callsOf('send')).toMatchObject([
    { headers: { 'x-key': 'own' }, params: { metadata: { tier: 1 }, message: { parts: [{ text }] } } },
  ]);
});

test('maxOpenTasks holds over two workers, oldest first, and counts say when the batch is done', async () => {
  const open = new Set();
  let most = 0;
  const agent = await quickStandIn({
    send: ({ message }) => (
      (most = Math.max(most, open.add(message.messageId).size)),
      task03(message.messageId, 'working')
    ),
    get: ({ id }) => (open.delete(id), task03(id, 'completed')),
  });
  const { inbox, options } = await withAgent(agent, { maxOpenTasks: 3 });
  await startInbox({ ...options, roles: ['worker'] });
  await queueAll(inbox, ids(9), { labels: { batch: 'b' } });
  expect((await batchIsDone(inbox, { label: 'batch:b' })).tasks.completed).toBe(9);
  expect(most).toBe(3);
  expect(sentTo(agent).slice(0, 3).sort()).toEqual(ids(3));
  expect(sentTo(agent).sort()).toEqual(ids(9));
});

test('maxSendsPerSecond spaces the sends', async () => {
  const times = [];
  const agent = await quickStandIn({
    before({ body }) {
      if (body.includes('message/send')) times.push(Date.now());
    },
  });
  const { inbox } = await withAgent(agent, { maxSendsPerSecond: 4 });
  const start = Date.now();
  await queueAll(inbox, ids(6));
  await batchIsDone(inbox);
  expect(times).toHaveLength(6);
  for (const [index, time] of times.entries()) expect(time - start).toBeGreaterThanOrEqual(index * 250 - 50);
});

test('an agent that is down gets its queue when it is back, and holds up no other', async () => {
  const port = await freePort();
  const { inbox } = await withAgent(await quickStandIn());
  await inbox.agents.set('down', { url: `http://127.0.0.1:${port}` });
  await queueAll(inbox, ids(5), {}, 'down');
  await queueAll(inbox, ids(5));
  await batchIsDone(inbox, { agent: 'live' });
  await eventually(async () =>
    expect(await inbox.requests.get('down', 'm0')).toMatchObject({
      status: 'queued',
      error: { code: 'agent_unreachable' },
    }),
  );
  await eventually(async () => expect(await inbox.metrics()).toMatch(/queued_requests\{agent="down"\} 5/));
  const back = await quickStandIn({ port });
  expect((await batchIsDone(inbox)).tasks.completed).toBe(10);
  expect(sentTo(back).sort()).toEqual(ids(5));
});

test('a 429 is tried again; a refusal and an unknown outcome are not, and are told', async () => {
  const agent = await quickStandIn();
  const answers = {
    m0: httpAnswer(429, '', { 'retry-after': '1' }),
    m1: rpcError(-32_602, 'No'),
    m2: httpAnswer(502),
  };
  agent.send = ({ message: { messageId } }) => {
    const answer = answers[messageId] ?? task03(messageId, 'completed');
    delete answers[messageId];
    return answer;
  };
  const { inbox } = await withAgent(agent, { maxOpenTasks: 1 });
  const told = [];
  await inbox.subscribe('app', {
    'request.*': ({ request }) => void told.push(`${request.messageId} ${request.status}`),
  });
  const requests = await queueAll(inbox, ids(4));
  expect(await batchIsDone(inbox)).toMatchObject({
    tasks: { completed: 2 },
    requests: { failed: 1, unknown: 1 },
  });
  expect(sentTo(agent)).toEqual(['m0', 'm0', 'm1', 'm2', 'm3']);
  await eventually(() => expect(told.toSorted()).toEqual(['m1 failed', 'm2 unknown']));
  await expect(inbox.waitFor(requests[1])).rejects.toMatchObject({ request: { status: 'failed' } });
});

test('after an unknown outcome, the queue waits until a harmless call is answered', async () => {
  const agent = await quickStandIn({ before: ({ method }) => method === 'POST' && httpAnswer(502) });
  const { inbox } = await withAgent(agent, { maxOpenTasks: 1 });
  await queueAll(inbox, ids(5));
  await until(() => agent.requests.filter(({ body }) => body.includes('tasks/get')).length >= 2);
  agent.before = undefined;
  expect(await batchIsDone(inbox)).toMatchObject({ tasks: { completed: 4 }, requests: { unknown: 1 } });
});

test('a blocking call stays pending past the time limit, and keeps its place', async () => {
  const finishers = [];
  const agent = await quickStandIn({
    send: ({ message }) =>
      new Promise((resolve) => finishers.push(() => resolve(task03(message.messageId, 'completed')))),
  });
  const { inbox } = await withAgent(agent, { maxOpenTasks: 1 }, { agentTimeoutMs: 2000 });
  await queueAll(inbox, ids(2));
  await until(() => finishers.length === 1);
  // This direct send comes back when the time limit has passed.
  await inbox.agents.set('clock', { url: agent.url });
  await expect(inbox.send('clock', 'Hello')).rejects.toMatchObject({ code: 'agent_timeout' });
  expect((await inbox.counts({ agent: 'live' })).requests).toMatchObject({ pending: 1, queued: 1 });
  finishers[0]();
  (await until(() => finishers[2]))();
  expect((await batchIsDone(inbox, { agent: 'live' })).tasks.completed).toBe(2);
});

test('a held queue sends nothing, and a withdrawn request never goes', async () => {
  const agent = await quickStandIn();
  const { inbox, api } = await withAgent(agent);
  await api('post', '/v1/queue/hold').expect(200, { held: true });
  await queueAll(inbox, ids(2));
  await inbox.waitFor(await inbox.send('live', 'A direct send still goes', { messageId: 'direct' }));
  await api('delete', '/v1/agents/live/requests/m0').expect(204);
  await api('delete', '/v1/agents/live/requests/direct').expect(409);
  expect((await api('get', '/v1/counts?agent=live')).body.requests.queued).toBe(1);
  await inbox.queue.release();
  await batchIsDone(inbox);
  expect(sentTo(agent)).toEqual(['direct', 'm1']);
});

test('a worker that stops as it takes a request still sends it', async () => {
  const agent = await quickStandIn();
  const { inbox, options } = await withAgent(agent, {}, { roles: ['ingest'] });
  const worker = await startInbox({ ...options, roles: ['worker'] });
  const { requests } = worker.runtime.store;
  const update = requests.update.bind(requests);
  let closing;
  requests.update = (...args) => ((closing ??= worker.inbox.close()), update(...args));
  await queueAll(inbox, ids(1));
  await until(() => closing !== undefined);
  await closing;
  expect((await inbox.requests.get('live', 'm0')).status).toBe('answered');
});

test("a deleted agent's queue fails by name", async () => {
  const { inbox } = await withAgent(await quickStandIn());
  await inbox.queue.hold();
  const [request] = await queueAll(inbox, ids(1));
  const waiting = inbox.waitFor(request).catch((error) => error);
  await inbox.agents.delete('live');
  await inbox.queue.release();
  expect(await waiting).toMatchObject({ code: 'agent_deleted' });
});
