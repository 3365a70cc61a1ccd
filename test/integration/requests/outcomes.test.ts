import { expect, test } from '@jest/globals';
import { isSend, loseAnswers, SDKS, startAgent } from '../../support/agents.js';
import { hurry, moveClock } from '../../support/clock.js';
import { connect, freshOptions, startInbox, withAgent } from '../../support/inbox.js';
import { httpAnswer, quickStandIn, rpcError, standIn, task03 } from '../../support/stand-in.js';
import { until } from '../../support/until.js';

const NOTHING = { text: '', data: [], files: [] };

test.each(SDKS)('on SDK %s, a result, a message, a question and a failure have one shape', async (sdk) => {
  const { inbox, api } = await withAgent(await startAgent(sdk));
  const [result, direct, asked, failed] = await Promise.all(
    ['chunks', 'direct', 'ask', 'fail'].map((text) => inbox.ask('live', text, { messageId: text })),
  );
  const base = { ...NOTHING, agent: 'live', taskId: expect.any(String) };
  expect(result).toEqual({ ...base, state: 'completed', messageId: 'chunks', text: '100!' });
  expect(direct).toEqual({
    ...NOTHING,
    agent: 'live',
    state: 'completed',
    messageId: 'direct',
    text: 'No task needed.',
  });
  expect(failed).toMatchObject({ state: 'failed', reason: 'It broke.' });
  expect(asked).toEqual({
    ...base,
    state: 'question',
    messageId: 'ask',
    question: 'Which city?',
    openQuestion: expect.any(String),
  });

  const again = await inbox.outcome(await inbox.reply(asked, 'Rome'));
  expect(again).toMatchObject({ state: 'question' });
  await expect(inbox.reply(asked, 'Oslo')).rejects.toMatchObject({ code: 'question_answered' });
  await inbox.reply(again, 'Bern');
  const { body } = await api('get', '/v1/agents/live/requests/ask/outcome?waitMs=30000').expect(200);
  expect(body).toEqual({ ...base, state: 'completed', messageId: 'ask', text: 'Rome and Bern' });
  await api('get', '/v1/agents/live/requests/other/outcome').expect(404);
});

test('a send that is refused, rejected, lost or too large is failed, with its reason', async () => {
  const tasks = {
    rejected: task03('rejected', 'rejected'),
    lost: rpcError(-32_001, 'Task not found'),
    large: task03('large', 'completed', { texts: ['x'.repeat(20_000)] }),
  };
  const agent = await standIn({
    send: ({ message: { messageId } }) =>
      tasks[messageId] ? task03(messageId, 'working') : rpcError(-32_602, 'No such city'),
    get: ({ id }) => tasks[id],
  });
  const { inbox, options } = await withAgent(agent, {}, { speed: 1, maxResultBytes: 10_000 });
  const ask = (messageId) => inbox.ask('live', 'Go', { messageId });
  expect(await ask('refused')).toMatchObject({
    state: 'failed',
    code: 'agent_error',
    reason: expect.stringContaining('No such city'),
  });
  expect(await ask('rejected')).toMatchObject({ state: 'failed', reason: 'The task has ended as rejected' });
  expect(await hurry(options, ask('lost'))).toMatchObject({ state: 'failed', code: 'task_lost' });
  agent.send = () => task03('large', 'completed');
  expect(await ask('large')).toMatchObject({ ...NOTHING, state: 'failed', code: 'result_incomplete' });
  await expect(inbox.ask('nobody', 'Go')).rejects.toMatchObject({ code: 'not_found' });
});

test('when time runs out, the outcome is open or unknown, and nothing is thrown', async () => {
  const agent = await standIn({ send: () => task03('t', 'working'), get: () => task03('t', 'working') });
  const { inbox } = await withAgent(agent);
  expect(await inbox.ask('live', 'Go', { timeoutMs: 0 })).toMatchObject({ state: 'open', taskId: 't' });
  agent.send = () => httpAnswer(502);
  expect(await inbox.ask('live', 'Go', { timeoutMs: 0 })).toMatchObject({
    state: 'unknown',
    code: 'agent_error',
  });
  expect(await inbox.metrics()).toContain('a2a_inbox_unknown_requests{agent="live"} 1');
});

test('a failed or unknown request is sent again from what is stored, and no other is', async () => {
  const agent = await quickStandIn();
  const { inbox, api } = await withAgent(agent);
  const works = agent.send;
  const options = {
    metadata: { a: 1 },
    requestMetadata: { b: 2 },
    headers: { 'x-key': 'secret' },
    data: 7,
    labels: { c: 'd' },
  };
  for (const { messageId, answer, queue } of [
    { messageId: 'failed', answer: rpcError(-32_602, 'No') },
    { messageId: 'unknown', answer: httpAnswer(502) },
    { messageId: 'queued', answer: httpAnswer(502), queue: true },
  ]) {
    agent.send = () => answer;
    await inbox.ask('live', 'Go', { ...options, messageId, queue, timeoutMs: 0 });
    const path = `/v1/agents/live/requests/${messageId}`;
    await until(async () => /failed|unknown/.test((await inbox.requests.get('live', messageId)).status));
    expect((await api('get', path)).body.parts).toEqual([{ text: 'Go' }]);
    agent.send = works;
    expect((await api('post', `${path}/resend`).expect(200)).body.status).toBe(queue ? 'queued' : 'answered');
    expect(await inbox.waitFor({ agent: 'live', messageId })).toMatchObject({ data: 7, labels: { c: 'd' } });
    const [first, second] = agent.callsOf('send').slice(-2);
    expect([second.params, second.headers['x-key']]).toEqual([first.params, 'secret']);
    expect((await api('post', `${path}/resend`).expect(409)).body.code).toBe('request_conflict');
    expect((await api('get', path)).body.parts).toBeUndefined();
  }
});

