import { createHash } from 'node:crypto';
import { request as httpRequest } from 'node:http';
import { describe, expect, test } from '@jest/globals';
import { record, serve } from '../../support/http.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { dump, startRedis } from '../../support/redis.js';
import { httpAnswer, quickStandIn, standIn, task03 } from '../../support/stand-in.js';
import { until } from '../../support/until.js';

const SECRET = 'client-secret_1.x';

let redis;
const ownRedis = async () => ({ redis: (redis = await startRedis()).url });

/** A token endpoint, and the `before` of an agent that takes only its living tokens. */
async function authority(lifetimeS, { inBody = false } = {}) {
  const expiries = new Map();
  const server = await record(({ headers, body }, response) => {
    const given = inBody
      ? new URLSearchParams(body).get('client_secret')
      : atob(headers.authorization?.slice(6) ?? '').split(':')[1];
    response.writeHead(given === SECRET ? 200 : 401, { 'content-type': 'application/json' });
    if (given !== SECRET) return response.write(JSON.stringify({ error: 'invalid_client', given }));
    const token = `access-token-${server.requests.length}`;
    expiries.set(`Bearer ${token}`, Date.now() + lifetimeS * 1000);
    return response.write(
      JSON.stringify({ access_token: token, token_type: 'Bearer', expires_in: lifetimeS }),
    );
  });
  return {
    ...server,
    expiries,
    oauth2: { tokenUrl: `${server.url}/token`, clientId: 'inbox', clientSecret: SECRET },
    before: ({ headers }) =>
      !(expiries.get(headers.authorization) > Date.now()) && httpAnswer(401, `Bad ${headers.authorization}`),
  };
}

/** All that the inbox has logged or stored. */
async function traces({ logs }) {
  return JSON.stringify(logs) + (await dump(redis.client));
}

describe('oauth2', () => {
  test('with tokens that last 3 s, a 10 s task ends confirmed, and no secret is left in the clear', async () => {
    const { oauth2, before, requests } = await authority(3);
    const endsAt = Date.now() + 10_000;
    const state = () =>
      Date.now() < endsAt ? task03('t', 'working') : task03('t', 'completed', { texts: ['done'] });
    const service = await withAgent(
      await standIn({ before, send: state, get: state }),
      { oauth2, pollAfterMs: 1000 },
      await ownRedis(),
    );
    expect(await service.inbox.waitFor(await service.inbox.send('live', 'Hello'))).toMatchObject({
      state: 'completed',
      confirmed: true,
    });
    expect(requests.length).toBeGreaterThan(1);
    expect((await traces(service)) + JSON.stringify(await service.inbox.agents.get('live'))).not.toMatch(
      /client-secret|access-token/,
    );
  });

  test('50 calls at once fetch one token, and one more once it is revoked', async () => {
    const { oauth2, before, requests, expiries } = await authority(3600);
    const agent = await quickStandIn({ before });
    const { inbox } = await withAgent(agent, {
      oauth2: { ...oauth2, scopes: ['a', 'b'], audience: 'agents' },
    });
    const sendMany = () => Promise.all(Array.from({ length: 50 }, () => inbox.send('live', 'Hello')));
    await sendMany();
    expect(requests.map(({ body }) => Object.fromEntries(new URLSearchParams(body)))).toEqual([
      { grant_type: 'client_credentials', scope: 'a b', audience: 'agents' },
    ]);
    expiries.clear();
    await sendMany();
    expect([requests.length, agent.callsOf('send').length]).toEqual([2, 100]);
  });

  test('an endpoint that wants the secret in the body gets it there', async () => {
    const { oauth2, before } = await authority(3600, { inBody: true });
    const { inbox } = await withAgent(await quickStandIn({ before }), { oauth2 });
    expect((await inbox.send('live', 'Hello')).status).toBe('answered');
  });

  test('a wrong secret is named, and not repeated', async () => {
    const { oauth2, before } = await authority(3600);
    const service = await withAgent(
      await quickStandIn({ before }),
      { oauth2: { ...oauth2, clientSecret: 'mistyped-secret' } },
      await ownRedis(),
    );
    await expect(service.inbox.send('live', 'Hello')).rejects.toMatchObject({
      request: {
        status: 'failed',
        error: { code: 'token_refused', message: expect.stringContaining('invalid_client') },
      },
    });
    expect(await traces(service)).not.toContain('mistyped-secret');
  });

  const answering = async (answer) => {
    const endpoint = await record(answer);
    return { ...endpoint, oauth2: { tokenUrl: endpoint.url, clientId: 'inbox', clientSecret: SECRET } };
  };

  test.each([
    '{"access_token":"token-1","token_type":"BearerToken"}',
    '{"access_token":"token-1","token_type":"Bearer","id_token":"a.b.c"}',
    '{"access_token":"token-1","expires_in":"3599"}',
    'access_token=token-1&token_type=bearer',
  ])('the token in %s is used', async (answer) => {
    const { oauth2 } = await answering((_request, response) => response.write(answer));
    const { inbox, agent } = await withAgent(await quickStandIn(), { oauth2 });
    await inbox.send('live', 'Hello');
    expect(agent.calls[0].headers.authorization).toBe('Bearer token-1');
  });

  test('params go with the request, and a 403 renews the token once', async () => {
    const { oauth2, requests } = await authority(3600);
    const before = ({ method, headers }) =>
      method === 'POST' && headers.authorization.endsWith('-1') && httpAnswer(403);
    const { inbox, agent } = await withAgent(await quickStandIn({ before }), {
      oauth2: { ...oauth2, params: { resource: 'urn:agents' } },
    });
    await inbox.waitFor(await inbox.send('live', 'Hello'));
    expect(requests.map(({ body }) => new URLSearchParams(body).get('resource'))).toEqual([
      'urn:agents',
      'urn:agents',
    ]);

    agent.before = () => httpAnswer(403);
    await expect(inbox.send('live', 'Hello')).rejects.toMatchObject({ code: 'agent_unauthorized' });
    expect(requests).toHaveLength(3);
  });

  test('an endpoint that asks for a pause is left alone', async () => {
    const { oauth2, requests } = await answering((_request, response) =>
      response.writeHead(429, { 'retry-after': '600' }),
    );
    const { inbox } = await withAgent(await quickStandIn(), { oauth2 });
    for (let round = 0; round < 10; round += 1)
      await expect(inbox.send('live', 'Hello')).rejects.toMatchObject({
        code: 'token_unavailable',
        request: { status: 'failed' },
      });
    expect(requests).toHaveLength(1);
  });

  test('an endpoint that hangs is named', async () => {
    const { url } = await record(() => new Promise(() => undefined));
    const oauth2 = { tokenUrl: url, clientId: 'inbox', clientSecret: SECRET };
    const { inbox } = await withAgent(await quickStandIn(), { oauth2 }, { agentTimeoutMs: 2000 });
    await expect(inbox.send('live', 'Hello')).rejects.toMatchObject({
      request: {
        status: 'failed',
        error: { code: 'token_unavailable', message: expect.stringContaining(url) },
      },
    });
  });
});

