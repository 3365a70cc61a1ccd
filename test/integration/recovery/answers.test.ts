import { expect, test } from '@jest/globals';
import { post, startInbox, withAgent } from '../../support/inbox.js';
import { status, textsOf, typesOf } from '../../support/pushes.js';
import { httpAnswer, rpcError, standIn, task03 } from '../../support/stand-in.js';
import { eventually, inLanes, until } from '../../support/until.js';

const now = (aheadMs = 0) => new Date(Date.now() + aheadMs).toISOString();
const configIn = (params) => params.configuration.pushNotificationConfig;
const count = (events, wanted) => typesOf(events).filter((type) => type === wanted).length;

test('first pushes that race on a task-scoped webhook are all applied', async () => {
  const { inbox, runtime, options } = await startInbox();
  const other = await startInbox({ ...options, roles: ['ingest'] });
  // Lets the other push bind the webhook between this one's two reads.
  const { webhooks } = runtime.store;
  const holderOf = webhooks.holderOf.bind(webhooks);
  webhooks.holderOf = (subject) => until(() => holderOf(subject));
  await inLanes(20, async (index) => {
    const webhook = await inbox.webhooks.create('a');
    const elsewhere = { ...webhook, url: `${other.url}/webhooks/${webhook.id}` };
    await Promise.all([
      post(webhook, status(`t${index}`, 'completed')),
      post(elsewhere, status(`t${index}`, 'working')),
    ]);
  });
  await eventually(async () => expect((await inbox.notifications.list()).items).toHaveLength(40));
  expect((await inbox.agents.get('a')).stats.pushes.quarantined).toBe(0);
});

test('two sends that are answered with one task id at the same time do not share its result', async () => {
  const agent = await standIn({ send: () => task03('1', 'working') });
  const { inbox } = await withAgent(agent, {}, { roles: ['ingest'] });
  const outcomes = await Promise.all(
    ['a', 'b'].map((text) =>
      inbox.send('live', text).then(
        ({ status: state }) => state,
        ({ code }) => code,
      ),
    ),
  );
  expect(outcomes.sort()).toEqual(['answered', 'task_id_reused']);
});

test('a reply with a record answers the question that the record shows, and no newer one', async () => {
  const ask = (question, second) =>
    task03('t', 'input-required', { question, timestamp: now(second * 1000) });
  const agent = await standIn({ send: () => ask('Pay 400?', 0), get: () => ask('Pay 40,000?', 1) });
  const { inbox } = await withAgent(agent, { pollAfterMs: 3_600_000 });
  const shown = await inbox.waitFor(await inbox.send('live', 'Buy'));
  await inbox.sync(shown);
  for (const record of [shown, { ...shown, openQuestion: undefined }])
    await expect(inbox.reply(record, 'yes')).rejects.toMatchObject({ code: 'question_closed' });
  expect(agent.callsOf('send')).toHaveLength(1);
});

test('a GetTask with no artifacts leaves the result', async () => {
  const { inbox } = await withAgent(
    await standIn({
      send: () => task03('t', 'completed', { texts: ['result'] }),
      get: () => task03('t', 'completed'),
    }),
  );
  const task = await inbox.waitFor(await inbox.send('live', 'Go'));
  expect([textsOf(task), task.confirmed, task.fetchError?.code]).toEqual([
    { out: 'result' },
    false,
    'incomplete_answer',
  ]);
});

test('a GetTask with no timestamp does not ask the question again', async () => {
  const agent = await standIn({
    send: () => task03('t', 'input-required', { question: 'Which?', timestamp: now() }),
    get: () => task03('t', 'input-required'),
  });
  const { inbox, eventsOf } = await withAgent(agent);
  const task = await inbox.waitFor(await inbox.send('live', 'Go'));
  expect(await inbox.sync(task)).toMatchObject({ openQuestion: task.openQuestion, status: task.status });
  expect(count(await eventsOf(task), 'task.input-required')).toBe(1);
});

test('a question that each GetTask stamps anew is one question', async () => {
  const ask = () =>
    task03('t', 'input-required', {
      question: 'Which?',
      timestamp: now(),
      messageId: `q${agent.calls.length}`,
    });
  const state = () => (agent.callsOf('send').length < 2 ? ask() : task03('t', 'completed'));
  const agent = await standIn({ send: state, get: state });
  const { inbox, eventsOf } = await withAgent(agent, { pollAfterMs: 50 });
  const task = await inbox.waitFor(await inbox.send('live', 'Go'));
  await until(() => agent.callsOf('get').length >= 4);
  expect((await inbox.waitFor(await inbox.reply(task, 'This'))).state).toBe('completed');
  expect(count(await eventsOf(task), 'task.input-required')).toBe(1);
});

test('a reply that is refused because the task has moved on has it fetched', async () => {
  const agent = await standIn({
    send: ({ message }) =>
      message.taskId
        ? rpcError(-32_004, 'The task has ended')
        : task03('t', 'input-required', { question: 'Which?' }),
    get: () => task03('t', 'canceled'),
  });
  const { inbox } = await withAgent(agent, { pollAfterMs: 3_600_000 });
  const task = await inbox.waitFor(await inbox.send('live', 'Go'));
  await expect(inbox.reply(task, 'This')).rejects.toMatchObject({ request: { status: 'failed' } });
  await eventually(async () => expect((await inbox.tasks.get(task)).state).toBe('canceled'));
});

