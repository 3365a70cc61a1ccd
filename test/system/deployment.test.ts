import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { parse } from 'dotenv';
import { readEnvFile } from '../../src/config/env-file.js';
import { DEFINITIONS, readSettings } from '../../src/config/settings.js';
import { tempFolder } from '../support/cleanup.js';
import { isIgnored, readServices, under } from '../support/containers.js';
import { connect, envFor, freshOptions, SECRET, startInbox } from '../support/inbox.js';
import { cli, ROOT, run, spawnService } from '../support/processes.js';
import { snapshot } from '../support/pushes.js';

const PUBLIC_URL = 'https://inbox.example.com';
const EXAMPLE = readFileSync(`${ROOT}.env.example`, 'utf8');

/** What a user has beside the compose file. */
function newProject() {
  const project = tempFolder();
  for (const file of ['docker-compose.yml', 'handlers.ts']) cpSync(ROOT + file, join(project, file));
  return project;
}

test('HANDLERS_DIR mounts a folder whose handlers import their own packages and files', async () => {
  const project = newProject();
  const files = {
    '.env': 'HANDLERS_DIR=./mine',
    'mine/package.json': '\uFEFF{ "main": "src/main.ts" }',
    'mine/src/main.ts': `import { resultOf } from 'a2a-inbox'; import { save } from './save.js';
export default { app: { 'task.completed': ({ task }) => save(resultOf(task).text) } };`,
    'mine/src/save.ts': "import db from 'a-database'; export const save = (text: string) => db.insert(text);",
    'mine/node_modules/a-database/index.js': "exports.insert = (text) => console.log('Saved', text);",
  };
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(project, name)), { recursive: true });
    writeFileSync(join(project, name), text);
  }
  const {
    volumes: [{ source, target }],
    command,
  } = readServices(project).worker;
  const root = tempFolder();
  cpSync(join(project, source), root + target, { recursive: true });
  const { options, push } = await startInbox();
  const args = command.slice(2).map((word) => under(root, word));
  const worker = await spawnService({ args, env: envFor(options) });
  await push(snapshot('t', 'completed', { artifacts: { out: ['Hello'] } }));
  await worker.prints(/Saved Hello/);

  rmSync(`${root}${target}/node_modules`, { recursive: true });
  expect((await cli(['serve', ...args], { env: envFor(options) })).stderr).toMatch(
    /a-database.*npm install/s,
  );
});

test('init and the start name each value that Compose would read differently, and show none', async () => {
  const cwd = tempFolder();
  const differing = {
    A: 'abc$def',
    B: 'abc#def',
    C: '"abc${def}"',
    D: '"abc\\"def"',
    E: '`abcdef`',
    F: 'abc$$def',
  };
  const same = { G: "'abc$def#'", H: 'abc # costs $five', I: '"abc#def"', J: 'abc$', K: 'a\\b' };
  const lines = Object.entries({ ...differing, ...same }).map(([name, value]) => `${name}=${value}`);
  writeFileSync(join(cwd, '.env'), ['# L=$comment', ...lines].join('\r\n'));
  const service = await spawnService({ cwd, env: envFor(await freshOptions()) });
  for (const output of [service.stdout, (await cli(['init'], { cwd })).stderr]) {
    expect(output.match(/\w(?= in \.env has)/g)).toEqual(Object.keys(differing));
    expect(output).not.toContain('abc');
  }
});

describe('the compose file', () => {
  test('publishes ingest to all, the API to loopback, and nothing else', () => {
    const { ingest, api, worker, redis } = readServices(newProject());
    expect([ingest, api, worker, redis].map(({ ports }) => ports)).toEqual([
      ['8080:8080'],
      ['127.0.0.1:8081:8080'],
      undefined,
      undefined,
    ]);
    for (const service of [ingest, api, worker])
      expect(parseInt(service.stop_grace_period)).toBeGreaterThan(17);
  });

  test("rotates every service's log", () => {
    for (const { logging } of Object.values(readServices(newProject())))
      expect(logging.options).toEqual({ 'max-size': '20m', 'max-file': '5' });
  });

  test("keeps the host's NODE_OPTIONS from the containers, and names the cure for the host's addresses", () => {
    const project = newProject();
    const environmentWith = (...lines) => {
      writeFileSync(join(project, '.env'), lines.join('\n'));
      return readServices(project).worker.environment;
    };
    const host = ['NODE_OPTIONS=--import ./otel.mjs', `INBOX_ARCHIVE_URL=file://${project}/absent`];
    expect(environmentWith(...host).NODE_OPTIONS).toBeFalsy();
    for (const url of ['redis://localhost', 'redis://:pw@[::1]:6380', `unix://${project}/absent`])
      expect(() => readSettings({}, environmentWith(...host, `REDIS_URL=${url}`))).toThrow(
        /Add CONTAINER_REDIS_URL.*add CONTAINER_ARCHIVE_URL/s,
      );

    const own = ['CONTAINER_REDIS_URL=redis://redis:6379', `CONTAINER_ARCHIVE_URL=file://${project}`];
    const cured = environmentWith(...host, 'REDIS_URL=redis://localhost', ...own);
    expect(readSettings({}, cured)).toMatchObject({
      redis: 'redis://redis:6379',
      archiveUrl: `file://${project}`,
    });
    const remote = environmentWith('REDIS_URL=rediss://cache.example.com', 'INBOX_ARCHIVE_URL=s3://tasks');
    expect(readSettings({}, remote)).toMatchObject({ redis: 'rediss://cache.example.com' });
  });

  const compose = [['docker', 'compose'], ['docker-compose']].find(
    ([program, ...args]) => spawnSync(program, [...args, 'version']).status === 0,
  );
  const withCompose = compose ? test : test.skip;

  withCompose('reads the same to docker compose as to the rehearsal, with and without .env', async () => {
    const project = newProject();
    const expectSameReading = async () => {
      const read = await run(compose[0], [...compose.slice(1), 'config', '--format', 'json'], {
        cwd: project,
      });
      expect(read).toMatchObject({ code: 0, stderr: '' });
      const { services } = JSON.parse(read.stdout);
      for (const [name, { command, environment, healthcheck }] of Object.entries(readServices(project))) {
        expect(services[name]).toMatchObject({ command, healthcheck: { test: healthcheck.test } });
        expect(services[name].environment ?? {}).toEqual(environment);
      }
    };
    await expectSameReading();
    writeFileSync(join(project, '.env'), `${EXAMPLE}PORT=3000\nREDIS_MAXMEMORY=2gb\n`);
    await cli(['init'], { cwd: project });
    await expectSameReading();
  });
});

