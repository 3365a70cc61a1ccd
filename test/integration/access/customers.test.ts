import { expect, test } from '@jest/globals';
import request from 'supertest';
import { Scope } from '../../../src/access/scope.js';
import { startAgent } from '../../support/agents.js';
import { API_TOKEN, startInbox, withAgent } from '../../support/inbox.js';
import { keyFor, openEvents } from '../../support/keys.js';
import { standIn, task03 } from '../../support/stand-in.js';
import { until } from '../../support/until.js';

const LIVE = '/v1/agents/live';

async function start() {
  const service = await withAgent(await startAgent());
  const [acme, globex] = await Promise.all(
    ['acme', 'globex'].map((customer) => keyFor(service, { labels: { customer } })),
  );
  return { ...service, acme, globex };
}

test('two customers with the same messageIds and group ids each have their own', async () => {
  const { acme, globex, url, agent } = await start();
  const customers = Object.entries({ acme, globex });
  const streams = await Promise.all(customers.map(([, { token }]) => openEvents(`${url}/v1/events`, token)));
  for (const [name, call] of [...customers, ...customers]) {
    const sent = await call('post', `${LIVE}/messages`, { text: `echo ${name}`, messageId: 'm' }).expect(200);
    const members = { one: { agent: 'live', text: `echo ${name} too`, messageId: 'member' } };
    const { body: group } = await call('put', '/v1/groups/g', { members }).expect(200);
    expect([sent.body.messageId, group.id, group.members.one.messageId]).toEqual(['m', 'g', 'member']);
  }
  await until(() => agent.messages.length === 4);

  for (const [index, [name, call]] of customers.entries()) {
    const get = async (path) => (await call('get', path).expect(200)).body;
    expect(await get(`${LIVE}/requests/m/outcome?waitMs=30000`)).toMatchObject({
      messageId: 'm',
      text: `echo ${name}`,
    });
    expect(await get('/v1/groups/g?waitMs=30000')).toMatchObject({
      labels: { customer: name },
      members: { one: { text: `echo ${name} too` } },
    });
    expect((await get('/v1/counts')).tasks.completed).toBe(2);
    expect((await get(`${LIVE}/requests`)).items.map(({ messageId }) => messageId).sort()).toEqual([
      'm',
      'member',
    ]);
    const first = await get('/v1/tasks?limit=1');
    const lists = [
      first,
      await get(`/v1/tasks?cursor=${first.nextCursor}`),
      await get('/v1/groups'),
      await get('/v1/tasks?search=m'),
    ];
    expect(lists.map(({ items }) => items.map(({ labels }) => labels.customer))).toEqual([
      [name],
      [name],
      [name],
      [name],
    ]);
    await until(() => streams[index].text.includes('group.ended'));
  }
  expect(agent.messages).toHaveLength(4);
  expect([streams[0].text.includes('globex'), streams[1].text.includes('acme')]).toEqual([false, false]);
});

test("a customer cannot find, refer to or take on another's task or context, nor give its own away", async () => {
  const { acme, globex, inbox, agent } = await start();
  const sendAs = async (call) => (await call('post', `${LIVE}/messages`, { text: 'echo' }).expect(200)).body;
  const [own, other] = [await sendAs(acme), await sendAs(globex)];
  const ownTask = `${LIVE}/tasks/${own.taskId}`;
  for (const id of [other.taskId, other.contextId, other.messageId, other.rpcId, other.taskId.slice(0, 8)])
    expect((await acme('get', `/v1/tasks?search=${id}`)).body.items).toEqual([]);
  expect((await acme('get', '/v1/counts?label=customer:globex')).body.tasks.completed).toBe(0);

  for (const [options, status] of [
    [{ contextId: other.contextId }, 404],
    [{ contextId: 'unheard of' }, 404],
    [{ referenceTaskIds: [other.taskId] }, 404],
    [{ labels: { customer: 'globex' } }, 403],
  ]) {
    for (const path of [`${LIVE}/messages`, `${ownTask}/refine`, `${ownTask}/reply`])
      await acme('post', path, { text: 'echo', ...options }).expect(status);
    await acme('put', '/v1/groups/g', {
      members: { one: { agent: 'live', text: 'echo', ...options } },
    }).expect(status);
  }
  for (const labels of [{ customer: 'globex' }, { customer: null }, null])
    await acme('patch', ownTask, { labels }).expect(403);
  const elsewhere = await agent.begin('echo');
  for (const verb of ['watch', 'sync', 'cancel'])
    await acme('post', `${LIVE}/tasks/${elsewhere}/${verb}`).expect(404);
  expect(agent.messages).toHaveLength(3);

  await acme('post', `${LIVE}/messages`, {
    text: 'echo',
    contextId: own.contextId,
    referenceTaskIds: [own.taskId],
  }).expect(200);
  await inbox.ask('live', 'echo', { contextId: own.contextId, labels: { customer: 'globex' } });
  expect((await acme('get', `${LIVE}/contexts/${own.contextId}`)).body.tasks).toHaveLength(2);
  await acme('post', `${LIVE}/messages`, { text: 'echo', contextId: own.contextId }).expect(404);
});

