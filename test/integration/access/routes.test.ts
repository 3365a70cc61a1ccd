// Walks every route with every kind of key. A new route fails here until it has its line.
import { expect, test } from '@jest/globals';
import request from 'supertest';
import { STREAM_ROUTES } from '../../../src/api/event-stream.js';
import { CallerSession } from '../../../src/api/callers/session.js';
import { ROUTES } from '../../../src/api/routes/index.js';
import { moveClock } from '../../support/clock.js';
import { withAgent } from '../../support/inbox.js';
import { ALL_RIGHTS, keyFor } from '../../support/keys.js';
import { standIn, task03 } from '../../support/stand-in.js';
import { until } from '../../support/until.js';

/** By the narrowest key that may use them, and then by their right. */
const OPERATIONS = {
  task: {
    any: 'keys.current',
    read: 'tasks.get tasks.result tasks.file tasks.events tasks.requests tasks.stream requests.get outcome',
    reply: 'reply',
    cancel: 'cancel',
  },
  labels: {
    read: 'tasks.list counts contexts.get requests.list requests.unanswered groups.list groups.get events.stream',
    send: 'send refine watch sync tasks.update requests.resend groups.create',
    cancel: 'requests.cancel groups.cancel',
    admin: 'tasks.delete tasks.deleteMany requests.delete groups.delete keys.create keys.list keys.delete',
  },
  unlimited: {
    read: `agents.list agents.get webhooks.list tasks.deliveries notifications.list overview subscribers.list
      subscribers.get subscribers.backlog deadLetters.list`,
    admin: `agents.set agents.update agents.delete agents.check webhooks.create webhooks.rotate webhooks.delete
      queue.hold queue.release subscribers.set subscribers.update subscribers.secret subscribers.rotate
      subscribers.retry subscribers.replay subscribers.pause subscribers.resume subscribers.delete
      deadLetters.replay deadLetters.discard audit.list`,
  },
};
const EXPECTED = Object.entries(OPERATIONS).flatMap(([limit, byRight]) =>
  Object.entries(byRight).flatMap(([right, names]) =>
    names.split(/\s+/).map((name) => ({ name, right, limit })),
  ),
);
const ALL_ROUTES = [...ROUTES, ...STREAM_ROUTES];
const expectedOf = ({ operationId }) => EXPECTED.find(({ name }) => name === operationId);

const BODIES = {
  send: { text: 'Hi', referenceTaskIds: ['secret'] },
  reply: { text: 'Hi' },
  refine: { text: 'Hi' },
};

/** All that globex has is called "secret", and holds "content". */
async function start() {
  const task = (id) => task03(id, 'input-required', { question: 'content', contextId: id });
  const agent = await standIn({ send: ({ message }) => task(message.messageId), get: ({ id }) => task(id) });
  const service = await withAgent(agent, {}, { speed: 1 });
  const { inbox } = service;
  const member = { agent: 'live', text: 'content', messageId: 'secret' };
  const group = await inbox.groups.create('secret', { members: { member }, labels: { customer: 'globex' } });
  await inbox.outcome(group.members.member);
  const own = await inbox.ask('live', 'Hi', { messageId: 'own', labels: { customer: 'acme' } });
  return { ...service, own };
}

const pathOf = ({ path }) => path.replace(':agent', 'live').replace(/:n$/, '0').replace(/:\w+/g, 'secret');

test('every route is listed here, with the right that it declares', () => {
  const declared = ALL_ROUTES.map(({ operationId, right }) => `${operationId} ${right}`);
  expect(declared.sort()).toEqual(EXPECTED.map(({ name, right }) => `${name} ${right}`).sort());
});

test('a key is let in to the routes of its right and its limit, and to no other', async () => {
  const service = await start();
  const limits = { unlimited: {}, labels: { labels: { customer: 'acme' } }, task: { task: service.own } };
  const reach = { unlimited: /./, labels: /labels|task/, task: /task/ };
  for (const [limit, options] of Object.entries(limits)) {
    for (const right of limit === 'task' ? ['read', 'reply', 'cancel'] : ALL_RIGHTS) {
      const call = await keyFor(service, { ...options, can: [right] });
      for (const route of ALL_ROUTES) {
        const expected = expectedOf(route);
        const hasRight = expected.right === right || expected.right === 'any';
        const status = hasRight ? (reach[limit].test(expected.limit) ? 400 : 404) : 403;
        // A parameter that no route takes is refused only once the caller has been let in, and so nothing is done.
        const answer = await call(route.method, `${pathOf(route)}?unknown=1`);
        expect(`${limit} ${right} ${route.operationId} ${answer.status}`).toBe(
          `${limit} ${right} ${route.operationId} ${status}`,
        );
      }
    }
  }
});

test("a limited key gets nothing of another's from any route, and changes nothing of it", async () => {
  const service = await start();
  const { inbox, agent } = service;
  const before = [
    await inbox.groups.get('secret'),
    await service.task('secret', 'live'),
    await inbox.requests.get('live', 'secret'),
  ];
  const calls = [
    await keyFor(service, { labels: { customer: 'acme' } }),
    await keyFor(service, { task: service.own, can: ['read', 'reply', 'cancel'] }),
  ];
  for (const call of calls)
    for (const route of ALL_ROUTES.filter(({ operationId }) => operationId !== 'events.stream')) {
      const query = route.operationId === 'tasks.deleteMany' ? '?label=customer:globex' : '';
      const { status, text } = await call(route.method, pathOf(route) + query, BODIES[route.operationId]);
      const mayPass = !pathOf(route).includes('secret') && route.operationId !== 'send';
      expect(`${route.operationId} ${status}`).toMatch(mayPass ? / (200|40[034])$/ : / 40[034]$/);
      expect(text).not.toMatch(/secret|globex/);
    }
  const after = [
    await inbox.groups.get('secret'),
    await service.task('secret', 'live'),
    await inbox.requests.get('live', 'secret'),
  ];
  expect(after).toEqual(before);
  expect(agent.calls.filter(({ name }) => name !== 'get')).toHaveLength(2);
});

test('a missing, wrong, expired or revoked key gets the same 401 from every route', async () => {
  const service = await start();
  const [good, expired, revoked] = [
    await keyFor(service),
    await keyFor(service, { ttlMs: 60_000 }),
    await keyFor(service),
  ];
  for (const call of [expired, revoked]) await call('get', '/v1/counts').expect(200);
  await service.inbox.keys.delete(revoked.id);
  await moveClock(service.options, 60_000);
  await until(async () => (await expired('get', '/v1/counts')).status === 401);
  const answers = new Set();
  for (const token of ['', 'wrong', `${good.id}_${'0'.repeat(64)}`, expired.token, revoked.token])
    for (const route of ALL_ROUTES) {
      const { status, text } = await request(service.url)
        [route.method](pathOf(route))
        .auth(token, { type: 'bearer' });
      answers.add(`${status} ${text}`);
    }
  expect([...answers]).toEqual([expect.stringMatching(/^401 /)]);
  expect((await service.inbox.keys.list()).items).toMatchObject([{ id: good.id }]);
});

test('a route that declares no right is refused, even to the root key', async () => {
  const { runtime } = await start();
  const session = new CallerSession(runtime, { name: 'root', can: ALL_RIGHTS });
  expect(() => session.inboxFor({ operationId: 'counts' })).toThrow(/lacks the right/);
});
