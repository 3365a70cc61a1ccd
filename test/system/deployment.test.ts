import { spawnSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { parse } from 'dotenv';
import { readEnvFile } from '../../src/config/env-file.js';
import { DEFINITIONS, readSettings } from '../../src/config/settings.js';
import { findRedisBinary } from '../../src/redis/connection/embedded-binary.js';
import { tempFolder } from '../support/cleanup.js';
import { buildImage, isIgnored, readServices, under } from '../support/containers.js';
import { freePort } from '../support/http.js';
import { connect, envFor, freshOptions, post, SECRET, startInbox } from '../support/inbox.js';
import { cli, launch, ROOT, run, spawnService } from '../support/processes.js';
import { snapshot } from '../support/pushes.js';
import { eventually, until } from '../support/until.js';

const PUBLIC_URL = 'https://inbox.example.com';
const EXAMPLE = readFileSync(`${ROOT}.env.example`, 'utf8');

/** What a user has beside the compose file. */
function newProject() {
  const project = tempFolder();
  for (const file of ['docker-compose.yml', 'handlers.ts']) cpSync(ROOT + file, join(project, file));
  return project;
}

/** The compose file's Redis, on loopback, with a folder for its volume. */
async function redisService({ command, volumes, healthcheck }) {
  const { path, env } = await findRedisBinary(console);
  const [port, volume] = [String(await freePort()), tempFolder()];
  const args = command.slice(1).map((word) => (word === volumes[0].target ? volume : word));
  const redisCli = (...words) => run(path.replace(/server$/, 'cli'), ['-p', port, ...words], { env });
  const isHealthy = async () => (await redisCli(...healthcheck.test.slice(2))).code === 0;
  const start = async () => {
    const server = launch(path, [...args, '--bind', '127.0.0.1', '--port', port], { env });
    await until(isHealthy);
    return server;
  };
  return { url: `redis://127.0.0.1:${port}`, volume, start, isHealthy, cli: redisCli };
}

/** Starts a service's own command in the image. Only hosts, ports and paths are changed. */
async function startContainer(image, project, service, redisUrl) {
  for (const { type, source, target } of service.volumes) {
    if (type === 'bind') cpSync(join(project, source), join(image.root, target), { recursive: true });
    // A new volume takes its owner from the image's folder.
    expect(existsSync(join(image.root, target))).toBe(true);
  }
  const own = { ...image.env, ...service.environment };
  expect(own).toMatchObject({ HOST: '0.0.0.0', PORT: image.port, REDIS_URL: 'redis://redis:6379' });
  const env = {
    ...own,
    HOST: '127.0.0.1',
    PORT: String(await freePort()),
    REDIS_URL: redisUrl,
    INBOX_HOOKS_FILE: under(image.root, own.INBOX_HOOKS_FILE),
    INBOX_ARCHIVE_URL: own.INBOX_ARCHIVE_URL.replace('file://', `file://${image.root}`),
    INBOX_PACK_AFTER_MS: '0',
    PATH: join(image.root, 'usr/local/bin') + delimiter + process.env.PATH,
  };
  const options = { cwd: join(image.root, image.workdir), env };
  const exec = ([program, ...args]) => run(program, args, options);
  const [program, ...args] = service.command.map((word) => under(image.root, word));
  return Object.assign(launch(program, args, options), {
    url: `http://127.0.0.1:${env.PORT}`,
    exec,
    isHealthy: async () => (await exec(service.healthcheck.test.slice(1))).code === 0,
  });
}

test('the image builds, and the compose services take a push to the mounted handlers', async () => {
  const project = tempFolder();
  const clone = 'umask 027 && tar c $0 | tar x --no-same-permissions -C "$1"';
  const sources =
    'package.json package-lock.json tsconfig.json scripts src workers docker-compose.yml handlers.ts';
  await run('sh', ['-c', clone, sources, project], { cwd: ROOT });
  const isForAll = (path) => (statSync(path).mode & 0o004) > 0;
  expect(isForAll(join(project, 'package.json'))).toBe(false);

  const image = await buildImage(project);
  const app = join(image.root, image.workdir);
  const ours = [
    'package.json',
    ...readdirSync(`${app}/dist`, { recursive: true }).map((name) => `dist/${name}`),
  ];
  expect(ours.filter((name) => !isForAll(join(app, name)))).toEqual([]);
  expect(image).toMatchObject({ user: 'node', command: ['a2a-inbox', 'serve'] });
  expect(existsSync(join(app, 'node_modules/typescript'))).toBe(false);

  const init = await run(join(image.root, 'usr/local/bin/a2a-inbox'), ['init', PUBLIC_URL], { cwd: project });
  expect(init).toMatchObject({ code: 0, stderr: '' });
  expect(isForAll(join(project, 'handlers.ts'))).toBe(true);
  const secrets = readEnvFile(join(project, '.env'));

  const services = readServices(project);
  expect(Object.keys(services)).toEqual(['ingest', 'api', 'worker', 'redis']);
  const redis = await redisService(services.redis);
  const server = await redis.start();
  const containers = [];
  for (const name of ['ingest', 'api', 'worker', 'worker'])
    containers.push(await startContainer(image, project, services[name], redis.url));
  const [ingest, api, ...workers] = containers;
  for (const container of containers) {
    await container.prints(/"msg":"Ready"/);
    await until(container.isHealthy);
  }

  const get = (url, token) => fetch(url, { headers: { authorization: `Bearer ${token}` } });
  expect((await get(`${ingest.url}/v1/tasks`, secrets.INBOX_API_TOKEN)).status).toBe(404);
  expect((await get(`${ingest.url}/metrics`, secrets.INBOX_API_TOKEN)).status).toBe(401);
  expect((await get(`${ingest.url}/metrics`, secrets.INBOX_METRICS_TOKEN)).status).toBe(200);

  await api.exec(['a2a-inbox', 'agents', 'set', 'research']);
  const webhook = JSON.parse(
    (await api.exec(['a2a-inbox', 'webhooks', 'create', 'research', '--json'])).stdout,
  );
  expect(webhook.url).toBe(`${PUBLIC_URL}/webhooks/${webhook.id}`);
  const push = snapshot('t1', 'completed', { artifacts: { out: ['Hello'] } });
  const sendTo = ({ url }) => post({ ...webhook, url: webhook.url.replace(PUBLIC_URL, url) }, push);
  expect((await sendTo(api)).status).toBe(404);
  expect((await sendTo(ingest)).status).toBe(202);

  const completions = () => workers.flatMap(({ stdout }) => stdout.match(/^Completed .*/gm) ?? []);
  await eventually(() =>
    expect(completions()).toEqual(['Completed {"agent":"research","taskId":"t1","text":"Hello"}']),
  );
  const overview = await (await get(`${api.url}/v1/overview`, secrets.INBOX_API_TOKEN)).json();
  expect(overview.redis).toMatchObject({ maxBytes: 2 ** 30, risks: [] });

  await until(
    async () =>
      (await (await get(`${api.url}/v1/overview`, secrets.INBOX_API_TOKEN)).json()).storage.archivedBytes,
  );

  await server.stop();
  expect(await Promise.all([redis.isHealthy(), ingest.isHealthy()])).toEqual([false, false]);
  await redis.start();
  await until(api.isHealthy);
  const task = await get(`${api.url}/v1/agents/research/tasks/t1`, secrets.INBOX_API_TOKEN);
  expect(await task.json()).toMatchObject({
    state: 'completed',
    artifacts: [{ parts: [{ text: 'Hello' }] }],
  });

  expect(await Promise.all(containers.map((container) => container.stop()))).toEqual([0, 0, 0, 0]);
  // The user `node` could not have written here.
  expect(readdirSync(app).sort()).toEqual(['dist', 'handlers.ts', 'node_modules', 'package.json']);
}, 400_000);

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
  test('restore a backup, with the events that were owed', async () => {
    const redis = await redisService(readServices(newProject()).redis);
    const server = await redis.start();
    const before = await startInbox({ redis: redis.url });
    await (await before.inbox.subscribe('billing', { '*': () => {} })).stop();
    await before.push(snapshot('kept', 'completed'));
    const backup = join(tempFolder(), 'backup.rdb');
    await redis.cli('config', 'set', 'repl-diskless-sync-delay', '0');
    expect(await redis.cli('--rdb', backup)).toMatchObject({ code: 0 });
    await before.push(snapshot('later', 'completed'));

    await before.stop();
    await server.stop();
    for (const name of readdirSync(redis.volume)) rmSync(join(redis.volume, name), { recursive: true });
    cpSync(backup, join(redis.volume, 'appendonly.aof'));
    await redis.start();

    const after = await startInbox(before.options);
    expect((await after.inbox.tasks.list()).items).toMatchObject([{ taskId: 'kept' }]);
    const handled = [];
    await after.inbox.subscribe('billing', { 'task.completed': ({ taskId }) => void handled.push(taskId) });
    await after.push(snapshot('new', 'completed'), {
      ...before.webhook,
      url: `${after.url}/webhooks/${before.webhook.id}`,
    });
    await eventually(() => expect(handled.sort()).toEqual(['kept', 'new']));
  });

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