test('no secret or local data is in the build context', () => {
  expect(
    ['.env', '.a2a-inbox/secret', '.git/config', 'node_modules/zod'].filter((path) => !isIgnored(path)),
  ).toEqual([]);
});

describe('.env.example', () => {
  const uncommented = parse(EXAMPLE.replace(/^# (?=[A-Z_]+=)/gm, ''));

  test('has every setting, at its default', () => {
    const names = Object.values(DEFINITIONS).map(({ name }) => name);
    expect(Object.keys(uncommented)).toEqual(expect.arrayContaining(names));
    expect(readSettings({}, uncommented)).toEqual({ ...readSettings({}, {}), partitions: 2 });
  });

  test('changes nothing when it is copied', () => {
    expect(readSettings({}, parse(EXAMPLE))).toEqual(readSettings({}, {}));
  });
});

describe('init', () => {
  const fresh = expect.stringMatching(/^[\da-f]{64}$/);

  test('leaves a file alone that has a value in a legacy code page, and says so', async () => {
    const cwd = tempFolder();
    const content = Buffer.from('GREETING=café', 'latin1');
    writeFileSync(join(cwd, '.env'), content);
    expect((await cli(['init'], { cwd })).stderr).toContain('GREETING has a character that is not UTF-8');
    expect(readFileSync(join(cwd, '.env'))).toEqual(content);
  });

  test.each([
    ['a copy of the example', `${EXAMPLE}GREETING=café\n`],
    ['CRLF and a byte-order mark', '\uFEFFGREETING=café\r\nINBOX_SECRET=\r\n'],
    ['UTF-16', Buffer.from('\uFEFFGREETING=café\r\n', 'utf16le')],
    ['a legacy code page', Buffer.concat([Buffer.from('# Größe\n', 'latin1'), Buffer.from('GREETING=café')])],
  ])('fills in %s, for its owner alone', async (_, content) => {
    const cwd = tempFolder();
    const file = join(cwd, '.env');
    writeFileSync(file, content, { mode: 0o644 });
    const { stdout } = await cli(['init', `${PUBLIC_URL}/`], { cwd });
    expect(readEnvFile(file)).toEqual({
      GREETING: 'café',
      PUBLIC_URL,
      INBOX_API_TOKEN: fresh,
      INBOX_METRICS_TOKEN: fresh,
      INBOX_SECRET: fresh,
    });
    expect(stdout).not.toMatch(/[\da-f]{64}/);
    expect(statSync(file).mode & 0o777).toBe(0o600);
  });

  test('keeps the values that are there', async () => {
    const cwd = tempFolder();
    writeFileSync(join(cwd, '.env'), `PUBLIC_URL=${PUBLIC_URL}\nINBOX_SECRET=${SECRET}\n`);
    const { stdout } = await cli(['init', 'https://other.example.com'], { cwd });
    expect(stdout).toContain('PUBLIC_URL is already set');
    expect(readEnvFile(join(cwd, '.env'))).toMatchObject({
      PUBLIC_URL,
      INBOX_SECRET: SECRET,
      INBOX_API_TOKEN: fresh,
    });
  });

  test('names a bad URL, and a .env that cannot be written', async () => {
    const cwd = tempFolder();
    mkdirSync(join(cwd, '.env'));
    expect((await cli(['init', 'inbox.example.com'], { cwd })).stderr).toMatch(/^PUBLIC_URL must be/);
    expect(await cli(['init'], { cwd })).toMatchObject({
      code: 1,
      stderr: '.env: cannot be written (EISDIR)\n',
    });
  });
});

describe('the steps in docs/deployment.md', () => {
  test('rotate INBOX_SECRET', async () => {
    const { inbox, options, stop } = await startInbox();
    const subscriber = ['crm', { url: 'http://127.0.0.1:1/unused' }];
    const { secret: signing } = await inbox.subscribers.set(...subscriber);
    await stop();

    const rotated = { ...options, secret: `new-${SECRET}` };
    const withoutOld = await connect(rotated);
    await expect(withoutOld.subscribers.set(...subscriber)).rejects.toMatchObject({ code: 'wrong_secret' });
    const { logs } = await startInbox({ ...rotated, previousSecret: SECRET });
    expect(logs.map(({ msg }) => msg)).toContainEqual(
      expect.stringContaining('INBOX_PREVIOUS_SECRET can go'),
    );
    expect(await withoutOld.subscribers.set(...subscriber)).toMatchObject({ secret: signing });
  });
});
