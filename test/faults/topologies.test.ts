import { describe, expect, test } from '@jest/globals';
import { AbstractConnector } from 'ioredis';
import { Webhook } from 'standardwebhooks';
import { NonRetryableError, textOf } from '../../src/index.js';
import { startAgent } from '../support/agents.js';
import { defer } from '../support/cleanup.js';
import { record } from '../support/http.js';
import { all, connect, freshOptions, post, startInbox, withAgent } from '../support/inbox.js';
import { cli, ROOT } from '../support/processes.js';
import { chunk, status, terminalOf, textsOf } from '../support/pushes.js';
import {
  caughtUp,
  makeCertificates,
  startCluster,
  startSentinels,
  startServer,
} from '../support/topologies.js';
import { eventually, until } from '../support/until.js';

const PASSWORD = 'redis-p@ss/word';
const SENTINEL_PASSWORD = 'sentinel-p@ss';

const secured = () => ({ tls: makeCertificates(), password: PASSWORD, sentinelPassword: SENTINEL_PASSWORD });

const optionsFor = ({ url }, { tls }) => ({
  redis: url,
  redisCaFile: tls.ca,
  redisSentinelPassword: SENTINEL_PASSWORD,
});

/** A service, an application beside it, and a live agent whose task waits for an answer. */
async function beginConversation(options) {
  const service = await startInbox(options);
  const app = await connect(service.options);
  const [agent, callbacks] = await Promise.all([startAgent(), record()]);
  // No poll comes by itself: what arrives was pushed, or fetched because of an outage.
  await app.agents.set('travel', { url: agent.url, pollAfterMs: 3_600_000 });

  const handled = [];
  const replayed = [];
  await app.subscribe('app', { '*': (event) => void handled.push(event) });
  await app.subscribe('picky', {
    'task.completed': ({ id, data }) => {
      if (data?.trip && replayed.push(id) === 1) throw new NonRetryableError('Not now');
    },
  });
  const { secret } = await app.subscribers.set('http', { url: callbacks.url, events: ['task.completed'] });
  const { cursor } = (await app.events.stream()[Symbol.asyncIterator]().next()).value;

  const sent = await app.send('travel', 'ask', { data: { trip: 7 }, labels: { team: 'red' } });
  const task = await app.waitFor(sent);
  expect(textOf(task.status.message)).toBe('Which city?');
  return { service, app, agent, callbacks, handled, replayed, secret, cursor, task };
}

async function expectConversationToEnd({ app, callbacks, handled, replayed, secret, cursor, task }) {
  const own = (events) => events.filter(({ taskId }) => taskId === task.taskId);
  const again = await app.waitFor(await app.reply(task, 'Paris'));
  const ended = await app.waitFor(await app.reply(again, 'Rome'));
  expect(ended).toMatchObject({ state: 'completed', confirmed: true, data: { trip: 7 } });
  expect(textsOf(ended)).toEqual({ out: 'Paris and Rome' });

  const events = await all((page) => app.tasks.events(task, { cursor: page, limit: 2 }));
  const ids = events.map(({ id }) => id);
  const [end] = terminalOf(events);
  await eventually(() => expect([...new Set(own(handled).map(({ id }) => id))]).toEqual(ids));

  const callback = await until(() => callbacks.requests.find(({ body }) => body.includes(end.id)));
  expect(new Webhook(secret).verify(callback.body, callback.headers)).toMatchObject({ id: end.id });

  const letter = await until(async () => (await app.deadLetters.list()).items[0]);
  expect(letter).toMatchObject({ subscriber: 'picky', event: { id: end.id } });
  expect(await app.deadLetters.replay()).toEqual({ replayed: 1 });
  await eventually(() => expect(replayed).toEqual([end.id, end.id]));

  const streamed = [];
  for await (const { event } of app.events.stream({ cursor, agent: 'travel', taskId: task.taskId }))
    if (event && streamed.push(event.id) === ids.length) break;
  expect(streamed).toEqual(ids);

  const listed = { items: [{ taskId: task.taskId }] };
  expect(await app.tasks.list({ label: 'team:red', state: 'completed' })).toMatchObject(listed);
  expect((await app.contexts.get(task)).tasks).toMatchObject(listed.items);
  expect((await app.tasks.requests(task)).items).toHaveLength(3);

  await app.tasks.delete(task);
  expect(await app.tasks.get(task)).toBeUndefined();
  expect((await app.tasks.list({ label: 'team:red' })).items).toEqual([]);
}

const TASK_IDS = Array.from({ length: 24 }, (_, index) => `${index}-task`);

/** Pushes to enough tasks to reach every partition. Each is sent again until it is accepted. */
const pushToAll = ({ webhook }, body) =>
  Promise.all(TASK_IDS.map((id) => until(async () => (await post(webhook, body(id))).status === 202)));

