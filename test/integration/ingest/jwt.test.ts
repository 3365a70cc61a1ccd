import { hash } from 'node:crypto';
import { defer } from '../../support/cleanup.js';
import { expect, jest, test } from '@jest/globals';
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { record } from '../../support/http.js';
import { post, startInbox } from '../../support/inbox.js';
import { artifact, chunk, status, textsOf } from '../../support/pushes.js';
import { eventually } from '../../support/until.js';

const body = JSON.stringify(status('t', 'working'));
const now = () => Math.floor(Date.now() / 1000);

async function newKey(kid) {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const sign = (claims = {}, header = {}) =>
    new SignJWT({ iat: now(), aud: 'inbox', iss: 'agent', ...claims })
      .setProtectedHeader({ alg: 'ES256', kid, ...header })
      .sign(privateKey);
  return { jwk: { ...(await exportJWK(publicKey)), kid }, sign };
}

async function setUp(config = { audience: 'inbox', issuer: 'agent' }, before?) {
  const key = await newKey('first');
  const keys = [key.jwk];
  const jwks = await record(
    async (request, response) =>
      (await before?.(request, response)) || response.write(JSON.stringify({ keys })),
  );
  const service = await startInbox();
  await service.inbox.agents.set('a', { jwt: { jwksUrl: jwks.url, ...config } });
  const statusWith = async (jwt, headers = {}) =>
    (await post(service.webhook, body, { authorization: `Bearer ${await jwt}`, ...headers })).status;
  return { ...service, key, keys, jwks, statusWith };
}

test('claims are held to the configuration, the clock and the body', async () => {
  const { key, statusWith } = await setUp();
  const cases = [
    [{}, 202],
    [{ iat: now() - 3600, exp: now() + 600 }, 202],
    [{ taskId: 't', request_body_sha256: hash('sha256', body).toUpperCase() }, 202],
    [{ aud: 'another customer' }, 401],
    [{ iss: 'someone' }, 401],
    [{ iat: now() + 50, nbf: now() + 50, exp: now() + 80 }, 202],
    [{ exp: now() - 5 }, 202],
    [{ exp: now() - 61 }, 401],
    [{ nbf: now() + 600 }, 401],
    [{ iat: now() - 400 }, 401],
    [{ iat: now() + 600 }, 401],
    [{ iat: undefined }, 401],
    [{ taskId: 'other' }, 401],
    [{ request_body_sha256: hash('sha256', 'other') }, 401],
  ];
  for (const [claims, expected] of cases)
    expect([claims, await statusWith(key.sign(claims))]).toEqual([claims, expected]);
});

test("only the agent's own asymmetric keys count", async () => {
  const { statusWith, webhook } = await setUp();
  const [claims, stranger] = [{ iat: now(), aud: 'inbox', iss: 'agent' }, await newKey('first')];
  const theirs = await record((_, response) => response.write(JSON.stringify({ keys: [stranger.jwk] })));
  const jwts = [
    stranger.sign({}, { jwk: stranger.jwk, jku: theirs.url }),
    new SignJWT(claims).setProtectedHeader({ alg: 'HS256', kid: 'first' }).sign(Buffer.alloc(32)),
    new UnsecuredJWT(claims).encode(),
    webhook.token,
  ];
  for (const jwt of jwts) expect(await statusWith(jwt)).toBe(401);
  expect((await post(webhook, body)).status).toBe(401);
  expect(theirs.requests).toEqual([]);
});

test('with no audience the token is needed too, and a token that is sent must be right', async () => {
  const { key, statusWith, webhook, inbox, jwks } = await setUp({});
  expect(await statusWith(key.sign())).toBe(401);
  expect(await statusWith(key.sign(), { 'x-a2a-notification-token': webhook.token })).toBe(202);
  await inbox.agents.set('a', { jwt: { jwksUrl: jwks.url, withoutToken: true } });
  expect(await statusWith(key.sign())).toBe(202);
  expect(await statusWith(key.sign(), { 'x-a2a-notification-token': 'wrong' })).toBe(401);
  expect((await inbox.webhooks.create('a')).pushNotificationConfig.authentication).toEqual({
    scheme: 'Bearer',
  });
});

test('a new kid refetches the keys, but a stream of unknown ones does not each time', async () => {
  const { key, keys, jwks, statusWith } = await setUp();
  for (let index = 0; index < 40; index += 1) await statusWith(key.sign({}, { kid: `unknown-${index}` }));
  expect(jwks.requests.length).toBeLessThan(20);
  const next = await newKey('second');
  keys.push(next.jwk);
  await eventually(async () => expect(await statusWith(next.sign())).toBe(202));
  expect(await statusWith(next.sign({}, { kid: undefined }))).toBe(202);
});

test('keys that cannot be fetched are a 503, not a 401', async () => {
  const { key, jwks, statusWith } = await setUp();
  await jwks.stop();
  expect(await statusWith(key.sign())).toBe(503);
});

test('a JWKS that is slow, or redirects within its origin, costs no push', async () => {
  const before = ({ url }, response) =>
    url === '/'
      ? response.writeHead(302, { location: '/keys' })
      : new Promise((resolve) => setTimeout(resolve, 1700));
  const { key, statusWith } = await setUp(undefined, before);
  expect(await statusWith(key.sign())).toBe(202);
});

test('a redirect to another origin is not followed', async () => {
  const other = await record();
  const { key, statusWith } = await setUp(undefined, (_, response) =>
    response.writeHead(302, { location: other.url }),
  );
  expect([await statusWith(key.sign()), other.requests]).toEqual([503, []]);
});

test('while the JWKS is down, the last good keys serve for a day, in a new process too', async () => {
  const { key, jwks, statusWith, options, webhook, inbox } = await setUp();
  const { jwt } = await inbox.agents.get('a');
  expect(await statusWith(key.sign())).toBe(202);
  await jwks.stop();
  const { url } = await startInbox({ ...options, roles: ['ingest'] });
  await inbox.agents.set('a', { jwt });
  const startedAt = Date.now();
  const clock = jest.spyOn(Date, 'now').mockReturnValue(startedAt + 3_600_000);
  defer(() => clock.mockRestore());
  const sign = () => key.sign({ exp: now() + 60 });

  expect(await statusWith(sign())).toBe(202);
  const elsewhere = { url: `${url}/webhooks/${webhook.id}` };
  await eventually(async () =>
    expect((await post(elsewhere, body, { authorization: `Bearer ${await sign()}` })).status).toBe(202),
  );
  clock.mockReturnValue(startedAt + 25 * 3_600_000);
  expect(await statusWith(sign())).toBe(503);
});

test('a jti is a delivery id only if its JWT hashes the body', async () => {
  const { key, push, webhook, task } = await setUp();
  const send = async (json, claims) =>
    push(json, webhook, { authorization: `Bearer ${await key.sign(claims)}` });
  const zero = JSON.stringify(chunk('t', '0'));
  await send(artifact('t', '1'), {});
  for (const claims of [{ jti: 'a' }, { jti: 'b', request_body_sha256: hash('sha256', zero) }]) {
    await send(zero, claims);
    await send(zero, claims);
  }
  expect(textsOf(await task('t'))).toEqual({ out: '1000' });
});

test('a jwksUrl must be HTTPS, except on loopback', async () => {
  const { api } = await startInbox();
  await api('put', '/v1/agents/b', { jwt: { jwksUrl: 'http://keys.example.com' } }).expect(
    400,
    /jwt.jwksUrl: must be HTTPS/,
  );
});
