import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import { record } from '../support/http.js';
import { all, apiAt, envFor, freshOptions, post } from '../support/inbox.js';
import { spawnService } from '../support/processes.js';
import { artifact, chunk, said, snapshot, status, textsOf } from '../support/pushes.js';
import { startRedis } from '../support/redis.js';
import { folderArchive } from '../support/storage.js';
import { eventually, inLanes, until } from '../support/until.js';
import { buildRelease, isInHistory, killDuringUpgrade } from './releases.js';

/** The tasks whose events a paused subscriber is owed. */
const OWED = Array.from({ length: 60 }, (_, index) => `owed${index}`);

/**
 * The last release of each format. Packs, the archive and queued sends came with format 2. The kill comes in the second
 * of two partitions, within the step that rewrites most: past the first page of tasks, or among the lanes.
 */
const RELEASES = [
  {
    format: 1,
    commit: '3a33e3e',
    tasks: 590,
    kill: { write: /HINCRBY.{0,60}:counters.bytes live/gs, count: 600, leaves: /^task-indexes \d{13}:/ },
  },
  {
    format: 2,
    commit: 'b27ce2d',
    tasks: 40,
    kill: { write: /HSET.{0,60}:lanes:app/gs, count: 50, leaves: /^lanes$/ },
  },
];

/** In format 2, the first of these tasks is archived and the second is packed. */
const STORIES = ['early', 'late'];
const lastChunkOf = (taskId) => chunk(taskId, 'c', { lastChunk: true });
const storyOf = (taskId) => [
  artifact(taskId, 'old'),
  artifact(taskId, 'a'),
  artifact(taskId, 'x', { artifactId: 'two words' }),
  chunk(taskId, 'b'),
  lastChunkOf(taskId),
  status(taskId, 'completed'),
];

async function placeOf({ client }, taskId) {
  const [head] = await client.keys(`*:head:a:${taskId}`);
  return head && client.hget(head, 'place');
}

