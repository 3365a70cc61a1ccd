import { rmSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { Queue } from 'bullmq';
import { defer } from '../../support/cleanup.js';
import { freePort } from '../../support/http.js';
import { post, startInbox, withAgent } from '../../support/inbox.js';
import { artifact, chunk, said, status, textsOf } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { standIn, task03 } from '../../support/stand-in.js';
import { folderArchive, startPacker } from '../../support/storage.js';
import { eventually, until } from '../../support/until.js';

const TERMS = { data: 'PRIVATE', labels: { customer: 'PRIVATE' } };
const WITH_KEY = { ...TERMS, headers: { 'x-key': 'key' } };
const LABEL = { label: 'customer:PRIVATE' };
const question = () => task03('old', 'input-required', { question: 'Sure?', messageId: 'q' });
const direct = { kind: 'message', messageId: 'd', role: 'agent', parts: [{ kind: 'text', text: 'PRIVATE' }] };

/** An inbox on a Redis of its own, with an agent whose answers the test gives. */
async function setUp(options = {}) {
  const redis = await startRedis();
  const agent = await standIn({ push: true, send: question, get: question });
  const service = await withAgent(agent, {}, { redis: redis.url, partitions: 1, ...options });
  const { inbox, runtime } = service;
  const queue = new Queue('apply', { connection: redis.client, prefix: `${service.options.keyPrefix}:{p0}` });
  defer(() => queue.close());
  const drained = () => until(async () => (await runtime.store.queues.countIfDrained()) !== undefined);
  return {
    ...service,
    redis,
    queue,
    drained,
    /** Holds the agent's next answer. Resolves, once it has been asked, to the function that answers. */
    nextCall: () => new Promise((asked) => (agent.send = () => new Promise((answer) => asked(answer)))),
    /** Runs `work` once, just before the first call of a method that `when` picks. */
    before(owner, method, work, when = () => true) {
      const original = owner[method];
      owner[method] = async (...args) => {
        if (when(...args)) {
          owner[method] = original;
          await work();
        }
        return original.apply(owner, args);
      };
    },
    async expectNothingLeft() {
      await queue.resume();
      await drained();
      await eventually(async () => {
        expect(await dump(redis.client)).not.toContain('PRIVATE');
        expect((await inbox.tasks.list()).items).toEqual([]);
        expect([await runtime.store.access.all(), await runtime.store.requests.all()]).toEqual([[], []]);
        expect(await redis.client.keys('*:links:*')).toEqual([]);
      });
    },
  };
}

describe('an erasure during a reply', () => {
  const ERASURES = {
    'by label': (inbox) => inbox.tasks.deleteMany(LABEL),
    'of the task': (inbox, task) => inbox.tasks.delete(task),
  };
  const continuation = task03('new', 'working', { texts: ['PRIVATE'] });

  describe.each(Object.entries(ERASURES))('%s', (_, erase) => {
    test('holds when the agent then answers with a new task', async () => {
      const { inbox, agent, nextCall, expectNothingLeft } = await setUp();
      const task = await inbox.waitFor(await inbox.send('live', 'PRIVATE', WITH_KEY));
      const called = nextCall();
      const replying = inbox.reply(task, 'PRIVATE');
      const answer = await called;
      await erase(inbox, task);
      answer(continuation);
      await replying;
      await expectNothingLeft();
      expect(agent.calls.filter(({ params }) => JSON.stringify(params).includes('"new"'))).toEqual([]);
    });

    test('holds when the new task is still in the queue', async () => {
      const { inbox, agent, queue, expectNothingLeft } = await setUp();
      const task = await inbox.waitFor(await inbox.send('live', 'PRIVATE', WITH_KEY));
      await queue.pause();
      agent.send = () => continuation;
      await inbox.reply(task, 'PRIVATE');
      await erase(inbox, task);
      await expectNothingLeft();
    });
  });

  test('holds when it comes while the new task is being stored', async () => {
    const { inbox, agent, runtime, before, expectNothingLeft } = await setUp();
    const task = await inbox.waitFor(await inbox.send('live', 'PRIVATE', WITH_KEY));
    agent.send = () => continuation;
    const erase = () => inbox.tasks.deleteMany(LABEL);
    before(runtime.intake, 'submit', erase, ({ update }) => update.taskId === 'new');
    await inbox.reply(task, 'PRIVATE');
    await expectNothingLeft();
  });
});

test.each([
  ['reply', (inbox, task) => inbox.reply(task, 'PRIVATE', WITH_KEY)],
  ['refine', (inbox, task) => inbox.refine(task, 'PRIVATE')],
  ['change of headers', (inbox, task) => inbox.tasks.update(task, WITH_KEY)],
  ['watch', (inbox, task) => inbox.watch(task, WITH_KEY)],
])('a %s that has read a task just before its erasure stores nothing', async (_, call) => {
  const { inbox, agent, runtime, before, expectNothingLeft } = await setUp();
  const task = await inbox.waitFor(await inbox.send('live', 'PRIVATE', WITH_KEY));
  const storesKey = (_keys, commands) =>
    commands.some(([name, key]) => name === 'HSET' && key.endsWith(':access'));
  before(runtime.store.db, 'write', () => inbox.tasks.deleteMany(LABEL), storesKey);
  await expect(call(inbox, task)).rejects.toMatchObject({ code: 'not_found' });
  await expectNothingLeft();
  expect(agent.callsOf('send')).toHaveLength(1);
});

describe('an unknown request that is erased', () => {
  async function unknownRequest() {
    const service = await setUp({ agentTimeoutMs: 1000 });
    const called = service.nextCall();
    await expect(
      service.inbox.send('live', 'PRIVATE', { ...WITH_KEY, messageId: 'm' }),
    ).rejects.toMatchObject({
      request: { status: 'unknown' },
    });
    return { ...service, answer: await called };
  }

  test.each([
    ['a task', task03('late', 'working', { texts: ['PRIVATE'] })],
    ['a message', direct],
  ])('is not brought back by a late answer with %s', async (_, late) => {
    const { inbox, logs, answer, expectNothingLeft } = await unknownRequest();
    await inbox.tasks.deleteMany(LABEL);
    answer(late);
    await until(() => logs.some(({ msg, status }) => msg === 'Sent a message' && status === 'answered'));
    await expectNothingLeft();
  });

  test('takes the pushes with it that are still in the queue', async () => {
    const { inbox, agent, queue, expectNothingLeft } = await unknownRequest();
    await queue.pause();
    const webhook = agent.callsOf('send')[0].params.configuration.pushNotificationConfig;
    for (const body of [{ message: said('PRIVATE', 'm') }, artifact('pushed', 'PRIVATE')])
      expect((await post(webhook, body)).status).toBe(202);
    await inbox.requests.delete('live', 'm');
    await expectNothingLeft();
  });
});

describe('erasing by label reaches what is acknowledged but not applied', () => {
  const NEWS = {
    'pushes of a task, a message and a foreign task': async ({ inbox }) => {
      const shared = await inbox.webhooks.create('a', { scope: 'agent', ...TERMS });
      const own = await inbox.webhooks.create('a', TERMS);
      await post(shared, artifact('t', 'PRIVATE'));
      await post(shared, { message: { ...said('PRIVATE', 'm'), contextId: 'c' } });
      for (const taskId of ['own', 'foreign']) await post(own, artifact(taskId, 'PRIVATE'));
    },
    'the answer to a send': ({ inbox }) => inbox.send('live', 'PRIVATE', WITH_KEY),
    'a direct answer': ({ inbox, agent }) => (
      (agent.send = () => direct),
      inbox.send('live', 'PRIVATE', WITH_KEY)
    ),
    'the failure of a send': async ({ inbox }) => {
      await inbox.agents.set('gone', { url: `http://127.0.0.1:${await freePort()}` });
      await expect(inbox.send('gone', 'PRIVATE', WITH_KEY)).rejects.toMatchObject({
        code: 'agent_unreachable',
      });
    },
  };

  test.each(Object.entries(NEWS))('%s, while no worker runs', async (_, bring) => {
    const service = await setUp();
    const { inbox, queue, expectNothingLeft } = service;
    const delivered = [];
    await inbox.subscribe('app', { '*': (event) => delivered.push(event) });
    await queue.pause();
    await bring(service);
    await inbox.tasks.deleteMany(LABEL);
    await expectNothingLeft();
    expect(delivered).toEqual([]);
  });

  test.each(Object.entries(NEWS))('%s, just before its commit', async (_, bring) => {
    const service = await setUp();
    const { inbox, runtime, queue, before, expectNothingLeft } = service;
    await queue.pause();
    await bring(service);
    before(runtime.store.subjects, 'commit', () => inbox.tasks.deleteMany(LABEL));
    await expectNothingLeft();
  });

  test('a reply that gives its task the label', async () => {
    const { inbox, agent, queue, expectNothingLeft } = await setUp();
    const task = await inbox.waitFor(await inbox.send('live', 'Hi'));
    await queue.pause();
    agent.send = () => task03('old', 'working');
    await inbox.reply(task, 'PRIVATE', WITH_KEY);
    await inbox.tasks.deleteMany(LABEL);
    await expectNothingLeft();
  });

  test('but spares a task that has other labels by now', async () => {
    const { inbox, push, task, queue, drained } = await setUp();
    const webhook = await inbox.webhooks.create('a', { scope: 'agent', ...TERMS });
    await push(artifact('t', 'one '), webhook);
    await inbox.tasks.update({ agent: 'a', taskId: 't' }, { labels: { customer: 'globex' } });
    await queue.pause();
    await post(webhook, chunk('t', 'two'));
    await inbox.tasks.deleteMany(LABEL);
    await queue.resume();
    await drained();
    expect(textsOf(await task('t'))).toEqual({ out: 'one two' });
  });
});

test('a messageId and a label can be used again after their erasure', async () => {
  const { inbox, agent } = await setUp();
  for (const taskId of ['first', 'second']) {
    agent.send = agent.get = () => task03(taskId, 'completed');
    const sent = await inbox.send('live', 'Hi', { ...TERMS, messageId: 'm' });
    expect(await inbox.waitFor(sent)).toMatchObject({ taskId, ...TERMS });
    expect(await inbox.tasks.deleteMany(LABEL)).toEqual({ erased: 1 });
  }
});

describe('a quarantined push', () => {
  async function quarantined() {
    const [redis, archive] = [await startRedis(), folderArchive()];
    const service = await startPacker({ ...archive.options, redis: redis.url });
    const { inbox, push, pack } = service;
    await push(status('other', 'completed'));
    const own = await inbox.webhooks.create('a', { labels: { customer: 'acme' } });
    const shared = await inbox.webhooks.create('a', { scope: 'agent', labels: { customer: 'acme' } });
    await push(status('own', 'working'), own);
    await push(artifact('other', 'PRIVATE'), own);
    await push(artifact('other', 'PRIVATE', { contextId: 'foreign' }), shared);
    await push({ message: { ...said('PRIVATE', 'm'), contextId: 'foreign' } }, own);
    await pack('other');
    const bodies = async () =>
      (await inbox.notifications.list({ agent: 'a', taskId: 'other', verdict: 'quarantined' })).items.map(
        ({ update }) => update?.artifact.parts[0].text,
      );
    return { ...service, redis, archive, own, shared, bodies };
  }

  test("leaves another task's log, archived or not, with its sender's task or label", async () => {
    const { inbox, redis, bodies, task } = await quarantined();
    expect(await bodies()).toEqual(['PRIVATE', 'PRIVATE']);
    await inbox.tasks.delete({ agent: 'a', taskId: 'own' });
    expect(await bodies()).toEqual(['PRIVATE', undefined]);
    await inbox.tasks.deleteMany({ label: 'customer:acme' });
    expect(await bodies()).toEqual([undefined, undefined]);
    expect(await dump(redis.client)).not.toContain('PRIVATE');
    expect(await task('other')).toMatchObject({ state: 'completed' });
  });

  test('is erased while it waits for an object that is missing', async () => {
    const { inbox, archive, redis, own, shared } = await quarantined();
    for (const path of archive.objects()) rmSync(path);
    await post(own, artifact('other', 'PRIVATE'));
    await post(shared, artifact('other', 'PRIVATE', { contextId: 'foreign' }));
    await post(shared, status('other', 'completed'));
    const [parked] = await until(async () => {
      const keys = await redis.client.keys('*:parked:a:other');
      return keys.length > 0 && (await redis.client.llen(keys[0])) === 3 && keys;
    });
    await inbox.tasks.deleteMany({ label: 'customer:acme' });
    expect(await redis.client.llen(parked)).toBe(3);
    await eventually(async () => expect(await dump(redis.client)).not.toMatch(/PRIVATE|acme/));
  });

  test('goes with the task that it names', async () => {
    const { inbox, redis } = await quarantined();
    await inbox.tasks.delete({ agent: 'a', taskId: 'other' });
    expect(await dump(redis.client)).not.toContain('PRIVATE');
    expect(await redis.client.keys('*:quarantined*')).toEqual([]);
  });
});

test("erasure takes pushes out of failed jobs, and leaves others' there", async () => {
  const { inbox, options, redis, queue, push } = await setUp();
  const labelled = await inbox.webhooks.create('a', { scope: 'agent', ...TERMS });
  await push(status('known', 'working'));
  for (const taskId of ['known', 'labelled', 'other'])
    await redis.client.set(`${options.keyPrefix}:{p0}:events:a:${taskId}`, 'damaged');
  await push(artifact('known', 'PRIVATE'));
  await push(artifact('labelled', 'PRIVATE'), labelled);
  await push(artifact('other', 'Hi'));
  const failed = async () =>
    (await queue.getFailed()).flatMap(({ data }) => data.arrivals.map(({ update }) => update.taskId)).sort();
  await eventually(async () => expect(await failed()).toEqual(['known', 'labelled', 'other']));

  await inbox.tasks.delete({ agent: 'a', taskId: 'known' });
  expect(await failed()).toEqual(['labelled', 'other']);
  await inbox.tasks.deleteMany(LABEL);
  expect(await failed()).toEqual(['other']);
  expect(await dump(redis.client)).not.toContain('PRIVATE');
});

test.each(['lanes:app', 'dead-index:app'])(
  'an erasure that meets a damaged %s deletes nothing',
  async (name) => {
    const redis = await startRedis();
    const { inbox, options, push } = await startInbox({ redis: redis.url, partitions: 1 });
    await inbox.subscribe('app', { '*': () => Promise.reject(new Error('no')) }, { retry: { attempts: 1 } });
    await push(status('t', 'completed'));
    await until(async () => (await inbox.overview()).deadLetters === 1);
    const key = `${options.keyPrefix}:{p0}:${name}`;
    const saved = await redis.client.dumpBuffer(key);
    const keysOfTask = async () => (await redis.client.keys('*:a:t')).sort();
    const before = await keysOfTask();

    await redis.client.set(key, 'damaged');
    await expect(inbox.tasks.delete({ agent: 'a', taskId: 't' })).rejects.toThrow(/WRONGTYPE/);
    expect(await keysOfTask()).toEqual(before);

    await (saved ? redis.client.restore(key, 0, saved, 'REPLACE') : redis.client.del(key));
    await inbox.tasks.delete({ agent: 'a', taskId: 't' });
    expect([(await keysOfTask()).length, (await inbox.overview()).deadLetters]).toEqual([1, 0]);
  },
);
