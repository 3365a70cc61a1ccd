import { cpSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { readEnvFile } from '../../src/config/env-file.js';
import { tempFolder } from '../support/cleanup.js';
import { buildImage, readServices, redisService, under } from '../support/containers.js';
import { freePort } from '../support/http.js';
import { post } from '../support/inbox.js';
import { launch, ROOT, run } from '../support/processes.js';
import { snapshot } from '../support/pushes.js';
import { eventually, until } from '../support/until.js';

const PUBLIC_URL = 'https://inbox.example.com';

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
    CONTAINER_REDIS_URL: redisUrl,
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
  const versionOfClient = (folder) =>
    JSON.parse(readFileSync(join(folder, 'node_modules/@aws-sdk/client-s3/package.json'), 'utf8')).version;
  expect(versionOfClient(app)).toBe(versionOfClient(ROOT));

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
});
