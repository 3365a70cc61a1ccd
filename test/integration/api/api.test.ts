import { describe, expect, test } from '@jest/globals';
import { Validator } from '@seriousme/openapi-schema-validator';
import request from 'supertest';
import { openApiDocument } from '../../../src/api/openapi.js';
import { ROUTES } from '../../../src/api/routes/index.js';
import { createApp, ROLES } from '../../../src/service/app.js';
import { startAgent } from '../../support/agents.js';
import { all, API_TOKEN, post, startInbox, withAgent } from '../../support/inbox.js';
import { artifact, status } from '../../support/pushes.js';
import { until } from '../../support/until.js';

const filled = (path) => path.replace(/:\w+/g, 'a');
const idsOf = (tasks) => tasks.map(({ taskId }) => taskId);

function mountedRoutes(stack) {
  return stack.flatMap(({ route, handle }) =>
    route
      ? Object.keys(route.methods).map((method) => `${method} ${route.path}`)
      : mountedRoutes(handle.stack ?? []),
  );
}

test('the OpenAPI document is valid, and lists exactly the routes that are mounted', async () => {
  const { url, runtime, inbox, webhook } = await startInbox();
  const { body: document } = await request(url).get('/openapi.json').expect(200);
  expect(await new Validator().validate(structuredClone(document))).toEqual({ valid: true });

  const app = createApp(runtime, inbox, {
    roles: ROLES,
    apiToken: API_TOKEN,
    isStarted: () => true,
    stopping: runtime.closing,
  });
  const documented = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method} ${path.replace(/{(\w+)}/g, ':$1')}`),
  );
  // The console is a page, not part of the API.
  const mounted = mountedRoutes(app.router.stack).filter(
    (route) => !/console|^get \/$|^options /.test(route),
  );
  // The webhook's handler matches its own path, so only a request shows what it takes.
  for (const method of ['get', 'post', 'put', 'patch', 'delete']) {
    const answer = await request(app)[method](`/webhooks/${webhook.id}`);
    if (answer.status !== 404) mounted.push(`${method} /webhooks/:id`);
  }
  expect(documented.sort()).toEqual(mounted.sort());
});

test('each operation has a tag, each time a format, and a stream says that it is text', () => {
  const { paths, components, tags } = openApiDocument();
  const operations = Object.values(paths).flatMap((methods) => Object.values(methods));
  expect(new Set(operations.map((each) => each.tags[0]))).toEqual(new Set(tags.map(({ name }) => name)));
  const formats = new Set();
  JSON.stringify(components, (name, value) => {
    if (/^(at|since|timestamp)$|(At|Since|Until)$/.test(name)) formats.add(value.format);
    return value;
  });
  expect([...formats]).toEqual(['date-time']);
  expect(operations.flatMap(({ responses }) => responses[200]?.content['text/event-stream'] ?? [])).toEqual(
    [1, 2].map(() => ({ schema: { type: 'string' } })),
  );
});

test('a whole conversation over HTTP uses every route, and each answer fits its schema', async () => {
  const { api, agent, inbox } = await withAgent(await startAgent());
  const used = new Set();
  const call = async (operationId, params = {}, body?, query = '') => {
    const route = ROUTES.find((each) => each.operationId === operationId);
    const path = route.path.replace(/:(\w+)/g, (_, name) => ({ agent: 'live', ...params })[name]);
    const response = await api(route.method, path + query, body).expect(
      route.response ? (route.status ?? 200) : 204,
    );
    // Parsing drops the fields that a schema does not know.
    expect(route.response?.parse(response.body) ?? {}).toEqual(response.body);
    used.add(route);
    return response.body;
  };
  const stop = async ({ rpcId }) =>
    (await call('requests.get', { id: rpcId }, undefined, '?waitMs=60000')).task;
  await inbox.subscribe(
    'broken',
    { 'task.*': () => Promise.reject(new Error('no')) },
    { retry: { attempts: 1 } },
  );

  await call('agents.set', {}, { url: agent.url, headers: { key: 'value' }, deadlineMs: 3_600_000 });
  const sent = await call('send', {}, { parts: [{ text: 'ask' }], labels: { batch: 'q1' }, data: [1] });
  const { openQuestion } = await stop(sent);
  const again = await stop(await call('reply', sent, { text: 'Paris', inReplyTo: openQuestion }));
  const last = { text: 'Rome', inReplyTo: again.openQuestion };
  expect((await stop(await call('reply', sent, last))).state).toBe('completed');
  await api('post', `/v1/agents/live/tasks/${sent.taskId}/reply`, { text: 'More' }).expect(409, /refine/);

  const refined = await call('refine', sent, { text: 'held' });
  expect(
    (await call('requests.get', { id: refined.messageId }, undefined, '?waitMs=1')).task,
  ).toBeUndefined();
  for (const operation of ['watch', 'sync', 'cancel']) await call(operation, refined);
  const { id } = await call('webhooks.create');
  await call('subscribers.set', { name: 'hook' }, { url: 'http://127.0.0.1:9' });
  await call('groups.create', { id: sent.rpcId }, { members: { one: { agent: 'live', text: 'echo' } } });
  await call('keys.delete', await call('keys.create', {}, { name: 'k', can: ['read'], task: sent }));
  await call('keys.create', {}, { name: 'k', can: ['read'], labels: { a: 'b' } });
  for (const route of ROUTES.filter(({ method, mediaType }) => method === 'get' && !mediaType))
    await call(route.operationId, { ...sent, id: sent.rpcId, name: 'hook' });
  await call('subscribers.update', { name: 'hook' }, { labels: { batch: 'q1' }, headers: { key: 'value' } });
  await call('subscribers.replay', { name: 'hook' }, { since: '2020-01-01', dryRun: true });
  await call('tasks.update', sent, { data: null });
  await call('tasks.deleteMany', {}, undefined, '?label=batch:none');
  for (const operation of [
    'subscribers.pause',
    'subscribers.rotate',
    'subscribers.retry',
    'subscribers.resume',
    'subscribers.delete',
    'webhooks.rotate',
    'webhooks.delete',
  ]) {
    await call(operation, { id, name: 'hook' });
  }
  await call('agents.update', {}, { maxTurns: 5 });
  await call('agents.check');
  await call('queue.hold');
  const later = { id: (await call('send', {}, { text: 'Later', queue: true })).messageId };
  for (const operation of ['requests.cancel', 'requests.resend', 'requests.delete'])
    await call(operation, later);
  await call('groups.cancel', { id: sent.rpcId });
  await until(() => call('groups.delete', { id: sent.rpcId }));
  await call('queue.release');
  await call('deadLetters.discard', {}, { subscriber: 'broken' });
  for (const operation of ['deadLetters.replay', 'tasks.delete', 'agents.delete'])
    await call(operation, sent);
  // Downloads are no JSON, and have tests of their own.
  expect(
    ROUTES.filter((route) => !used.has(route) && !route.mediaType).map(({ operationId }) => operationId),
  ).toEqual([]);
});

describe('every route', () => {
  const expectProblem = ({ status: code, headers, body }, expected, text) => {
    expect([code, headers['content-type'], body.status]).toEqual([
      expected,
      'application/problem+json',
      expected,
    ]);
    expect(body.detail).toContain(text);
  };

  test('needs the token', async () => {
    const { url } = await startInbox();
    for (const { method, path } of [
      ...ROUTES,
      { method: 'get', path: '/v1/events' },
      { method: 'get', path: '/v1/agents/a/tasks/a/stream' },
      { method: 'get', path: '/metrics' },
    ]) {
      expectProblem(
        await request(url)[method](filled(path)).auth('wrong', { type: 'bearer' }),
        401,
        'INBOX_API_TOKEN',
      );
    }
  });

  test('names the field of a bad query, cursor or body', async () => {
    const { api, push } = await startInbox();
    await push(status('a', 'working'));
    for (const { method, path, query, body } of ROUTES) {
      expectProblem(
        await api(method, `${filled(path)}?colour=red${query?.shape.label ? '&label=a:b' : ''}`),
        400,
        'colour',
      );
      if (query?.shape.cursor) {
        for (const bad of ['cursor=nonsense', 'cursor=e30', 'limit=1001', 'limit=ten', 'limit=1&limit=2']) {
          expectProblem(await api(method, `${filled(path)}?${bad}`), 400, `${bad.split('=')[0]}: `);
        }
      }
      if (body) {
        expectProblem(
          await api(method, filled(path), {
            ...(body.shape.url && { url: 'http://x' }),
            ...(body.shape.since && { since: '2020-01-01' }),
            ...(body.shape.members && { members: { one: { agent: 'a', text: 'Hi' } } }),
            ...(body.shape.can && { name: 'k', can: ['read'] }),
            colour: 'red',
          }),
          400,
          'colour',
        );
        expectProblem(await api(method, filled(path), '{"open":'), 400, 'body: is not valid JSON');
        expectProblem(await api(method, filled(path), []), 400, 'expected object');
      }
    }
  });

  test.each([
    ['put', '/v1/agents/a%20b', {}, 400, 'agent: must be'],
    ['put', '/v1/agents/b', { url: 'agent.example.com' }, 400, 'url: must be an http'],
    ['put', '/v1/agents/b', { url: 'https://me:secret@x' }, 400, 'url: must not contain'],
    ['put', '/v1/agents/b', { headers: { key: 'a\r\nb: c' } }, 400, 'headers.key: must be'],
    [
      'put',
      '/v1/subscribers/s',
      { url: 'http://x', events: ['task.done'] },
      400,
      'events[0]: is not an event type',
    ],
    ['post', '/v1/agents/a/messages', {}, 400, 'text, parts'],
    [
      'post',
      '/v1/agents/a/messages',
      { parts: [{ text: 'a', url: 'b' }] },
      400,
      'parts[0]: must have exactly one',
    ],
    ['post', '/v1/agents/a/messages', { text: 'a', labels: { 'a:b': 'c' } }, 400, 'label key'],
    ['post', '/v1/dead-letters/discard', {}, 400, 'subscriber, ids'],
    ['get', '/v1/tasks?state=done', undefined, 400, 'state: '],
    ['get', '/v1/tasks?label=q1', undefined, 400, 'must be key:value'],
    ['get', '/v1/agents/a/tasks/%E0%A4', undefined, 400, 'path: '],
    ['get', '/v1/agents/a/tasks/nothing', undefined, 404, 'no such task'],
    ['get', '/v1/nothing', undefined, 404, 'no route'],
  ])('%s %s %j is a problem', async (method, path, body, expected, text) => {
    const { api } = await startInbox();
    expectProblem(await api(method, path, body), expected, text);
  });

  test('takes a body with a byte-order mark, CRLF and stray spaces', async () => {
    const { api } = await startInbox();
    const { body } = await api(
      'put',
      '/v1/agents/b/',
      '\ufeff{\r\n "url": " http://127.0.0.1:9 "\r\n}\r\n',
    ).expect(200);
    expect(body.url).toBe('http://127.0.0.1:9');
  });

  test.each([{ url: 'http://127.0.0.1:9' }, { headers: { 'x-key': 'secret' } }])(
    'a PUT with no body adds an agent, but does not wipe %j',
    async (config) => {
      const { api } = await startInbox();
      await api('put', '/v1/agents/b', '').expect(200);
      await api('put', '/v1/agents/b', '').expect(200);
      const { body: configured } = await api('put', '/v1/agents/b', config).expect(200);

      const { body: problem } = await api('put', '/v1/agents/b', '').expect(400);
      expect(problem.detail).toMatch(/^body: is empty.*send \{\}/);
      await api('get', '/v1/agents/b').expect(200, configured);

      const { body: cleared } = await api('put', '/v1/agents/b', {}).expect(200);
      expect([cleared.url, cleared.headerNames]).toEqual([undefined, []]);
    },
  );
});

test('each role serves its own routes, and health and metrics', async () => {
  const statusesAs = async (role) => {
    const { api, webhook } = await startInbox({ roles: [role] });
    const paths = [
      '/healthz',
      '/readyz',
      '/metrics',
      '/v1/tasks',
      `/webhooks/${webhook.id}?validationToken=x`,
    ];
    return Promise.all(paths.map(async (path) => (await api('get', path)).status));
  };
  expect(await statusesAs('ingest')).toEqual([200, 200, 200, 404, 200]);
  expect(await statusesAs('api')).toEqual([200, 200, 200, 200, 404]);
  expect(await statusesAs('worker')).toEqual([200, 200, 200, 404, 404]);
});

describe('task lists', () => {
  test('pages hold each match once, newest first, under every filter', async () => {
    const { api, inbox, webhook } = await startInbox();
    await inbox.agents.set('b');
    const other = await inbox.webhooks.create('b', { scope: 'agent' });
    const tasks = Array.from({ length: 60 }, (_, index) => ({
      taskId: `t${index}`,
      agent: index % 2 ? 'a' : 'b',
      state: index % 3 ? 'working' : 'completed',
      contextId: `c${index % 5}`,
    }));
    for (const { taskId, agent, state, contextId } of tasks) {
      for (const each of ['submitted', state])
        await post(agent === 'a' ? webhook : other, status(taskId, each, { contextId }));
    }
    await until(async () => (await inbox.notifications.list({ limit: 1000 })).items.length === 120);

    const filters = [
      {},
      { agent: 'a' },
      { state: 'completed' },
      { state: 'submitted' },
      { contextId: 'c1' },
      { open: true },
      { open: false, agent: 'b', contextId: 'c0' },
    ];
    for (const filter of filters) {
      const listed = await all(
        async (cursor = '') =>
          (
            await api('get', '/v1/tasks')
              .query({ ...filter, cursor, limit: 7 })
              .expect(200)
          ).body,
      );
      const matches = (task) =>
        Object.entries(filter).every(
          ([field, value]) => ({ ...task, open: task.state === 'working' })[field] === value,
        );
      expect(idsOf(listed).sort()).toEqual(idsOf(tasks.filter(matches)).sort());
      const times = listed.map(({ createdAt }) => createdAt);
      expect(times).toEqual(times.toSorted().reverse());
    }
  });

  test('a task is found by label, and by any of its ids', async () => {
    const { api, inbox } = await withAgent(await startAgent());
    const sent = await inbox.send('live', 'Hi', { labels: { batch: 'q1:eu', team: 'x' } });
    await inbox.send('live', 'Hi', { labels: { team: 'x' } });
    const searches = ['taskId', 'contextId', 'messageId', 'rpcId'].map((field) => `search=${sent[field]}`);
    for (const query of ['label=batch:q1:eu', 'label=team:x&label=batch:q1:eu', ...searches]) {
      expect(idsOf((await api('get', `/v1/tasks?${query}`)).body.items)).toEqual([sent.taskId]);
    }
    expect((await inbox.tasks.list({ search: sent.taskId, state: 'rejected' })).items).toEqual([]);
  });

  test('content=false leaves the bulk out', async () => {
    const { api, push } = await startInbox();
    await push(artifact('t', 'bulk', { name: 'report' }));
    await push(status('t', 'completed'));
    for (const path of [
      '/v1/tasks',
      '/v1/agents/a/tasks/t',
      '/v1/agents/a/tasks/t/events',
      '/v1/agents/a/contexts/ctx',
    ]) {
      await api('get', path).expect(200, /bulk/);
      const { text } = await api('get', `${path}?content=false`).expect(200, /report/);
      expect(text).not.toContain('bulk');
    }
  });
});

test('metrics show pushes, latency, backlog, dead letters and the ends that only polling found', async () => {
  const { url, inbox, push, webhook } = await withAgent(
    await startAgent('1.x', { push: false }),
    { pollAfterMs: 10 },
    { env: { INBOX_METRICS_TOKEN: 'read-only' } },
  );
  await inbox.subscribe(
    'app',
    { 'task.completed': ({ agent }) => agent === 'a' && Promise.reject(new Error('no')) },
    { retry: { attempts: 1 } },
  );
  await (await inbox.subscribe('away', { 'task.completed': () => {} })).stop();
  await push(status('t', 'completed'));
  await push(status('t', 'completed'));
  await post(webhook, 'junk');
  await inbox.waitFor(await inbox.send('live', 'chunks'));
  await until(async () => (await inbox.subscribers.get('app')).backlog === 0);

  const get = (path) => request(url).get(path).auth('read-only', { type: 'bearer' });
  await get('/v1/tasks').expect(401);
  const lines = (await get('/metrics').expect(200)).text
    .split('\n')
    .map((line) => line.replace('a2a_inbox_', ''));
  expect(lines).toEqual(
    expect.arrayContaining([
      ...['applied', 'duplicate', 'rejected'].map(
        (verdict) => `pushes_total{agent="a",verdict="${verdict}"} 1`,
      ),
      'ack_seconds_count 2',
      'end_to_end_seconds_count{subscriber="app"} 1',
      'backlog{subscriber="away"} 2',
      'dead_letters{subscriber="app"} 1',
      'endings_found_by_polling_ratio{agent="live"} 1',
      'endings_found_by_polling_ratio{agent="a"} 0',
      'redis_up 1',
    ]),
  );
  expect((await inbox.overview()).activity.reduce((sum, { pushes }) => sum + pushes.duplicate, 0)).toBe(1);
});

test('without workers, pushes are acknowledged and wait, and their age shows', async () => {
  const { inbox, webhook, task } = await startInbox({ roles: ['ingest'] });
  expect((await post(webhook, status('t', 'completed'))).status).toBe(202);
  await until(async () => /^a2a_inbox_oldest_waiting_job_age_seconds (?!0$)/m.test(await inbox.metrics()));
  await inbox.startWorkers();
  expect((await until(() => task('t'))).state).toBe('completed');
});
