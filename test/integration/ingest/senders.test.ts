// Senders that make their own token, sign their pushes, or take one registered URL.
import { createHmac } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { record } from '../../support/http.js';
import { post, startInbox, withAgent } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { rpcError, standIn, task03 } from '../../support/stand-in.js';
import { until } from '../../support/until.js';

const BODY = JSON.stringify(status('t', 'working'));
const OWN_TOKEN = 'a-token-that-the-sender-made';
const statusOf = async (webhook, headers = {}, body = BODY) => (await post(webhook, body, headers)).status;

test("a webhook takes the sender's own token, and no short one", async () => {
  const { api, inbox } = await startInbox();
  for (const options of [
    { token: '' },
    { token: 'short' },
    { token: ' '.repeat(40) },
    { token: OWN_TOKEN, verifyBy: 'hook' },
    { verifyBy: 'none' },
  ])
    expect((await api('post', '/v1/agents/a/webhooks', options)).body).toMatchObject({
      status: 400,
      detail: expect.stringMatching(/^(token|verifyBy)/),
    });
  const webhook = await inbox.webhooks.create('a', { token: `${OWN_TOKEN}\n` });
  const statusWith = (token) => statusOf(webhook, { authorization: `Bearer ${token}` });
  expect([await statusWith(OWN_TOKEN), await statusWith('other'), await statusOf(webhook)]).toEqual([
    202, 401, 401,
  ]);
  await inbox.webhooks.rotate(webhook.id, { token: `${OWN_TOKEN}-2`, overlapMs: 0 });
  expect([await statusWith(OWN_TOKEN), await statusWith(`${OWN_TOKEN}-2`)]).toEqual([401, 202]);
});

const sign = (body) => createHmac('sha256', 'shared').update(body).digest('hex');

test('verifyBy hook takes signed pushes, and a forger can neither spend the rate limit nor leave a gap', async () => {
  const verify = ({ agent, headers, body }) => agent !== 'a' || headers['x-signature'] === sign(body);
  const { inbox, push, task } = await startInbox({ verify, rateLimit: 2, maxBodyBytes: 2000 });
  const webhook = await inbox.webhooks.create('a', { verifyBy: 'hook' });
  expect(JSON.parse(JSON.stringify(webhook.pushNotificationConfig))).toEqual({
    id: webhook.id,
    url: webhook.url,
  });
  for (let count = 0; count < 5; count += 1)
    expect(await statusOf(webhook, { 'x-signature': 'forged' })).toBe(401);
  expect(await statusOf(webhook, {}, JSON.stringify({ padding: 'x'.repeat(3000) }))).toBe(413);
  expect(await push(BODY, webhook, { 'x-signature': sign(BODY) })).toMatchObject({ verdict: 'applied' });
  expect((await task('t')).missing).toBeUndefined();
  await expect(inbox.webhooks.rotate(webhook.id)).rejects.toThrow(/has no token/);
});

test.each([
  ['hook', 'there is no verify function', undefined],
  ['hook', 'verify is written for another agent', ({ agent }) => agent !== 'vendor'],
  [
    'hook',
    'verify passes a push with no signature',
    ({ headers, body }) => (headers['x-signature'] ?? sign(body)) === sign(body),
  ],
  ['jwt', 'the agent has no jwt', () => true],
])('verifyBy %s refuses every push if %s', async (verifyBy, _, verify) => {
  const { inbox } = await startInbox({ verify });
  const webhook = await inbox.webhooks.create('a', { verifyBy, scope: 'agent' });
  for (const headers of [
    {},
    { 'x-signature': sign(BODY) },
    { authorization: 'Bearer x' },
    { 'x-a2a-notification-token': '' },
  ])
    expect(await statusOf(webhook, headers)).toBe(401);
  const [{ reason }] = await until(
    async () => (await inbox.notifications.list()).items.at(0) && (await inbox.notifications.list()).items,
  );
  expect(reason).toMatch(/^The webhook is verified by/);
});

