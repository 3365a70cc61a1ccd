import { describe, expect, test } from '@jest/globals';
import { resultOf } from '../../../src/index.js';
import { startAgent } from '../../support/agents.js';
import { freePort, record } from '../../support/http.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { httpAnswer, quickStandIn, rpcError } from '../../support/stand-in.js';

const closed = async () => `http://127.0.0.1:${await freePort()}`;
const cardFetches = (agent) => agent.requests.filter(({ method }) => method === 'GET');
const on = (url, protocolVersion, protocolBinding = 'JSONRPC') => ({ url, protocolBinding, protocolVersion });

async function expectSentOnce(agent, config = {}) {
  const service = await withAgent(agent, config);
  const task = await service.inbox.waitFor(await service.inbox.send('live', 'Hello'));
  expect(resultOf(task).text).toBe('done');
  expect(agent.callsOf('send')).toHaveLength(1);
  return service;
}

describe('finding the card', () => {
  test.each([
    ['/engines/1/a2a/v1/card', '/engines/1/a2a/v1/card'],
    ['/agents/x/agentCard/v1.0', '/agents/x/agentCard/v1.0'],
    ['/billing/', '/billing/.well-known/agent-card.json'],
    ['/old', '/old/.well-known/agent.json'],
    ['/rpc', '/.well-known/agent-card.json'],
    ['/cards/billing.json', '/cards/billing.json'],
  ])('url %s, card at %s', async (path, cardPath) => {
    const agent = await quickStandIn({ cardPath });
    await expectSentOnce(agent, { url: agent.url + path });
  });

  describe("with another agent's card at the origin", () => {
    const withNeighbour = async (own?) => {
      const other = await quickStandIn();
      const before = ({ url }) =>
        url === '/.well-known/agent-card.json'
          ? httpAnswer(200, { name: 'Other', url: `${other.url}/rpc` })
          : own;
      return { other, agent: await quickStandIn({ cardPath: '/billing/v1/card', before }) };
    };

    test('the named one gets the message', async () => {
      const { agent, other } = await withNeighbour();
      await expectSentOnce(agent, { url: `${agent.url}/billing/v1/card` });
      expect(other.requests).toEqual([]);
    });

    test.each([401, 500])('nobody gets it while the named card answers %i', async (status) => {
      const { agent, other } = await withNeighbour(httpAnswer(status));
      const { inbox } = await withAgent(agent, { url: `${agent.url}/billing/v1/card` });
      await expect(inbox.send('live', 'Hello')).rejects.toMatchObject({ request: { status: 'failed' } });
      expect(other.requests).toEqual([]);
    });
  });

  test('a flaw in a field that we do not use refuses nothing', async () => {
    const flaws = {
      skills: [{ id: 's', name: 's', description: 's' }],
      provider: 7,
      defaultInputModes: null,
    };
    await expectSentOnce(await quickStandIn({ card: () => flaws }));
  });

  test('without one, the error says where we looked and what to set', async () => {
    const { inbox } = await withAgent(await quickStandIn({ cardPath: '/nowhere' }));
    await expect(inbox.send('live', 'Hello')).rejects.toMatchObject({
      code: 'invalid_card',
      message: expect.stringMatching(/agent-card\.json.*endpoint/),
    });
  });

  test('with an endpoint, none is needed', async () => {
    const agent = await quickStandIn({ cardPath: '/nowhere' });
    await expectSentOnce(agent, { url: undefined, endpoint: { url: `${agent.url}/rpc` } });
  });

  test('it is kept for as long as it asks, and then checked by its ETag', async () => {
    const serving = (cacheControl) =>
      quickStandIn({
        before: ({ method, headers }) =>
          method === 'GET' &&
          (headers['if-none-match'] === '"v1"'
            ? httpAnswer(304)
            : httpAnswer(200, { name: 'n', url: '/rpc' }, { 'cache-control': cacheControl, etag: '"v1"' })),
      });
    const [kept, checked] = [await serving('max-age=3600'), await serving('no-cache')];
    for (const agent of [kept, checked]) await (await expectSentOnce(agent)).inbox.send('live', 'Again');
    expect(cardFetches(kept)).toHaveLength(1);
    expect(cardFetches(checked)[1].headers['if-none-match']).toBe('"v1"');
  });
});

