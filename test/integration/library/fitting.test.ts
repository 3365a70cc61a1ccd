import { hash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { startAgent } from '../../support/agents.js';
import { record, serve } from '../../support/http.js';
import { all, connect, post, startInbox, withAgent } from '../../support/inbox.js';
import { chunk, status, typesOf } from '../../support/pushes.js';
import { httpAnswer, standIn, task03 } from '../../support/stand-in.js';
import { eventually, fromAsync, until } from '../../support/until.js';
import { dripping, joiner, WORDS } from '../../support/words.js';
import express from 'express';
import request from 'supertest';

const ref = (taskId) => ({ agent: 'a', taskId });

test("a webhook's data, labels and deadline are on its task from the first event, and a later push undoes no change", async () => {
  const { inbox, push, task, events, api } = await startInbox();
  const got = [];
  await inbox.subscribe('app', { 'task.*': (event) => void got.push(event) });
  const terms = { data: { orderId: 7 }, labels: { customer: 'acme', tier: 'gold' } };
  const webhook = await inbox.webhooks.create('a', { name: 'Order 7', deadlineMs: 1, ...terms });
  expect((await inbox.webhooks.list('a')).items[0]).toMatchObject({ name: 'Order 7', ...terms });
  await push(status('t', 'working'), webhook);
  await eventually(() => expect(got).toMatchObject([{ seq: 1, ...terms }, { type: 'task.overdue' }]));

  const patch = (body) => api('patch', '/v1/agents/a/tasks/t', body);
  const { body } = await patch({
    data: null,
    labels: { tier: null, Tier: 'new' },
    deadlineMs: 3_600_000,
  }).expect(200);
  expect([body.data, body.labels, body.overdueAt]).toEqual([
    undefined,
    { customer: 'acme', Tier: 'new' },
    undefined,
  ]);
  await push(chunk('t', 'x'), webhook);
  expect(await task('t')).toMatchObject({ labels: body.labels });
  expect([(await task('t')).data, (await inbox.tasks.list({ label: 'tier:gold' })).items]).toEqual([
    undefined,
    [],
  ]);
  await patch({ deadlineMs: 1 }).expect(200);
  await until(async () => typesOf(await events('t')).filter((type) => type === 'task.overdue').length === 2);

  await patch({ labels: Object.fromEntries(Array.from({ length: 19 }, (_, index) => [index, ''])) }).expect(
    400,
    /at most 20/,
  );
  await patch({ labels: { 'a:b': 'c' } }).expect(400, /label key/);
  await api('patch', '/v1/agents/a/tasks/nothing', {}).expect(404);
});

test("new headers reach the agent at once, and end a task's block", async () => {
  const agent = await standIn({
    send: () => task03('t', 'working'),
    get: (_, { headers }) => (headers['x-key'] === 'new' ? task03('t', 'completed') : httpAnswer(401)),
  });
  const { inbox } = await withAgent(agent, { pollAfterMs: 10 });
  const sent = await inbox.send('live', 'Hi', { headers: { 'X-Key': 'old', 'x-other': 'kept' } });
  await until(async () => (await inbox.tasks.list({ blocked: true })).items.length === 1);
  await inbox.tasks.update(sent, { headers: { 'x-key': 'new' } });
  await until(async () => (await inbox.tasks.get(sent)).confirmed);
  expect(agent.callsOf('get').at(-1).headers).toMatchObject({ 'x-key': 'new', 'x-other': 'kept' });
});

test.each([
  ['before', { isSilentAtFirst: true }],
  ['after', {}],
])('watch beside an agent-scoped webhook, %s the first chunk, doubles none', async (_, timing) => {
  const { scripts, goOn } = dripping(timing);
  const { inbox, agent, task } = await withAgent(await startAgent('1.x', { scripts }));
  const { held, handlers } = joiner();
  await inbox.subscribe('app', handlers);
  const { pushNotificationConfig } = await inbox.webhooks.create('live', { scope: 'agent' });
  const taskId = await agent.begin('drip', pushNotificationConfig);
  await until(() => task(taskId, 'live'));
  await inbox.watch({ agent: 'live', taskId });
  goOn();
  await until(() => held.at(-1) === WORDS);
  expect(held.filter((text) => !WORDS.startsWith(text))).toEqual([]);
});

test('the push config has no fields in JSON or in a spread but those that an agent needs', async () => {
  const { inbox } = await startInbox();
  await inbox.agents.set('signs', { jwt: { jwksUrl: 'http://127.0.0.1:9' } });
  const { pushNotificationConfig: config, id, url, token } = await inbox.webhooks.create('signs');
  expect(JSON.parse(JSON.stringify({ taskId: 't', ...config }))).toEqual({
    taskId: 't',
    id,
    url,
    token,
    authentication: { scheme: 'Bearer' },
  });
});

test('the router works on plain node:http, under any prefix', async () => {
  const { inbox, webhook, task } = await startInbox();
  const { url } = await serve(inbox.router());
  const path = `/inbox/webhooks/${webhook.id}`;
  await request(url)
    .get(`${path}?validationToken=%3Cb%3E`)
    .expect(200, '<b>')
    .expect('content-type', /text\/plain/);
  await request(url).get(path).expect(400);
  await request(url).get('/other').expect(404);
  await request(url).post('/webhooks/%E0%A4').expect(401);
  expect((await post({ ...webhook, url: url + path }, status('t', 'working'))).status).toBe(202);
  await until(() => task('t'));
});

test("in Express, the router leaves the application's own routes alone", async () => {
  const { inbox } = await startInbox();
  const app = express()
    .use(inbox.router())
    .post('/stripe/webhooks/:id', (_, response) => void response.send('mine'));
  await request(app).post('/stripe/webhooks/1').expect(200, 'mine');
});

test('fetch takes a web Request, with the same checks and limits', async () => {
  const { inbox, webhook, task } = await startInbox({ maxBodyBytes: 2000 });
  const init = { method: 'POST', headers: { 'x-a2a-notification-token': webhook.token }, duplex: 'half' };
  const make = (body, more = {}) =>
    new Request(`http://app/api/webhooks/${webhook.id}`, { ...init, body, ...more });
  const statusOf = async (...args) => (await inbox.fetch(make(...args))).status;
  const body = JSON.stringify(status('t', 'working'));
  const breaking = () => new ReadableStream({ pull: (controller) => controller.error(new Error('Gone')) });
  const endless = new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(1000)) });
  expect([
    await statusOf(gzipSync(body)),
    await statusOf(body, { headers: {} }),
    await statusOf(undefined),
    await statusOf(endless),
    await statusOf(breaking()),
    await statusOf(breaking(), { headers: {} }),
    await statusOf(body, { method: 'PUT' }),
  ]).toEqual([202, 401, 400, 413, 400, 401, 404]);
  await until(() => task('t'));
  expect(await (await inbox.fetch(new Request(`${webhook.url}?validationToken=abc`))).text()).toBe('abc');
  const used = make(body);
  await used.json();
  expect((await (await inbox.fetch(used)).json()).detail).toContain('body parser');
});

