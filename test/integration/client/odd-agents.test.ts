import { expect, test } from '@jest/globals';
import { isSend, startAgent } from '../../support/agents.js';
import { post, withAgent } from '../../support/inbox.js';
import { said, snapshot, status, typesOf } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { until } from '../../support/until.js';

/** An agent whose answers to messages are `answers`, in turn; each gets the push config. After them, the SDK answers. */
function answering(answers, options = {}) {
  async function intercept(request, response, next) {
    const answer = isSend(request) && answers.shift();
    if (!answer) return next();
    const fields = await answer(request.body.params.configuration.taskPushNotificationConfig, request);
    return fields
      ? response.json({ jsonrpc: '2.0', id: request.body.id, ...fields })
      : response.sendStatus(503);
  }
  return startAgent('1.x', { intercept, ...options });
}

const outcomeOf = (sending) => sending.catch((error) => error.request);

test('an error that only happens to mention a push does not have the message sent again', async () => {
  const { inbox, agent } = await withAgent(
    await answering([() => ({ error: { code: -32_000, message: 'git push to the webhook failed' } })]),
  );
  expect((await outcomeOf(inbox.send('live', 'Hi'))).status).toBe('unknown');
  expect(agent.calls.filter(isSend)).toHaveLength(1);
});

test('credentials that an error quotes are neither stored nor shown', async () => {
  const quote = (config, { headers }) => ({
    error: { code: -32_603, message: `Bad ${config.token} ${headers.authorization}` },
  });
  const { inbox } = await withAgent(await answering([quote]), {
    headers: { authorization: 'Bearer api-key-1' },
  });
  expect((await outcomeOf(inbox.send('live', 'Hi'))).error.message).toMatch(
    /Bad \[hidden] Bearer \[hidden]$/,
  );
});

test("a task id that is used again does not give the earlier task's result", async () => {
  const one = () => ({ result: snapshot('1', 'completed') });
  const { inbox } = await withAgent(await answering([one, one]));
  await inbox.send('live', 'First');
  await until(() => inbox.tasks.get({ agent: 'live', taskId: '1' }));
  const second = await outcomeOf(inbox.send('live', 'Second'));
  await expect(inbox.waitFor(second)).rejects.toMatchObject({ code: 'task_id_reused' });
});

test('an error that follows a push is not safe to send again', async () => {
  const pushThenFail = async (config) => (
    await post(config, status('t', 'working')),
    { error: { code: -32_603, message: 'Oops' } }
  );
  const { inbox } = await withAgent(await answering([pushThenFail]), {}, { roles: ['ingest'] });
  expect((await outcomeOf(inbox.send('live', 'Hi', { messageId: 'm' }))).status).toBe('unknown');
  await inbox.startWorkers();
  await until(async () => (await inbox.requests.get('live', 'm')).taskId === 't');
});

test('a message that is pushed before the task does not hide the task, and erasing covers the request', async () => {
  const redis = await startRedis();
  let webhook;
  const { inbox, push } = await withAgent(
    await answering([(config) => void (webhook = config)]),
    {},
    { redis: redis.url },
  );
  const request = await outcomeOf(inbox.send('live', 'Hi', { data: 'PRIVATE' }));
  await push({ message: { ...said('On it', 'm'), taskId: 't' } }, webhook);
  await push(status('t', 'input-required'), webhook);
  const task = await inbox.waitFor(request);
  expect(task).toMatchObject({ taskId: 't', data: 'PRIVATE' });
  await inbox.tasks.delete(task);
  await until(async () => !(await dump(redis.client)).includes('PRIVATE'));
});

test('a reply that is answered with a bare message leaves the question open', async () => {
  const answers = [];
  const { inbox } = await withAgent(await answering(answers));
  const { openQuestion, ...task } = await inbox.waitFor(await inbox.send('live', 'ask'));
  answers.push(() => ({ result: { message: said('No such city', 'm') } }));
  expect((await inbox.reply(task, 'Atlantis')).message.messageId).toBe('m');
  expect((await inbox.waitFor(task)).openQuestion).toBe(openQuestion);
  expect((await inbox.reply(task, 'Paris')).inReplyTo).toBe(openQuestion);
});

test("a reply whose outcome is unknown does not hold back the task's later events", async () => {
  const { inbox } = await withAgent(await answering([undefined, () => undefined]));
  const events = [];
  const handlers = {
    'task.input-required': (event) => inbox.reply(event, 'Paris'),
    'request.*': (event) => events.push(event),
  };
  await inbox.subscribe('app', handlers, { retry: { delayMs: 3_600_000 } });
  await inbox.send('live', 'ask');
  await until(() => events[0]);
  expect([typesOf(events), (await inbox.deadLetters.list()).items.length]).toEqual([['request.unknown'], 1]);
});

test('an overdue question can be answered from its task.overdue event', async () => {
  const { inbox } = await withAgent(await startAgent(), { inputDeadlineMs: 1 });
  await inbox.subscribe('app', { 'task.overdue': (event) => inbox.reply(event, 'Anywhere') });
  const sent = await inbox.send('live', 'ask');
  await until(async () => (await inbox.tasks.get(sent)).confirmed);
  expect((await inbox.deadLetters.list()).items).toEqual([]);
});

test('a task that the agent accepts while Redis is away is not lost', async () => {
  const redis = await startRedis();
  const killRedis = async () => (await redis.kill(), { result: snapshot('t', 'input-required') });
  const { inbox, logs } = await withAgent(
    await answering([killRedis], { push: false }),
    {},
    { redis: redis.url },
  );
  const sending = inbox.send('live', 'Hi');
  await until(() => logs.some(({ error }) => error?.includes('ECONNREFUSED')));
  await redis.start();
  expect(await inbox.waitFor(await sending)).toMatchObject({ taskId: 't', state: 'input-required' });
});