test('a task that is given to another customer leaves its requests, its group and its open stream', async () => {
  const { acme, globex, inbox, url, agent } = await start();
  const { body } = await acme('put', '/v1/groups/g', { members: { one: { agent: 'live', text: 'held' } } });
  const { messageId } = body.members.one;
  const sent = await until(async () => (await inbox.tasks.list()).items[0]);
  const stream = await openEvents(`${url}${LIVE}/tasks/${sent.taskId}/stream`, acme.token);
  await inbox.tasks.update(sent, { labels: { customer: 'globex' } });
  agent.release();
  await stream.ended;
  const group = await acme('get', '/v1/groups/g?waitMs=30000').expect(200);
  expect(stream.text + group.text).not.toMatch(/artifact|100!/);
  await acme('get', `${LIVE}/requests/${messageId}/outcome`).expect(404);
  expect((await acme('get', `${LIVE}/requests`)).body.items).toEqual([]);
  expect((await globex('get', `${LIVE}/requests/${messageId}/outcome`)).body.text).toBe('100!');
});

test("a task's key follows its continuation from any origin, and never sees or sets its terms", async () => {
  const tasks = {
    first: task03('first', 'input-required', { question: 'Sure?' }),
    second: task03('second', 'completed', { texts: ['done'] }),
  };
  const agent = await standIn({
    send: ({ message }) => (message.taskId ? tasks.second : tasks.first),
    get: ({ id }) => tasks[id],
  });
  const service = await withAgent(agent);
  const asked = await service.inbox.ask('live', 'Go', { data: 'private', labels: { customer: 'private' } });
  const call = await keyFor(service, {
    task: asked,
    can: ['read', 'reply'],
    labels: { customer: 'private' },
  });
  expect(Date.parse(call.expiresAt) - Date.parse(call.createdAt)).toBe(900_000);
  for (const options of [
    { data: 1 },
    { labels: { a: 'b' } },
    { headers: { a: 'b' } },
    { referenceTaskIds: ['x'] },
  ])
    await call('post', `${LIVE}/tasks/first/reply`, { text: 'Yes', ...options }).expect(403);
  await call('post', `${LIVE}/tasks/first/reply`, { text: 'Yes', messageId: 'r' })
    .expect(200)
    .expect('access-control-allow-origin', '*');
  expect((await call('get', `${LIVE}/requests/r/outcome?waitMs=30000`)).body).toMatchObject({
    messageId: 'r',
    text: 'done',
  });

  const http = request(service.url);
  const paths = ['first', 'second'].flatMap((id) =>
    ['', '/events', '/stream', '/requests'].map((end) => `${LIVE}/tasks/${id}${end}?`),
  );
  for (const path of [...paths, `${LIVE}/requests/r?waitMs=1000&`, '/v1/keys/current?']) {
    const { text } = await http
      .get(`${path}access_token=${call.token}`)
      .expect(200)
      .expect('access-control-allow-origin', '*');
    expect(text).not.toContain('private');
  }
  await http
    .options(`${LIVE}/tasks/first/reply`)
    .set('access-control-request-headers', 'authorization')
    .expect(204)
    .expect('access-control-allow-headers', 'authorization');
  const broad = await keyFor(service);
  expect((await broad('get', `${LIVE}/tasks/first`)).headers['access-control-allow-origin']).toBeUndefined();
  for (const token of [broad.token, API_TOKEN])
    await http.get(`${LIVE}/tasks/first?access_token=${token}`).expect(401);
});