async function upgradeFrom({ format, commit, tasks, kill }) {
  const [serveOld, redis, agent] = await Promise.all([buildRelease(commit), startRedis(), startAgent()]);
  const options = await freshOptions({ redis: redis.url });
  const env = envFor(options);
  const archive = folderArchive();
  const packing = { ...env, INBOX_PACK_AFTER_MS: '0' };
  const archiving = { ...packing, INBOX_ARCHIVE_URL: archive.options.archiveUrl };
  const ingest = await serveOld('ingest', env);
  let [oldApi, oldWorker] = await Promise.all([serveOld('api', archiving), serveOld('worker', archiving)]);
  let api = apiAt(oldApi.url);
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
  await pushAll(...storyOf('early'));
  if (format > 1) {
    await until(async () => (await placeOf(redis, 'early')) === 'archived');
    // A worker with no archive leaves its packs in Redis.
    await oldWorker.stop();
    oldWorker = await serveOld('worker', packing);
  }
  await pushAll(...storyOf('late'), status('dead', 'failed'), artifact('open', '1'), {
    message: { ...said('Hello', 'm'), contextId: 'talk' },
  });
  await inLanes(tasks, (index) =>
    pushAll(snapshot(`t${index}`, 'completed', { artifacts: { out: [`result ${index}`] } })),
  );
  const asked = (await api('post', '/v1/agents/live/messages', { text: 'ask', labels: { order: '7' } })).body;
  const question = `/v1/agents/live/tasks/${asked.taskId}`;
  await until(async () => (await get(question)).openQuestion);
  // A starting worker fetches open tasks, which must not bring anything new.
  await api('post', `${question}/sync`).expect(200);
  await eventually(async () =>
    expect(await get('/v1/overview')).toMatchObject({ backlog: 0, deadLetters: 1, queue: { jobs: 0 } }),
  );
  const sends = format > 1 ? ['echo 1', 'echo 2', 'echo 3'] : [];
  if (format > 1) {
    await until(async () => (await placeOf(redis, 'late')) === 'packed');
    await api('post', '/v1/queue/hold').expect(200);
  }
  for (const text of sends)
    await api('post', '/v1/agents/live/messages', { text, messageId: text, queue: true }).expect(200);
  await api('post', '/v1/subscribers/app/pause');
  for (const taskId of OWED) await pushAll(snapshot(taskId, 'completed', { artifacts: { out: ['owed'] } }));
  await until(async () => (await get('/v1/subscribers/app')).backlog === 3 * OWED.length);

  const logOf = async (taskId) => (await get(`/v1/notifications?agent=a&taskId=${taskId}`)).items;
  const read = async () => ({
    tasks: (await list('/v1/tasks')).filter(({ taskId }) => !/^(open|queued|during)/.test(taskId)),
    events: await Promise.all(STORIES.map((taskId) => list(`/v1/agents/a/tasks/${taskId}/events`))),
    logs: await Promise.all(STORIES.map(logOf)),
    requests: await list('/v1/agents/live/requests'),
    letters: await list('/v1/dead-letters'),
    messages: (await get('/v1/agents/a/contexts/talk')).messages,
  });
  const before = await read();
  await Promise.all([oldApi.stop(), oldWorker.stop()]);
  await pushAll(chunk('open', '2'), status('queued', 'completed'));

  let [pushed, isUpgrading] = [0, true];
  const pushing = (async () => {
    for (; isUpgrading; pushed += 1) await pushAll(chunk('during', 'x'));
  })();
  await killDuringUpgrade(redis, archiving, kill);
  const progressOf = (slot) => redis.client.hget(`${options.keyPrefix}:{${slot}}:migration`, 3);
  expect([await progressOf('p0'), await progressOf('p1')]).toEqual([
    'done',
    expect.stringMatching(kill.leaves),
  ]);
  const current = await spawnService({ args: ['--role', 'api,worker'], env: archiving });
  api = apiAt(current.url);
  expect(await read()).toMatchObject(before);
  await current.prints(/upgrade of the data in Redis is complete/);
  isUpgrading = false;
  await pushing;

  await until(() => archive.objects().length === tasks + STORIES.length);
  expect(await read()).toMatchObject(before);
  expect(await redis.client.keys('*:parts:*')).toEqual([]);
  const textOf = async (taskId) => textsOf(await get(`/v1/agents/a/tasks/${taskId}`)).out;
  await eventually(async () =>
    expect([await textOf('open'), await textOf('during')]).toEqual(['12', 'x'.repeat(pushed)]),
  );

  for (const taskId of STORIES) {
    await pushAll(lastChunkOf(taskId));
    await eventually(async () => expect((await logOf(taskId))[0].verdict).toBe('duplicate'));
  }
  expect((await list('/v1/tasks')).length).toBe(before.tasks.length + 3);
  expect((await get('/v1/tasks?waiting=true')).items).toMatchObject([{ taskId: asked.taskId }]);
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
    expect([...OWED, 'queued', 'dead', asked.taskId].map(typesFor)).toEqual([
      ...OWED.map(() => ['artifact.updated', 'artifact.completed', 'task.completed']),
      ['task.completed'],
      ['task.failed'],
      ['task.working', 'task.input-required'],
    ]);
  });
  expect(delivered.find(({ taskId }) => taskId === 'dead').id).toBe(before.letters[0].event.id);

  await api('post', '/v1/queue/release').expect(200);
  for (const text of sends)
    expect(
      await get(`/v1/agents/live/requests/${encodeURIComponent(text)}/outcome?waitMs=60000`),
    ).toMatchObject({ text });
  expect(agent.messages.map(({ text }) => text).sort()).toEqual(['Paris', 'ask', ...sends]);
  await ingest.stop();
}

for (const release of RELEASES)
  (isInHistory(release.commit) ? test : test.skip)(
    `what a real build of format ${release.format} wrote reads the same and carries on, with a kill during the upgrade`,
    () => upgradeFrom(release),
  );