async function expectAllToEnd({ service, handled }, text) {
  await pushToAll(service, (id) => status(id, 'completed'));
  const ends = () => terminalOf(handled).filter(({ agent }) => agent === 'a');
  await eventually(() => expect(new Set(ends().map(({ taskId }) => taskId))).toEqual(new Set(TASK_IDS)));
  for (const { task } of ends()) expect(textsOf(task)).toEqual({ out: text });
}

/** An agent's task ends during the outage, and its pushes are refused. It must be found all the same. */
async function expectToOutlive(conversation, { fail, recover }) {
  const { service, app, agent } = conversation;
  const held = await app.send('travel', 'held');
  await until(async () => (await app.tasks.get(held))?.state === 'working');
  await pushToAll(service, (id) => chunk(id, 'before', { append: false }));

  await fail();
  await until(async () => (await fetch(`${service.url}/readyz`)).status === 503);
  agent.release();
  await until(() => service.logs.some(({ level }) => level === 'error'));
  await until(async () => /COMPLETED/.test((await agent.getTask(held.taskId)).status.state));
  await recover();

  expect(textsOf(await app.waitFor(held))).toEqual({ out: '100!' });
  await until(() => service.logs.some(({ msg }) => msg === 'Redis is back'));
  await expectAllToEnd(conversation, 'before');
  await expectConversationToEnd(conversation);
  expect(JSON.stringify(service.logs)).not.toMatch(/p(@|%40)ss/);
}

describe('a cluster, with TLS and a password', () => {
  test('carries a conversation, with partitions on all three nodes', async () => {
    const security = secured();
    const cluster = await startCluster(security);
    const conversation = await beginConversation(optionsFor(cluster, security));
    await pushToAll(conversation.service, (id) => chunk(id, 'text', { append: false }));
    await expectAllToEnd(conversation, 'text');
    await expectConversationToEnd(conversation);

    const partitionsOn = async ({ client }) => [
      ...new Set((await client.keys('*:head:*')).map((key) => /{(\w+)}/.exec(key)[1]).sort()),
    ];
    expect(await Promise.all(cluster.nodes.map(partitionsOn))).toEqual([
      ['p3', 'p7'],
      ['p2', 'p6'],
      ['p0', 'p1', 'p4', 'p5'],
    ]);
    expect(conversation.service.logs.filter(({ level }) => level === 'error')).toEqual([]);
  });

  test('goes on when a replica takes over from a dead primary', async () => {
    const security = secured();
    const cluster = await startCluster(security);
    const [primary] = cluster.nodes;
    const replica = await cluster.addReplica(primary);
    const conversation = await beginConversation(optionsFor(cluster, security));
    await expectToOutlive(conversation, {
      fail: () => caughtUp(primary, replica).then(primary.kill),
      recover: () => replica.client.cluster('FAILOVER', 'TAKEOVER'),
    });
    expect(await replica.client.keys('*:head:*')).not.toEqual([]);
  });

  test('ends a group whose members lie on several nodes, and erases it', async () => {
    const cluster = await startCluster();
    const { inbox } = await withAgent(await startAgent(), {}, { redis: cluster.url });
    const heard = [];
    await inbox.subscribe('app', { 'group.ended': ({ group }) => void heard.push(group) });
    const texts = Array.from({ length: 12 }, (_, index) => `echo ${index}`);
    const members = Object.fromEntries(texts.map((text) => [text, { agent: 'live', text }]));
    await inbox.groups.create('g', { members, labels: { customer: 'acme' } });
    await until(() => heard.length > 0);
    expect(heard).toMatchObject([{ id: 'g', state: 'completed' }]);
    expect(Object.values(heard[0].members).map(({ state }) => state)).toEqual(texts.map(() => 'completed'));
    await inbox.tasks.deleteMany({ label: 'customer:acme' });
    expect(await inbox.groups.get('g')).toBeUndefined();
  });

  test('writes nothing to a partition while it is half way to another node', async () => {
    const cluster = await startCluster();
    const [to, , from] = cluster.nodes;
    const { inbox, options, push, task, runtime } = await startInbox({ redis: cluster.url, partitions: 1 });
    await push(chunk('t', 'one ', { append: false }));

    const slot = await from.client.cluster('KEYSLOT', '{p0}');
    const [toId, fromId] = await Promise.all([to, from].map(({ client }) => client.cluster('MYID')));
    await to.client.cluster('SETSLOT', slot, 'IMPORTING', fromId);
    await from.client.cluster('SETSLOT', slot, 'MIGRATING', toId);
    // Never "there is no such task", which a worker would act on.
    await expect(task('t')).rejects.toMatchObject({ code: 'redis_unavailable' });
    const { db } = runtime.store;
    const write = db.write(db.partitions[0], [['SET', `${db.partitions[0].base}x`, 1]]);
    await expect(write).rejects.toMatchObject({ code: 'redis_unavailable' });

    await until(async () => {
      const keys = await from.client.cluster('GETKEYSINSLOT', slot, 1000);
      if (keys.length > 0) await from.client.call('MIGRATE', '127.0.0.1', to.port, '', 0, 5000, 'KEYS', keys);
      return keys.length === 0;
    });
    for (const { client } of [to, from]) await client.cluster('SETSLOT', slot, 'NODE', toId);

    await push(chunk('t', 'two'));
    expect(textsOf(await inbox.tasks.get({ agent: 'a', taskId: 't' }))).toEqual({ out: 'one two' });
    expect(await to.client.keys(`${options.keyPrefix}:*:head:*`)).toHaveLength(1);
  });
});

