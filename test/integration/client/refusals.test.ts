import { describe, expect, test } from '@jest/globals';
import { statusError } from '../../../src/client/answers.js';
import { withoutAuthentication } from '../../../src/client/quirks.js';
import { refusesPushConfig } from '../../../src/requests/following.js';
import { startAgent } from '../../support/agents.js';
import { hurry } from '../../support/clock.js';
import { freePort } from '../../support/http.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { typesOf } from '../../support/pushes.js';
import { httpAnswer, quickStandIn, rpcError, standIn, task03 } from '../../support/stand-in.js';
import { eventually, inLanes, until } from '../../support/until.js';

const errorOf = (promise) => promise.then(() => undefined).catch((error) => error);

test.each([
  [
    'an error with no id',
    httpAnswer(200, { jsonrpc: '2.0', error: { code: -32_600, message: 'Invalid' } }),
    'failed',
    'Invalid',
  ],
  [
    'an error with a null id',
    httpAnswer(400, { jsonrpc: '2.0', id: null, error: { code: -32_700, message: 'Bad' } }),
    'failed',
    'Bad',
  ],
  ['a bare 400', httpAnswer(400, { error: 'No such skill' }), 'failed', 'No such skill'],
  ['a 429', httpAnswer(429, 'Slow down'), 'failed', 'Slow down'],
  ['a 503 with Retry-After', httpAnswer(503, 'Busy', { 'retry-after': '1' }), 'failed', 'Busy'],
  ['a bare 502', httpAnswer(502, '<html><h1>Bad gateway</h1></html>'), 'unknown', 'Bad gateway'],
  ['-32603', rpcError(-32_603, 'It broke'), 'unknown', 'It broke'],
  [
    "the Go SDK's busy task",
    rpcError(-32_603, 'task execution is already in progress'),
    'failed',
    'in progress',
  ],
  ['-32006', rpcError(-32_006, 'Bad event'), 'unknown', 'Bad event'],
  ["a vendor's own code", rpcError(-32_050, 'Quota'), 'unknown', 'Quota'],
  [
    "AgentCore's 424",
    httpAnswer(424, { jsonrpc: '2.0', error: { code: -32_055, message: 'Runtime error' } }),
    'unknown',
    'Runtime error',
  ],
])('a send answered with %s', async (_name, answer, status, quoted) => {
  const { inbox } = await withAgent(await standIn({ send: () => answer }));
  const error = await errorOf(inbox.send('live', 'Hello'));
  expect(error).toMatchObject({ request: { status }, message: expect.stringContaining(quoted) });
});

test.each([
  [
    'a closed port of a host name',
    async () => `http://localhost:${await freePort()}`,
    /nothing (is )?listen|refused/i,
  ],
  ['a broken TLS handshake', async () => (await standIn()).url.replace('http:', 'https:'), /TLS/],
])('a message that never left is failed: %s', async (_name, address, cause) => {
  const { inbox } = await startInbox();
  await inbox.agents.set('live', { endpoint: { url: await address() } });
  expect(await errorOf(inbox.send('live', 'Hello'))).toMatchObject({
    code: 'agent_unreachable',
    request: { status: 'failed' },
    message: expect.stringMatching(cause),
  });
});

test('a send never goes on a kept-alive connection, which the agent may just have closed', async () => {
  const used = new Set();
  const before = (_request, { socket }) => {
    if (used.has(socket)) socket.destroy();
    used.add(socket);
  };
  const agent = await quickStandIn({ before });
  const { inbox } = await withAgent(agent);
  for (const text of ['one', 'two'])
    expect((await inbox.waitFor(await inbox.send('live', text))).confirmed).toBe(true);
});

test('a refusal names the scheme and the extension that the card demands', async () => {
  const card = () => ({
    securitySchemes: { vendorKey: { type: 'apiKey', in: 'header', name: 'X-Vendor-Key' } },
    security: [{ vendorKey: [] }],
    capabilities: { extensions: [{ uri: 'urn:pay', required: true }] },
  });
  const { inbox } = await withAgent(await standIn({ card, send: () => httpAnswer(401) }));
  expect((await errorOf(inbox.send('live', 'Hello'))).message).toMatch(/vendorKey.*x-vendor-key.*urn:pay/);
  await inbox.agents.update('live', { headers: { 'X-Vendor-Key': 'wrong' } });
  expect((await errorOf(inbox.send('live', 'Hello', { extensions: ['urn:pay'] }))).message).not.toContain(
    'demands',
  );
});

