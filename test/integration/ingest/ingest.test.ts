import { createHmac } from 'node:crypto';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from '@jest/globals';
import express from 'express';
import request from 'supertest';
import { serve } from '../../support/http.js';
import { all, connect, freshOptions, post, startInbox } from '../../support/inbox.js';
import { artifact, chunk, said, status, textsOf } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { eventually, until } from '../../support/until.js';

const done = status('t', 'completed');

describe('tokens', () => {
  test('one is taken from any of three headers, and a wrong one from none', async () => {
    const { webhook } = await startInbox();
    const statusWith = async (headers) => (await post(webhook, done, headers)).status;
    for (const [token, expected] of [
      [webhook.token, 202],
      ['wrong', 401],
      [`${webhook.token.slice(0, -1)}!`, 401],
      [webhook.token, 202],
    ]) {
      expect(await statusWith({ 'X-A2A-Notification-Token': token })).toBe(expected);
      expect(await statusWith({ 'A2A-Notification-Token': token })).toBe(expected);
      expect(await statusWith({ Authorization: `bearer ${token}` })).toBe(expected);
    }
    expect(await statusWith({})).toBe(401);
    expect(
      await statusWith({ 'A2A-Notification-Token': 'wrong', Authorization: `Bearer ${webhook.token}` }),
    ).toBe(401);
  });

  test('an unknown webhook reads like a wrong token, and credentials come before the body', async () => {
    const { webhook, url } = await startInbox({ maxBodyBytes: 10 });
    const wrongToken = await post({ ...webhook, token: 'wrong' }, '{ too long, and not JSON');
    const unknown = await post({ url: `${url}/webhooks/wh_${'0'.repeat(24)}`, token: webhook.token }, done);
    expect([wrongToken.status, unknown.body]).toEqual([401, wrongToken.body]);
  });

  test('rotation keeps the old token for an overlap, and revocation reaches other processes', async () => {
    const { webhook, options } = await startInbox();
    const elsewhere = await connect(options);
    const statusOf = async (hook) => (await post(hook, done)).status;
    expect(await statusOf(webhook)).toBe(202);

    const second = await elsewhere.webhooks.rotate(webhook.id);
    await until(async () => (await statusOf(second)) === 202);
    expect(await statusOf(webhook)).toBe(202);
    const third = await elsewhere.webhooks.rotate(webhook.id, { overlapMs: 0 });
    await eventually(async () =>
      expect(await Promise.all([webhook, second, third].map(statusOf))).toEqual([401, 401, 202]),
    );
    await elsewhere.webhooks.delete(webhook.id);
    await eventually(async () => expect(await statusOf(third)).toBe(401));
  });

  test('deleting an agent revokes its webhooks for good', async () => {
    const { inbox, webhook } = await startInbox();
    await inbox.agents.delete('a');
    await inbox.agents.set('a');
    expect((await post(webhook, done)).status).toBe(401);
  });

  test('no secret is in Redis or in the log', async () => {
    const redis = await startRedis();
    const { inbox, webhook, push, logs } = await startInbox({ redis: redis.url });
    await inbox.agents.set('b', {
      url: 'http://127.0.0.1:9',
      headers: { authorization: 'Bearer agent-secret' },
    });
    const { secret } = await inbox.subscribers.set('hook', { url: 'http://127.0.0.1:9' });
    await post({ ...webhook, token: 'guessed-secret' }, done);
    await push(done);
    await until(async () => (await inbox.notifications.list({ verdict: 'rejected' })).items.length);

    const everything = (await dump(redis.client)) + JSON.stringify([logs, await inbox.agents.get('b')]);
    expect(everything).toContain(webhook.id);
    for (const hidden of [webhook.token, 'agent-secret', 'guessed-secret', secret.slice(6)])
      expect(everything).not.toContain(hidden);
    expect(logs).toContainEqual(
      expect.objectContaining({ msg: 'task.completed', agent: 'a', taskId: 't', contextId: 'ctx' }),
    );
  });

  test("the application's own verify runs on top, over the raw bytes", async () => {
    const sign = (body) => createHmac('sha256', 'key').update(body).digest('hex');
    const { webhook } = await startInbox({
      verify: ({ headers, body }) => JSON.parse(headers['x-signature']) === sign(body),
    });
    const body = `${JSON.stringify(done)}  `;
    const statusWith = async (token, signature) =>
      (await post(webhook, body, { 'a2a-notification-token': token, 'x-signature': signature })).status;
    expect(await statusWith(webhook.token, `"${sign(body)}"`)).toBe(202);
    expect(await statusWith(webhook.token, '"wrong"')).toBe(401);
    expect(await statusWith('wrong', `"${sign(body)}"`)).toBe(401);
    expect(await statusWith(webhook.token, 'makes it throw')).toBe(503);
  });
});

