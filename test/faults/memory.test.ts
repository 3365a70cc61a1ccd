import { expect, test } from '@jest/globals';
import { all, connect, post, startInbox } from '../support/inbox.js';
import { chunk, snapshot, status } from '../support/pushes.js';
import { standIn, task03 } from '../support/stand-in.js';
import { startRedis } from '../support/redis.js';
import { eventually, until } from '../support/until.js';

const MAX_BYTES = 24 << 20;

const result = (taskId, bytes) => snapshot(taskId, 'completed', { artifacts: { out: ['x'.repeat(bytes)] } });

async function setUp(roles?, maxBytes = MAX_BYTES) {
  const redis = await startRedis('--maxmemory', maxBytes);
  const service = await startInbox({ redis: redis.url, roles, rateLimit: 0 });
  const acknowledged = [];
  const handled = new Set();
  const subscribe = () =>
    service.inbox.subscribe('s', { 'task.completed': ({ taskId }) => handled.add(taskId) });
  await subscribe();
  const memoryInfo = async (field) =>
    Number(new RegExp(`${field}:(\\d+)`).exec(await redis.client.info('memory'))[1]);
  let made = 0;

  async function push(bytes, webhook = service.webhook) {
    const taskId = `task-${made++}`;
    const response = await post(webhook, result(taskId, bytes));
    if (response.status === 202) acknowledged.push(taskId);
    return response;
  }

  return {
    ...service,
    redis,
    push,
    memoryInfo,
    usedShare: async () => (await memoryInfo('used_memory')) / maxBytes,
    /** Pushes until one is refused for want of room, and resolves to that answer. */
    async fill(bytes, webhook?) {
      for (;;) {
        const answers = await Promise.all(Array.from({ length: 8 }, () => push(bytes, webhook)));
        const refusal = answers.find(({ body }) => body.code === 'overloaded' || /OOM/.test(body.detail));
        if (refusal) return refusal;
      }
    },
    async expectAllHandled() {
      expect(acknowledged.length).toBeGreaterThan(0);
      await eventually(() => expect(acknowledged.find((taskId) => !handled.has(taskId))).toBeUndefined());
    },
    async expectNeverFull() {
      expect(await redis.client.info('errorstats')).not.toContain('OOM');
    },
  };
}

test('near maxmemory ingest refuses early, the workers drain, and service resumes once there is room', async () => {
  const { inbox, fill, push, usedShare, expectAllHandled, expectNeverFull } = await setUp();
  await until(async () => {
    expect(await fill(50_000)).toMatchObject({ status: 503, body: { code: 'overloaded' } });
    return (await usedShare()) > 0.7;
  });
  await expectAllHandled();
  await expectNeverFull();
  expect((await push(1 << 20)).body.code).toBe('overloaded');

  for (const task of await all((cursor) => inbox.tasks.list({ cursor, content: false })))
    await inbox.tasks.delete(task);
  await until(async () => (await push(1 << 20)).status === 202);
  await expectAllHandled();
});

test.each([
  ['small', 100, 8 << 20],
  ['large', 200_000, MAX_BYTES],
  ['huge', 1 << 20, MAX_BYTES],
])(
  'a queue that filled with %s pushes while the workers were down can be drained',
  async (_, bytes, maxBytes) => {
    const { options, fill, expectAllHandled, expectNeverFull } = await setUp(['ingest'], maxBytes);
    expect(await fill(bytes)).toMatchObject({ status: 503, body: { code: 'overloaded' } });

    await (await connect(options)).startWorkers();
    await expectAllHandled();
    await expectNeverFull();
  },
);

test('applying a large push leaves no garbage in Lua, where it would count against maxmemory', async () => {
  const { inbox, options, push, memoryInfo } = await setUp(['ingest'], 256 << 20);
  await inbox.subscribers.delete('s');
  expect((await push(2 << 20)).status).toBe(202);

  await (await connect(options)).startWorkers();
  await until(async () => (await inbox.tasks.list({ content: false })).items.length > 0);
  expect(await memoryInfo('used_memory_lua')).toBeLessThan(1 << 20);
});

test('an ingest process counts what others have queued', async () => {
  const { options, webhook, fill, expectAllHandled, expectNeverFull } = await setUp(['ingest']);
  await fill(200_000);
  for (let restart = 0; restart < 4; restart += 1) {
    const { url } = await startInbox({ ...options, roles: ['ingest'] });
    const refusal = await fill(20_000, { ...webhook, url: `${url}/webhooks/${webhook.id}` });
    expect(refusal.body.code).toBe('overloaded');
  }

  await (await connect(options)).startWorkers();
  await expectAllHandled();
  await expectNeverFull();
});

