import { cpSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from '@jest/globals';
import request from 'supertest';
import { installedBytes, installRequired } from '../../bench/scenarios/weight.js';
import { tempFolder } from '../support/cleanup.js';
import { buildImage } from '../support/containers.js';
import { brokenLinksIn, read, snippets } from '../support/docs.js';
import { launch, ROOT, run } from '../support/processes.js';

async function succeed(cwd, command, ...args) {
  const { code, stdout, stderr } = await run(command, args, { cwd });
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} ended with ${code}:\n${stdout}${stderr}`);
  return stdout;
}

/** What a clone would hold. Packing builds, which must not happen under the other tests' feet. */
function copyOfSource() {
  const copy = tempFolder();
  for (const name of readdirSync(ROOT).filter(
    (each) => !/^(node_modules|dist|\.git|\.env|\.a2a-inbox)$/.test(each),
  )) {
    cpSync(join(ROOT, name), join(copy, name), {
      recursive: true,
      filter: (path) => basename(path) !== 'node_modules',
    });
  }
  return copy;
}

async function installInEmptyFolder(spec, npm = ['npm', 'install']) {
  const cwd = tempFolder();
  writeFileSync(`${cwd}/package.json`, '{}');
  await succeed(cwd, ...npm, '--prefer-offline', '--no-audit', '--no-fund', spec);
  return cwd;
}

async function followReadme(cwd, command) {
  const demo = launch(command, ['demo', '--keep'], { cwd });
  const [, agentUrl] = await demo.prints(/sample agent at (\S+)\n.*Ctrl-C/s);
  writeFileSync(`${cwd}/app.mjs`, snippets('README.md', 'js')[0]);
  const app = launch(process.execPath, ['app.mjs', agentUrl], { cwd });
  await app.prints(/Done: Flight 214 to Paris/);
  await app.stop();
  expect(await demo.stop()).toBe(0);
}

/** The command, the Lua scripts, the console, both entry points and their types. */
async function expectWorkingInstall(cwd, whileServing?) {
  const command = `${cwd}/node_modules/.bin/a2a-inbox`;
  const service = launch(command, ['serve'], { cwd, env: { PORT: '0' } });
  const [consoleUrl] = await service.prints(/http:\S+\/console/);
  const page = await request(consoleUrl)
    .get('')
    .redirects(1)
    .expect(200, /<script/);
  await request(new URL(/<script[^>]* src="([^"]+)"/.exec(page.text)[1], `${consoleUrl}/`).href)
    .get('')
    .expect(200);

  await whileServing?.(cwd, command);
  expect(await service.stop()).toBe(0);

  writeFileSync(`${cwd}/testing.mjs`, snippets('docs/testing.md', 'js')[0]);
  await succeed(cwd, process.execPath, 'testing.mjs');
  writeFileSync(`${cwd}/stubs.mts`, snippets('docs/testing.md', 'ts')[0]);
  await succeed(cwd, `${ROOT}node_modules/.bin/jiti`, 'stubs.mts');
  const required =
    "console.log(typeof require('a2a-inbox').createInbox, typeof require('a2a-inbox/testing').fakeEvent)";
  expect(await succeed(cwd, process.execPath, '-e', required)).toBe('function function\n');

  for (const name of ['consumer.mts', 'consumer.cts'])
    cpSync(`${ROOT}test/fixtures/consumer.ts`, `${cwd}/${name}`);
  writeFileSync(
    `${cwd}/handlers.mts`,
    snippets('docs/handlers.md', 'ts').find((code) => code.includes('export default')),
  );
  cpSync(`${ROOT}examples/handlers/app.ts`, `${cwd}/example.mts`);
  cpSync(`${ROOT}examples/own-client/app.ts`, `${cwd}/own-client.mts`);
  const flags = [
    '--noEmit',
    '--strict',
    '--module',
    'nodenext',
    '--types',
    'node',
    '--typeRoots',
    `${ROOT}node_modules/@types`,
  ];
  await succeed(
    cwd,
    `${ROOT}node_modules/.bin/tsc`,
    ...flags,
    'consumer.mts',
    'consumer.cts',
    'handlers.mts',
    'stubs.mts',
    'example.mts',
    'own-client.mts',
  );
}

test('the tarball is clean, and works as the README says', async () => {
  const source = copyOfSource();
  const tarball = join(source, (await succeed(source, 'npm', 'pack', '--silent')).trim().split('\n').at(-1));
  await succeed(source, `${ROOT}node_modules/.bin/publint`, 'run', tarball, '--strict');
  const cwd = await installInEmptyFolder(tarball);
  await expectWorkingInstall(cwd, followReadme);
  expect(installedBytes(cwd) / installedBytes(await installRequired())).toBeLessThanOrEqual(1.85);

  const withS3 = { cwd, env: { INBOX_ARCHIVE_URL: 's3://tasks', PORT: '0' } };
  expect(await run(`${cwd}/node_modules/.bin/a2a-inbox`, ['serve'], withS3)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('npm install @aws-sdk/client-s3'),
  });

  const installed = `${cwd}/node_modules/a2a-inbox/`;
  expect(brokenLinksIn(installed)).toEqual([]);
  expect(
    ['docker-compose.yml', 'handlers.ts', 'alerts.yml', '.env.example', '.dockerignore'].filter(
      (name) => !existsSync(installed + name),
    ),
  ).toEqual([]);
  const image = await buildImage(installed);
  expect(await succeed(cwd, `${image.root}/usr/local/bin/a2a-inbox`, '--help')).toContain('serve');
  expect(existsSync(`${image.root}/app/node_modules/@aws-sdk/client-s3`)).toBe(true);
});

test('a git URL installs a working package', async () => {
  const source = copyOfSource();
  const commit =
    'git init -q && git add -A && git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm test';
  await succeed(source, 'sh', '-c', commit);
  const [, line] = /^(npm install.*) <this repository's git URL>/m.exec(read('README.md'));
  await expectWorkingInstall(await installInEmptyFolder(`git+file://${source}`, line.split(' ')));
});
