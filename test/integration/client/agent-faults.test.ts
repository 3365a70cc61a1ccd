import { expect, test } from '@jest/globals';
import { isGetTask, isSend, SDKS, startAgent } from '../../support/agents.js';
import { hurry } from '../../support/clock.js';
import { freePort, record } from '../../support/http.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { until } from '../../support/until.js';

const task = (contextId = 'c') => ({ task: { id: 't', contextId, status: { state: 'TASK_STATE_WORKING' } } });
const rpc =
  (fields) =>
  ({ body }, response) =>
    response.json({ jsonrpc: '2.0', id: body.id, ...fields });
const onSend = (answer) => ({
  intercept: (request, response, next) => (isSend(request) ? answer(request, response, next) : next()),
});

test.each([
  ['a JSON-RPC error', 'agent_error', 'failed', rpc({ error: { code: -32_602, message: 'Invalid' } })],
  ['an internal error', 'agent_error', 'unknown', rpc({ error: { code: -32_603, message: 'Broken' } })],
  [
    'an error with a null id',
    'agent_error',
    'failed',
    rpc({ id: null, error: { code: -32_700, message: 'Parse error' } }),
  ],
  ['a result with a null id', 'rpc_id_mismatch', 'unknown', rpc({ id: null, result: task() })],
  ['a wrong id', 'rpc_id_mismatch', 'unknown', rpc({ id: 1, result: task() })],
  ['a swapped contextId', 'context_mismatch', 'failed', rpc({ result: task('other') })],
  ['a result that is no task', 'invalid_response', 'unknown', rpc({ result: { fine: true } })],
  ['a page of HTML', 'invalid_response', 'unknown', (_, response) => response.send('<html>')],
  ['a huge answer', 'response_too_large', 'unknown', rpc({ result: 'x'.repeat(20_000) })],
  ['a 401', 'agent_unauthorized', 'failed', (_, response) => response.sendStatus(401)],
  ["a proxy's 502", 'agent_error', 'unknown', (_, response) => response.sendStatus(502)],
  ['silence', 'agent_timeout', 'unknown', () => {}],
])('%s is %s, and the request is %s', async (fault, code, status, answer) => {
  const settings = { maxResultBytes: 10_000, agentTimeoutMs: fault === 'silence' ? 3000 : undefined };
  const { api, inbox } = await withAgent(await startAgent('1.x', onSend(answer)), {}, settings);
  const { body } = await api('post', '/v1/agents/live/messages', { text: 'Hi', contextId: 'c' }).expect(
    status === 'failed' ? 502 : 504,
  );
  expect(body).toMatchObject({ code, request: { status, error: { code } } });
  await api('get', `/v1/agents/live/requests?status=${status}`).expect(200, {
    items: [body.request],
    nextCursor: null,
  });
  expect((await inbox.tasks.list()).items).toEqual([]);
});

test.each([
  ['is not there', (_, response) => (response.statusCode = 404)],
  ['is not JSON', (_, response) => response.write('<html>')],
  ['has no interface', (_, response) => response.write('{"name":"x"}')],
  [
    'names a file',
    (_, response) =>
      response.write('{"supportedInterfaces":[{"url":"file:///x","protocolBinding":"JSONRPC"}]}'),
  ],
])('a card that %s is invalid_card', async (_, answer) => {
  const { inbox } = await withAgent(await record(answer));
  await expect(inbox.send('live', 'Hi')).rejects.toMatchObject({
    code: 'invalid_card',
    request: { status: 'failed' },
  });
});

test('a send that never left is failed, has its event, and may be sent again', async () => {
  const { inbox } = await withAgent({ url: `http://127.0.0.1:${await freePort()}` });
  const events = [];
  await inbox.subscribe('app', { 'request.failed': (event) => events.push(event) });
  const { code, request } = await inbox.send('live', 'Hi', { messageId: 'm' }).catch((error) => error);
  expect([code, request.status]).toEqual(['agent_unreachable', 'failed']);
  await expect(inbox.waitFor(request)).rejects.toMatchObject({ code });
  expect((await until(() => events[0])).request).toEqual(request);

  await inbox.agents.set('live', { url: `${(await startAgent()).url}/` });
  const again = await inbox.send('live', 'Hi', { messageId: 'm' });
  expect([again.status, again.rpcId === request.rpcId]).toEqual(['answered', false]);
});

test.each(SDKS)(
  'on SDK %s, the pushes of a swapped context are quarantined, and the message is not sent again',
  async (sdk) => {
    const swap = (request, _, next) => ((request.body.params.message.contextId = 'swapped'), next());
    const { inbox, agent } = await withAgent(await startAgent(sdk, onSend(swap)));
    const send = () => inbox.send('live', 'chunks', { contextId: 'ours', messageId: 'm' });
    await expect(send()).rejects.toMatchObject({ code: 'context_mismatch' });
    await until(async () => (await inbox.agents.get('live')).stats.pushes.quarantined === 7);
    await expect(send()).rejects.toMatchObject({ code: 'context_mismatch' });
    expect([agent.messages.length, (await inbox.tasks.list()).items]).toEqual([1, []]);
  },
);