describe("the card's address", () => {
  test.each([
    ['a closed private port', async () => `${await closed()}/rpc`],
    ['a wildcard', async () => 'http://0.0.0.0:9/rpc'],
    ['a path', async () => '/rpc'],
  ])('%s is repaired, with the headers, and logged once', async (_name, address) => {
    const url = await address();
    const agent = await quickStandIn({ card: () => ({ url }) });
    const { inbox, logs } = await expectSentOnce(agent, { headers: { 'X-Key': 'key' } });
    await inbox.send('live', 'Again');
    expect(agent.callsOf('send').map(({ headers }) => headers['x-key'])).toEqual(['key', 'key']);
    expect(logs.filter(({ repair }) => repair?.includes(`${agent.url}/rpc`))).toHaveLength(1);
  });

  test("a repair stays under a gateway's prefix, and the query goes with every call", async () => {
    const url = `${await closed()}/rpc`;
    const paths = { cardPath: '/billing/.well-known/agent-card.json', rpcPath: '/billing/rpc' };
    const agent = await quickStandIn({ ...paths, card: () => ({ url }) });
    await expectSentOnce(agent, { url: `${agent.url}/billing?code=a%2Bb` });
    expect(agent.requests.filter((each) => !/^\/billing\/.*\?code=a%2Bb$/.test(each.url))).toEqual([]);
  });

  test('another origin gets the message, but no credential', async () => {
    const other = await quickStandIn();
    const front = await quickStandIn({ card: () => ({ url: `${other.url}/rpc` }) });
    await expectSentOnce(other, { url: `${front.url}?code=hidden`, headers: { 'X-Key': 'hidden' } });
    expect(JSON.stringify(other.requests)).not.toContain('hidden');
  });
});

describe('the interface', () => {
  test.each(['0.2.5', '1.0', undefined])(
    'a card in the old shape that says %s gets 0.3',
    async (protocolVersion) => {
      const agent = await quickStandIn({ card: () => ({ protocolVersion }) });
      await expectSentOnce(agent);
      expect(agent.callsOf('SendMessage')).toEqual([]);
    },
  );

  test('a card that says 1.0 over a 0.3 wire costs one refused call', async () => {
    const agent = await quickStandIn({ card: (url) => ({ supportedInterfaces: [on(`${url}/rpc`, '1.0')] }) });
    await (await expectSentOnce(agent)).inbox.send('live', 'Again');
    expect(agent.callsOf('SendMessage')).toHaveLength(1);
    expect(agent.callsOf('send')).toHaveLength(2);
  });

  test('a card that says 0.3 over a 1.0 wire works too', async () => {
    const agent = await startAgent('1.x', {
      intercept: ({ method }, response, next) =>
        method === 'GET' ? response.json({ name: 'n', url: '/a2a', protocolVersion: '0.3.0' }) : next(),
    });
    const { inbox } = await withAgent(agent);
    expect(resultOf(await inbox.waitFor(await inbox.send('live', 'Hello'))).text).toBe('Hello');
    expect(agent.messages).toHaveLength(1);
  });

  test('the first that we speak is used, and the next if that is not there', async () => {
    const unused = await record();
    const list = (url) => [
      on(unused.url, '1.0', 'GRPC'),
      on(`${url}/gone`, '0.3'),
      on(`${url}/rpc`, '0.3'),
      on(unused.url, '0.3'),
    ];
    await expectSentOnce(await quickStandIn({ card: (url) => ({ supportedInterfaces: list(url) }) }));
    expect(unused.requests).toEqual([]);
  });

  test('one of a version that we speak exactly comes first', async () => {
    const newer = await record((_request, response) => response.writeHead(400));
    const agent = await startAgent('1.x', {
      intercept: ({ method }, response, next) =>
        method === 'GET'
          ? response.json({ name: 'n', supportedInterfaces: [on(newer.url, '1.1'), on('/a2a', '1.0')] })
          : next(),
    });
    const { inbox } = await withAgent(agent);
    expect(resultOf(await inbox.waitFor(await inbox.send('live', 'Hello'))).text).toBe('Hello');
    expect(newer.requests).toEqual([]);
  });

  test('check says so if there is only gRPC', async () => {
    const card = (url) => ({ supportedInterfaces: [on(url, '1.0', 'GRPC')] });
    const { inbox } = await withAgent(await quickStandIn({ card }));
    expect(await inbox.agents.check('live')).toMatchObject({
      ok: false,
      findings: [{ ok: true }, { text: expect.stringContaining('offers only gRPC') }],
    });
  });

  test('no other is tried after an answer that leaves the outcome open', async () => {
    const unused = await record();
    const agent = await quickStandIn({
      send: () => rpcError(-32_603, 'Internal error'),
      card: (url) => ({ supportedInterfaces: [on(`${url}/rpc`, '0.3'), on(unused.url, '0.3')] }),
    });
    const { inbox } = await startInbox();
    await inbox.agents.set('live', { url: agent.url });
    await expect(inbox.send('live', 'Hello')).rejects.toMatchObject({ request: { status: 'unknown' } });
    expect([agent.calls.length, unused.requests.length]).toEqual([1, 0]);
  });
});