test("two customers' tasks on one agent are each polled and refined with their own headers", async () => {
  const agent = await quickStandIn({ send: ({ message }) => task03(message.messageId, 'working') });
  const service = await withAgent(
    agent,
    { headers: { Authorization: 'Bearer shared-key' } },
    await ownRedis(),
  );
  const { inbox } = service;
  for (const name of ['ada', 'bob']) {
    const sent = await inbox.send('live', 'Hello', {
      messageId: name,
      headers: { authorization: `Bearer key-of-${name}` },
    });
    await inbox.waitFor(await inbox.refine(await inbox.waitFor(sent), 'Shorter', { messageId: `${name}-2` }));
  }
  expect(agent.callsOf('get').length).toBeGreaterThanOrEqual(4);
  for (const { params, headers } of agent.calls)
    expect(headers.authorization).toBe(
      `Bearer key-of-${(params.id ?? params.message.messageId).slice(0, 3)}`,
    );
  expect(await traces(service)).not.toMatch(/key-of-|shared-key/);
});

test("a task's later calls repeat its session header (Bedrock AgentCore)", async () => {
  const HEADER = 'x-amzn-bedrock-agentcore-runtime-session-id';
  const agent = await quickStandIn({
    send: ({ message }, _request, response) => (
      response.setHeader(HEADER, `of-${message.messageId}`),
      task03(message.messageId, 'working')
    ),
  });
  const { inbox } = await withAgent(agent);
  for (const messageId of ['a', 'b']) await inbox.waitFor(await inbox.send('live', 'Hello', { messageId }));
  expect(agent.callsOf('send').map(({ headers }) => headers[HEADER])).toEqual([undefined, undefined]);
  expect(
    new Set(agent.callsOf('get').map(({ params, headers }) => `${params.id} ${headers[HEADER]}`)),
  ).toEqual(new Set(['a of-a', 'b of-b']));
});

