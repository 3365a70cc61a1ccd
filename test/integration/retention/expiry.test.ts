import { describe, expect, test } from '@jest/globals';
import { requestExpiry, taskExpiry } from '../../../src/retention/expire.js';
import { packing } from '../../../src/retention/pack.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { said, snapshot, status } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { quickStandIn, rpcError } from '../../support/stand-in.js';
import { runDue, startPacker } from '../../support/storage.js';
import { eventually, inLanes, until } from '../../support/until.js';

const fail = (error) => {
  throw error;
};
const message = (text) => ({ message: { ...said(text, text), contextId: 'c' } });
const textsIn = async (inbox) =>
  (await inbox.contexts.get({ agent: 'a', contextId: 'c' }))?.messages.map(({ parts }) => parts[0].text);

/** A time that is later than all so far, and earlier than all to come. */
async function mark({ store }) {
  const time = Math.max(store.db.now(), Date.now()) + 5;
  await until(() => Math.min(store.db.now(), Date.now()) > time + 5);
  return time;
}

/** One run of retention, for all that is older than `cutoff`. */
async function expireUpTo(runtime, cutoff) {
  // The work reads the time for each member, and the cutoff must not move meanwhile.
  const { db } = runtime.store;
  const now = db.now();
  const stopped = new Proxy(db, {
    get: (_db, name) => (name === 'now' ? () => now : (db[name]?.bind?.(db) ?? db[name])),
  });
  const frozen = {
    ...runtime,
    store: { ...runtime.store, db: stopped },
    settings: { retentionMs: now - cutoff },
  };
  for (const expiry of [taskExpiry, requestExpiry]) await runDue(frozen, expiry(frozen), fail);
}

/** Runs `work` once, just before the first script or write that `when` picks. */
function before({ store: { db } }, when, work) {
  const { script } = db;
  db.script = async (name, keys, args, ...rest) => {
    if (when(name, args.pack().toString('latin1'))) {
      db.script = script;
      await work();
    }
    return script.call(db, name, keys, args, ...rest);
  };
}
const removesRecord = (name, args) => name === 'remove' && args.includes('expire');
const deletesKey = (name, args) => name === 'write' && /HDEL.*:access/s.test(args);

describe('messages that have no task', () => {
  test('expire while their context goes on', async () => {
    const { inbox, push } = await startInbox({ retentionDays: 1 / 86_400 });
    let count = 0;
    await until(async () => {
      await push(message(`m${count++}`));
      return !(await textsIn(inbox)).includes('m0');
    });
    expect(await textsIn(inbox)).toContain(`m${count - 1}`);
    await until(async () => (await textsIn(inbox)) === undefined);
  });

  test('each go by their own age, with their data, labels and dedupe keys', async () => {
    const redis = await startRedis();
    const { inbox, runtime, options, push } = await startInbox({ redis: redis.url, partitions: 1 });
    const cutoffs = [];
    for (const name of ['FIRST', 'SECOND', 'THIRD']) {
      const webhook = await inbox.webhooks.create('a', { scope: 'agent', data: name, labels: { name } });
      await push(message(name), webhook);
      await inbox.webhooks.delete(webhook.id);
      cutoffs.push(await mark(runtime));
    }
    await expireUpTo(runtime, cutoffs[0]);
    expect(await textsIn(inbox)).toEqual(['SECOND', 'THIRD']);
    await expireUpTo(runtime, cutoffs[1]);
    expect(await textsIn(inbox)).toEqual(['THIRD']);
    expect(await dump(redis.client)).not.toMatch(/FIRST|SECOND/);
    expect(await redis.client.scard(`${options.keyPrefix}:{p0}:seen:a:c:context`)).toBe(2);

    await expireUpTo(runtime, cutoffs[2]);
    expect([await redis.client.keys('*:context'), (await inbox.overview()).storage.liveBytes]).toEqual([
      [],
      0,
    ]);
  });

  test('stay while they are owed or are dead letters, and keep no other', async () => {
    const { inbox, runtime, push } = await startInbox();
    const got = [];
    const handle = ({ message }) =>
      message.messageId === 'dead' ? Promise.reject(new Error('no')) : got.push(message.messageId);
    await inbox.subscribe('app', { 'message.received': handle }, { retry: { attempts: 1 } });
    for (const text of ['dead', 'done']) await push(message(text));
    await until(async () => got.length === 1 && (await inbox.overview()).backlog === 0);
    await inbox.subscribers.pause('app');
    await push(message('owed'));

    await expireUpTo(runtime, await mark(runtime));
    expect(await textsIn(inbox)).toEqual(['dead', 'owed']);
    await inbox.subscribers.resume('app');
    await eventually(() => expect(got).toEqual(['done', 'owed']));
  });
});

