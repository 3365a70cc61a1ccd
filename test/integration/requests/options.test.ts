import { expect, test } from '@jest/globals';
import { resultOf } from '../../../src/index.js';
import { SDKS, isSend, startAgent } from '../../support/agents.js';
import { withAgent } from '../../support/inbox.js';
import { typesOf } from '../../support/pushes.js';
import { httpAnswer, quickStandIn, standIn, task03 } from '../../support/stand-in.js';
import { eventually } from '../../support/until.js';

test.each(SDKS)(
  'output modes, extensions and request metadata go where A2A %s puts them',
  async (version) => {
    const agent = await startAgent(version);
    const { inbox } = await withAgent(agent);
    await inbox.send('live', 'Hello', {
      acceptedOutputModes: ['text/csv'],
      extensions: ['urn:x'],
      requestMetadata: { tier: 1 },
    });
    const { headers, body } = agent.calls.find(isSend);
    expect(body.params).toMatchObject({
      metadata: { tier: 1 },
      configuration: { acceptedOutputModes: ['text/csv'] },
      message: { extensions: ['urn:x'] },
    });
    expect(headers[version === '0.3' ? 'x-a2a-extensions' : 'a2a-extensions']).toBe('urn:x');
  },
);

test('an unknown request is sent again only with force', async () => {
  const agent = await quickStandIn();
  const { inbox } = await withAgent(agent);
  const { send } = agent;
  agent.send = () => httpAnswer(502);
  await expect(inbox.send('live', 'Hello', { messageId: 'm' })).rejects.toMatchObject({
    request: { status: 'unknown' },
  });
  agent.send = send;
  await expect(inbox.send('live', 'Hello', { messageId: 'm' })).rejects.toMatchObject({
    request: { status: 'unknown' },
  });
  expect(agent.callsOf('send')).toHaveLength(1);
  // The second of these finds an answered request, which force does not send again.
  for (let turn = 0; turn < 2; turn += 1) await inbox.send('live', 'Hello', { messageId: 'm', force: true });
  expect(agent.callsOf('send')).toHaveLength(2);
});

test('Idempotency-Key counts as the messageId', async () => {
  const agent = await quickStandIn();
  const { api } = await withAgent(agent);
  for (let turn = 0; turn < 2; turn += 1) {
    const { body } = await api('post', '/v1/agents/live/messages', { text: 'Hello' }).set(
      'Idempotency-Key',
      'order-7',
    );
    expect(body.messageId).toBe('order-7');
  }
  expect(agent.callsOf('send')).toHaveLength(1);
});

test('maxTurns stops a handler that answers for ever, and it is not retried', async () => {
  let asked = 0;
  const current = () => task03('t', 'input-required', { question: 'Again?', messageId: `q${asked}` });
  const agent = await standIn({ send: () => ((asked += 1), current()), get: current });
  const { inbox } = await withAgent(agent, { maxTurns: 2 });
  await inbox.subscribe('bot', { 'task.input-required': (event) => inbox.reply(event, 'Yes') });
  await inbox.send('live', 'Hello');
  await eventually(async () =>
    expect((await inbox.deadLetters.list()).items).toMatchObject([
      { attempts: [{ error: expect.stringContaining('maxTurns') }] },
    ]),
  );
  await expect(
    inbox.reply(await inbox.tasks.get({ agent: 'live', taskId: 't' }), 'Yes'),
  ).rejects.toMatchObject({
    code: 'too_many_turns',
  });
  expect(agent.callsOf('send')).toHaveLength(3);
});

test('a reply that is answered under a new task id (fasta2a) is followed', async () => {
  const tasks = {
    t: task03('t', 'input-required', { question: 'Which city?' }),
    t2: task03('t2', 'completed', { texts: ['Booked'] }),
  };
  const agent = await standIn({
    send: ({ message }) => (message.taskId ? tasks.t2 : tasks.t),
    get: ({ id }) => tasks[id],
  });
  const { inbox, api, eventsOf } = await withAgent(agent);
  const terms = { data: { orderId: 7 }, labels: { team: 'a' } };
  const first = await inbox.waitFor(
    await inbox.send('live', 'Book', { ...terms, headers: { 'X-Key': 'own' } }),
  );
  const second = await inbox.waitFor(await inbox.reply(first, 'Paris'));
  expect(second).toMatchObject({ ...terms, taskId: 't2', referenceTaskIds: ['t'], confirmed: true });
  await eventually(async () => expect(typesOf(await eventsOf(first)).at(-1)).toBe('task.continued'));
  expect((await inbox.tasks.get(first)).continuedAs).toBe('t2');
  expect((await inbox.waitFor({ agent: 'live', taskId: 't' })).taskId).toBe('t2');
  expect((await inbox.counts()).tasks).toMatchObject({ open: 0, 'input-required': 0, completed: 1 });
  expect(agent.calls.filter(({ headers }) => headers['x-key'] !== 'own')).toEqual([]);
  await api('get', '/v1/agents/live/tasks/t2/result').expect(200, { text: 'Booked', data: [], files: [] });
});

test('a late answer to a blocking send (VoltAgent) binds its request and fires its events', async () => {
  let finish;
  const done = task03('t', 'completed', { question: 'The answer' });
  const agent = await standIn({ send: () => new Promise((resolve) => (finish = resolve)), get: () => done });
  const { inbox, eventsOf } = await withAgent(agent, {}, { agentTimeoutMs: 2000 });
  const { request } = await inbox.send('live', 'Hello', { data: { orderId: 7 } }).catch((error) => error);
  expect(request.status).toBe('unknown');
  const waiting = inbox.waitFor(request);
  finish(done);
  const task = await waiting;
  expect(resultOf(task).text).toBe('The answer');
  expect((await eventsOf(task)).at(-1)).toMatchObject({ type: 'task.completed', data: { orderId: 7 } });
  expect(await inbox.requests.get('live', request.messageId)).toMatchObject({
    status: 'answered',
    taskId: 't',
  });
});

test('close() ends a call that its caller has stopped waiting for', async () => {
  let isClosed = false;
  const agent = await standIn({
    send: (_params, _request, response) => new Promise(() => response.on('close', () => (isClosed = true))),
  });
  const { inbox, stop } = await withAgent(agent, {}, { agentTimeoutMs: 2000 });
  await expect(inbox.send('live', 'Hello')).rejects.toMatchObject({ code: 'agent_timeout' });
  expect(isClosed).toBe(false);
  await stop();
  await eventually(() => expect(isClosed).toBe(true));
});
