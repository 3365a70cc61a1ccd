import { expect, test } from '@jest/globals';
import { connect, post, withAgent } from '../../support/inbox.js';
import { chunk, status, textsOf } from '../../support/pushes.js';
import { httpAnswer, standIn, task03 } from '../../support/stand-in.js';
import { eventually, until } from '../../support/until.js';

const TERMS = { data: { order: 7 }, labels: { customer: 'acme' } };

/** An agent that pushes to one shared webhook, and answers each send when the test says so. */
async function setUp(options = {}) {
  const answers = [];
  const agent = await standIn({
    send: () => new Promise((resolve) => answers.push(resolve)),
    get: ({ id }) => task03(id, 'completed', { texts: ['a', 'b'] }),
  });
  const service = await withAgent(agent, { pollAfterMs: 3_600_000 }, options);
  const { inbox, runtime } = service;
  const webhook = await inbox.webhooks.create('live', { scope: 'agent' });
  const got = [];
  const handlers = { 'task.*': ({ taskId, type, data }) => got.push([taskId, type, data]) };
  await inbox.subscribe('acme', handlers, { labels: TERMS.labels });
  return {
    ...service,
    webhook,
    got,
    /** Resolves once the agent has the message. */
    async leave(call = () => inbox.send('live', 'Hi', TERMS)) {
      const count = answers.length;
      const sent = call().catch((error) => error);
      await until(() => answers.length > count);
      return { answer: (result) => (answers[count](result), sent), sent };
    },
    /** Resolves once a worker has taken the pushes up, whether it has applied them or not. */
    async pushAll(taskId, ...bodies) {
      const versionOf = async () => (await runtime.store.subjects.read(`live:${taskId}`)).version;
      for (const body of bodies) {
        const before = await versionOf();
        expect((await post(webhook, body)).status).toBe(202);
        await until(async () => (await versionOf()) !== before);
      }
    },
  };
}

test('pushes that beat the answer reach a subscriber with labels, in order and with their data', async () => {
  const { inbox, leave, pushAll, got, eventsOf } = await setUp();
  const { answer } = await leave();
  await pushAll('t', status('t', 'working'), chunk('t', 'a'), chunk('t', 'b'), status('t', 'completed'));
  const sent = await answer(task03('t', 'submitted'));
  await eventually(() =>
    expect(got).toEqual([
      ['t', 'task.working', TERMS.data],
      ['t', 'task.completed', TERMS.data],
    ]),
  );
  const chunks = (await eventsOf(sent)).filter(({ type }) => type === 'artifact.updated');
  expect(chunks.map(({ artifact }) => artifact.parts[0].text)).toEqual(['a', 'b']);
  expect(textsOf(await inbox.waitFor(sent))).toEqual({ out: 'ab' });
});

test('known tasks, other contexts, tasks with their own webhook and other agents do not wait', async () => {
  const { inbox, leave, pushAll, push, webhook, task } = await setUp({ agentTimeoutMs: 300_000 });
  await push(status('known', 'working'), webhook);
  const { answer } = await leave(() => inbox.send('live', 'Hi', { ...TERMS, contextId: 'ctx' }));
  await pushAll('t', status('t', 'working'));
  await push(status('known', 'completed'), webhook);
  await push(status('elsewhere', 'working', { contextId: 'other' }), webhook);
  await push(status('own', 'working'), await inbox.webhooks.create('live'));
  await push(status('t', 'working'));
  expect(await task('t', 'live')).toBeUndefined();
  await answer(task03('t', 'working'));
});

test.each([
  ['is answered with another task', task03('ours', 'working')],
  ['is refused', httpAnswer(403)],
])("someone else's task goes on when the send %s, whatever is sent later", async (_, result) => {
  const { leave, pushAll, task } = await setUp({ agentTimeoutMs: 300_000 });
  const first = await leave();
  await pushAll('theirs', status('theirs', 'working'));
  const later = await leave();
  await first.answer(result);
  const theirs = await until(() => task('theirs', 'live'));
  expect([theirs.state, theirs.labels]).toEqual(['working', {}]);
  await later.answer(task03('later', 'working'));
});

test('the wait is bounded, and the end of a task whose agent blocks waits again', async () => {
  const { leave, pushAll, task, got, logs } = await setUp({ agentTimeoutMs: 1500 });
  const { answer, sent } = await leave();
  await pushAll('t', status('t', 'working'));
  await until(() => task('t', 'live'));
  expect(logs).toContainEqual(
    expect.objectContaining({ level: 'warn', taskId: 't', msg: expect.stringMatching(/unanswered/) }),
  );
  expect((await sent).code).toBe('agent_timeout');
  await pushAll('t', status('t', 'completed'));
  expect((await task('t', 'live')).state).toBe('working');
  await answer(task03('t', 'completed'));
  await eventually(() => expect(got).toContainEqual(['t', 'task.completed', TERMS.data]));
});

