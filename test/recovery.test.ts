import { writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseUpdate } from '../src/protocol/parse.js';
import { isSend, SDKS, startAgent } from './support/agents.js';
import { tempFolder } from './support/cleanup.js';
import { freePort, record } from './support/http.js';
import { all, connect, envFor, freshOptions, withAgent } from './support/inbox.js';
import { CLI, launch, spawnService } from './support/processes.js';
import { terminalOf, textsOf } from './support/pushes.js';
import { until } from './support/until.js';

/** So long that only a sweep or a push can end a task within a test. */
const NEVER_MS = 3_600_000;

/** A service in its own process, on a port that survives a restart, and the library beside it. */
async function deploy(agent) {
  const options = await freshOptions();
  const env = { ...envFor(options), PORT: await freePort() };
  const start = () => spawnService({ env });
  const service = await start();
  const inbox = await connect(options);
  await inbox.agents.set('live', { url: agent.url, pollAfterMs: NEVER_MS });
  return {
    inbox,
    service,
    start,
    env,
    eventsOf: (task) => all((cursor) => inbox.tasks.events(task, { cursor })),
  };
}

/** Runs `work` for `count` items, a few at a time. */
async function inLanes(count, work) {
  const results = [];
  let next = 0;
  const lane = async () => {
    for (let index = next++; index < count; index = next++) results[index] = await work(index);
  };
  await Promise.all(Array.from({ length: 10 }, lane));
  return results;
}

describe.each(SDKS)('with an agent on SDK %s', (sdk) => {
  test('our pushNotificationConfig drives a handler in another process to task.completed', async () => {
    const agent = await startAgent(sdk);
    const { inbox, env } = await deploy(agent);
    const cwd = tempFolder();
    writeFileSync(
      `${cwd}/handlers.ts`,
      `import { textOf, type Handlers } from 'a2a-inbox';
       const app: Handlers = { 'task.completed': ({ task }) => console.log('result', textOf(task.artifacts[0])) };
       export default { app };`,
    );
    const handlers = await spawnService({
      args: ['--role', 'worker', '--handlers', 'handlers.ts'],
      env: { ...env, PORT: '0' },
      cwd,
    });
    await inbox.agents.set('listened-to');
    await agent.begin('chunks', (await inbox.webhooks.create('listened-to')).pushNotificationConfig);
    expect((await handlers.prints(/^result (.*)$/m))[1]).toBe('100!');
  });

  test('two questions in the same words, with a restart between them, are two events of one task', async () => {
    const { inbox, service, start, eventsOf } = await deploy(await startAgent(sdk));
    const asking = await inbox.waitFor(await inbox.send('live', 'ask'));
    await service.stop();
    await start();
    await inbox.waitFor(await inbox.reply(asking, 'Paris'));
    await inbox.waitFor(await inbox.reply(asking, 'Rome'));

    const questions = (await eventsOf(asking)).filter(({ type }) => type === 'task.input-required');
    expect(questions.map(({ status }) => status.message.parts)).toEqual([
      [{ text: 'Which city?' }],
      [{ text: 'Which city?' }],
    ]);
    expect((await inbox.tasks.list()).items).toMatchObject([{ state: 'completed' }]);
  });

  test('100 tasks that finish while the inbox is dead all reach their end after a restart', async () => {
    const agent = await startAgent(sdk);
    const { inbox, service, start, eventsOf } = await deploy(agent);
    const sent = await inLanes(100, () => inbox.send('live', 'held'));
    await until(async () => (await inbox.tasks.list({ state: 'working' })).items.length === 100);
    await service.stop('SIGKILL');
    agent.release();
    await inLanes(100, (index) =>
      until(async () => parseUpdate(await agent.getTask(sent[index].taskId)).state === 'completed'),
    );

    await start();
    for (const request of sent) {
      const task = await inbox.waitFor(request);
      expect([task.state, task.confirmed, textsOf(task)]).toEqual(['completed', true, { out: '100!' }]);
      expect(terminalOf(await eventsOf(request))).toHaveLength(1);
    }
  });

  test('with a tenth of pushes dropped, a tenth doubled, and all shuffled, 500 tasks end equal to GetTask', async () => {
    const dice = fc.sample(fc.noBias(fc.nat(999)), { seed: 3, numRuns: 10_000 });
    let rolls = 0;
    const roll = () => dice[rolls++ % dice.length];
    const counts = { dropped: 0, doubled: 0, passed: 0 };
    const held = [];
    let target;
    const forward = ({ url, headers: { authorization, 'x-a2a-notification-token': token }, body }) =>
      fetch(target + url, {
        method: 'POST',
        headers: { authorization: authorization ?? `Bearer ${token}` },
        body,
      }).then((response) => response.text());
    const proxy = await record(async (push) => {
      const fate = ['dropped', 'doubled'][Math.floor(roll() / 100)] ?? 'passed';
      counts[fate] += 1;
      if (fate !== 'dropped') held.push(...(fate === 'doubled' ? [push, push] : [push]));
      while (held.length > 30) await forward(held.splice(roll() % held.length, 1)[0]);
    });

    const agent = await startAgent(sdk);
    const options = await freshOptions();
    ({ url: target } = await spawnService({ env: { ...envFor(options), PUBLIC_URL: proxy.url } }));
    const inbox = await connect(options);
    await inbox.agents.set('live', { url: agent.url, pollAfterMs: 3000 });
    const sent = await inLanes(500, () => inbox.send('live', 'chunks'));
    await until(() => proxy.requests.length === 500 * 7);
    await Promise.all(held.splice(0).map(forward));

    await inLanes(500, async (index) => {
      const task = await until(async () =>
        [await inbox.tasks.get(sent[index])].find(({ confirmed }) => confirmed),
      );
      const { state, status, artifacts, history, contextId } = parseUpdate(await agent.getTask(task.taskId));
      expect(task).toEqual({ ...task, state, status, artifacts, history, contextId });
      expect(textsOf(task)).toEqual({ out: '100!' });
      expect(terminalOf((await inbox.tasks.events(task)).items)).toHaveLength(1);
    });
    expect(Math.min(counts.dropped, counts.doubled)).toBeGreaterThan(280);
  }, 240_000);
});

