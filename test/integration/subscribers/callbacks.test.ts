import { expect, test } from '@jest/globals';
import { Webhook } from 'standardwebhooks';
import { freePort, record } from '../../support/http.js';
import { SECRET, startInbox } from '../../support/inbox.js';
import { artifact, status } from '../../support/pushes.js';
import { until } from '../../support/until.js';

const eventsIn = ({ requests }) => requests.map(({ body }) => JSON.parse(body));
const firstDeadLetter = (api) => until(async () => (await api('get', '/v1/dead-letters')).body.items[0]);

test('callbacks verify with the standardwebhooks package, and follow the filter', async () => {
  const { api, push, events } = await startInbox();
  const app = await record();
  const { body } = await api('put', '/v1/subscribers/app', { url: app.url, events: ['task.*'] }).expect(200);
  await push(artifact('t', 'Grüße 🌍'));
  await push(status('t', 'completed'));
  const { headers, body: payload } = await until(() => app.requests[0]);

  const event = new Webhook(body.secret).verify(payload, headers);
  expect(event).toEqual({ ...(await events('t')).at(-1), result: { text: 'Grüße 🌍', data: [], files: [] } });
  expect(headers['webhook-id']).toBe(event.id);
  expect(() => new Webhook(body.secret).verify(`${payload} `, headers)).toThrow('No matching signature');
  expect(JSON.stringify((await api('get', '/v1/subscribers')).body)).not.toContain('whsec_');
});

test("three failures make one dead letter, the task's later events go on, and a replay has the same id", async () => {
  const { api, push } = await startInbox();
  const codes = [500, 404, 503];
  const app = await record((_, response) => (response.statusCode = codes.shift() ?? 204));
  await api('put', '/v1/subscribers/app', { url: app.url, retry: { attempts: 3, delayMs: 10 } });
  await push(status('t', 'working'));
  await push(status('t', 'completed'));
  await until(() => app.requests.length === 4);

  const { items } = (await api('get', '/v1/dead-letters?subscriber=app')).body;
  expect(items.map(({ attempts }) => attempts.map(({ error }) => error))).toEqual([
    [500, 404, 503].map((code) => `The callback answered ${code}`),
  ]);
  await api('post', '/v1/dead-letters/replay', { ids: [items[0].id] }).expect(200, { replayed: 1 });
  await until(() => app.requests.length === 5);
  const received = eventsIn(app);
  expect(received.map(({ seq }) => seq)).toEqual([1, 1, 1, 2, 1]);
  expect(received[4]).toEqual(received[0]);
  await api('get', '/v1/dead-letters').expect(200, { items: [], nextCursor: null });
});

test('a redirect is a failure, and is not followed', async () => {
  const { api, push } = await startInbox();
  const elsewhere = await record();
  const app = await record((_, response) => response.writeHead(307, { location: elsewhere.url }));
  await api('put', '/v1/subscribers/app', { url: app.url, retry: { attempts: 1 } });
  await push(status('t', 'working'));
  expect((await firstDeadLetter(api)).attempts[0].error).toContain('307');
  expect(elsewhere.requests).toEqual([]);
});

test.each([
  ['seconds', () => '7200'],
  ['a date', () => new Date(Date.now() + 7_200_000).toUTCString()],
])('Retry-After in %s sets the next attempt', async (_, header) => {
  const { api, push, logs } = await startInbox();
  const app = await record((_, response) => response.writeHead(429, { 'retry-after': header() }));
  await api('put', '/v1/subscribers/app', { url: app.url, retry: { delayMs: 1 } });
  await push(status('t', 'working'));
  const { retryInMs } = await until(() => logs.find(({ msg }) => msg === 'A subscriber failed'));
  expect(Math.round(retryInMs / 3_600_000)).toBe(2);
});

test('a subscriber that is down loses nothing, and a second PUT keeps its secret and its position', async () => {
  const { api, push, logs } = await startInbox();
  const put = async (url) => (await api('put', '/v1/subscribers/app', { url, retry: { delayMs: 20 } })).body;
  const first = await put(`http://127.0.0.1:${await freePort()}`);
  for (const state of ['submitted', 'working', 'completed']) await push(status('t', state));
  await until(() => logs.some(({ error }) => error?.includes('ECONNREFUSED')));

  const app = await record();
  expect((await put(app.url)).secret).toBe(first.secret);
  await until(() => app.requests.length === 3);
  expect(eventsIn(app).map(({ seq }) => seq)).toEqual([1, 2, 3]);
});

test('a name cannot be both kinds of subscriber', async () => {
  const { api, inbox } = await startInbox();
  await inbox.subscribe('code', { '*': () => {} });
  await api('put', '/v1/subscribers/code', { url: 'http://127.0.0.1:9' }).expect(409, /subscriber_conflict/);
  await api('put', '/v1/subscribers/hook', { url: 'http://127.0.0.1:9' }).expect(200);
  await expect(inbox.subscribe('hook', { '*': () => {} })).rejects.toMatchObject({
    code: 'subscriber_conflict',
  });
});

test('stored secrets move to a new INBOX_SECRET, and do not open under a wrong one', async () => {
  const config = { url: 'http://127.0.0.1:9' };
  const first = await startInbox();
  const { secret } = await first.inbox.subscribers.set('app', config);
  await first.stop();

  const next = { ...first.options, secret: `new-${SECRET}` };
  const stranger = await startInbox(next);
  await expect(stranger.inbox.subscribers.set('app', config)).rejects.toMatchObject({ code: 'wrong_secret' });
  await startInbox({ ...next, previousSecret: SECRET });
  expect((await stranger.inbox.subscribers.set('app', config)).secret).toBe(secret);
});
