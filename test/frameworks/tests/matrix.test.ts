// Everything that runs on every server. Jest runs this file once for each, and names it in SERVER_NAME.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { beforeAll, expect, test } from '@jest/globals';
import { request } from 'undici';
import { tempFolder } from '../../support/cleanup.js';
import { record } from '../../support/http.js';
import { envFor, freshOptions, startInbox, withAgent } from '../../support/inbox.js';
import { cli, launch, ROOT, spawnService } from '../../support/processes.js';
import { eventually, until } from '../../support/until.js';
import { SERVERS } from '../servers.js';
import { startAgent } from './agent.js';
import {
  playFirstTask,
  pushesOf,
  withHangingPushes,
  withRefusedPushes,
  withWorkingPushes,
} from './inboxes.js';
import { flyTo, slowFlight } from './prompts.js';
import { SCENES } from './scenes.js';

const server = SERVERS[globalThis.SERVER_NAME];
const testOnServer = server.limits.oneAtATime ? test : test.concurrent;

let agent;
const inboxes = {};

beforeAll(async () => {
  [agent, inboxes.work, inboxes['are refused'], inboxes.hang] = await Promise.all([
    startAgent(server),
    withWorkingPushes(),
    withRefusedPushes(),
    withHangingPushes(),
  ]);
  // Some servers load most of their code at their first task, which no scene should have to wait for.
  await playFirstTask(await stageFor('work'));
});

const stageFor = async (pushes) => ({ ...inboxes[pushes], agent, name: await inboxes[pushes].add(agent) });

/** The reasons for those of these limits that the server has, for the end of a test's name. */
const reasonsFor = (limits) =>
  limits.map((limit) => (server.limits[limit] ? ` (${server.limits[limit]})` : '')).join('');

for (const { title, play, limits } of SCENES) {
  for (const pushes of ['work', 'are refused', 'hang'])
    testOnServer(`${title}, with pushes that ${pushes}${reasonsFor(limits)}`, async () => {
      await play(await stageFor(pushes));
    });

  // A first task teaches the inbox to rely on pushes, or to send by stream.
  if (!server.limits.noPush || server.limits.blocks)
    testOnServer(`${title}, after an earlier task${reasonsFor(limits)}`, async () => {
      const stage = await stageFor('work');
      expect((await playFirstTask(stage)).type).toBe('task.completed');
      await play(stage);
    });
}

testOnServer(
  `${server.limits.noPush ? 'no push arrives' : 'pushes arrive'}${reasonsFor(['noPush'])}`,
  async () => {
    const [working, hanging] = [await stageFor('work'), await stageFor('hang')];
    const [first, second] = await Promise.all([playFirstTask(working), playFirstTask(hanging)]);
    await eventually(async () => {
      expect((await pushesOf(working.inbox, first)).length > 0).toBe(!server.limits.noPush);
      expect(hanging.hangingPushesOf(second).length > 0).toBe(!server.limits.noPush);
    });
  },
);

/** An inbox that never gets the answer to its send, through a proxy that passes on all else. */
async function sendUnanswered(prompt) {
  const stage = await stageFor('are refused');
  const proxy = await record(
    async ({ method, url, headers: { host: _host, ...headers }, body }, response) => {
      const answer = await request(new URL(url, agent.url), { method, headers, body: body || undefined });
      const text = await answer.body.text();
      if (body.includes(prompt)) response.destroy();
      else response.writeHead(answer.statusCode, { 'content-type': 'application/json' }).write(text);
    },
  );
  const binding = server.isRest ? 'HTTP+JSON' : 'JSONRPC';
  const url = proxy.url + new URL(agent.endpoint).pathname;
  await stage.inbox.agents.set(stage.name, {
    endpoint: { url, binding, version: server.protocol },
    updates: 'poll',
  });
  const { request: sent } = await stage.inbox.send(stage.name, prompt).catch((error) => error);
  expect(sent.status).toBe('unknown');
  return { ...stage, sent, proxy };
}

if (server.protocol === '1.0')
  testOnServer(
    `a send whose answer is lost is ${server.limits.noList ? 'left unknown' : 'found'}${reasonsFor(['noList'])}`,
    async () => {
      const { inbox, sent, proxy } = await sendUnanswered(flyTo('Lima'));
      await until(() => proxy.requests.some(({ url, body }) => /ListTasks|\/tasks\?/.test(url + body)));
      expect(await inbox.outcome(sent, { timeoutMs: server.limits.noList ? 0 : 60_000 })).toMatchObject(
        server.limits.noList ? { state: 'unknown' } : { state: 'completed', text: agent.answerFor('Lima') },
      );
    },
  );

// Not beside the others: a new inbox loads modules, which Jest refuses once any concurrent test has ended.
if (server.limits.blocks)
  test('a redeploy loses no result', async () => {
    const old = await withAgent(agent);
    const flights = Array.from({ length: 2 }, slowFlight);
    const sent = await Promise.all(
      flights.map(({ prompt }) => old.inbox.send('live', prompt, { queue: true })),
    );
    await until(async () => (await old.inbox.counts()).tasks.open === flights.length);
    await old.stop();
    const { inbox } = await startInbox(old.options);
    for (const { finish } of flights) finish();
    for (const each of sent)
      expect(await inbox.outcome(each)).toMatchObject({ state: 'completed', text: agent.answerFor('Paris') });
  });

/** A project that holds the README's example, with this package installed. */
function readmeProject() {
  const cwd = tempFolder();
  mkdirSync(`${cwd}/node_modules`);
  symlinkSync(ROOT, `${cwd}/node_modules/a2a-inbox`);
  writeFileSync(`${cwd}/app.mjs`, /```js\n(.*?)```/s.exec(readFileSync(`${ROOT}README.md`, 'utf8'))[1]);
  return cwd;
}

testOnServer("the README's example prints the answer", async () => {
  const env = envFor(await freshOptions());
  await spawnService({ env });
  const app = launch(process.execPath, ['app.mjs', agent.url], { env, cwd: readmeProject() });
  await app.prints(/Done: .*\n/);
  const withoutLogs = app.stdout.replaceAll(/^\{"level":.*\n/gm, '');
  expect(withoutLogs).toBe(`Done: ${agent.answerFor('Paris')}\n`);
});

for (const pushes of ['work', 'are refused'])
  testOnServer(`check passes, with pushes that ${pushes}`, async () => {
    const { code, stdout, stderr } = await cli(['check', agent.url], {
      env: envFor(inboxes[pushes].options),
    });
    // The findings are compared too, so that a failure shows them.
    expect({ code, output: stdout + stderr }).toEqual({ code: 0, output: expect.not.stringContaining('✗') });
  });
