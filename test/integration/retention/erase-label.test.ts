import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { brotliDecompressSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import { startAgent } from '../../support/agents.js';
import { freePort } from '../../support/http.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { artifact, said } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { quickStandIn, standIn, task03 } from '../../support/stand-in.js';
import { folderArchive, startPacker } from '../../support/storage.js';
import { eventually, until } from '../../support/until.js';

test("after erasing by label, no key and no archived object holds that customer's content, and all others' stays", async () => {
  const [redis, archive, agent] = [await startRedis(), folderArchive(), await startAgent()];
  const { inbox, push, pack, api } = await startPacker({ ...archive.options, redis: redis.url });
  await inbox.agents.set('live', { url: agent.url });
  await inbox.agents.set('gone', { url: `http://127.0.0.1:${await freePort()}` });
  const fail = ({ data, type }) =>
    /^(message|request)|input/.test(type) && Promise.reject(new Error(`Cannot store ${data}`));
  await inbox.subscribe('dies', { '*': fail }, { retry: { attempts: 1 } });
  await inbox.queue.hold();

  for (const customer of ['GLOBEX', 'ACME']) {
    const terms = { data: customer, labels: { customer } };
    const ended = await inbox.send('live', `echo ${customer}`, { ...terms, headers: { key: customer } });
    await inbox.waitFor(ended);
    await pack(ended.taskId, 'live');
    await inbox.waitFor(await inbox.send('live', `ask ${customer}`, terms));
    await inbox.send('live', 'direct', terms);
    await inbox.send('live', customer, { ...terms, queue: true });
    await inbox.send('gone', customer, terms).catch(() => {});
    const webhook = await inbox.webhooks.create('a', { scope: 'agent', ...terms });
    await push(artifact(`open-${customer.length}`, customer), webhook);
    await push({ message: { ...said(customer, `m${customer.length}`), contextId: 'shared' } }, webhook);
  }
  await eventually(async () =>
    expect(await inbox.overview()).toMatchObject({ backlog: 0, deadLetters: 8, queue: { jobs: 0 } }),
  );
  const everything = async () =>
    (await dump(redis.client)) +
    archive
      .objects()
      .map((path) => brotliDecompressSync(readFileSync(path)))
      .join();
  expect([archive.objects().length, await everything()]).toEqual([2, expect.stringContaining('echo ACME')]);

  await api('delete', '/v1/tasks').expect(400, /label/);
  await api('delete', '/v1/tasks?label=').expect(400, /label/);
  await api('delete', '/v1/tasks?label=customer:ACME').expect(200, { erased: 7 });
  await eventually(async () => expect(await everything()).not.toContain('ACME'));
  expect((await inbox.audit.list()).items[0].target).toBe(`customer:${hash('sha256', 'ACME')}`);
  expect(await inbox.counts({ label: 'customer:GLOBEX' })).toMatchObject({
    tasks: { open: 2, completed: 1 },
    requests: { queued: 1, failed: 1 },
  });
  expect((await inbox.contexts.get({ agent: 'a', contextId: 'shared' })).messages).toMatchObject([
    { parts: [{ text: 'GLOBEX' }] },
  ]);
  expect([archive.objects().length, (await inbox.overview()).deadLetters]).toEqual([1, 4]);
});

test('a request that is on its way cannot be erased yet, and the caller is told to come again', async () => {
  let answer;
  const agent = await quickStandIn({ send: () => new Promise((resolve) => (answer = resolve)) });
  const { inbox } = await withAgent(agent);
  const sending = inbox.send('live', 'Hi', { labels: { customer: 'acme' } });
  await until(() => answer);
  const erase = () => inbox.tasks.deleteMany({ label: 'customer:acme' });
  await expect(erase()).rejects.toMatchObject({
    code: 'request_conflict',
    message: expect.stringContaining('again'),
  });
  answer(task03('t', 'completed'));
  await inbox.waitFor(await sending);
  expect(await erase()).toEqual({ erased: 1 });
});

test("erasing a request with no task takes its prompt, its data and the agent's direct answer", async () => {
  const redis = await startRedis();
  const { inbox } = await withAgent(await startAgent(), {}, { redis: redis.url });
  const { messageId, contextId } = await inbox.send('live', 'direct', { data: 'PRIVATE' });
  await until(() => inbox.contexts.get({ agent: 'live', contextId }));
  await inbox.requests.delete('live', messageId);
  await eventually(async () => expect(await dump(redis.client)).not.toMatch(/PRIVATE|No task needed|direct/));
});

test('erasing by label takes a request whose direct answer named a task that never came', async () => {
  const redis = await startRedis();
  const answer = {
    kind: 'message',
    messageId: 'm',
    taskId: 'never',
    role: 'agent',
    parts: [{ kind: 'text', text: 'PRIVATE' }],
  };
  const { inbox } = await withAgent(await standIn({ send: () => answer }), {}, { redis: redis.url });
  await inbox.send('live', 'PRIVATE', { labels: { customer: 'PRIVATE' } });
  await eventually(async () =>
    expect(await inbox.tasks.deleteMany({ label: 'customer:PRIVATE' })).toEqual({ erased: 1 }),
  );
  await eventually(async () => expect(await dump(redis.client)).not.toContain('PRIVATE'));
});

const message = (text, id) => ({ message: { ...said(text, id), contextId: 'shared' } });
const CONTENTS = [
  { name: 'a task', body: artifact('t', 'PRIVATE') },
  { name: 'a message', body: message('PRIVATE', 'm') },
  { name: "a message beside another's", body: message('PRIVATE', 'm'), other: message('Hi', 'other') },
];

test.each(CONTENTS.flatMap((content) => ['before', 'after'].map((when) => ({ ...content, when }))))(
  'no error quotes $name whose handler fails $when it is erased',
  async ({ body, other, when }) => {
    const redis = await startRedis();
    const { inbox, push } = await startInbox({ redis: redis.url });
    const rejects = [];
    const handle = ({ labels }) => labels?.customer && new Promise((_, reject) => rejects.push(reject));
    await inbox.subscribe('dies', { '*': handle }, { retry: { attempts: 1 } });
    await inbox.subscribe('retries', { '*': handle }, { retry: { delayMs: 3_600_000 } });
    if (other) await push(other);
    await push(body, await inbox.webhooks.create('a', { scope: 'agent', labels: { customer: 'acme' } }));
    await until(() => rejects.length === 2);
    const fail = async () => {
      for (const reject of rejects) reject(new Error('Cannot store PRIVATE'));
      await until(async () =>
        (await inbox.subscribers.list()).items.every(({ health }) => health === 'failing'),
      );
    };

    if (when === 'before') await fail();
    await inbox.tasks.deleteMany({ label: 'customer:acme' });
    if (when === 'after') await fail();

    await eventually(async () => {
      expect((await inbox.overview()).deadLetters).toBe(0);
      expect(await dump(redis.client)).not.toContain('PRIVATE');
    });
  },
);