test('workers that start on a Redis that is full wait for room, and then keep to one job at a time', async () => {
  const { options, redis, push, expectAllHandled } = await setUp(['ingest']);
  await until(async () => (await push(100)).status === 202);
  await redis.client.config('SET', 'maxmemory', 1);
  expect((await push(100)).status).toBe(503);
  const errors = [];
  const logger = {
    debug() {},
    info() {},
    warn() {},
    error: (fields, msg) => errors.push({ ...fields, msg }),
  };
  await (await connect({ ...options, logger })).startWorkers();
  await until(() => errors.some(({ msg, error }) => msg.startsWith('Cannot apply') && error.includes('OOM')));

  await redis.client.config('SET', 'maxmemory', MAX_BYTES);
  await expectAllHandled();
  await eventually(async () => {
    const queues = await redis.client.keys('*:apply:meta');
    const limits = await Promise.all(queues.map((key) => redis.client.hget(key, 'concurrency')));
    expect(limits).toEqual(['1', '1']);
  });
});

test('large pushes are refused while small ones are still taken', async () => {
  const { fill, push, usedShare, expectAllHandled } = await setUp();
  for (let round = 0; round < 12 || (await usedShare()) < 0.72; round += 1) {
    await fill(20_000);
    await expectAllHandled();
    await until(async () => (await push(100)).status === 202);
  }
  expect((await push(200_000)).body.code).toBe('overloaded');
  expect(await usedShare()).toBeLessThan(0.77);
});

test('fetched results wait for room, while other agents go on', async () => {
  const { inbox, push, expectAllHandled, expectNeverFull } = await setUp();
  const agent = await standIn({ get: ({ id }) => task03(id, 'completed', { texts: ['x'.repeat(1 << 20)] }) });
  await inbox.agents.set('live', { url: agent.url });
  const webhook = await inbox.webhooks.create('live', { scope: 'agent' });
  for (let index = 0; index < 12; index += 1) await post(webhook, status(`t${index}`, 'completed'));
  const tasks = async () => (await inbox.tasks.list({ agent: 'live', content: false })).items;
  await until(async () => (await tasks()).some(({ fetchError }) => fetchError?.code === 'overloaded'));
  await until(async () => (await push(100)).status === 202);
  await expectAllHandled();

  await until(async () => {
    for (const task of await tasks()) if (task.confirmed) await inbox.tasks.delete(task);
    return (await tasks()).length === 0;
  });
  await expectNeverFull();
});

test('a response that has no room keeps its task, and says why the result is missing', async () => {
  const { inbox, expectNeverFull } = await setUp();
  const huge = () => task03('t', 'completed', { texts: ['x'.repeat(6 << 20)] });
  await inbox.agents.set('live', { url: (await standIn({ send: huge, get: huge })).url });
  const sent = await inbox.send('live', 'Go');
  await eventually(async () =>
    expect((await inbox.tasks.events(sent)).items).toMatchObject([
      { type: 'task.blocked', task: { fetchError: { message: expect.stringContaining('maxmemory') } } },
    ]),
  );
  await expectNeverFull();
});

test('an artifact of a third of maxmemory can be completed and read', async () => {
  const { inbox, webhook, expectNeverFull } = await setUp(undefined, 100 << 20);
  const sizes = [];
  const sizeOf = ({ parts }) => sizes.push(parts.reduce((sum, { text }) => sum + text.length, 0));
  await inbox.subscribe('sizes', {
    'artifact.completed': ({ artifact }) => sizeOf(artifact),
    'task.completed': ({ task }) => sizeOf(task.artifacts[0]),
  });
  for (let index = 0; index < 132; index += 1)
    await until(
      async () => (await post(webhook, chunk('big', String(index).padEnd(250_000, 'x')))).status === 202,
    );
  await until(async () => (await post(webhook, status('big', 'completed'))).status === 202);
  await eventually(() => expect(sizes).toEqual([33_000_000, 33_000_000]));
  await until(async () => (await post(webhook, status('next', 'completed'))).status === 202);
  await expectNeverFull();
});

test('a process is not ready while Redis is full', async () => {
  const { redis, api } = await setUp();
  await redis.client.config('SET', 'maxmemory', 1);
  await api('get', '/readyz').expect(503);
  await redis.client.config('SET', 'maxmemory', MAX_BYTES);
  await eventually(() => api('get', '/readyz').expect(200));
});
