// The dataset was written by format 1 and never changes: every later version must open it whole.
// Its token and secrets were made for it, and protect nothing.
import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { headersOf } from '../../../src/agents/credentials.js';
import { createInbox } from '../../../src/index.js';
import { taskSubject } from '../../../src/tasks/arrival.js';
import { connect, startInbox } from '../../support/inbox.js';
import { asListed } from '../../support/listed.js';
import { artifact, status, textsOf, typesOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { until } from '../../support/until.js';

const dataset = JSON.parse(readFileSync(new URL('../../fixtures/format-1.json', import.meta.url), 'utf8'));

async function load() {
  const redis = await startRedis();
  for (const command of dataset.commands) await redis.client.call(...command);
  return redis;
}

const open = async () => startInbox({ redis: (await load()).url, keyPrefix: 'a2a', retentionDays: 36_500 });

test('records, events, requests, indexes, dead letters and secrets read as they did', async () => {
  const { inbox, runtime } = await open();
  const { task, events, requests, deadLetters } = dataset.expected;
  expect(await inbox.tasks.get(task)).toMatchObject(task);
  expect((await inbox.tasks.events(task)).items).toMatchObject(asListed(events));
  expect((await inbox.tasks.requests(task)).items).toMatchObject(requests);
  expect(await inbox.requests.get('live', requests[0].rpcId)).toMatchObject({ messageId: 'first' });
  expect((await inbox.tasks.list({ label: 'batch:q1', state: 'completed' })).items).toMatchObject([task]);
  expect((await inbox.deadLetters.list()).items).toMatchObject(deadLetters);
  expect((await inbox.subscribers.set('hook', { url: 'http://127.0.0.1:9' })).secret).toBe(
    dataset.signingSecret,
  );
  expect(headersOf(runtime, await runtime.store.agents.get('live'))).toEqual({ 'x-api-key': 'fixture-key' });

  await inbox.agents.set('live', { url: 'http://127.0.0.1:9' });
  const repeat = { messageId: 'first', labels: { batch: 'q1' } };
  expect((await inbox.send('live', 'ask', repeat)).taskId).toBe(task.taskId);
});

test('a task that had ended is packed, and reads the same', async () => {
  const options = { redis: (await load()).url, keyPrefix: 'a2a', retentionDays: 36_500, packAfterMs: 0 };
  const { inbox, runtime } = await startInbox(options);
  const { task, events } = dataset.expected;
  for (const { name } of (await inbox.subscribers.list()).items) await inbox.subscribers.delete(name);
  await until(
    async () => (await runtime.store.subjects.read(taskSubject(task.agent, task.taskId))).place === 'packed',
  );
  expect(await inbox.tasks.get(task)).toMatchObject(task);
  expect((await inbox.tasks.events(task)).items).toMatchObject(asListed(events));
});

test('queued jobs, dedupe keys, tombstones, tokens and owed events carry on', async () => {
  const { inbox, url, push, task } = await open();
  const webhook = { url: `${url}/webhooks/${dataset.webhook.id}`, token: dataset.webhook.token };
  const bodies = [
    artifact('open:1', '1'),
    status('erased', 'completed'),
    status('open:1', 'completed', { second: 2 }),
    status('open:1', 'working', { second: 1, text: 'Busy', messageId: 'm1' }),
  ];
  const verdicts = [];
  for (const body of bodies) verdicts.push((await push(body, webhook)).verdict);
  expect(verdicts).toEqual(['duplicate', 'stale', 'applied', 'duplicate']);
  expect(textsOf(await task('open:1'))).toEqual({ out: '100' });

  const events = [];
  await inbox.subscribe('app', { 'task.*': (event) => events.push(event) });
  await until(() => events.length === 2);
  await inbox.deadLetters.replay();
  await until(() => events.length === 3);
  expect(typesOf(events)).toEqual(['task.working', 'task.completed', 'task.failed']);
  expect(events[2].id).toBe(dataset.expected.deadLetters[0].event.id);
});

test("the upgrade waits for the previous version's workers, but not for its ingest", async () => {
  const { url, client } = await load();
  const report = (id) =>
    client.hset(
      'a2a:{registry}:processes',
      id,
      JSON.stringify({ id, roles: [id], seenAt: new Date(Date.now() + 600_000) }),
    );
  const format = () => client.hget('a2a:{registry}:meta', 'format');
  await Promise.all([report('ingest'), report('worker')]);
  const inbox = await connect({ redis: url });
  await expect(inbox.tasks.list()).rejects.toThrow('Still running: worker');
  expect(await format()).toBe('1');
  await client.hdel('a2a:{registry}:processes', 'worker');
  await until(async () => (await format()) === '3');
});

test('data of a newer format is refused at start', async () => {
  const redis = await load();
  await redis.client.hset('a2a:{registry}:meta', 'format', 4);
  await expect(createInbox({ redis: redis.url, logLevel: 'silent' })).rejects.toMatchObject({
    code: 'unsupported_format',
    message: expect.stringMatching(/format 4.*Upgrade/),
  });
});
