import { randomUUID } from 'node:crypto';
import request from 'supertest';
import { Agent, request as send } from 'undici';
import { readSettings } from '../../src/config/settings.js';
import { createInbox } from '../../src/index.js';
import { startService } from '../../src/service/service.js';
import { everyItem } from '../../src/support/paging.js';
import { defer } from './cleanup.js';
import { setClock } from './clock.js';
import { sharedRedisUrl } from './redis.js';
import { until } from './until.js';

export const API_TOKEN = 'test-api-token';
export const SECRET = 'a-test-secret-of-more-than-32-characters';

/** Options for an inbox that no other test sees. With a `speed`, even of 1, its clock can be moved. */
export async function freshOptions({ speed, ...given } = {}) {
  const options = {
    redis: given.redis ?? (await sharedRedisUrl()),
    keyPrefix: `t-${randomUUID().slice(0, 8)}`,
    secret: SECRET,
    ...given,
  };
  if (speed) await setClock(options, { speed });
  return options;
}

/** The same inbox, for a child process. */
export function envFor({ redis, keyPrefix, secret }) {
  return { REDIS_URL: redis, INBOX_KEY_PREFIX: keyPrefix, INBOX_SECRET: secret, INBOX_API_TOKEN: API_TOKEN };
}

/** The library alone, as an application has it. */
export async function connect(options) {
  const inbox = await createInbox({ logLevel: 'silent', ...options });
  defer(() => inbox.close());
  return inbox;
}

export const apiAt = (url) => (method, path, body?) =>
  request(url)[method](path).auth(API_TOKEN, { type: 'bearer' }).send(body);

const dispatcher = new Agent();

/** Posts a push, as JSON unless it is text or bytes. Tests post many thousands, and `fetch` costs several times as much. */
export async function post(webhook, body, headers = { 'x-a2a-notification-token': webhook.token }) {
  const payload = typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body);
  const response = await send(webhook.url, { method: 'POST', headers, body: payload, dispatcher });
  return {
    status: response.statusCode,
    headers: new Headers(response.headers),
    body: await response.body.json(),
  };
}

export async function all(list) {
  const items = [];
  for await (const item of everyItem(list)) items.push(item);
  return items;
}

/** The whole service in this process, with an agent `a` that has no URL and a webhook for any of its tasks. */
export async function startInbox({ roles, verify, authorize, env, ...given } = {}) {
  const options = await freshOptions(given);
  const logs = [];
  const logger = Object.fromEntries(
    ['debug', 'info', 'warn', 'error'].map((level) => [
      level,
      (fields, msg) => logs.push({ level, msg, ...fields }),
    ]),
  );
  const settings = readSettings(options, { PORT: '0', INBOX_API_TOKEN: API_TOKEN, ...env });
  const service = await startService(settings, { roles, logger, verify, authorize });
  defer(() => service.stop());
  await service.started;
  const { inbox, url } = service;
  await inbox.agents.set('a');
  const webhook = await inbox.webhooks.create('a', { scope: 'agent' });

  const judged = async (receiptId) =>
    until(async () =>
      (await inbox.notifications.list({ limit: 1000 })).items.find(({ id }) => id === receiptId),
    );

  return {
    ...service,
    options,
    logs,
    webhook,
    api: apiAt(url),
    /** Posts a push, and resolves to its entry in the notification log. */
    async push(body, to = webhook, headers?) {
      const response = await post(to, body, headers);
      if (response.status !== 202)
        throw new Error(`The push got ${response.status}: ${response.body.detail}`);
      return judged(response.body.receiptId);
    },
    task: (taskId, agent = 'a') => inbox.tasks.get({ agent, taskId }),
    events: (taskId, agent = 'a') => all((cursor) => inbox.tasks.events({ agent, taskId }, { cursor })),
  };
}

/** An inbox that knows a running agent as `live`. */
export async function withAgent(agent, config = {}, options = {}) {
  const service = await startInbox(options);
  await service.inbox.agents.set('live', { url: agent.url, ...config });
  return { ...service, agent, eventsOf: ({ taskId }) => service.events(taskId, 'live') };
}
