import { expect, test } from '@jest/globals';
import { TIMINGS } from '../../src/scheduling/timings.js';
import { defer } from '../support/cleanup.js';
import { shorten } from '../support/clock.js';
import { cutOff } from '../support/failovers.js';
import { connect, post, startInbox, withAgent } from '../support/inbox.js';
import { status } from '../support/pushes.js';
import { dump } from '../support/redis.js';
import { quickStandIn } from '../support/stand-in.js';
import { caughtUp, makeCertificates, startServer } from '../support/topologies.js';
import { eventually, until } from '../support/until.js';

async function addReplica(primary, options = {}) {
  const replica = await startServer(options, `replicaof 127.0.0.1 ${primary.port}`);
  await caughtUp(primary, replica);
  return replica;
}

async function replicated(options = {}) {
  const primary = await startServer(options);
  return { primary, replica: await addReplica(primary, options) };
}

function freeze(replica) {
  replica.signal('SIGSTOP');
  // The inbox would wait for it when it stops.
  defer(() => replica.signal('SIGCONT'));
}

const answerTo = async ({ webhook }, taskId = 't') => (await post(webhook, status(taskId, 'working'))).status;

const expectReplicas = ({ api }, awaited, missing) =>
  eventually(async () => {
    const { text } = await api('get', '/metrics');
    expect(text).toContain(`a2a_inbox_redis_replicas{state="awaited"} ${awaited}\n`);
    expect(text).toContain(`a2a_inbox_redis_replicas{state="missing"} ${missing}\n`);
  });

test('a silent replica has pushes refused, then is given up with a warning, and is awaited again once back', async () => {
  const { primary, replica } = await replicated();
  const service = await startInbox({ redis: primary.url });
  expect(await answerTo(service)).toBe(202);

  replica.signal('SIGSTOP');
  expect(await post(service.webhook, status('t', 'completed'))).toMatchObject({
    status: 503,
    body: { code: 'redis_unavailable' },
  });
  // Its sender may try again, so a push that is sure to be refused is not stored.
  expect(await answerTo(service, 'refused')).toBe(503);
  await until(async () => (await answerTo(service)) === 202);
  expect(await dump(primary.client)).not.toContain('head:a:refused');
  expect(service.logs).toContainEqual(
    expect.objectContaining({ level: 'warn', msg: expect.stringContaining('replica'), missing: 1 }),
  );
  await expectReplicas(service, 0, 1);

  replica.signal('SIGCONT');
  await expectReplicas(service, 1, 0);
  freeze(replica);
  expect(await answerTo(service)).toBe(503);
});

test('each replica is waited for, since any may be promoted', async () => {
  const { primary, replica } = await replicated();
  await addReplica(primary);
  const service = await startInbox({ redis: primary.url });
  expect(await answerTo(service)).toBe(202);
  await replica.client.replicaof('NO', 'ONE');
  expect(await answerTo(service)).toBe(503);
});

test('a process that starts after the promotion knows that there was a replica', async () => {
  const { primary, replica } = await replicated();
  const first = await startInbox({ redis: primary.url, roles: ['ingest'] });
  expect(await answerTo(first)).toBe(202);
  await first.stop();
  await replica.client.replicaof('NO', 'ONE');
  const second = await connect(first.options);
  const { url, token } = first.webhook;
  const headers = { 'x-a2a-notification-token': token };
  const body = JSON.stringify(status('t', 'completed'));
  expect((await second.fetch(new Request(url, { method: 'POST', headers, body }))).status).toBe(503);
});

test('no message leaves, and no queued one is accepted, before the replica has it', async () => {
  const { primary, replica } = await replicated();
  const agent = await quickStandIn();
  const { inbox, options } = await withAgent(agent, {}, { redis: primary.url });
  const app = await connect(options);
  await app.send('live', 'Hello', { messageId: 'first' });
  const reconnect = await cutOff(primary, replica);

  let accepted = 0;
  const sends = [
    app.send('live', 'Hello', { messageId: 'direct' }),
    ...[1, 2].map(() => app.send('live', 'Hello', { messageId: 'queued', queue: true })),
  ].map((sending) => sending.then((request) => ((accepted += 1), request)));
  await until(async () => (await inbox.requests.get('live', 'queued')).status !== 'queued');
  // Reads go on while writes wait.
  await until(async () => (await app.requests.get('live', 'direct')).status);
  expect([accepted, agent.callsOf('send').length]).toEqual([0, 1]);

  await reconnect();
  for (const request of await Promise.all(sends))
    expect((await app.waitFor(request)).state).toBe('completed');
  expect(agent.callsOf('send')).toHaveLength(3);
});

test('a job stays in the queue until the replica has what it did', async () => {
  const { primary, replica } = await replicated();
  const service = await startInbox({ redis: primary.url, partitions: 1, roles: ['ingest'] });
  expect(await answerTo(service)).toBe(202);
  const reconnect = await cutOff(primary, replica);
  await service.inbox.startWorkers();
  await until(() => service.task('t'));
  expect(await answerTo(service, 'later')).toBe(503);
  const jobs = `${service.runtime.store.db.partitions[0].queuePrefix}:apply:active`;
  expect(await primary.client.llen(jobs)).toBe(1);
  await reconnect();
  await until(async () => (await primary.client.llen(jobs)) === 0);
});