describe('sentinels, with TLS and passwords', () => {
  test('carry a conversation through a failover', async () => {
    const security = secured();
    const group = await startSentinels(security);
    const conversation = await beginConversation(optionsFor(group, security));
    await expectToOutlive(conversation, { fail: group.killPrimary, recover: group.failOver });
  });

  test('are asked in turn when the first one hangs', async () => {
    const group = await startSentinels();
    group.sentinels[0].signal('SIGSTOP');
    const { push } = await startInbox({ redis: group.url });
    expect(await push(status('t', 'working'))).toMatchObject({ verdict: 'applied' });
  });
});

describe('a wrong setting', () => {
  const CA = /^REDIS_CA_FILE must hold the authority that signed/;
  const CREDENTIALS = /^REDIS_URL must hold the credentials that Redis expects: (WRONGPASS|NOAUTH)/;

  const serversOf = {
    'a single server': [
      startServer,
      ({ url }) => [
        [{ redis: url.replace('://', '+cluster://') }, /^REDIS_URL leads to a single server/],
        [{ redis: `${url}/99` }, /^REDIS_URL must name a database that Redis has/],
      ],
    ],
    'a cluster': [
      startCluster,
      ({ nodes }) => [[{ redis: nodes[0].url }, /^REDIS_URL leads to a node of a cluster.*rediss\+cluster:/]],
    ],
    sentinels: [
      startSentinels,
      ({ url, sentinels }) => [
        [{ redisSentinelPassword: 'wrong-p@ss' }, /^REDIS_SENTINEL_PASSWORD must be the password/],
        [{ redis: `${url}-other` }, /^REDIS_URL must end in the name of a master/],
        [
          { redis: `rediss://:${SENTINEL_PASSWORD}@${sentinels[0].address}` },
          /^REDIS_URL leads to a sentinel/,
        ],
      ],
    ],
  };

  test.each(Object.keys(serversOf))('for %s is named, and no secret is', async (kind) => {
    const [start, ownMistakes] = serversOf[kind];
    const security = secured();
    const server = await start(security);
    const right = await freshOptions(optionsFor(server, security));
    const mistakes = [
      [{ redis: server.url.replace('redis-p', 'wrong-p') }, CREDENTIALS],
      [{ redis: server.url.replace(/:[^/]+@/, '') }, CREDENTIALS],
      [{ redisCaFile: makeCertificates().ca }, CA],
      [{ redisCaFile: undefined }, CA],
      [{ redisCaFile: `${ROOT}LICENSE` }, /^REDIS_CA_FILE must be a readable PEM file.*holds no certificate/],
      [{ redisCaFile: `${ROOT}absent.pem` }, /^REDIS_CA_FILE must be a readable PEM file.*ENOENT/],
      [{ redis: server.url.replaceAll('127.0.0.1', 'localhost') }, /^REDIS_URL must name a host that/],
      ...ownMistakes(server),
    ];
    for (const [mistake, message] of mistakes) {
      const error = await connect({ ...right, ...mistake }).catch((thrown) => thrown);
      expect(error).toMatchObject({ code: 'invalid_setting', message: expect.stringMatching(message) });
      expect(error.message).not.toMatch(/p(@|%40)ss/);
    }

    // This one looks like an outage, so the inbox keeps trying.
    const plain = await connect({ ...right, redis: server.url.replace('rediss', 'redis') });
    await expect(plain.agents.list()).rejects.toThrow('if it expects TLS, REDIS_URL must start with rediss');
    expect(await (await connect(right)).agents.list()).toMatchObject({ items: [] });
  });

  test('stops the service, with that message alone', async () => {
    const { url } = await startServer(secured());
    const { code, stdout, stderr } = await cli(['serve'], { env: { REDIS_URL: url, PORT: '0' } });
    expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(CA) });
  });
});

test('a second error from a TLS socket does not end the process', async () => {
  const security = secured();
  const { runtime } = await startInbox(optionsFor(await startServer(security), security));
  const socket = runtime.store.db.connection.client.stream;
  defer(() => socket.destroy());
  expect(Object.getOwnPropertyNames(AbstractConnector.prototype)).not.toContain('stream');
  socket.emit('error', new Error('first'));
  expect(() => socket.emit('error', new Error('second'))).not.toThrow();
});

test('a cluster that announces IP addresses under a certificate for its host name can be used', async () => {
  const tls = makeCertificates('localhost');
  const { url } = await startCluster({ tls });
  const { push } = await startInbox({ redis: url.replaceAll('127.0.0.1', 'localhost'), redisCaFile: tls.ca });
  expect((await push(status('t', 'completed'))).verdict).toBe('applied');
});