describe('authorize', () => {
  test('can sign each request as it is sent', async () => {
    const sign = ({ method, url, body = '' }) =>
      createHash('sha256').update(`${method} ${url} ${body}`).digest('hex');
    const agent = await quickStandIn({
      before: (request) =>
        request.headers.signature !== sign({ ...request, url: agent.url + request.url }) && httpAnswer(403),
    });
    const { inbox } = await withAgent(agent, {}, { authorize: (call) => ({ signature: sign(call) }) });
    expect((await inbox.waitFor(await inbox.send('live', 'Hello'))).confirmed).toBe(true);
  });

  test('that throws fails the request by name', async () => {
    const { inbox } = await withAgent(
      await quickStandIn(),
      {},
      { authorize: () => Promise.reject(new Error('No identity')) },
    );
    await expect(inbox.send('live', 'Hello')).rejects.toMatchObject({
      code: 'authorize_failed',
      request: { status: 'failed' },
    });
  });
});

test('PATCH changes what it is given and keeps the secrets', async () => {
  const { oauth2, before } = await authority(3600);
  const agent = await quickStandIn({ before });
  const { inbox, api } = await withAgent(agent, {
    oauth2,
    headers: { 'X-A': 'one', 'X-B': 'two' },
    maxTurns: 3,
  });
  const { body } = await api('patch', '/v1/agents/live', {
    maxTurns: null,
    maxOpenTasks: 5,
    headers: { 'x-b': null },
  }).expect(200);
  expect(body).toMatchObject({ maxOpenTasks: 5, headerNames: ['X-A'], oauth2: { clientId: 'inbox' } });
  expect(body).not.toHaveProperty('maxTurns');
  await inbox.send('live', 'Hello');
  expect(agent.calls[0].headers['x-a']).toBe('one');
  await api('patch', '/v1/agents/live', { maxOpenTask: 5 }).expect(400);
  await api('patch', '/v1/agents/nobody', { maxTurns: 1 }).expect(404);
});

function forward(incoming, response) {
  const { method, url, headers } = incoming;
  const passBack = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
  incoming.pipe(httpRequest(url, { method, headers }, passBack).on('error', () => response.destroy()));
}

test("a proxy's 407 is failed, since the message never left it", async () => {
  const proxy = await record((_request, response) => response.writeHead(407));
  const agent = await quickStandIn();
  const config = { url: undefined, endpoint: { url: `${agent.url}/rpc`, version: '0.3' } };
  const { inbox } = await withAgent(agent, config, { env: { INBOX_PROXY_URL: proxy.url } });
  await expect(inbox.send('live', 'Hello')).rejects.toMatchObject({
    request: { status: 'failed' },
    message: expect.stringContaining('INBOX_PROXY_URL'),
  });
});

test('a send through a proxy goes on a fresh connection', async () => {
  const used = new Set();
  const proxy = await serve((incoming, response) => {
    if (used.has(incoming.socket)) incoming.socket.destroy();
    else forward(incoming, response);
    used.add(incoming.socket);
  });
  // With no worker, no poll takes the connection that the last send has left.
  const options = { env: { INBOX_PROXY_URL: proxy.url }, roles: ['ingest'] };
  const { inbox } = await withAgent(await quickStandIn(), {}, options);
  for (const text of ['one', 'two', 'three'])
    expect((await inbox.send('live', text)).status).toBe('answered');
});

test('INBOX_PROXY_URL carries calls to agents, token endpoints and callbacks', async () => {
  const { oauth2, before, port: tokenPort } = await authority(3600);
  const [agent, callback] = [await quickStandIn({ before }), await record()];
  const ports = new Set();
  const proxy = await serve((incoming, response) => {
    ports.add(Number(new URL(incoming.url).port));
    forward(incoming, response);
  });

  const env = { INBOX_PROXY_URL: proxy.url };
  const { inbox } = await withAgent(agent, { oauth2 }, { env });
  await inbox.subscribers.set('app', { url: callback.url });
  await inbox.send('live', 'Hello');
  await until(() => callback.requests.length > 0);
  expect(ports).toEqual(new Set([agent.port, tokenPort, callback.port]));

  const direct = await quickStandIn();
  const bypassing = await startInbox({ env: { ...env, NO_PROXY: '127.0.0.1' } });
  await bypassing.inbox.agents.set('live', { url: direct.url });
  await bypassing.inbox.send('live', 'Hello');
  expect(ports).not.toContain(direct.port);
});