test('a reply that never arrived makes the outcome unknown, and can be sent again', async () => {
  let isDown = false;
  const intercept = (request, response, next) =>
    isDown && isSend(request) ? response.sendStatus(502) : next();
  const { inbox, agent } = await withAgent(await startAgent('1.x', { intercept }));
  const asked = await inbox.ask('live', 'ask');
  isDown = true;
  await expect(inbox.reply(asked, 'Rome', { messageId: 'reply' })).rejects.toMatchObject({
    request: { status: 'unknown' },
  });
  expect(await inbox.outcome(asked, { timeoutMs: 0 })).toMatchObject({ state: 'unknown' });
  isDown = false;
  const next = await inbox.outcome(await inbox.requests.resend('live', 'reply'));
  expect([next.state, next.openQuestion === asked.openQuestion]).toEqual(['question', false]);
  expect(agent.messages.map(({ text }) => text)).toEqual(['ask', 'Rome']);
});

test('a queued request that is canceled never leaves, not even when its sender runs again', async () => {
  const { inbox, agent, api } = await withAgent(await quickStandIn());
  const heard = [];
  await inbox.subscribe('app', { 'request.*': ({ request }) => void heard.push(request.error.code) });
  await inbox.queue.hold();
  const send = () => inbox.send('live', 'Go', { queue: true, messageId: 'm' });
  const sent = await send();
  await api('post', '/v1/agents/live/requests/m/cancel').expect(200);
  await inbox.queue.release();
  expect(await inbox.outcome(sent)).toMatchObject({ state: 'canceled' });
  await expect(send()).rejects.toMatchObject({ code: 'request_canceled' });
  await inbox.ask('live', 'Other', { queue: true });
  expect(agent.callsOf('send')).toHaveLength(1);
  expect(await until(() => heard.length > 0 && heard)).toEqual(['request_canceled']);
});

test('a request that is canceled on its way has its task canceled, even if the first tries fail', async () => {
  let letPass;
  let refusals = 2;
  const intercept = (request, response, next) => {
    if (isSend(request)) letPass = next;
    else if (request.body?.method === 'CancelTask' && (refusals -= 1) >= 0) response.sendStatus(502);
    else next();
  };
  const { inbox } = await withAgent(await startAgent('1.x', { intercept }));
  const sent = await inbox.send('live', 'held', { queue: true });
  await until(() => letPass);
  expect(await inbox.cancel(sent)).toBeUndefined();
  letPass();
  expect(await inbox.outcome(sent)).toMatchObject({ state: 'canceled', taskId: expect.any(String) });
  expect(await inbox.cancel(sent)).toMatchObject({ state: 'canceled' });
});

test('a canceled request that its agent turns away is not queued again', async () => {
  let answer;
  const agent = await standIn({ send: () => new Promise((resolve) => (answer = resolve)) });
  const { inbox } = await withAgent(agent);
  const sent = await inbox.send('live', 'Go', { queue: true });
  await until(() => answer);
  await inbox.cancel(sent);
  answer(httpAnswer(429));
  expect(await inbox.outcome(sent)).toMatchObject({ state: 'canceled', code: 'request_canceled' });
});

test('an unknown request that is canceled has its task canceled once that is found', async () => {
  const agent = await startAgent('1.x', { push: false, intercept: loseAnswers() });
  const { inbox } = await withAgent(agent);
  const { request } = await inbox.send('live', 'held').catch((error) => error);
  await inbox.requests.cancel('live', request.messageId);
  const { state, taskId } = await inbox.outcome(request);
  expect([state, (await agent.getTask(taskId)).status.state]).toEqual(['canceled', 'TASK_STATE_CANCELED']);
});

test('a closing inbox begins no send, and still queues one', async () => {
  let answer;
  const agent = await quickStandIn();
  const { options, inbox: reader } = await withAgent(agent);
  const [works, inbox] = [agent.send, await connect(options)];
  agent.send = (params) => new Promise((resolve) => (answer = () => resolve(works(params))));
  const open = inbox.send('live', 'First');
  await until(() => answer);
  agent.send = works;
  const closing = inbox.close();
  await expect(inbox.send('live', 'Second')).rejects.toMatchObject({ code: 'closed' });
  const queued = await inbox.send('live', 'Third', { queue: true });
  answer();
  await closing;
  for (const sent of [await open, queued]) expect((await reader.outcome(sent)).text).toBe('done');
  expect(agent.callsOf('send')).toHaveLength(2);
});

test('the library warns once when work waits and no worker runs', async () => {
  const warnings = [];
  const logger = { debug() {}, info() {}, error() {}, warn: (_fields, message) => warnings.push(message) };
  const options = await freshOptions({ speed: 1 });
  const inbox = await connect({ ...options, logger });
  await inbox.agents.set('live', { url: (await quickStandIn()).url });
  const asking = inbox.ask('live', 'Go', { queue: true });
  await hurry(
    options,
    until(() => warnings.length > 0),
  );
  await moveClock(options);
  await startInbox(options);
  await asking;
  await inbox.close();

  const later = await connect({ ...options, logger });
  await later.ask('live', 'Again');
  await later.close();
  expect(warnings).toEqual([expect.stringContaining('no worker is running')]);
});