test('a signature that a body parser has broken is named as that, to the sender and in the log', async () => {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
  const jwks = await record((_, response) => response.write(keys));
  const { inbox, webhook, logs } = await startInbox();
  await inbox.agents.set('a', { jwt: { jwksUrl: jwks.url, audience: 'inbox' } });
  const body = JSON.stringify(status('t', 'working'), undefined, 2);
  const jwt = await new SignJWT({ aud: 'inbox', request_body_sha256: hash('sha256', body) })
    .setIssuedAt()
    .setProtectedHeader({ alg: 'ES256' })
    .sign(privateKey);
  const sendThrough = (parser) =>
    request(express().use(parser, inbox.router()))
      .post(`/webhooks/${webhook.id}`)
      .auth(jwt, { type: 'bearer' })
      .type('json')
      .send(body);
  await sendThrough(express.json()).expect(401, /body parser, such as express.json/);
  expect(logs).toContainEqual(
    expect.objectContaining({ msg: 'Rejected a push', reason: expect.stringContaining('body parser') }),
  );
  await sendThrough(express.raw({ type: '*/*' })).expect(202);
});

test("a task's stream gives every event once from the first, whenever it is opened, and ends with the task", async () => {
  const { inbox, push, webhook, api, events } = await startInbox();
  await push(status('t', 'working'));
  const streams = [];
  for (let index = 0; index < 150; index += 1) {
    await post(webhook, chunk('t', `${index} `));
    if (index % 30 === 0) streams.push(fromAsync(inbox.tasks.stream(ref('t'))));
  }
  const overHttp = api('get', '/v1/agents/a/tasks/t/stream')
    .set('last-event-id', '2')
    .then(({ text }) => text);
  await push(status('t', 'completed'));
  const stored = await events('t');
  for (const streamed of await Promise.all(streams)) expect(streamed).toEqual(stored);
  expect((await overHttp).match(/(?<=^id: )\d+/gm).map(Number)).toEqual(
    stored.slice(2).map(({ seq }) => seq),
  );

  await api('get', '/v1/agents/a/tasks/t/stream').set('last-event-id', String(stored.length)).expect(204);
  await api('get', '/v1/agents/a/tasks/t/stream')
    .set('last-event-id', 'x')
    .expect(400, /Last-Event-ID/);
  await api('get', '/v1/agents/a/tasks/nothing/stream').expect(404);
});

