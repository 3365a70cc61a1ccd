import { writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { parseUpdate } from '../../src/protocol/parse.js';
import { isSend, SDKS, startAgent } from '../support/agents.js';
import { tempFolder } from '../support/cleanup.js';
import { hurry } from '../support/clock.js';
import { freePort } from '../support/http.js';
import { all, connect, envFor, freshOptions, withAgent } from '../support/inbox.js';
import { CLI, launch, spawnService } from '../support/processes.js';
import { terminalOf, textsOf } from '../support/pushes.js';
import { inLanes, until } from '../support/until.js';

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
    const again = await inbox.waitFor(await inbox.reply(asking, 'Paris'));
    await inbox.waitFor(await inbox.reply(again, 'Rome'));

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
});

test('a sender that dies in mid-call leaves an unknown request, which is not sent again', async () => {
  const agent = await startAgent('1.x', { intercept: (request, _, next) => isSend(request) || next() });
  const { inbox, options } = await withAgent(agent, {}, { speed: 1 });
  const events = [];
  await inbox.subscribe('app', { 'request.unknown': (event) => events.push(event) });
  const env = { ...envFor(options), INBOX_AGENT_TIMEOUT_MS: '4000' };
  const sender = launch(process.execPath, [CLI, 'send', 'live', 'Hi', '--message-id', 'm'], { env });
  await until(() => agent.calls.some(isSend));
  await sender.stop('SIGKILL');

  expect(
    (
      await hurry(
        options,
        until(() => events[0]),
      )
    ).request,
  ).toMatchObject({ messageId: 'm', status: 'unknown' });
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
