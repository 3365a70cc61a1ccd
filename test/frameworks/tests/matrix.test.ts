// Everything that runs on every server. Jest runs this file once for each, and names it in SERVER_NAME.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { beforeAll, expect, test } from '@jest/globals';
import { tempFolder } from '../../support/cleanup.js';
import { envFor, freshOptions } from '../../support/inbox.js';
import { cli, launch, ROOT, spawnService } from '../../support/processes.js';
import { eventually } from '../../support/until.js';
import { SERVERS } from '../servers.js';
import { startAgent } from './agent.js';
import {
  playFirstTask,
  pushesOf,
  withHangingPushes,
  withRefusedPushes,
  withWorkingPushes,
} from './inboxes.js';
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