async function startSigner() {
  const { publicKey, privateKey } = await generateKeyPair('EdDSA');
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
  const { url: jwksUrl } = await record((_request, response) => response.write(keys));
  const bearerFor = async (aud) => ({
    authorization: `Bearer ${await new SignJWT({ aud }).setIssuedAt().setProtectedHeader({ alg: 'EdDSA' }).sign(privateKey)}`,
  });
  return { jwksUrl, bearerFor };
}

test("verifyBy jwt needs the webhook's URL as its audience, even with withoutToken", async () => {
  const [{ jwksUrl, bearerFor }, { inbox }] = [await startSigner(), await startInbox()];
  await inbox.agents.set('a', { jwt: { jwksUrl, withoutToken: true } });
  const webhook = await inbox.webhooks.create('a', { verifyBy: 'jwt' });
  const audiences = [undefined, 'https://another.example/webhooks/1', webhook.url];
  expect(await Promise.all(audiences.map(async (aud) => statusOf(webhook, await bearerFor(aud))))).toEqual([
    401, 401, 202,
  ]);
});

/** An agent whose task stays working, unless `accepts` turns its push config down. */
const pushingAgent = (accepts) =>
  standIn({
    push: true,
    send: ({ message, configuration }) =>
      accepts(configuration.pushNotificationConfig)
        ? task03(message.messageId, 'working')
        : rpcError(-32_602, 'Bad push config'),
    get: ({ id }) => task03(id, 'working'),
    'tasks/pushNotificationConfig/set': ({ pushNotificationConfig: config }) =>
      accepts(config) ? {} : rpcError(-32_602, 'Bad push config'),
  });

const progress = (taskId) => ({
  kind: 'status-update',
  taskId,
  contextId: 'ctx',
  status: { state: 'input-required' },
});

test('an agent that refuses any token, as kagent does, is offered none and signs for each URL', async () => {
  const { jwksUrl, bearerFor } = await startSigner();
  const agent = await pushingAgent((config) => !config.token && !config.authentication);
  const { inbox, push } = await withAgent(agent, { jwt: { jwksUrl, audienceIsWebhook: true } });
  for (const messageId of ['one', 'two']) await inbox.send('live', 'Go', { messageId });
  const [one, two] = agent.callsOf('send').map(({ params }) => params.configuration.pushNotificationConfig);
  expect(await statusOf(one, await bearerFor(two.url), progress('one'))).toBe(401);
  expect(await push(progress('one'), one, await bearerFor(one.url))).toMatchObject({ verdict: 'applied' });
  expect((await inbox.watch({ agent: 'live', taskId: 'two' })).push.mode).toBe('registered');
  await expect(inbox.agents.update('live', { jwt: { audience: 'inbox' } })).rejects.toThrow(
    /both audience and/,
  );
});

test('an agent that takes one registered URL, as ServiceNow does, is offered that by every send', async () => {
  let registered;
  const agent = await pushingAgent((config) => !config || config.url === registered.url);
  const { inbox, push, webhook: ofAnother, task } = await withAgent(agent);
  registered = await inbox.webhooks.create('live', { scope: 'agent', token: OWN_TOKEN });
  for (const pushTo of ['wh_none', ofAnother.id, (await inbox.webhooks.create('live')).id])
    await expect(inbox.agents.update('live', { pushTo })).rejects.toThrow(/^pushTo: must be/);
  await inbox.agents.update('live', { pushTo: registered.id });
  for (const messageId of ['one', 'two']) {
    await inbox.send('live', 'Go', { messageId, data: messageId });
    expect(await push(progress(messageId), registered)).toMatchObject({ verdict: 'applied' });
    expect(await task(messageId, 'live')).toMatchObject({ state: 'input-required', data: messageId });
  }
  expect(agent.callsOf('send')).toHaveLength(2);
  expect((await inbox.webhooks.list('live', { kind: 'automatic' })).items).toEqual([]);

  await inbox.webhooks.delete(registered.id);
  expect((await inbox.tasks.get(await inbox.send('live', 'Go'))).push).toEqual({
    mode: 'polling',
    reason: expect.stringContaining('revoked'),
  });
});