describe("AgentCore's 409 to a queued send", () => {
  const conflict = httpAnswer(409, {
    jsonrpc: '2.0',
    error: { code: -32_054, message: 'Session is starting' },
  });

  test('has it queued again', async () => {
    const agent = await quickStandIn({
      send: () => (agent.callsOf('send').length === 1 ? conflict : task03('t', 'completed')),
    });
    const { inbox } = await withAgent(agent);
    expect((await inbox.waitFor(await inbox.send('live', 'Hello', { queue: true }))).state).toBe('completed');
  });

  test('fails it after five tries', async () => {
    const { inbox, agent, options } = await withAgent(
      await quickStandIn({ send: () => conflict }),
      {},
      { speed: 1 },
    );
    const queued = await inbox.send('live', 'Hello', { queue: true });
    expect(await hurry(options, errorOf(inbox.waitFor(queued)))).toMatchObject({
      request: { status: 'failed' },
    });
    expect(agent.callsOf('send')).toHaveLength(5);
  });
});

test('on HTTP+JSON, a missing extension is not taken for a refused push config', async () => {
  const error = { code: 400, message: 'Refused', details: [{ reason: 'EXTENSION_SUPPORT_REQUIRED' }] };
  const isSend = ({ path }) => path.endsWith('message:send');
  const intercept = (request, response, next) =>
    isSend(request) ? response.status(400).json({ error }) : next();
  const { inbox, agent } = await withAgent(await startAgent('1.x', { binding: 'HTTP+JSON', intercept }));
  expect((await errorOf(inbox.send('live', 'Hello'))).request).toMatchObject({
    status: 'failed',
    error: { rpcCode: -32_008 },
  });
  expect(agent.calls.filter(isSend)).toHaveLength(1);
});

describe('a push config that is refused', () => {
  const refusal = httpAnswer(400, {
    error: 'Invalid request body',
    issues: [{ field: 'params.configuration.taskPushNotificationConfig.authentication.schemes' }],
  });
  const refusing = (send) =>
    standIn({
      push: true,
      get: () => task03('t', 'working'),
      send: ({ configuration }) => (configuration.pushNotificationConfig ? refusal : send()),
    });

  test('is left out, and the reason is on the task', async () => {
    const { inbox } = await withAgent(await refusing(() => task03('t', 'working')));
    const sent = await inbox.send('live', 'Hello');
    await eventually(async () =>
      expect((await inbox.tasks.get(sent)).push).toEqual({
        mode: 'polling',
        reason: expect.stringContaining('authentication.schemes'),
      }),
    );
  });

  test('is registered without `authentication`, as Mastra needs it', async () => {
    const agent = await refusing(() => task03('t', 'working'));
    agent['tasks/pushNotificationConfig/set'] = (params) =>
      params.pushNotificationConfig.authentication ? refusal : params;
    const { inbox } = await withAgent(agent);
    const sent = await inbox.send('live', 'Hello');
    await eventually(async () => expect((await inbox.tasks.get(sent)).push.mode).toBe('registered'));
  });

  test("is not blamed for a refusal whose only mention of it is in the agent's URL", () => {
    const answer = (text) => ({
      status: 409,
      from: 'https://agent.example/webhook-authentication',
      bytes: Buffer.from(text),
      header: () => undefined,
    });
    const [other, aboutPush] = ['No such skill', 'Bad webhook authentication'].map((text) =>
      statusError(answer(text)),
    );
    expect([other, aboutPush].map(refusesPushConfig)).toEqual([false, true]);
    expect(withoutAuthentication({}, [other])).toBeUndefined();
    expect(withoutAuthentication({}, [aboutPush, other])).toBeDefined();
  });

  test('and a second refusal are both reported', async () => {
    const { inbox } = await withAgent(await refusing(() => rpcError(-32_602, 'No such skill')));
    expect((await errorOf(inbox.send('live', 'Hello'))).message).toMatch(
      /No such skill.*Invalid request body/,
    );
  });
});

describe('a task that the agent has forgotten is lost', () => {
  const expectLost = async (agent, text) => {
    const { inbox, eventsOf, options } = await withAgent(agent, { pollAfterMs: 1000 }, { speed: 1 });
    const sent = await inbox.send('live', text);
    await hurry(
      options,
      eventually(async () => expect(typesOf(await eventsOf(sent))).toContain('task.lost')),
    );
  };

  test('-32603 that says so', async () =>
    expectLost(
      await standIn({
        send: () => task03('t', 'working'),
        get: () => rpcError(-32_603, 'Task not found: t'),
      }),
      'Hello',
    ));

  test('a 404 on HTTP+JSON that says so', async () => {
    const intercept = ({ method, path }, response, next) =>
      method === 'GET' && path.includes('/tasks/')
        ? response.status(404).json({ message: 'Task not found' })
        : next();
    await expectLost(await startAgent('0.3', { binding: 'HTTP+JSON', push: false, intercept }), 'held');
  });
});