test("a task's stream ends on its signal, and when the inbox closes", async () => {
  const { options, push } = await startInbox();
  await push(status('t', 'working'));
  const [inbox, controller] = [await connect(options), new AbortController()];
  const open = (signal?) => inbox.tasks.stream(ref('t'), { signal })[Symbol.asyncIterator]();
  for (const [stream, end] of [
    [open(controller.signal), () => controller.abort()],
    [open(), () => inbox.close()],
  ]) {
    expect((await stream.next()).value.seq).toBe(1);
    const next = stream.next();
    await push(status('other', 'working'));
    await end();
    expect((await next).done).toBe(true);
  }
});

test("tasks are found by time, by an event's id, by an id's beginning, and after their agent is deleted", async () => {
  const { inbox, push, events, task } = await startInbox();
  for (const taskId of ['order 7', 'order 71', 'order 72']) {
    await push(status(taskId, 'working', { contextId: `talk/${taskId}` }));
    const { createdAt } = await task(taskId);
    await until(() => Date.now() > Date.parse(createdAt) + 2);
  }
  const found = async (filter) =>
    (await all((cursor) => inbox.tasks.list({ ...filter, cursor, limit: 1 }))).map(({ taskId }) =>
      taskId.slice(6),
    );
  const { createdAt } = await task('order 71');
  expect([await found({ since: createdAt }), await found({ until: new Date(createdAt) })]).toEqual([
    ['72', '71'],
    ['7'],
  ]);
  const [{ id }] = await events('order 71');
  await inbox.agents.delete('a');
  const searches = ['order 7', 'order', 'talk/order 71', 'talk/', id, 'der'];
  expect(await Promise.all(searches.map((search) => found({ search })))).toEqual([
    ['7'],
    ['72', '71', '7'],
    ['71'],
    ['72', '71', '7'],
    ['71'],
    [],
  ]);
  expect(await found({ search: 'order', state: 'completed' })).toEqual([]);
});

test('with no SDK, a traceparent passes from the API through the agent to handlers and callbacks', async () => {
  const { api, inbox, agent, push } = await withAgent(await startAgent());
  const [ours, theirs] = ['1', '2'].map((digit) => `00-${digit.repeat(32)}-${digit.repeat(16)}-01`);
  const endpoint = await record();
  await inbox.subscribers.set('hook', { url: endpoint.url, agents: ['live'] });
  const seen = { live: new Set(), a: new Set() };
  await inbox.subscribe('app', { '*': (event, { traceparent }) => void seen[event.agent].add(traceparent) });
  await api('post', '/v1/agents/live/messages', { text: 'chunks' }).set('traceparent', ours).expect(200);
  await until(() => endpoint.requests.some(({ body }) => body.includes('task.completed')));
  const { token, url } = await inbox.webhooks.create('a', { scope: 'agent' });
  for (const [taskId, traceparent] of [
    ['t', theirs],
    ['u', 'nonsense'],
  ])
    await push(status(taskId, 'completed'), { url }, { 'x-a2a-notification-token': token, traceparent });

  await eventually(() => expect(seen).toEqual({ live: new Set([ours]), a: new Set([theirs, undefined]) }));
  expect(agent.calls.find(({ body }) => body?.method === 'SendMessage').headers.traceparent).toBe(ours);
  expect(new Set(endpoint.requests.map(({ headers }) => headers.traceparent))).toEqual(new Set([ours]));
});
