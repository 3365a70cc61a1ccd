import { readdirSync, readFileSync } from 'node:fs';
import { afterEach, describe, expect, jest, test } from '@jest/globals';
import { decodeJwt } from 'jose';
import { parseUpdate } from '../../../src/protocol/parse.js';
import { record } from '../../support/http.js';
import { post, startInbox } from '../../support/inbox.js';
import { terminalOf, textsOf, typesOf } from '../../support/pushes.js';
import { until } from '../../support/until.js';

const folder = new URL('../../captures/', import.meta.url);
const captures = readdirSync(folder, { recursive: true })
  .filter((name) => name.endsWith('.json'))
  .sort()
  .map((name) => ({ name, ...JSON.parse(readFileSync(new URL(name, folder), 'utf8')) }));

const ORDERS = {
  'as sent': (requests) => requests,
  'sent twice': (requests) => [...requests, ...requests],
  'last request first': (requests) => [requests.at(-1), ...requests.slice(0, -1)],
};

/** The captured headers, with our token where the captured one was. A sender that had none gets it in place of its JWT. */
function withToken({ authorization, ...headers }, captured, token) {
  const swapped = Object.entries(headers).map(([name, value]) => [name, value === captured ? token : value]);
  return { ...Object.fromEntries(swapped), ...(authorization && { authorization: `Bearer ${token}` }) };
}

async function expectOutcome(service, agent, { name, expect: expected, finalTask }, inputRequiredCount) {
  const task = await service.task(expected.taskId, agent);
  const events = await service.events(expected.taskId, agent);
  const { taskId, contextId, state, artifacts } = task;
  expect({
    name,
    taskId,
    contextId,
    state,
    artifacts,
    artifactText: textsOf(task),
    endings: typesOf(terminalOf(events)),
    inputRequiredCount: events.filter(({ type }) => type === 'task.input-required').length,
  }).toEqual({
    name,
    ...expected,
    artifacts: parseUpdate(finalTask).artifacts,
    endings: [`task.${expected.state}`],
    inputRequiredCount,
  });
}

test('there are captures of every sender', () => {
  expect(new Set(captures.map(({ name }) => name.split('/')[0])).size).toBe(10);
});

test.each(Object.keys(ORDERS))('every capture gives what it should: %s', async (order) => {
  const service = await startInbox();
  for (const capture of captures) {
    const agent = capture.name.replace('/', '.');
    await service.inbox.agents.set(agent);
    const webhook = await service.inbox.webhooks.create(agent);
    let last;
    for (const { headers, body } of ORDERS[order](capture.requests)) {
      last = await post(webhook, Buffer.from(body), withToken(headers, capture.token, webhook.token));
      expect([agent, last.status]).toEqual([agent, 202]);
    }
    await until(async () =>
      (await service.inbox.notifications.list({ limit: 20 })).items.some(
        ({ id }) => id === last.body.receiptId,
      ),
    );
    await expectOutcome(
      service,
      agent,
      capture,
      order === 'last request first' ? 0 : capture.expect.inputRequiredCount,
    );
  }
});

describe('A2A 0.1 with its own JWTs', () => {
  afterEach(() => void jest.restoreAllMocks());

  test.each(captures.filter(({ protocol }) => protocol === '0.1'))('$name', async (capture) => {
    const keys = await record((_, response) =>
      response.write(readFileSync(new URL('a2a-samples-0.1.0/public-keys.jwks', folder))),
    );
    const service = await startInbox();
    await service.inbox.agents.set('a', { jwt: { jwksUrl: keys.url, withoutToken: true } });
    const [first] = capture.requests;
    const issuedAt = decodeJwt(first.headers.authorization.slice('Bearer '.length)).iat * 1000;

    const now = jest.spyOn(Date, 'now').mockReturnValue(issuedAt + 1000);
    for (const { headers, body } of capture.requests)
      await service.push(Buffer.from(body), service.webhook, headers);
    await expectOutcome(service, 'a', capture, capture.expect.inputRequiredCount);
    expect((await post(service.webhook, `${first.body} `, first.headers)).status).toBe(401);

    now.mockReturnValue(issuedAt + 301_000);
    expect((await post(service.webhook, first.body, first.headers)).status).toBe(401);
  });
});