test('a lost task is still asked for, and its result comes', async () => {
  const agent = await standIn({
    send: () => task03('t', 'working'),
    get: () =>
      agent.callsOf('get').length <= 3
        ? rpcError(-32_001, 'Task not found')
        : task03('t', 'completed', { texts: ['done'] }),
  });
  const { inbox, eventsOf, options } = await withAgent(agent, {}, { speed: 1 });
  const sent = await inbox.send('live', 'Hello');
  await hurry(
    options,
    eventually(async () =>
      expect(typesOf(await eventsOf(sent))).toEqual(expect.arrayContaining(['task.lost', 'task.completed'])),
    ),
  );
  expect(await inbox.tasks.get(sent)).not.toHaveProperty('lostAt');
  expect((await inbox.tasks.result(sent)).text).toBe('done');
});

test("a lost task's question can be answered", async () => {
  const agent = await standIn({
    send: ({ message }) =>
      message.taskId
        ? task03('t', 'completed', { texts: ['done'] })
        : task03('t', 'input-required', { question: 'Which?' }),
    get: () =>
      agent.callsOf('send').length < 2
        ? rpcError(-32_001, 'Task not found')
        : task03('t', 'completed', { texts: ['done'] }),
  });
  const { inbox } = await withAgent(agent, { pollAfterMs: 50 });
  const sent = await inbox.send('live', 'Hello');
  await until(async () => (await inbox.tasks.get(sent)).lostAt);
  expect(await inbox.waitFor(await inbox.reply(sent, 'This'))).toMatchObject({
    state: 'completed',
    confirmed: true,
  });
});

test("a gateway's plain 404 loses no task", async () => {
  const refusals = new Map();
  function intercept({ method, path }, response, next) {
    const count = refusals.get(path) ?? 0;
    if (method !== 'GET' || !path.includes('/tasks/') || count === 4) return next();
    refusals.set(path, count + 1);
    return response.status(404).type('text').send('404 page not found');
  }
  const agent = await startAgent('1.x', { binding: 'HTTP+JSON', push: false, intercept });
  const { inbox } = await withAgent(agent, { pollAfterMs: 50 });
  const sent = await inLanes(30, () => inbox.send('live', 'held'));
  agent.release();
  for (const each of sent) {
    expect((await inbox.waitFor(each)).state).toBe('completed');
    expect((await inbox.tasks.result(each)).text).toBe('100!');
  }
});

test('an agent that refuses our historyLength (LangGraph) is asked without it', async () => {
  const get = ({ id, historyLength }) =>
    historyLength > 10 ? rpcError(-32_602, 'Invalid params') : task03(id, 'completed', { texts: ['whole'] });
  const { inbox } = await withAgent(await quickStandIn({ get }));
  expect(await inbox.waitFor(await inbox.send('live', 'Hello'))).toMatchObject({ confirmed: true });
});

test('Retry-After holds every poll of that agent, in every process, and no other agent’s', async () => {
  const working = {
    send: ({ message }) => task03(message.messageId, 'working'),
    get: ({ id }) => task03(id, 'working'),
  };
  const [agent, other] = [await standIn(working), await standIn(working)];
  const { inbox, options } = await withAgent(agent, { pollAfterMs: 1000 }, { roles: ['ingest'], speed: 1 });
  await inbox.agents.set('other', { url: other.url, pollAfterMs: 1000 });
  await inLanes(30, () => inbox.send('live', 'Hello'));
  agent.before = () => httpAnswer(429, '', { 'retry-after': '120' });
  expect(await errorOf(inbox.send('live', 'A direct send is still tried'))).toMatchObject({
    request: { status: 'failed', error: { retryAfterMs: 120_000 } },
  });
  const calls = agent.requests.length;

  await startInbox({ ...options, roles: ['worker'] });
  await inbox.send('other', 'Hello');
  await hurry(
    options,
    until(() => other.callsOf('get').length >= 2),
  );
  expect(agent.requests).toHaveLength(calls);
});

test.each([
  [2, 'answered', 3],
  [Infinity, 'failed', 7],
])('a reply that the Go SDK refuses %d times as too early is %s', async (refusals, status, tries) => {
  const question = task03('t', 'input-required', { question: 'Where?', messageId: 'q' });
  const replies = () => agent.callsOf('send').filter(({ params }) => params.message.taskId);
  const agent = await standIn({
    get: () => question,
    send({ message }) {
      if (!message.taskId) return question;
      return replies().length > refusals
        ? task03('t', 'working')
        : rpcError(-32_603, 'task execution is already in progress');
    },
  });
  const { inbox } = await withAgent(agent);
  const asked = await inbox.waitFor(await inbox.send('live', 'Book'));
  const request = await inbox.reply(asked, 'Paris').catch((error) => error.request);
  expect([request.status, replies().length]).toEqual([status, tries]);
});