test('the URL challenge is echoed as plain text', async () => {
  const { webhook, url } = await startInbox();
  await request(url)
    .get(`/webhooks/${webhook.id}`)
    .query({ validationToken: '<script>1</script>' })
    .expect('content-type', /^text\/plain/)
    .expect('x-content-type-options', 'nosniff')
    .expect(200, '<script>1</script>');
  await request(url)
    .get(`/webhooks/${webhook.id}`)
    .expect(400, /validationToken/);
  await request(url).get('/webhooks/nobody?validationToken=x').expect(401);
});

describe('bodies', () => {
  test('as people and programs really send them, all read the same', async () => {
    const { webhook, push } = await startInbox();
    const json = JSON.stringify(status('t', 'working', { second: 1, text: 'Grüße 🌍' }), undefined, 2);
    const forms = [
      [json],
      [`\ufeff${json.replaceAll('\n', '\r\n')} \r\n`],
      [Buffer.from(`\ufeff${json}`, 'utf16le')],
      [json, { 'content-type': 'application/x-www-form-urlencoded' }],
      [gzipSync(json), { 'content-encoding': 'GZIP' }],
      [gzipSync(json)],
      [deflateSync(json), { 'content-encoding': 'deflate' }],
      [brotliCompressSync(json), { 'content-encoding': 'br' }],
    ];
    const verdicts = [];
    for (const [body, headers] of forms) {
      const slashed = { url: `${webhook.url}/` };
      verdicts.push(
        (await push(body, slashed, { ...headers, authorization: `Bearer ${webhook.token}` })).verdict,
      );
    }
    expect(verdicts).toEqual(['applied', ...forms.slice(1).map(() => 'duplicate')]);
  });

  test('a bad one gets a problem that names the cause, is logged without its content, and makes no record', async () => {
    const { inbox, webhook } = await startInbox({ maxBodyBytes: 2000 });
    const cases = [
      ['', 400, 'is empty'],
      ['{"private": oops}', 400, 'not valid JSON'],
      [Buffer.from('{"a":"\xe9"}', 'latin1'), 400, 'not valid UTF-8'],
      [{ private: 1 }, 400, 'not an A2A notification'],
      [{ statusUpdate: { taskId: 't', status: 'private' } }, 400, 'statusUpdate.status'],
      [`${'['.repeat(101)}${']'.repeat(101)}`, 400, '100 levels'],
      [gzipSync('{}').subarray(0, 12), 400, 'not valid gzip'],
      [artifact('t', 'private'.repeat(300)), 413, '2000 bytes'],
      [gzipSync(JSON.stringify(artifact('t', 'private'.repeat(3000)))), 413, '2000 bytes'],
    ];
    for (const [body, code, cause] of cases) {
      const response = await post(webhook, body);
      expect([response.status, response.headers.get('content-type')]).toEqual([
        code,
        'application/problem+json',
      ]);
      expect(response.body.detail).toContain(cause);
    }
    await until(async () => (await inbox.agents.get('a')).stats.pushes.rejected === cases.length);
    const logged = await all((cursor) => inbox.notifications.list({ verdict: 'rejected', limit: 2, cursor }));
    expect(logged).toHaveLength(cases.length);
    expect(JSON.stringify(logged)).not.toContain('private');
    expect((await inbox.tasks.list()).items).toEqual([]);
  });

  test('the limit holds for a body with no length', async () => {
    const { webhook } = await startInbox({ maxBodyBytes: 2000 });
    const body = new Blob([JSON.stringify(artifact('t', 'x'.repeat(200_000)))]).stream();
    const response = await fetch(webhook.url, {
      method: 'POST',
      headers: { authorization: `Bearer ${webhook.token}` },
      body,
      duplex: 'half',
    });
    expect(response.status).toBe(413);
  });

  test('ids that look like keys, paths or nothing are kept whole and apart', async () => {
    const { push, api, inbox } = await startInbox();
    const ids = [
      'a:b',
      'a%003ab',
      '{p0}',
      'meta',
      '1',
      '-',
      'a/b?c#1',
      'a b\n',
      '__proto__',
      '🌍'.repeat(256),
    ];
    for (const id of ids) await push(artifact(id, id, { artifactId: id, contextId: id }));
    for (const id of ids) {
      const { body } = await api('get', `/v1/agents/a/tasks/${encodeURIComponent(id)}`).expect(200);
      expect(body).toMatchObject({ taskId: id, artifacts: [{ artifactId: id, parts: [{ text: id }] }] });
      expect((await inbox.tasks.list({ contextId: id })).items).toEqual([body]);
    }
  });

  test.each(['Idempotency-Key', 'webhook-id'])(
    '%s tells a repeated chunk from an equal one',
    async (header) => {
      const { webhook, push, task } = await startInbox();
      await push(artifact('t', '1'));
      for (const id of ['x', 'x', 'y'])
        await push(chunk('t', '0'), webhook, { authorization: `Bearer ${webhook.token}`, [header]: id });
      expect(textsOf(await task('t'))).toEqual({ out: '100' });
    },
  );
});

