import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { questionOf } from '../../src/index.js';
import { tempFolder } from '../support/cleanup.js';
import { freePort } from '../support/http.js';
import { connect, envFor, freshOptions } from '../support/inbox.js';
import { cli, launch, ROOT, spawnService } from '../support/processes.js';

const NODE = process.env.FRAMEWORKS_NODE ?? process.execPath;
if (!(Number.parseInt(spawnSync(NODE, ['-p', 'process.versions.node'], { encoding: 'utf8' }).stdout) >= 22))
  throw new Error(
    'The frameworks need Node 22 or later. Run this with it, or set FRAMEWORKS_NODE to its path.',
  );

const NO_TELEMETRY = { OTEL_SDK_DISABLED: 'true', MASTRA_TELEMETRY_DISABLED: '1' };

/** A project that holds the README's example, with this package installed. */
function readmeProject() {
  const cwd = tempFolder();
  mkdirSync(`${cwd}/node_modules`);
  symlinkSync(ROOT, `${cwd}/node_modules/a2a-inbox`);
  writeFileSync(`${cwd}/app.mjs`, /```js\n(.*?)```/s.exec(readFileSync(`${ROOT}README.md`, 'utf8'))[1]);
  return cwd;
}

test.each([
  ['adk', '', ['Which city?'], 'followed by a stream'],
  ['mastra', '/api/.well-known/travel/agent-card.json', ['Which city?'], 'PUBLIC_URL is private'],
  ['strands', '', [], 'followed by a stream'],
])(
  "%s: the README's example prints the answer, though no push can arrive",
  async (name, path, questions, finding) => {
    const port = await freePort();
    const server = launch(NODE, [`${ROOT}test/frameworks/servers/${name}.js`, port], { env: NO_TELEMETRY });
    const options = await freshOptions();
    const env = { ...envFor(options), PUBLIC_URL: `http://127.0.0.1:${await freePort()}` };
    await Promise.all([spawnService({ env }), server.prints(/Listening/)]);

    const app = launch(process.execPath, ['app.mjs', `http://127.0.0.1:${port}${path}`], {
      env,
      cwd: readmeProject(),
    });
    expect((await app.prints(/Done: (.*)\n/))[1]).toBe('Flight 224 to Paris');

    const inbox = await connect(options);
    const [task] = (await inbox.tasks.list()).items;
    const { items } = await inbox.tasks.events(task);
    expect(task.confirmed).toBe(true);
    expect(items.filter(({ type }) => type === 'task.input-required').map(questionOf)).toEqual(questions);
    expect((await cli(['check', 'travel'], { env })).stdout).toContain(finding);
  },
);