test('sync corrects a confirmed task, and tells of it only if it has changed', async () => {
  let text = 'Flight 22224 4';
  const state = () => task03('t', 'completed', { texts: [text] });
  const { inbox, eventsOf } = await withAgent(await standIn({ send: state, get: state }));
  const task = await inbox.waitFor(await inbox.send('live', 'Go'));
  await inbox.sync(task);
  expect([task.confirmed, count(await eventsOf(task), 'task.confirmed')]).toEqual([true, 0]);

  text = 'Flight 224';
  expect(textsOf(await inbox.sync(task))).toEqual({ out: text });
  const events = await eventsOf(task);
  expect([count(events, 'task.completed'), count(events, 'task.confirmed')]).toEqual([1, 1]);
});

test('a late response with no timestamp does not erase a question', async () => {
  const send = async (params) => {
    await post(configIn(params), task03('t', 'input-required', { question: 'Which?', timestamp: now() }));
    return task03('t', 'working');
  };
  const { inbox } = await withAgent(await standIn({ push: true, send }));
  const sent = await inbox.send('live', 'Go');
  const judged = async () =>
    (await inbox.notifications.list({ agent: 'live', taskId: 't', source: 'response' })).items[0];
  expect([(await until(judged)).verdict, (await inbox.tasks.get(sent)).state]).toEqual([
    'stale',
    'input-required',
  ]);
});

test('a timestamp from the future hides no question from sync', async () => {
  const agent = await standIn({
    send: () => task03('t', 'working', { timestamp: now(30_000) }),
    get: () => task03('t', 'input-required', { timestamp: now() }),
  });
  const { inbox } = await withAgent(agent, { pollAfterMs: 3_600_000 });
  expect((await inbox.sync(await inbox.send('live', 'Go'))).openQuestion).toBeDefined();
});

test.each([
  ['no GetTask', () => rpcError(-32_601, 'Method not found'), 'agent_error'],
  ['refused parameters', () => rpcError(-32_602, 'Invalid params'), 'agent_error'],
  ['refused credentials', () => httpAnswer(401), 'agent_unauthorized'],
  [
    'a result over the size limit',
    () => task03('t', 'completed', { texts: ['x'.repeat(20_000)] }),
    'response_too_large',
  ],
])('with %s, an open task is blocked until the settings change', async (_, get, code) => {
  const agent = await standIn({ send: () => task03('t', 'working'), get });
  const { inbox, eventsOf } = await withAgent(agent, { pollAfterMs: 20 }, { maxResultBytes: 10_000 });
  const sent = await inbox.send('live', 'Go');
  await eventually(async () =>
    expect((await eventsOf(sent)).at(-1)).toMatchObject({
      type: 'task.blocked',
      task: { fetchError: { code } },
    }),
  );
  expect(await inbox.metrics()).toContain('a2a_inbox_blocked_tasks 1');
  expect((await inbox.tasks.list({ blocked: true })).items).toHaveLength(1);

  agent.get = () => task03('t', 'completed');
  await inbox.agents.set('live', { url: agent.url, pollAfterMs: 20, headers: { 'x-key': 'new' } });
  expect(await inbox.waitFor(sent)).toEqual(expect.not.objectContaining({ fetchError: expect.anything() }));
  expect(count(await eventsOf(sent), 'task.blocked')).toBe(1);
  expect(await inbox.metrics()).toContain('a2a_inbox_blocked_tasks 0');
});

test('an end that can never be confirmed goes out after one try', async () => {
  const agent = await standIn({ send: () => task03('t', 'completed') });
  const { inbox } = await withAgent(agent);
  expect(await inbox.waitFor(await inbox.send('live', 'Go'))).toMatchObject({
    confirmed: false,
    fetchError: { code: 'agent_error' },
  });
  expect(agent.callsOf('get')).toHaveLength(1);
});

test('an agent that refuses our historyLength is asked without it', async () => {
  const get = ({ historyLength }) =>
    historyLength > 10 ? rpcError(-32_602, 'historyLength') : task03('t', 'completed');
  const { inbox } = await withAgent(await standIn({ send: () => task03('t', 'completed'), get }));
  expect((await inbox.waitFor(await inbox.send('live', 'Go'))).confirmed).toBe(true);
});

test("a deleted agent's open tasks are blocked, and go on when it is added again", async () => {
  const agent = await standIn({ send: () => task03('t', 'working'), get: () => task03('t', 'completed') });
  const { inbox, eventsOf } = await withAgent(agent, { pollAfterMs: 3_600_000 });
  const sent = await inbox.send('live', 'Go');
  await until(() => inbox.tasks.get(sent));
  await inbox.agents.delete('live');
  await eventually(async () =>
    expect((await eventsOf(sent)).at(-1)).toMatchObject({
      type: 'task.blocked',
      task: { fetchError: { code: 'agent_deleted' } },
    }),
  );
  await inbox.agents.set('live', { url: agent.url });
  expect((await inbox.waitFor(sent)).confirmed).toBe(true);
});

test("an artifact update's own metadata is on its events, and an odd part costs nothing", async () => {
  const { push, events, task } = await startInbox();
  const odd = [
    { text: 5 },
    { raw: '<>' },
    { kind: 'file', file: { name: 'r.pdf' } },
    { kind: 'text', content: 'Hi' },
    'Hi',
    null,
  ];
  const parts = [{ kind: 'file', file: { fileWithUri: 'http://127.0.0.1:9/r.pdf', name: 'r.pdf' } }, ...odd];
  await push({
    artifactUpdate: {
      taskId: 't',
      artifact: { artifactId: 'a', parts },
      lastChunk: true,
      metadata: { page: 1 },
    },
  });
  expect((await task('t')).artifacts[0].parts).toEqual([
    { url: 'http://127.0.0.1:9/r.pdf', filename: 'r.pdf' },
    ...odd.map((data) => ({ data })),
  ]);
  expect((await events('t')).map(({ metadata }) => metadata)).toEqual([{ page: 1 }, { page: 1 }]);
});