test('only verified pushes spend the rate limit, and each webhook has its own', async () => {
  const { inbox, webhook } = await startInbox({ rateLimit: 1 });
  await Promise.all(Array.from({ length: 20 }, () => post({ ...webhook, token: 'wrong' }, done)));
  expect((await post(webhook, done)).status).toBe(202);
  const refused = await until(async () =>
    [await post(webhook, done)].find((response) => response.status === 429),
  );
  expect([refused.body.code, refused.headers.get('retry-after')]).toEqual(['rate_limited', '1']);
  expect((await post(await inbox.webhooks.create('a'), done)).status).toBe(202);
});

describe('scopes', () => {
  test('a task-scoped webhook binds to its first task, and any other is quarantined for inspection', async () => {
    const { inbox, push, task } = await startInbox();
    const webhook = await inbox.webhooks.create('a');
    await push(status('mine', 'working'), webhook);
    expect(await push(status('other', 'completed', { text: 'Look' }), webhook)).toMatchObject({
      verdict: 'quarantined',
    });
    expect(await push({ message: { ...said('Hi'), contextId: 'foreign' } }, webhook)).toMatchObject({
      verdict: 'quarantined',
    });
    expect(await task('other')).toBeUndefined();
    const { items } = await inbox.notifications.list({ agent: 'a', taskId: 'other' });
    expect(items).toMatchObject([{ update: { status: { message: { parts: [{ text: 'Look' }] } } } }]);
  });

  test('of webhooks that race for one task, one gets it', async () => {
    const { inbox, push } = await startInbox();
    const webhooks = await Promise.all([1, 2, 3, 4].map(() => inbox.webhooks.create('a')));
    const entries = await Promise.all(
      webhooks.map((webhook, second) => push(status('t', 'working', { second }), webhook)),
    );
    expect(entries.map(({ verdict }) => verdict).sort()).toEqual([
      'applied',
      'quarantined',
      'quarantined',
      'quarantined',
    ]);
  });

  test('two agents may have a task of the same id', async () => {
    const { inbox, push, task } = await startInbox();
    await inbox.agents.set('b');
    await push(status('1', 'completed'));
    await push(status('1', 'failed'), await inbox.webhooks.create('b'));
    expect([(await task('1', 'a')).state, (await task('1', 'b')).state]).toEqual(['completed', 'failed']);
  });
});

test("the router works under a path in an application's own app, even behind its JSON parser", async () => {
  const app = express().use(express.json());
  const { url } = await serve(app);
  const inbox = await connect(await freshOptions({ publicUrl: `${url}/inbox/` }));
  app.use('/inbox', inbox.router()).get('/inbox/own', (_, response) => response.send('mine'));
  await inbox.startWorkers();
  await inbox.agents.set('a');
  const webhook = await inbox.webhooks.create('a');

  await post(webhook, done, { authorization: `Bearer ${webhook.token}`, 'content-type': 'application/json' });
  expect((await until(() => inbox.tasks.get({ agent: 'a', taskId: 't' }))).state).toBe('completed');
  await request(url).get('/inbox/own').expect(200, 'mine');
});