test('a task that continues a reply has its labels from its first event', async () => {
  const { inbox, leave, pushAll, got } = await setUp();
  const asked = await (await leave()).answer(task03('t', 'input-required', { question: 'Where?' }));
  const question = await inbox.waitFor(asked);
  const { answer } = await leave(() => inbox.reply(question, 'Paris'));
  await pushAll('next', status('next', 'working'), status('next', 'completed'));
  await answer(task03('next', 'submitted'));
  await eventually(() =>
    expect(got.filter(([taskId]) => taskId === 'next')).toEqual([
      ['next', 'task.working', TERMS.data],
      ['next', 'task.completed', TERMS.data],
    ]),
  );
});

test("a reply to someone else's task does not make its end wait", async () => {
  const { inbox, leave, push, webhook } = await setUp({ agentTimeoutMs: 300_000 });
  await push(status('theirs', 'input-required', { text: 'Where?' }), webhook);
  const { answer } = await leave(() => inbox.reply({ agent: 'live', taskId: 'theirs' }, 'Paris'));
  expect((await push(status('theirs', 'completed'), webhook)).verdict).toBe('applied');
  await answer(task03('theirs', 'completed'));
});

test('of many sends at once, each task gets its own data', async () => {
  const { inbox, leave, pushAll, got } = await setUp();
  const sends = [];
  for (let index = 0; index < 25; index += 1)
    sends.push(
      await leave(() => inbox.send('live', 'Hi', { ...TERMS, data: index, contextId: `c${index}` })),
    );
  await Promise.all(
    sends.map((_, index) => pushAll(`t${index}`, status(`t${index}`, 'working', { contextId: `c${index}` }))),
  );
  await Promise.all(
    sends.map(({ answer }, index) => answer(task03(`t${index}`, 'submitted', { contextId: `c${index}` }))),
  );
  await eventually(() =>
    expect(new Set(got)).toEqual(new Set(sends.map((_, index) => [`t${index}`, 'task.working', index]))),
  );
});

test('what waits outlives its worker', async () => {
  const { options, webhook, leave, pushAll, got, runtime } = await setUp({ roles: ['ingest'] });
  const first = await connect(options);
  await first.startWorkers();
  const { answer } = await leave();
  await pushAll('t', status('t', 'working'));
  await first.close();

  await post(webhook, status('t', 'completed'));
  await answer(task03('t', 'submitted'));
  await (await connect(options)).startWorkers();
  await eventually(() =>
    expect(got).toEqual([
      ['t', 'task.working', TERMS.data],
      ['t', 'task.completed', TERMS.data],
    ]),
  );
  const { db } = runtime.store;
  expect(await db.use((redis) => redis.zscore(db.partitionFor('live:t').timers(), 'live:t'))).toBeNull();
});

test('a push waits for an answer that has come, but is behind it in the queue', async () => {
  const { options, webhook, leave, got, runtime } = await setUp({ roles: ['ingest'] });
  const { answer } = await leave();
  // The answer is kept out of the queue, as if a long backlog were before it.
  const { intake } = runtime;
  const submit = intake.submit.bind(intake);
  let response;
  intake.submit = async (arrival, ...rest) =>
    arrival.source === 'response' ? void (response = arrival) : submit(arrival, ...rest);
  expect((await answer(task03('t', 'submitted'))).status).toBe('answered');
  await post(webhook, status('t', 'working'));
  await (await connect(options)).startWorkers();
  await until(async () => (await runtime.store.subjects.read('live:t')).version);
  await submit(response);
  await eventually(() => expect(got[0]).toEqual(['t', 'task.working', TERMS.data]));
});

test('erasing a task reaches the pushes that wait', async () => {
  const { inbox, leave, pushAll, runtime } = await setUp();
  const { answer } = await leave();
  await pushAll('theirs', chunk('theirs', 'secret'));
  const { db } = runtime.store;
  const countParked = () =>
    db.use((redis) => redis.llen(db.partitionFor('live:theirs').parked('live:theirs')));
  expect(await countParked()).toBe(1);
  await inbox.tasks.delete({ agent: 'live', taskId: 'theirs' });
  expect(await countParked()).toBe(0);
  await answer(task03('ours', 'working'));
});
