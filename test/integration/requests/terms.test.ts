// What a task was begun under goes with every later call about it.
import { expect, test } from '@jest/globals';
import { SDKS, startAgent } from '../../support/agents.js';
import { withAgent } from '../../support/inbox.js';

const rpcCalls = (agent) => agent.calls.filter(({ body }) => body?.method);

/** Sends, replies, fetches and cancels. `between` runs after the first question. */
async function converse(inbox, options = {}, between?) {
  const asked = await inbox.waitFor(await inbox.send('live', 'ask', options));
  await between?.();
  await inbox.waitFor(await inbox.reply(asked, 'Paris'));
  await inbox.sync(asked);
  await inbox.cancel(asked);
  return inbox.waitFor(asked);
}

const demanding = (sdk) =>
  startAgent(sdk, {
    push: false,
    intercept: ({ body, headers }, response, next) =>
      !body?.method || (headers['a2a-extensions'] ?? headers['x-a2a-extensions']) === 'urn:pay'
        ? next()
        : response.json({ jsonrpc: '2.0', id: body.id, error: { code: -32_008, message: 'Needs urn:pay' } }),
  });

test.each(SDKS)("on SDK %s, a send's extensions go with polls, replies and cancels", async (sdk) => {
  const { inbox } = await withAgent(await demanding(sdk));
  expect(await converse(inbox, { extensions: ['urn:pay'] })).toMatchObject({
    state: 'canceled',
    confirmed: true,
  });
});

test("an agent's extensions do too", async () => {
  const { inbox } = await withAgent(await demanding('1.x'), { extensions: ['urn:pay'] });
  expect(await converse(inbox)).toMatchObject({ state: 'canceled', confirmed: true });
});

test("a task keeps its tenant when the agent's changes", async () => {
  const agent = await startAgent('1.x', { push: false });
  const { inbox } = await withAgent(agent, { endpoint: { url: `${agent.url}/a2a`, tenant: 'acme' } });
  const move = () => inbox.agents.update('live', { endpoint: { tenant: 'globex' } });
  expect((await converse(inbox, {}, move)).state).toBe('canceled');
  expect(new Set(rpcCalls(agent).map(({ body }) => body.params.tenant))).toEqual(new Set(['acme']));
});