test('a sender that dies in mid-call leaves an unknown request, which is not sent again', async () => {
  const agent = await startAgent('1.x', { intercept: (request, _, next) => isSend(request) || next() });
  const { inbox, options } = await withAgent(agent);
  const events = [];
  await inbox.subscribe('app', { 'request.unknown': (event) => events.push(event) });
  const env = { ...envFor(options), INBOX_AGENT_TIMEOUT_MS: '4000' };
  const sender = launch(process.execPath, [CLI, 'send', 'live', 'Hi', '--message-id', 'm'], { env });
  await until(() => agent.calls.some(isSend));
  await sender.stop('SIGKILL');

  expect((await until(() => events[0])).request).toMatchObject({ messageId: 'm', status: 'unknown' });
  await expect(inbox.send('live', 'Hi', { messageId: 'm' })).rejects.toMatchObject({
    request: { status: 'unknown' },
  });
  expect(agent.calls.filter(isSend)).toHaveLength(1);
});

test('a refused push has its task fetched without waiting for the poll', async () => {
  const scripts = {
    async late(turn) {
      await turn.released;
      await turn.status('input-required', 'Which city?');
    },
  };
  const { inbox, agent, eventsOf } = await withAgent(
    await startAgent('1.x', { scripts }),
    { pollAfterMs: NEVER_MS },
    { verify: ({ body }) => (body.includes('city') ? Promise.reject(new Error('down')) : true) },
  );
  const sent = await inbox.send('live', 'late');
  agent.release();
  await inbox.waitFor(sent);
  expect((await eventsOf(sent)).at(-1)).toMatchObject({ type: 'task.input-required', source: 'poll' });
});

test('a silent task is polled once its agent is given a url', async () => {
  const agent = await startAgent();
  const { inbox, push } = await withAgent(agent, { url: undefined });
  const taskId = await agent.begin('chunks');
  await push({ task: { id: taskId, status: { state: 'submitted' } } }, await inbox.webhooks.create('live'));
  await inbox.agents.set('live', { url: agent.url, pollAfterMs: 10 });
  expect((await inbox.waitFor({ agent: 'live', taskId })).confirmed).toBe(true);
});
