import { expect, test } from '@jest/globals';
import { Webhook } from 'standardwebhooks';
import { record } from '../../support/http.js';
import { post, startInbox } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { eventually, inLanes, until } from '../../support/until.js';

/** An endpoint whose answer the test sets, as the subscriber `app` of an inbox. */
async function withEndpoint(config = {}, options = {}) {
  const service = await startInbox(options);
  const answer = { status: 500, headers: {} };
  const delivered = new Set();
  const endpoint = await record(({ body }, response) => {
    if (answer.status === 200) delivered.add(JSON.parse(body).taskId);
    response.writeHead(answer.status, answer.headers);
  });
  const { secret } = await service.inbox.subscribers.set('app', { url: endpoint.url, ...config });
  const pushTasks = (count, prefix = 't') =>
    inLanes(count, (index) => post(service.webhook, status(prefix + index, 'working')));
  return {
    ...service,
    answer,
    delivered,
    secret,
    pushTasks,
    calls: endpoint.requests,
    state: () => service.inbox.subscribers.get('app'),
  };
}

test('an endpoint that is down gets one probe at a time from all workers, spends few attempts, and then catches up at once', async () => {
  const { answer, calls, delivered, pushTasks, state, logs, options, inbox } = await withEndpoint({
    retry: { attempts: 2, delayMs: 3_600_000 },
  });
  await pushTasks(12, 'first');
  await until(() => logs.some(({ msg }) => msg.startsWith('The endpoint is down')));
  await pushTasks(300);
  await startInbox({ ...options, roles: ['worker'] });
  await until(async () => (await inbox.overview()).backlog === 312);
  const before = calls.length;
  await until(() => calls.length >= before + 2);
  expect(calls.length).toBeLessThan(30);
  expect(await state()).toMatchObject({
    health: 'failing',
    lastError: { message: 'The callback answered 500' },
    nextTryAt: expect.any(String),
    deadLetters: 0,
  });

  answer.status = 200;
  await until(() => delivered.size === 312);
  await eventually(async () =>
    expect(await state()).toMatchObject({ health: 'ok', backlog: 0, deadLetters: 0 }),
  );
});

test('a 429 holds every worker, running or new, for as long as it asks, or until "retry"', async () => {
  const { answer, calls, delivered, pushTasks, state, inbox, push, options } = await withEndpoint();
  await startInbox({ ...options, roles: ['worker'] });
  Object.assign(answer, { status: 429, headers: { 'retry-after': '600' } });
  await pushTasks(1, 'first');
  await until(async () => Date.parse((await state()).nextTryAt) > Date.now() + 500_000);
  answer.status = 200;
  await pushTasks(20);
  await startInbox({ ...options, roles: ['worker'] });
  // Another subscriber shows that delivery has had its turn.
  const others = [];
  await inbox.subscribe('other', { '*': (event) => void others.push(event) });
  await push(status('last', 'working'));
  await until(() => others.some(({ taskId }) => taskId === 'last'));
  expect(calls).toHaveLength(1);
  await inbox.subscribers.retry('app');
  await until(() => delivered.size === 22);
});

test('410 for many tasks in a row pauses the subscriber, for one task it does not, and resuming tries at once', async () => {
  const { answer, calls, delivered, pushTasks, state, inbox, logs } = await withEndpoint({
    retry: { delayMs: 1 },
  });
  answer.status = 410;
  await pushTasks(1, 'first');
  await until(() => calls.length > 6);
  expect((await state()).paused).toBe(false);
  await inbox.subscribers.update('app', { retry: { delayMs: 3_600_000 } });
  await pushTasks(8);
  await until(async () => (await state()).paused);
  await until(() => logs.some(({ level, msg }) => level === 'error' && msg.includes('410')));
  answer.status = 200;
  await inbox.subscribers.resume('app');
  await until(() => delivered.size === 9);
});

test('handlers are failing, with their error, or absent; they are never held back as a whole', async () => {
  const { inbox, push } = await startInbox();
  const tried = new Set();
  const handle = ({ taskId }) => (tried.add(taskId), Promise.reject(new Error('No database')));
  const subscription = await inbox.subscribe('app', { '*': handle }, { retry: { delayMs: 3_600_000 } });
  expect((await inbox.subscribers.get('app')).health).toBe('ok');
  for (let index = 0; index < 30; index += 1) await push(status(`t${index}`, 'working'));
  await until(() => tried.size === 30);
  await eventually(async () =>
    expect(await inbox.subscribers.get('app')).toMatchObject({
      health: 'failing',
      lastError: { message: 'No database' },
    }),
  );
  await subscription.stop();
  await eventually(async () =>
    expect(await inbox.metrics()).toContain('{subscriber="app",health="absent"} 1'),
  );
  await expect(inbox.subscribers.rotate('app')).rejects.toMatchObject({ code: 'subscriber_conflict' });
});

test('headers are sent and never shown, a PATCH keeps the rest, and a rotation signs with both secrets', async () => {
  const { url, client } = await startRedis();
  const config = {
    headers: { Authorization: 'Bearer HIDDEN', 'X-Tier': 'gold' },
    events: ['task.*'],
    retry: { attempts: 7 },
  };
  const { answer, calls, secret, api, push, state } = await withEndpoint(config, { redis: url });
  answer.status = 200;
  const patch = (body) => api('patch', '/v1/subscribers/app', body);
  const { body } = await patch({ headers: { 'x-tier': null }, retry: { delayMs: 5 } }).expect(200);
  expect(body).toMatchObject({
    headerNames: ['Authorization'],
    events: ['task.*'],
    retry: { attempts: 7, delayMs: 5 },
  });
  expect(JSON.stringify(body) + (await dump(client))).not.toMatch(/HIDDEN|whsec_/);
  await patch({ url: null }).expect(400, /url/);
  await patch({ headers: { 'Webhook-Id': 'x' } }).expect(400, /headers/);
  await api('patch', '/v1/subscribers/nobody', {}).expect(404);

  const rotate = async (options) =>
    (await api('post', '/v1/subscribers/app/rotate', options).expect(200)).body.secret;
  const verifiedBy = async (taskId, secrets) => {
    await push(status(taskId, 'working'));
    const call = await until(() => calls.find((each) => JSON.parse(each.body).taskId === taskId));
    expect([call.headers.authorization, call.headers['x-tier']]).toEqual(['Bearer HIDDEN', undefined]);
    const results = await Promise.allSettled(
      secrets.map(async (each) => new Webhook(each).verify(call.body, call.headers)),
    );
    return results.map((result) => result.status === 'fulfilled');
  };
  const second = await rotate();
  expect([await verifiedBy('a', [secret, second]), (await state()).overlapUntil]).toEqual([
    [true, true],
    expect.any(String),
  ]);
  const third = await rotate({ overlapMs: 0 });
  expect(await verifiedBy('b', [secret, second, third])).toEqual([false, false, true]);
  await api('get', '/v1/subscribers/app/secret').expect(200, { secret: third });
});