test('an erasure and a revocation are answered only once the replica has them', async () => {
  const { primary, replica } = await replicated();
  const { inbox, push, task, webhook } = await startInbox({ redis: primary.url });
  await push(status('t', 'completed', { text: 'private' }));
  const reconnect = await cutOff(primary, replica);
  let answered = 0;
  const changes = [inbox.tasks.delete({ agent: 'a', taskId: 't' }), inbox.webhooks.delete(webhook.id)].map(
    (change) => change.then(() => (answered += 1)),
  );
  await until(async () => !(await task('t')) && (await answerTo({ webhook })) === 401);
  expect(answered).toBe(0);
  await reconnect();
  await Promise.all(changes);
  expect(await replica.client.keys('*:events:a:t')).toEqual([]);
});

test('a repeated revocation hears that the key is gone only once the replica knows that too', async () => {
  const { primary, replica } = await replicated();
  const { inbox } = await startInbox({ redis: primary.url });
  const { id } = await inbox.keys.create({ name: 'leaked', can: ['read'] });
  const reconnect = await cutOff(primary, replica);
  const first = inbox.keys.delete(id);
  const isGone = async () => (await inbox.keys.list()).items.length === 0;
  await until(isGone);
  let answer;
  const second = inbox.keys.delete(id).catch(({ code }) => (answer = code));
  // These reads are behind the second revocation's, on the same connection.
  expect([await isGone(), await isGone(), answer]).toEqual([true, true, undefined]);
  await reconnect();
  await Promise.all([first, second]);
  expect(answer).toBe('not_found');
});

test('a user without INFO waits too, over TLS and in another database', async () => {
  const tls = makeCertificates();
  const { primary, replica } = await replicated({ tls });
  await primary.client.acl('SETUSER', 'inbox', 'on', '>pw', '~*', '&*', '+@all', '-@dangerous');
  const service = await startInbox({ redis: `rediss://inbox:pw@${primary.address}/3`, redisCaFile: tls.ca });
  expect(await answerTo(service)).toBe(202);
  expect(await primary.client.dbsize()).toBe(0);
  freeze(replica);
  expect(await answerTo(service)).toBe(503);
});

test('a user without WAIT is warned, and goes on', async () => {
  const { primary } = await replicated();
  await primary.client.acl('SETUSER', 'inbox', 'on', '>pw', '~*', '&*', '+@all', '-wait');
  const service = await startInbox({ redis: `redis://inbox:pw@${primary.address}` });
  await until(() => service.logs.some(({ level, error }) => level === 'warn' && /NOPERM.*wait/.test(error)));
  expect(await answerTo(service)).toBe(202);
});

test.each([
  ['without a replica', async () => ({ primary: await startServer() }), {}],
  ['with a wait of 0', replicated, { replicaWaitMs: 0 }],
])('%s, nothing waits and nothing more is written', async (_, start, options) => {
  const { primary } = await start();
  const { inbox, push } = await withAgent(await quickStandIn(), {}, { redis: primary.url, ...options });
  await push(status('t', 'working'));
  await inbox.waitFor(await inbox.send('live', 'Hello', { queue: true }));
  expect(await primary.client.info('commandstats')).not.toContain('cmdstat_wait');
  expect(await primary.client.keys('*:replicas')).toEqual([]);
});

test('a replay is started and answered although the connection broke while its events were counted', async () => {
  const { primary } = await replicated();
  const { inbox, runtime, push } = await startInbox({ redis: primary.url });
  const seen = [];
  await inbox.subscribe('app', { '*': ({ taskId }) => seen.push(taskId) });
  await push(status('t', 'failed'));
  await until(async () => seen.length === 1 && (await inbox.subscribers.get('app')).backlog === 0);

  const { subscribers, db } = runtime.store;
  const get = subscribers.get.bind(subscribers);
  subscribers.get = async (name) => {
    subscribers.get = get;
    const subscriber = await get(name);
    const { client } = db.connection;
    const isBack = new Promise((resolve) => client.once('ready', resolve));
    await primary.client.client('KILL', 'ID', await client.client('ID'));
    await isBack;
    return subscriber;
  };
  expect(await inbox.subscribers.replay('app', { since: '2020-01-01' })).toEqual({ replayed: 1 });
  await until(async () => seen.length > 1 && !(await inbox.subscribers.get('app')).replays);
  expect(seen).toEqual(['t', 't']);
});

test.each([
  ['has just counted its replicas', (replicas) => replicas.count()],
  ['has an old count, as after a freeze', () => shorten(TIMINGS.redis, 'replicasFreshMs', 0)],
])(
  'a promoted replica holds handlers back until a failover would have shown, if the process %s',
  async (_, setCount) => {
    const { primary, replica } = await replicated();
    const { inbox, runtime, push, logs } = await startInbox({ redis: primary.url, partitions: 1 });
    const isGivenUp = () => logs.some(({ msg }) => msg.includes('A replica of Redis does not answer'));
    const seen = [];
    let finish;
    const finished = new Promise((resolve) => (finish = resolve));
    const handlers = { '*': ({ taskId, seq }) => (seen.push([taskId, seq, isGivenUp()]), finished) };
    await inbox.subscribe('app', handlers, { concurrency: 1 });
    await push(status('begun', 'working'));
    await until(() => seen.length === 1);
    await push(status('begun', 'failed'));
    await push(status('waiting', 'working'));

    await replica.client.replicaof('NO', 'ONE');
    await until(async () => (await primary.client.info('replication')).includes('connected_slaves:0'));
    await setCount(runtime.store.db.replicas);
    finish();
    await until(() => seen.length === 3);
    expect(seen.toSorted((a, b) => String(a).localeCompare(String(b)))).toEqual([
      ['begun', 1, false],
      ['begun', 2, true],
      ['waiting', 1, true],
    ]);
  },
);
