import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, symlinkSync } from 'node:fs';
import { connect as dial, createServer } from 'node:net';
import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import { defer, tempFolder } from '../support/cleanup.js';
import { record } from '../support/http.js';
import { all, apiAt, envFor, freshOptions, post } from '../support/inbox.js';
import { CLI, launch, ROOT, run, spawnService } from '../support/processes.js';
import { artifact, chunk, said, snapshot, status, textsOf } from '../support/pushes.js';
import { startRedis } from '../support/redis.js';
import { folderArchive } from '../support/storage.js';
import { eventually, inLanes, until } from '../support/until.js';

/** The last release that wrote format 1. */
const RELEASE = '3a33e3e';
/** Enough for the second of two partitions to be past its first page when 50 are left. */
const TASKS = 650;

const hasHistory = spawnSync('git', ['cat-file', '-e', RELEASE], { cwd: ROOT }).status === 0;
if (!hasHistory)
  console.warn(`The commit ${RELEASE} is not in this copy, so the upgrade from it is not tested.`);
const testWithHistory = hasHistory ? test : test.skip;

/** Resolves to the function that starts the release's service. */
async function buildRelease() {
  const cwd = tempFolder();
  symlinkSync(`${ROOT}node_modules`, `${cwd}/node_modules`);
  const build = `git -C "$0" archive ${RELEASE} | tar x && node_modules/.bin/tsc`;
  expect(await run('sh', ['-c', build, ROOT], { cwd })).toMatchObject({ code: 0 });
  cpSync(`${cwd}/src/redis/lua`, `${cwd}/dist/src/redis/lua`, { recursive: true });
  return async (role, env) => {
    const started = launch(process.execPath, [`${cwd}/dist/src/cli/main.js`, 'serve', '--role', role], {
      env: { ...env, PORT: '0' },
    });
    const [, url] = await started.prints(/"url":"([^"]+)".*"Listening".*"Ready"/s);
    return { ...started, url };
  };
}