test('a reply that failed leaves the question open; one that is unknown needs force', async () => {
  const faults = [];
  const { inbox, agent } = await withAgent(
    await startAgent(
      '1.x',
      onSend((request, response, next) => (faults.shift() ?? (() => next()))(request, response)),
    ),
  );
  const sent = await inbox.send('live', 'ask');
  const { openQuestion } = await inbox.waitFor(sent);
  faults.push(rpc({ error: { code: -32_602, message: 'No such city' } }), (request) =>
    request.socket.destroy(),
  );

  await expect(inbox.reply(sent, 'Paris')).rejects.toMatchObject({ request: { status: 'failed' } });
  await until(async () => (await inbox.tasks.get(sent)).openQuestion === openQuestion);
  await expect(inbox.reply(sent, 'Rome')).rejects.toMatchObject({ request: { status: 'unknown' } });
  await expect(inbox.reply(sent, 'Rome')).rejects.toMatchObject({ request: { status: 'unknown' } });
  await expect(inbox.reply(sent, 'Oslo')).rejects.toMatchObject({ code: 'question_answered' });
  await inbox.waitFor(await inbox.reply(sent, 'Rome', { force: true }));
  expect(agent.messages.map(({ text }) => text)).toEqual(['ask', 'Rome']);
});

test('a push resolves a reply whose response never came', async () => {
  let proceed;
  const dropReplies = (request, _, next) =>
    request.body.params.message.taskId ? ((proceed = next), request.socket.destroy()) : next();
  const { inbox } = await withAgent(await startAgent('1.x', onSend(dropReplies)));
  const asking = await inbox.waitFor(await inbox.send('live', 'ask'));
  const { request } = await inbox.reply(asking, 'Paris').catch((error) => error);
  proceed();
  expect((await inbox.waitFor(request)).openQuestion).not.toBe(asking.openQuestion);
  expect((await inbox.requests.get('live', request.messageId)).status).toBe('answered');
});

test("an agent's headers go only to its configured origin, whatever its card or a redirect says", async () => {
  const agent = await startAgent();
  const front = await record(({ url }, response) => response.writeHead(302, { location: agent.url + url }));
  const { inbox } = await withAgent(front, { headers: { 'x-api-key': 'key' } });
  await inbox.waitFor(await inbox.send('live', 'chunks'));
  expect(front.requests.map(({ headers }) => headers['x-api-key'])).toEqual(['key']);
  expect(agent.calls.filter(({ headers }) => headers['x-api-key'])).toEqual([]);
});

test('parts reach the agent as they were given', async () => {
  const { inbox, agent } = await withAgent(await startAgent());
  const parts = [
    { text: 'Hi' },
    { raw: 'AAE=', filename: 'f.bin' },
    { url: 'https://example.com/f' },
    { data: { snake_key: [null] } },
    { data: null },
  ];
  await inbox.send('live', parts).catch(() => {});
  expect(agent.calls.find(isSend).body.params.message.parts).toEqual(parts);
});

test('a task that the agent has forgotten is lost', async () => {
  const forget = (request, response, next) =>
    isGetTask(request) ? rpc({ error: { code: -32_001, message: 'Gone' } })(request, response) : next();
  const { inbox, eventsOf } = await withAgent(await startAgent('1.x', { intercept: forget }), {
    pollAfterMs: 50,
  });
  const sent = await inbox.send('live', 'held');
  await expect(inbox.waitFor(sent)).rejects.toMatchObject({ code: 'task_lost' });
  expect((await eventsOf(sent)).at(-1)).toMatchObject({
    type: 'task.lost',
    source: 'inbox',
    task: { state: 'working' },
  });
  expect((await inbox.tasks.list({ open: true })).items).toEqual([]);
});

test('an agent that hangs holds up no other, and its own end goes out unconfirmed', async () => {
  const hanging = [];
  const hang = (request, _, next) =>
    isGetTask(request) && hanging.length < 1000
      ? hanging.push(Object.assign(next, { taskId: request.body.params.id }))
      : next();
  const { inbox, eventsOf, options } = await withAgent(
    await startAgent('1.x', { intercept: hang }),
    {},
    { agentTimeoutMs: 300_000, speed: 1 },
  );
  await inbox.agents.set('quick', { url: (await startAgent()).url });
  await Promise.all(Array.from({ length: 20 }, () => inbox.send('live', 'chunks')));
  await until(() => hanging.length === 16);
  const slow = hanging.map(({ taskId }) => ({ agent: 'live', taskId }));

  expect((await inbox.waitFor(await inbox.send('quick', 'chunks'))).confirmed).toBe(true);
  expect(await hurry(options, inbox.waitFor(slow[0]))).toMatchObject({
    state: 'completed',
    confirmed: false,
  });
  const waiting = hanging.splice(0, Infinity, ...Array.from({ length: 1000 }));
  for (const next of waiting) next();
  await until(async () => (await eventsOf(slow[0])).at(-1).type === 'task.confirmed');
});

test('a deadline of the send, and a wait with a limit', async () => {
  const { inbox, eventsOf } = await withAgent(await startAgent());
  const sent = await inbox.send('live', 'held', { deadlineMs: 50 });
  await expect(inbox.waitFor(sent, { timeoutMs: 10 })).rejects.toMatchObject({ code: 'wait_timeout' });
  await expect(inbox.waitFor(sent, { signal: AbortSignal.timeout(10) })).rejects.toMatchObject({
    name: 'TimeoutError',
  });
  const overdue = await until(async () => (await eventsOf(sent)).find(({ type }) => type === 'task.overdue'));
  expect(overdue).toMatchObject({ waitingOn: 'agent', task: { overdueAt: expect.any(String) } });
});

test('an agent that is unknown, or has no url, cannot be sent to', async () => {
  const { api } = await startInbox();
  await api('post', '/v1/agents/nobody/messages', { text: 'Hi' }).expect(404, /no agent/);
  await api('post', '/v1/agents/a/messages', { text: 'Hi' }).expect(409, /agent_without_url/);
});
