import { writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { isSend, refusePushConfig, startAgent } from '../support/agents.js';
import { tempFolder } from '../support/cleanup.js';
import { freePort, record } from '../support/http.js';
import { envFor, post, startInbox, withAgent } from '../support/inbox.js';
import { CLI, cli, launch, spawnService } from '../support/processes.js';
import { status } from '../support/pushes.js';
import { httpAnswer, quickStandIn } from '../support/stand-in.js';
import { until } from '../support/until.js';

const commandsFor =
  ({ options }) =>
  (...args) =>
    cli(args, { env: envFor(options) });
const having = (text) => expect.stringContaining(text);

test('an agent is added, given a webhook and listed', async () => {
  const service = await startInbox();
  const a2a = commandsFor(service);
  expect(
    (await a2a('agents', 'set', 'b', 'http://127.0.0.1:9', '--header', 'Authorization: Bearer x')).code,
  ).toBe(0);
  expect((await service.inbox.agents.get('b')).headerNames).toEqual(['Authorization']);
  const config = JSON.parse((await a2a('webhooks', 'create', 'b')).stdout);
  expect((await post(config, status('t', 'working'))).status).toBe(202);
  expect((await a2a('agents')).stdout).toMatch(/^NAME +URL.*\na +-.*\nb +http:\/\/127\.0\.0\.1:9 /);
  expect((await a2a('webhooks', 'b')).stdout).toMatch(new RegExp(`${config.id} +task +t `));
});

test('send --wait shows progress, and its exit code says how the turn ended', async () => {
  const a2a = commandsFor(await withAgent(await startAgent()));
  const asked = await a2a('send', 'live', 'ask', '--wait', '--json');
  expect([asked.code, asked.stderr.match(/task\.[\w-]+/g)]).toEqual([
    3,
    ['task.submitted', 'task.working', 'task.input-required'],
  ]);
  const { taskId } = JSON.parse(asked.stdout);
  const again = await a2a('reply', 'live', taskId, 'Paris', '--wait');
  expect([again.code, again.stdout, again.stderr.match(/task\.[\w-]+/g)]).toEqual([
    3,
    'Which city?\n',
    ['task.working', 'task.input-required'],
  ]);
  expect(await a2a('reply', 'live', taskId, 'Rome')).toMatchObject({
    code: 1,
    stderr: having('--in-reply-to'),
  });
  const [, question] = /--in-reply-to (\S+)/.exec(again.stderr);
  expect(await a2a('reply', 'live', taskId, 'Rome', '--wait', '--in-reply-to', question)).toMatchObject({
    code: 0,
    stdout: 'Paris and Rome\n',
    stderr: having('Booked.'),
  });

  const outcomes = await Promise.all([
    a2a('send', 'live', 'fail', '--wait'),
    a2a('send', 'live', 'held', '--wait', '--timeout-ms', '50'),
    a2a('reply', 'live', taskId, 'More', '--json'),
    a2a('tasks', '--state', 'done'),
  ]);
  expect(outcomes).toMatchObject([
    { code: 1, stdout: 'It broke.\n' },
    { code: 4 },
    { code: 1, stdout: having('"code": "task_ended"') },
    { code: 2, stderr: having('state: ') },
  ]);
}, 180_000);

test("an agent's control characters are made harmless, in tables, JSON and tail", async () => {
  const service = await startInbox();
  const a2a = commandsFor(service);
  const tail = launch(process.execPath, [CLI, 'tail'], { env: envFor(service.options) });
  await until(() => tail.stderr.includes('Waiting'));
  const nasty = 'a\u001b[2Jb\u009b\r\u202e\u0007';
  await service.push(status(nasty, 'failed', { text: nasty }));
  await tail.prints(/task\.failed/);
  expect(await tail.stop('SIGINT')).toBe(0);

  const outputs = await Promise.all([a2a('tasks'), a2a('tasks', 'get', 'a', nasty), a2a('tasks', '--json')]);
  for (const { stdout } of [tail, ...outputs]) {
    expect(stdout).toContain('a\\u001b[2Jb');
    expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  }
  expect(JSON.parse(outputs[2].stdout).items[0].taskId).toBe(nasty);
});

test('dead letters are listed and replayed, but never all by accident', async () => {
  const service = await startInbox();
  const a2a = commandsFor(service);
  let calls = 0;
  await service.inbox.subscribe(
    'app',
    { '*': () => (calls += 1) === 1 && Promise.reject(new Error('No database')) },
    { retry: { attempts: 1 } },
  );
  await service.push(status('t', 'completed'));
  await until(async () => (await service.inbox.overview()).deadLetters);

  const [listed, vague, wrong] = await Promise.all([
    a2a('dead-letters'),
    a2a('dead-letters', 'replay'),
    a2a('dead-letters', 'replay', 'nothing'),
  ]);
  expect([listed.stdout, vague.code, wrong.code]).toEqual([having('No database'), 2, 1]);
  expect(await a2a('dead-letters', 'replay', /^evt_\S+/m.exec(listed.stdout)[0])).toMatchObject({
    code: 0,
    stdout: '1 of 1 replayed.\n',
  });
  await until(() => calls === 2);
});

test('with no inbox to reach, a command says so and fails', async () => {
  const port = await freePort();
  const outcomes = await Promise.all([
    cli(['tasks']),
    cli(['tasks'], { env: { REDIS_URL: `redis://127.0.0.1:${port}` } }),
  ]);
  expect(outcomes).toMatchObject([
    { code: 1, stderr: having('No inbox has run in this folder') },
    { code: 1, stderr: having('ECONNREFUSED') },
  ]);
});

test('the demo needs nothing but an empty folder', async () => {
  const { code, stdout, stderr } = await cli(['demo'], { env: { PORT: '0' } });
  expect([code, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(
    /task\.input-required.*reply "Paris".*task\.completed.*refine.*task\.completed.*1\. .*14C.*2\. .*by the window/s,
  );
});

test('INBOX_HOOKS_FILE gives authorize and verify to every role and command', async () => {
  const file = `${tempFolder()}/handlers.ts`;
  writeFileSync(
    file,
    "export const authorize = () => ({ 'x-signed': 'yes' });\nexport const verify = () => false;",
  );
  const agent = await quickStandIn({ before: ({ headers }) => !headers['x-signed'] && httpAnswer(403) });
  const { options, inbox, webhook } = await withAgent(agent, {}, { roles: ['api'] });
  const env = { ...envFor(options), INBOX_HOOKS_FILE: file };
  const { url } = await spawnService({ env });
  expect(await cli(['send', 'live', 'Hello', '--wait'], { env })).toMatchObject({
    code: 0,
    stdout: 'done\n',
  });
  expect((await inbox.tasks.list()).items).toMatchObject([{ confirmed: true }]);
  expect(
    (await post({ ...webhook, url: `${url}/webhooks/${webhook.id}` }, status('t', 'working'))).status,
  ).toBe(401);
});

describe('check', () => {
  test('a healthy agent passes, and one given by URL leaves nothing behind', async () => {
    const service = await startInbox();
    const { code, stdout } = await commandsFor(service)('check', (await startAgent('0.3')).url, 'ask');
    expect([code, stdout]).toEqual([
      0,
      expect.stringMatching(/It asked "Which city\?".*The end was pushed.*Everything works/s),
    ]);
    expect([
      (await service.inbox.tasks.list()).items,
      (await service.inbox.agents.list()).items.length,
    ]).toEqual([[], 1]);
  });

  const editConfig = (edit) => ({
    intercept(request, _, next) {
      if (isSend(request)) edit(request.body.params.configuration.taskPushNotificationConfig);
      next();
    },
  });

  test.each([
    ['refused the webhook URL', { intercept: refusePushConfig }],
    [
      'credentials are missing',
      editConfig((config) => Object.assign(config, { token: undefined, authentication: undefined })),
    ],
  ])('it warns: %s', async (words, agentOptions) => {
    const a2a = commandsFor(await withAgent(await startAgent('1.x', agentOptions)));
    const { code, stdout } = await a2a('check', 'live', 'chunks');
    expect([code, stdout, stdout]).toEqual([0, having(words), having('see the warnings')]);
  });

  test('it fails an agent that wants credentials', async () => {
    const agent = await startAgent('1.x', { intercept: (_, response) => response.sendStatus(401) });
    expect(await commandsFor(await withAgent(agent))('check', 'live')).toMatchObject({
      code: 1,
      stdout: having('The agent wants credentials'),
    });
  });

  test.each([
    ['a stream', true],
    ['polls', false],
  ])('an agent with no push passes, followed by %s', async (how, streaming) => {
    const agent = await startAgent('1.x', { push: false, streaming });
    const service = await withAgent(agent);
    const checking = commandsFor(service)('check', 'live', 'held');
    await until(
      async () =>
        (await service.inbox.tasks.list()).items[0].push.mode === (streaming ? 'streaming' : 'polling'),
    );
    agent.release();
    expect(await checking).toMatchObject({ code: 0, stdout: having(`followed by ${how}`) });
  });

  test('it shows a repair, and names a token endpoint that refuses', async () => {
    const service = await withAgent(await quickStandIn({ card: () => ({ url: 'http://0.0.0.0:9/rpc' }) }));
    const a2a = commandsFor(service);
    expect(await a2a('check', 'live')).toMatchObject({ code: 0, stdout: having('Repaired: The card names') });
    const { url } = await record((_request, response) => response.writeHead(401));
    await a2a(
      'agents',
      'update',
      'live',
      '--token-url',
      url,
      '--client-id',
      'inbox',
      '--client-secret',
      'wrong',
    );
    expect(await a2a('check', 'live')).toMatchObject({ code: 1, stdout: having('The token endpoint') });
  });

  test.each([
    ['auto', 0],
    ['push', 1],
  ])(
    'with updates: %s, it explains a PUBLIC_URL that the agent cannot reach, and exits with %i',
    async (updates, code) => {
      const a2a = commandsFor(
        await withAgent(
          await startAgent(),
          { updates },
          { publicUrl: `http://127.0.0.1:${await freePort()}` },
        ),
      );
      expect(await a2a('check', 'live')).toMatchObject({ code, stdout: having('PUBLIC_URL is private') });
    },
  );

  test('it explains an end that was never pushed', async () => {
    const proxy = await record(
      ({ url, headers: { authorization }, body }) =>
        body.includes('COMPLETED') ||
        fetch(service.url + url, { method: 'POST', headers: { authorization }, body }),
    );
    const service = await withAgent(await startAgent(), {}, { publicUrl: proxy.url });
    expect(await commandsFor(service)('check', 'live')).toMatchObject({
      code: 0,
      stdout: having('was never pushed'),
    });
  });
});
