// What Schemathesis cannot make up: cursors that are nearly right, and text that is not Unicode.
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { startAgent } from '../support/agents.js';
import { record } from '../support/http.js';
import { API_TOKEN, startInbox, withAgent } from '../support/inbox.js';
import { status } from '../support/pushes.js';
import { eventually, until } from '../support/until.js';
import { check, faultsIn, LIMIT_MS } from './check.js';
import { jsonText, mutated, oneOf } from './inputs.js';

const labels = { customer: 'acme' };
const TERMS = { labels, data: { order: 7 }, deadlineMs: 60_000 };

/** An inbox with two of each thing that can be listed. */
async function startFilled() {
  const service = await withAgent(await startAgent());
  const { inbox, url, push } = service;
  const refusing = await record((_request, response) => (response.statusCode = 400));
  for (const name of ['refusing', 'paused'])
    await inbox.subscribers.set(name, { url: refusing.url, agents: ['a'], retry: { attempts: 1 } });
  await inbox.subscribers.pause('paused');
  for (const id of ['t', 'u']) {
    for (const state of ['working', 'input-required']) await push(status(id, state));
    await inbox.groups.create(id, { members: { only: { agent: 'live', text: 'echo' } }, labels });
    await inbox.keys.create({ name: id, can: ['read'] });
    await inbox.webhooks.create('a');
  }
  await until(async () => (await inbox.overview()).deadLetters > 1);
  const call = (method, path, body?) =>
    fetch(`${url}/v1/${path}`, { method, body, headers: { authorization: `Bearer ${API_TOKEN}` } });
  return { ...service, call };
}

const LISTS =
  `tasks? tasks?waiting=true& tasks?label=customer:acme& agents? agents/a/webhooks? agents/live/requests?
  agents/a/tasks/t/events? agents/a/tasks/t/deliveries? notifications? notifications?agent=a&taskId=t& subscribers?
  subscribers/paused/backlog? dead-letters? groups? keys? audit?`.split(/\s+/);

test(
  'a cursor that has been changed gives a page or a 400',
  async () => {
    const { inbox, call, logs } = await startFilled();
    const cursors = new Map();
    for (const list of LISTS)
      cursors.set(
        list,
        await until(async () => (await (await call('GET', `${list}limit=1`)).json()).nextCursor),
      );
    for await (const { cursor } of inbox.events.stream()) {
      cursors.set('events?', cursor);
      break;
    }
    const changed = oneOf([...cursors]).chain(([list, cursor]) =>
      mutated([JSON.parse(Buffer.from(cursor, 'base64url'))]).map((value) => [list, jsonText(value)]),
    );
    const seen = new Set();
    const property = fc.asyncProperty(changed, async ([list, json]) => {
      fc.pre(json.length < 5000);
      const response = await call('GET', `${list}cursor=${Buffer.from(json).toString('base64url')}`);
      await (list === 'events?' ? response.body.cancel() : response.text());
      expect([200, 400]).toContain(response.status);
      seen.add(response.status);
    });
    await check(400, property);
    expect([seen.size, faultsIn(logs)]).toEqual([2, []]);
  },
  LIMIT_MS,
);

test('a URL that is too long gets a problem, and a request that is not HTTP a 400', async () => {
  const { url } = await startInbox({ roles: ['api'] });
  const answerTo = (request) => text(connect(new URL(url).port, '127.0.0.1').end(request));
  for (const length of [17_000, 2_000_000])
    expect(await answerTo(`GET /v1/tasks?cursor=${'x'.repeat(length)} HTTP/1.1\r\n\r\n`)).toMatch(
      /^HTTP\/1.1 431 .*problem\+json.*"code":"too_large"/s,
    );
  expect(await answerTo('Hello\r\n\r\n')).toMatch(/^HTTP\/1.1 400 /);
});

const SEND = {
  text: 'echo',
  messageId: 'm',
  contextId: 'c',
  referenceTaskIds: ['t'],
  metadata: {},
  ...TERMS,
};

/** None of these bodies has an address, and no mutation adds a field that is read as one. */
const WRITES = [
  ['POST', 'agents/live/messages', SEND],
  ['POST', 'agents/live/messages', { parts: [{ raw: 'AAEC', filename: 'a' }], queue: true, ...TERMS }],
  ['PATCH', 'agents/a/tasks/t', TERMS],
  ['PUT', 'groups/<id>', { members: { only: { agent: 'live', ...SEND } }, until: 'any', ...TERMS }],
  ['POST', 'agents/a/webhooks', { name: 'Orders', token: 'a-token-of-some-length', ...TERMS }],
  ['POST', 'keys', { name: 'page', can: ['read'], task: { agent: 'a', taskId: 't' } }],
  ['POST', 'keys', { name: 'acme', can: ['read'], labels }],
  ['PATCH', 'subscribers/paused', { labels, events: ['task.*'], headers: { 'x-key': 'k' } }],
  ['POST', 'subscribers/refusing/replay', { since: '2020-01-01', label: ['customer:acme'] }],
  ['POST', 'dead-letters/discard', { ids: ['t'] }],
];

test(
  'a body that has been changed is taken or refused, and the workers meet no fault',
  async () => {
    const { inbox, call, logs } = await startFilled();
    const write = oneOf(WRITES).chain(([method, path, body]) =>
      mutated([body]).map((value) => [method, path, jsonText(value)]),
    );
    let [round, taken] = [0, 0];
    const property = fc.asyncProperty(write, async ([method, path, json]) => {
      round += 1;
      const response = await call(method, path.replace('<id>', round), json.replace('"m', `"m${round}`));
      const answer = await response.text();
      if (response.ok) taken += 1;
      expect(`${response.status} ${answer}`).toMatch(/^([24]\d\d|502|504) /);
    });
    await check(400, property);
    expect(taken).toBeGreaterThan(40);
    await eventually(async () =>
      expect(await inbox.overview()).toMatchObject({ queue: { jobs: 0 }, sendQueues: [] }),
    );
    for (const list of LISTS) expect((await call('GET', list)).status).toBe(200);
    expect(faultsIn(logs)).toEqual([]);
  },
  LIMIT_MS,
);