/** Starts a worker whose way to Redis leads through this process, and kills it at its `count`-th write of a task's new form. */
async function killDuringUpgrade(redis, env, count) {
  let seen = 0;
  const proxy = createServer((socket) => {
    const upstream = dial(redis.port, '127.0.0.1');
    for (const each of [socket, upstream])
      each.on('error', () => {}).on('close', () => [socket.destroy(), upstream.destroy()]);
    upstream.pipe(socket);
    socket.on('data', (bytes) => {
      seen += bytes.toString('latin1').match(/HINCRBY.{0,60}:counters.bytes live/gs)?.length ?? 0;
      if (seen < count) upstream.write(bytes);
      else worker.signal('SIGKILL');
    });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  defer(() => proxy.close());
  const REDIS_URL = `redis://127.0.0.1:${proxy.address().port}`;
  const worker = launch(process.execPath, [CLI, 'serve', '--role', 'worker'], {
    env: { ...env, REDIS_URL, PORT: '0' },
  });
  expect(await worker.exited).toBe('SIGKILL');
}

testWithHistory(
  'what a real build of format 1 wrote reads the same and carries on, with a kill during the upgrade',
  async () => {
    const [serveOld, redis, agent] = await Promise.all([buildRelease(), startRedis(), startAgent()]);
    const options = await freshOptions({ redis: redis.url });
    const env = envFor(options);
    const ingest = await serveOld('ingest', env);
    const old = await serveOld('api,worker', env);
    let api = apiAt(old.url);
    const get = async (path) => (await api('get', path).expect(200)).body;
    const list = (path) => all((cursor) => get(`${path}?limit=1000${cursor ? `&cursor=${cursor}` : ''}`));

    let isBroken = true;
    const delivered = [];
    const endpoint = await record(({ body }, response) => {
      const event = JSON.parse(body);
      if (isBroken && event.taskId === 'dead') response.statusCode = 500;
      else delivered.push(event);
    });
    await api('put', '/v1/subscribers/app', { url: endpoint.url, retry: { attempts: 1 } }).expect(200);
    await api('put', '/v1/agents/a', {}).expect(200);
    await api('put', '/v1/agents/live', { url: agent.url }).expect(200);
    const webhook = (await api('post', '/v1/agents/a/webhooks', { scope: 'agent' })).body;
    const pushAll = async (...bodies) => {
      for (const body of bodies) expect((await post(webhook, body)).status).toBe(202);
    };
    const last = chunk('rich', 'c', { lastChunk: true });
    await pushAll(
      artifact('rich', 'old'),
      artifact('rich', 'a'),
      artifact('rich', 'x', { artifactId: 'two words' }),
      chunk('rich', 'b'),
      last,
      status('rich', 'completed'),
      status('dead', 'failed'),
      artifact('open', '1'),
      { message: { ...said('Hello', 'm'), contextId: 'talk' } },
    );
    await inLanes(TASKS, (index) =>
      pushAll(snapshot(`t${index}`, 'completed', { artifacts: { out: [`result ${index}`] } })),
    );
    const asked = (await api('post', '/v1/agents/live/messages', { text: 'ask', labels: { order: '7' } }))
      .body;
    const question = `/v1/agents/live/tasks/${asked.taskId}`;
    await until(async () => (await get(question)).openQuestion);
    // A starting worker fetches open tasks, which must not bring anything new.
    await api('post', `${question}/sync`).expect(200);
    await eventually(async () =>
      expect(await get('/v1/overview')).toMatchObject({ backlog: 0, deadLetters: 1, queue: { jobs: 0 } }),
    );
    await api('post', '/v1/subscribers/app/pause');
    await pushAll(snapshot('owed', 'completed', { artifacts: { out: ['owed'] } }));
    await until(async () => (await get('/v1/subscribers/app')).backlog === 3);

    const read = async () => ({
      tasks: (await list('/v1/tasks')).filter(({ taskId }) => !/^(open|queued|during)/.test(taskId)),
      events: await list('/v1/agents/a/tasks/rich/events'),
      log: (await get('/v1/notifications?agent=a&taskId=rich')).items,
      letters: await list('/v1/dead-letters'),
      messages: (await get('/v1/agents/a/contexts/talk')).messages,
    });
    const before = await read();
    await old.stop();
    await pushAll(chunk('open', '2'), status('queued', 'completed'));

    const archive = folderArchive();
    const upgraded = { ...env, INBOX_PACK_AFTER_MS: '0', INBOX_ARCHIVE_URL: archive.options.archiveUrl };
    let [pushed, isUpgrading] = [0, true];
    const pushing = (async () => {
      for (; isUpgrading; pushed += 1) await pushAll(chunk('during', 'x'));
    })();
    await killDuringUpgrade(redis, upgraded, TASKS - 50);
    const progressOf = (slot) => redis.client.hget(`${options.keyPrefix}:{${slot}}:migration`, 3);
    expect([await progressOf('p0'), await progressOf('p1')]).toEqual([
      'done',
      expect.stringMatching(/^task-indexes \d{13}:/),
    ]);
    const current = await spawnService({ args: ['--role', 'api,worker'], env: upgraded });
    api = apiAt(current.url);
    expect(await read()).toMatchObject(before);
    await current.prints(/upgrade of the data in Redis is complete/);
    isUpgrading = false;
    await pushing;

    await until(() => archive.objects().length === TASKS + 1);
    expect(await read()).toMatchObject(before);
    expect(await redis.client.keys('*:parts:*')).toEqual([]);
    const textOf = async (taskId) => textsOf(await get(`/v1/agents/a/tasks/${taskId}`)).out;
    await eventually(async () =>
      expect([await textOf('open'), await textOf('during')]).toEqual(['12', 'x'.repeat(pushed)]),
    );

    await pushAll(last);
    await eventually(async () =>
      expect((await get('/v1/notifications?agent=a&taskId=rich')).items[0].verdict).toBe('duplicate'),
    );
    isBroken = false;
    delivered.length = 0;
    await api('post', '/v1/subscribers/app/resume');
    await api('post', '/v1/dead-letters/replay');
    await api('post', `${question}/reply`, {
      text: 'Paris',
      inReplyTo: (await get(question)).openQuestion,
    }).expect(200);
    await eventually(() => {
      const typesFor = (id) => delivered.filter(({ taskId }) => taskId === id).map(({ type }) => type);
      expect(['owed', 'queued', 'dead', asked.taskId].map(typesFor)).toEqual([
        ['artifact.updated', 'artifact.completed', 'task.completed'],
        ['task.completed'],
        ['task.failed'],
        ['task.working', 'task.input-required'],
      ]);
    });
    expect(delivered.find(({ taskId }) => taskId === 'dead').id).toBe(before.letters[0].event.id);
    await ingest.stop();
  },
  400_000,
);