test('revoking a key in one process ends its streams and waits in another', async () => {
  const { acme, url, options, runtime } = await start();
  const { body } = await acme('post', `${LIVE}/messages`, { text: 'held', messageId: 'm' });
  const waiting = acme('get', `${LIVE}/requests/m/outcome?waitMs=300000`).then(({ status }) => status);
  const streams = await Promise.all(
    ['/v1/events', `${LIVE}/tasks/${body.taskId}/stream`].map((path) => openEvents(url + path, acme.token)),
  );
  expect(streams.map(({ status }) => status)).toEqual([200, 200]);
  expect(JSON.stringify(await runtime.store.keys.all())).not.toContain(acme.token.slice(-64));
  await (await startInbox({ ...options, roles: ['api'] })).api('delete', `/v1/keys/${acme.id}`).expect(204);
  await Promise.all(streams.map(({ ended }) => ended));
  expect(await waiting).toBe(401);
});

test('a key makes no key with more than it has, and bad input is refused', async () => {
  const service = await start();
  const maker = await keyFor(service, {
    can: ['admin', 'read'],
    labels: { customer: 'acme' },
    ttlMs: 60_000,
  });
  const { body: other } = await service.globex('post', `${LIVE}/messages`, { text: 'echo' });
  for (const [options, status, detail] of [
    [{ can: ['write'] }, 400, 'can[0]: must be one of read, send, reply, cancel, admin'],
    [{ can: [] }, 400, 'can: must have at least one right'],
    [{ labels: {} }, 400, 'labels: must not be empty'],
    [{ can: ['admin'], task: other }, 400, 'a key for one task can only'],
    [{ can: ['send'] }, 403, 'cannot send itself'],
    [{ labels: { customer: 'globex' } }, 403, 'labels.customer: is set by the key'],
    [{ ttlMs: 120_000 }, 403, 'ttlMs: must not outlast'],
    [{ task: other }, 404, 'no such task'],
  ])
    expect((await maker('post', '/v1/keys', { name: 'k', can: ['read'], ...options })).body).toMatchObject({
      status,
      detail: expect.stringContaining(detail),
    });
  const { body } = await maker('post', '/v1/keys', {
    name: 'k',
    can: ['read'],
    labels: { user: 'one' },
  }).expect(201);
  expect(body).toMatchObject({
    labels: { customer: 'acme', user: 'one' },
    expiresAt: maker.expiresAt,
    madeBy: maker.id,
  });
  expect((await maker('get', '/v1/keys')).text).not.toMatch(/globex|token|hash/);
  await maker('delete', `/v1/keys/${service.globex.id}`).expect(404);
});

test('one right gives nothing of another: no content without read, and no query of an address without admin', async () => {
  const service = await start();
  const { inbox, agent } = service;
  await inbox.agents.update('live', { url: `${agent.url}?key=private` });
  await inbox.subscribers.set('hook', { url: `${agent.url}?key=private`, events: ['task.lost'] });
  const group = { members: { one: { agent: 'live', text: 'echo private', data: 'private' } } };
  const { taskId } = await inbox.outcome((await inbox.groups.create('g', group)).members.one);
  const [writer, reader] = [
    await keyFor(service, { can: ['send', 'cancel'] }),
    await keyFor(service, { can: ['read'] }),
  ];
  const task = `${LIVE}/tasks/${taskId}`;
  for (const answer of [
    ...['cancel', 'sync', 'watch'].map((verb) => writer('post', `${task}/${verb}`)),
    writer('patch', task, { labels: { a: 'b' } }),
    writer('put', '/v1/groups/g', group),
    writer('post', '/v1/groups/g/cancel'),
    ...['/v1/agents', LIVE, '/v1/subscribers', '/v1/subscribers/hook'].map((path) => reader('get', path)),
  ])
    expect((await answer.expect(200)).text).not.toContain('private');
});

test("an outcome that was read just before the agent's answer is still its customer's alone", async () => {
  const agent = await standIn({ send: () => task03('t', 'working'), get: () => task03('t', 'working') });
  const { inbox, runtime } = await withAgent(agent);
  await inbox.queue.hold();
  const members = { one: { agent: 'live', text: 'Hello', messageId: 'm' } };
  const group = await inbox.groups.create('g', { members, labels: { customer: 'acme' } });
  await inbox.queue.release();
  await until(() => inbox.tasks.get({ agent: 'live', taskId: 't' }));
  const isSeenBy = (customer) => new Scope(runtime, { labels: { customer } }).hasOutcome(group.members.one);
  expect([await isSeenBy('acme'), await isSeenBy('globex')]).toEqual([true, false]);
});