describe('the removal of an expired task', () => {
  async function endedTask() {
    const redis = await startRedis();
    const service = await withAgent(await quickStandIn({ push: true }), {}, { redis: redis.url });
    const { inbox, runtime } = service;
    const sent = await inbox.send('live', 'PRIVATE', { messageId: 'm', headers: { 'x-key': 'key' } });
    await inbox.waitFor(sent);
    const belongings = async () => [
      (await runtime.store.requests.all()).length,
      (await inbox.webhooks.list('live')).items.length,
      (await runtime.store.access.all()).length,
    ];
    expect(await belongings()).toEqual([1, 1, 1]);
    return { ...service, redis, sent, belongings };
  }

  test('leaves its webhook, requests and key if the task turns out to stay', async () => {
    const { inbox, runtime, sent, belongings } = await endedTask();
    before(runtime, removesRecord, () => inbox.tasks.update(sent, { data: 'changed' }));
    await expireUpTo(runtime, await mark(runtime));
    expect([(await inbox.tasks.get(sent)).data, await belongings()]).toEqual(['changed', [1, 1, 1]]);
  });

  test('is finished by the next run, if a worker dies halfway', async () => {
    const { runtime, redis, belongings } = await endedTask();
    const cutoff = await mark(runtime);
    before(runtime, deletesKey, () => fail(new Error('died')));
    await expect(expireUpTo(runtime, cutoff)).rejects.toThrow('died');
    await expireUpTo(runtime, cutoff);
    expect([await belongings(), await redis.client.keys('*:retained')]).toEqual([[0, 0, 0], []]);
    expect(await dump(redis.client)).not.toContain('PRIVATE');
  });

  test.each([
    ['record', removesRecord],
    ['requests', deletesKey],
  ])('by a worker that stalls before the %s spares a later task with the same ids', async (_, when) => {
    const { inbox, runtime, sent, belongings } = await endedTask();
    const cutoff = await mark(runtime);
    before(runtime, when, async () => {
      await expireUpTo(runtime, cutoff);
      await inbox.waitFor(await inbox.send('live', 'Again', { messageId: 'm', headers: { 'x-key': 'new' } }));
    });
    await expireUpTo(runtime, cutoff);
    expect([(await inbox.tasks.get(sent)).prompt, await belongings()]).toEqual(['Again', [1, 1, 1]]);
  });
});

test('a failed request that is sent again just as it expires stays', async () => {
  const agent = await quickStandIn();
  const { send } = agent;
  const { inbox, runtime } = await withAgent(agent);
  const sendOnce = () => inbox.send('live', 'Hi', { messageId: 'm', headers: { 'x-key': 'key' } });
  agent.send = () => rpcError(-32_602, 'Not now');
  await expect(sendOnce()).rejects.toMatchObject({ request: { status: 'failed' } });
  agent.send = send;
  before(runtime, deletesKey, sendOnce);
  await expireUpTo(runtime, await mark(runtime));
  await sendOnce();
  expect(agent.callsOf('send')).toHaveLength(2);
});

test('workers that pack and expire the same tasks at once leave every record and count right', async () => {
  const { inbox, runtime, push, readAll, isPacked } = await startPacker();
  const ids = await inLanes(20, async (index) => {
    await push(snapshot(`t${index}`, 'completed', { artifacts: { out: [`text ${index}`] } }));
    return `t${index}`;
  });
  await push(status('open', 'working'));
  const [records, cutoff] = [await Promise.all(ids.map(readAll)), await mark(runtime)];
  const fourTimes = (run) => Promise.all([run(), run(), run(), run()]);

  await until(async () => {
    await fourTimes(() => runDue(runtime, packing({ ...runtime, settings: { packAfterMs: 0 } }), fail));
    return (await Promise.all(ids.map(isPacked))).every(Boolean);
  });
  expect(await Promise.all(ids.map(readAll))).toEqual(records);
  const { liveBytes } = (await inbox.overview()).storage;

  await fourTimes(() => expireUpTo(runtime, cutoff));
  expect((await inbox.tasks.list()).items).toMatchObject([{ taskId: 'open' }]);
  expect((await inbox.overview()).storage).toMatchObject({ liveBytes, packedBytes: 0 });
  expect(liveBytes).toBeGreaterThan(0);
});
