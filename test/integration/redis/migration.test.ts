// How a migration runs, and the old forms that the released datasets happen not to hold.
import { readFileSync } from 'node:fs';
import { brotliCompressSync, brotliDecompressSync } from 'node:zlib';
import { afterEach, expect, jest, test } from '@jest/globals';
import { Cluster } from 'ioredis';
import { pack, unpack } from 'msgpackr';
import { readSettings } from '../../../src/config/settings.js';
import { presentArrivals } from '../../../src/migrations/on-read.js';
import { Database } from '../../../src/redis/connection/database.js';
import { unavailable } from '../../../src/redis/connection/faults.js';
import { startService } from '../../../src/service/service.js';
import { defer } from '../../support/cleanup.js';
import { connect, post, SECRET, startInbox } from '../../support/inbox.js';
import { status, textsOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { startCluster } from '../../support/topologies.js';
import { eventually, until } from '../../support/until.js';

const datasetOf = (format) =>
  JSON.parse(readFileSync(new URL(`../../fixtures/format-${format}.json`, import.meta.url), 'utf8'));
const [META, P0, P1] = ['a2a:{registry}:meta', 'a2a:{p0}:', 'a2a:{p1}:'];
const OPEN_TASK = 'a:open%003a1';
const write = Reflect.get(Database.prototype, 'write');

afterEach(() => void jest.restoreAllMocks());

async function load(format, redis?) {
  const { client, url } = redis ?? (await startRedis());
  for (const command of datasetOf(format).commands)
    await client.call(...command.map((word) => (word.base64 ? Buffer.from(word.base64, 'base64') : word)));
  const options = { redis: url, keyPrefix: 'a2a', secret: SECRET, retentionDays: 36_500 };
  const edit = async (hash, field, change) =>
    client.hset(hash, field, JSON.stringify(change(JSON.parse(await client.hget(hash, field)))));
  return { client, url, options, edit };
}

/** Format 1, with a filter added, so that a step which ran twice would show in the backlog too. */
async function loadFiltered(redis?) {
  const data = await load(1, redis);
  await data.edit('a2a:{registry}:subscribers', 'app', (app) => ({ ...app, agents: ['live'] }));
  return data;
}

/** All that is stored, less what is random or tells the time. */
async function dump(client) {
  const read = {
    hash: async (key) => ({ ...(await client.hgetall(key)), version: 0, epoch: 0, outcomesSince: 0 }),
    list: (key) => client.lrange(key, 0, -1),
    zset: (key) => client.zrange(key, 0, -1, 'WITHSCORES'),
  };
  const entries = (await client.keys('*')).map(async (key) => [
    key,
    await read[await client.type(key)]?.(key),
  ]);
  return Object.fromEntries(await Promise.all(entries));
}

/** What an undisturbed migration leaves, and the same data as it was before. */
async function withExpected() {
  const first = await loadFiltered();
  await (await connect(first.options)).close();
  const expected = await dump(first.client);
  await first.client.flushall();
  return { ...(await loadFiltered(first)), expected };
}

function interceptWrites(before) {
  jest.spyOn(Database.prototype, 'write').mockImplementation(async function (keys, commands, guards) {
    await before(this, commands);
    return write.call(this, keys, commands, guards);
  });
}

test('a migration that is cut short again and again goes on, and leaves the same data', async () => {
  const { client, options, expected } = await withExpected();
  let [tries, writesLeft] = [0, 0];
  interceptWrites((db) => writesLeft-- === 0 && db.connection.close());
  for (let inbox; !inbox; tries += 1) {
    writesLeft = 3 + tries;
    inbox = await connect(options).catch((error) =>
      error.code === 'closed' ? undefined : Promise.reject(error),
    );
    // This keeps the earlier releases from starting.
    expect(await client.hget(META, 'format')).toBe('3');
  }
  expect(tries).toBeGreaterThan(5);
  expect(await dump(client)).toEqual(expected);
});

test('processes that start at once leave the same data as one', async () => {
  const { client, options, expected } = await withExpected();
  const inboxes = await Promise.all([connect(options), connect(options), connect(options)]);
  for (const inbox of inboxes) expect((await inbox.tasks.list()).items).toHaveLength(3);
  expect(await dump(client)).toEqual(expected);
});

test('a process that was frozen during the migration writes nothing once another has finished it', async () => {
  const { client, options } = await load(1);
  let thaw;
  interceptWrites(
    (_db, commands) =>
      !thaw && String(commands).includes(`${P1}filters`) && new Promise((resolve) => (thaw = resolve)),
  );
  const frozen = connect(options);
  await until(() => thaw);
  await connect(options);
  await client.hset(`${P1}filters`, 'app', '||changed', 'hook', '||changed');
  thaw();
  const inbox = await frozen;
  await eventually(() => inbox.tasks.list());
  expect(await client.hvals(`${P1}filters`)).toEqual(['||changed', '||changed']);
});

test('pushes are accepted during the migration, and tasks cannot be read or erased until its end', async () => {
  const { options } = await load(1);
  let isStuck = true;
  interceptWrites((_db, commands) => {
    if (isStuck && String(commands).includes(`${P1}migration`)) throw unavailable('for this test');
  });
  const service = await startService(
    readSettings({ ...options, logLevel: 'silent' }, { PORT: '0', INBOX_API_TOKEN: 'token' }),
  );
  defer(() => service.stop());
  const { id, token } = datasetOf(1).webhook;
  const webhook = { url: `${service.url}/webhooks/${id}`, token };
  expect((await post(webhook, status('during', 'completed'))).status).toBe(202);
  const { tasks } = service.inbox;
  for (const call of [() => tasks.list(), () => tasks.deleteMany({ label: 'batch:q1' })])
    await expect(call()).rejects.toMatchObject({ code: 'redis_unavailable' });
  isStuck = false;
  await eventually(async () =>
    expect((await tasks.get({ agent: 'a', taskId: 'during' })).state).toBe('completed'),
  );
});

test('a Redis that is full is migrated', async () => {
  const { client, options, expected } = await withExpected();
  await client.config('SET', 'maxmemory', 1);
  await connect(options);
  expect(await dump(client)).toEqual(expected);
});

test('a cluster is migrated', async () => {
  const { url, nodes } = await startCluster();
  const client = new Cluster([{ host: '127.0.0.1', port: nodes[0].port }]);
  defer(() => client.disconnect());
  const inbox = await connect((await loadFiltered({ client, url })).options);
  const { task } = datasetOf(1).expected;
  await eventually(async () => expect(await inbox.tasks.get(task)).toMatchObject(task));
});

test('a damaged task is logged, loses its second copy of the parts, and stops no other', async () => {
  const { client, options } = await load(1);
  await client.hset(`${P1}head:a:failed`, 'head', '{"secret');
  await client.set(`${P1}log:${OPEN_TASK}`, 'not a list');
  const { logs, task } = await startInbox({ ...options, roles: ['api'] });
  expect(textsOf(await task('open:1'))).toEqual({ out: '1' });
  expect(await client.keys('*:parts:*')).toEqual([]);
  const errors = logs.filter(({ level }) => level === 'error');
  expect(new Set(errors.map(({ id }) => id))).toEqual(new Set(['a:failed', OPEN_TASK]));
  expect(JSON.stringify(errors)).not.toContain('secret');
  expect(logs.map(({ msg }) => msg)).toEqual(
    expect.arrayContaining(['Upgrading the data in Redis', 'The upgrade of the data in Redis is complete']),
  );
});

test('what 0.2 had only half upgraded is finished', async () => {
  const { client, options, edit } = await load(1);
  const upgradedAt = 1798196533000;
  await client.hset(META, 'format', 2, 'epoch', 'e', 'upgrade', 'start', 'upgradedAt', upgradedAt);
  // A commit of 0.2 moved the artifacts' heads and counted its own bytes, but left the parts and the log.
  const head = `${P1}head:${OPEN_TASK}`;
  const [artifact] = JSON.parse(await client.hget(head, 'head')).task.artifacts;
  await edit(head, 'head', ({ task, ...rest }) => ({
    ...rest,
    task: { ...task, artifacts: undefined, artifactCount: 1, incomplete: 1 },
  }));
  await client.hset(`${P1}artifacts:${OPEN_TASK}`, 'out', JSON.stringify({ ...artifact, order: 0 }));
  await client.hset(head, 'bytes', 10);
  await client.hset(`${P1}counters`, 'bytes live', 10);
  const oldLog = (await client.lrange(`${P1}log:${OPEN_TASK}`, 0, -1)).map((json) => JSON.parse(json));
  await client.rpush(`${P1}log:${OPEN_TASK}`, JSON.stringify([upgradedAt, 'new', 0, 'duplicate', 0]));

  const { inbox, task } = await startInbox({ ...options, roles: ['api'] });
  expect(textsOf(await task('open:1'))).toEqual({ out: '1' });
  const log = (await inbox.notifications.list({ agent: 'a', taskId: 'open:1' })).items;
  expect(log).toMatchObject([{ id: 'new' }, ...oldLog.toReversed()]);
  expect((await inbox.tasks.list({ search: 'open:' })).items).toHaveLength(1);
  const ended = datasetOf(1).expected.task;
  expect(await inbox.tasks.get(ended)).toMatchObject(ended);
  const [{ outcomes }] = (await inbox.tasks.deliveries(ended)).items;
  expect(outcomes.at(-1).outcome).toBe('unrecorded');

  const sizes = await Promise.all([head, `${P1}head:a:failed`].map((key) => client.hget(key, 'bytes')));
  expect(Number(await client.hget(`${P1}counters`, 'bytes live'))).toBe(Number(sizes[0]) + Number(sizes[1]));
  expect(await client.keys('*:parts:*')).toEqual([]);
  expect(await client.hmget(META, 'upgrade', 'outcomesSince')).toEqual([null, String(upgradedAt)]);
});

test('a pack in which 0.2 put the log of format 1 reads whole', async () => {
  const { client, options } = await load(2);
  const head = `${P1}head:a:packed`;
  const content = unpack(brotliDecompressSync(await client.hgetBuffer(head, 'pack')));
  const entry = {
    id: 'old',
    at: '2026-01-01T00:00:00.000Z',
    source: 'push',
    verdict: 'quarantined',
    agent: 'a',
    taskId: 'packed',
    kind: 'status',
    update: { said: 'this' },
  };
  content.log.unshift(JSON.stringify(entry));
  await client.hset(head, 'pack', brotliCompressSync(pack(content)));
  const inbox = await connect(options);
  const { items } = await inbox.notifications.list({ agent: 'a', taskId: 'packed' });
  expect([items.length, items.at(-1)]).toEqual([content.log.length, entry]);
});

test('a dead letter that format 1 had begun to replay is delivered once, under its own id', async () => {
  const { client, options } = await load(1);
  const lane = 'a:failed#2';
  await client.del(`${P1}dead`, `${P1}dead-index:`, `${P1}dead-index:app`, `${P1}dead-of:a:failed`);
  await client.hset(`${P1}dead-of:a:failed`, 'app 2 replay', lane);
  await client.hset(`${P1}lanes:app`, lane, 1);
  await client.zadd(`${P1}owed:app`, 0, lane);
  await client.hincrby(`${P1}backlog:app`, 'task.failed', 1);
  const inbox = await connect(options);
  const ids = [];
  await inbox.subscribe('app', { 'task.*': ({ taskId, id }) => taskId === 'failed' && ids.push(id) });
  await until(async () => (await client.exists(`${P1}lanes:app`)) === 0);
  expect(ids).toEqual([datasetOf(1).expected.deadLetters[0].event.id]);
  expect(await client.exists(`${P1}dead-of:a:failed`, `${P1}backlog:app`)).toBe(0);
});

test.each([
  ['1', { state: 'waiting', done: 1 }, []],
  ['1 token', { state: 'leased', done: 1, holder: 'token', last: 2 }, []],
  ['1~3 token+4', { state: 'leased', done: 1, doubted: 3, holder: 'token', last: 4 }, []],
  ['1 ?token', { state: 'suspect', done: 1 }, [{ died: true }, { died: true }]],
])('the lane "%s" of 0.2 keeps its meaning, and its task knows of it', async (text, lane, attempts) => {
  const { client, options } = await load(2);
  await client.hset(`${P0}lanes:app`, 'a:live', text);
  await client.hset(`${P0}attempts:app`, 'a:live', JSON.stringify(attempts));
  await connect(options);
  expect(JSON.parse(await client.hget(`${P0}lanes:app`, 'a:live'))).toEqual(lane);
  expect((await client.hget(`${P0}head:a:live`, 'readers')).split(' ')).toContain('app');
});

test('a subscriber that 0.2 had yet to start in the past is started', async () => {
  const { options, edit } = await load(2);
  await edit('a2a:{registry}:subscribers', 'app', (app) => ({ ...app, startingFrom: Date.now() }));
  const { runtime } = await startInbox(options);
  await eventually(async () =>
    expect(await runtime.store.subscribers.get('app')).not.toHaveProperty('startingFrom'),
  );
});

test("a lane that 0.2 left open does not deliver what its subscriber's filter leaves out", async () => {
  const { client, options, edit } = await load(2);
  const labels = { customer: 'other' };
  await edit('a2a:{registry}:subscribers', 'app', (app) => ({ ...app, labels }));
  await client.hset(`${P0}attempts:app`, 'a:closed', '[]');
  const inbox = await connect(options);
  expect(await client.hvals(`${P0}backlog:app`)).toEqual(['0', '0']);
  expect(await client.exists(`${P0}attempts:app`)).toBe(0);
  const events = [];
  await inbox.subscribe('app', { '*': (event) => events.push(event) }, { labels });
  await until(async () => (await client.hexists(`${P0}lanes:app`, 'a:live')) === 0);
  expect(events).toEqual([]);
});

test('the pauses that an agent and an endpoint asked of 0.2 still hold', async () => {
  const { client, options } = await load(2);
  const heldUntil = Date.now() + 600_000;
  await client.zadd('a2a:{registry}:holds', heldUntil, 'live', 1, 'a');
  const down = { probeAt: heldUntil, probes: 0, heldUntil };
  await client.hset('a2a:{registry}:health', 'hook', JSON.stringify({ name: 'hook', failing: true, down }));
  const { store } = (await startInbox({ ...options, roles: ['api'] })).runtime;
  expect(await store.breakers.heldMs('live', '')).toBeGreaterThan(300_000);
  expect(await store.breakers.heldMs('a', '')).toBe(0);
  expect((await store.health.get('hook')).breaker).toMatchObject({ cause: 'retry-after', heldUntil });
  expect(await client.exists('a2a:{registry}:holds')).toBe(0);
});

test('the arrivals of a job of format 1 get the present fields', () => {
  const arrivals = [{ deliveryId: 'd', update: {} }, { update: { kind: 'fetch-failed' } }];
  expect(presentArrivals('10 bytes', arrivals)).toEqual([
    { pushId: 'd', update: {} },
    { update: { kind: 'fetch-failed', code: 'agent_error' } },
  ]);
});
