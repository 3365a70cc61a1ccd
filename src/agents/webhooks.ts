import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { hashToken } from '../config/secrets.js';
import { localUrl, requireInProduction } from '../config/settings.js';
import { termsFields } from '../config/terms.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import { WEBHOOK_KINDS, type StoredWebhook } from '../redis/stores/webhooks.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { randomId } from '../support/ids.js';
import { compact } from '../support/objects.js';
import { pageSchema, type Page } from '../support/paging.js';
import { isoTime } from '../support/text.js';
import { idSchema, validate } from '../support/validate.js';
import { PushNotificationConfig } from './push-config.js';
import { requireAgent } from './registry.js';
import type { WebhookCredentials, WebhookRecord } from './types.js';

const MIN_TOKEN_LENGTH = 16;

const tokenSchema = z
  .string()
  .trim()
  .min(MIN_TOKEN_LENGTH, `must be at least ${MIN_TOKEN_LENGTH} characters`)
  .max(4096)
  .regex(/^[!-~]*$/, 'must be printable ASCII, with no spaces');

export const webhookOptionsSchema = z.strictObject({
  scope: z.enum(['task', 'agent']).optional(),
  name: z.string().trim().min(1).max(200).optional(),
  token: tokenSchema.optional(),
  verifyBy: z.enum(['jwt', 'hook']).optional(),
  ...termsFields,
});

export const webhookFilterSchema = pageSchema.extend({ kind: z.enum(WEBHOOK_KINDS).optional() });
export const rotateOptionsSchema = z.strictObject({
  overlapMs: z.int().min(0).max(31_536_000_000).optional(),
  token: tokenSchema.optional(),
});

const MAX_TOKENS = 10;

export const newWebhookId = (): string => randomId('wh');
const newToken = (): string => randomBytes(32).toString('hex');
export const noSuchWebhook = (): InboxError => new InboxError('not_found', 'There is no such webhook');

/** This process's own setting, else the address that the running service announced. */
export async function publicUrlOf({ settings, store }: Runtime): Promise<string> {
  const url = settings.publicUrl ?? (await store.meta.get('publicUrl'));
  if (url !== undefined) return url;
  requireInProduction(settings, ['publicUrl']);
  return localUrl(settings.host, settings.port);
}

export const webhookUrl = (publicUrl: string, id: string): string => `${publicUrl}/webhooks/${id}`;

function toRecord(webhook: StoredWebhook, publicUrl: string): WebhookRecord {
  const { id, name, agent, scope, verifyBy, taskId, messageId, terms, tokens, createdAt } = webhook;
  const overlapUntil = tokens[1]?.expiresAt ?? 0;
  return compact({
    id,
    name,
    agent,
    scope,
    verifyBy,
    url: webhookUrl(publicUrl, id),
    taskId,
    messageId,
    ...terms,
    overlapUntil: overlapUntil > Date.now() ? isoTime(overlapUntil) : undefined,
    createdAt: isoTime(createdAt),
  });
}

/** The token goes in two places, since each sender passes on only one. An agent with `jwt` fills in its own bearer. */
function toCredentials(record: WebhookRecord, token: string, agent: StoredAgent): WebhookCredentials {
  const { id, url } = record;
  if (token === '') {
    const pushNotificationConfig = new PushNotificationConfig(id, url, token, undefined);
    return { ...record, token, pushNotificationConfig, legacyPushNotificationConfig: { id, url } };
  }
  const bearer = agent.jwt ? {} : { credentials: token };
  const authentication = { scheme: 'Bearer', credentials: '', ...bearer };
  return {
    ...record,
    token,
    pushNotificationConfig: new PushNotificationConfig(id, url, token, authentication),
    legacyPushNotificationConfig: { id, url, token, authentication: { schemes: ['Bearer'], ...bearer } },
  };
}

export async function issueWebhook(
  runtime: Runtime,
  agent: StoredAgent,
  fields: Partial<Omit<StoredWebhook, 'agent' | 'tokens' | 'publicUrl' | 'createdAt'>> & { token?: string },
): Promise<WebhookCredentials> {
  const publicUrl = await publicUrlOf(runtime);
  const { id = newWebhookId(), scope = 'task', token: given, ...rest } = fields;
  const verifyBy =
    fields.verifyBy ?? (given === undefined && agent.jwt?.audienceIsWebhook ? 'jwt' : undefined);
  const token = verifyBy ? '' : (given ?? newToken());
  const tokens = verifyBy ? [] : [{ hash: hashToken(token) }];
  const webhook = {
    id,
    agent: agent.name,
    scope,
    ...rest,
    verifyBy,
    tokens,
    publicUrl,
    createdAt: Date.now(),
  };
  // A request that is sent again reuses its webhook, which a late push may have bound.
  await runtime.store.webhooks.update(id, (earlier) => ({ next: { ...earlier, ...webhook } }));
  return toCredentials(toRecord(webhook, publicUrl), token, agent);
}

export async function createWebhook(
  runtime: Runtime,
  agent: string,
  options: object = {},
): Promise<WebhookCredentials> {
  const { scope, name, token, verifyBy, ...given } = validate(webhookOptionsSchema, options);
  if (token !== undefined && verifyBy !== undefined)
    throw new InboxError('invalid_input', 'token, verifyBy: only one of the two may be given');
  const terms = Object.keys(compact(given)).length > 0 ? given : undefined;
  const overdueAt =
    scope === 'agent' ? undefined : given.deadlineMs && runtime.store.db.now() + given.deadlineMs;
  return issueWebhook(runtime, await requireAgent(runtime.store, agent), {
    scope,
    name,
    token,
    verifyBy,
    terms,
    overdueAt,
  });
}

/** A webhook that exists, as its agent is offered it: with no token. */
export async function offerWithoutToken(
  runtime: Runtime,
  agent: StoredAgent,
  webhook: StoredWebhook,
): Promise<WebhookCredentials> {
  return toCredentials(toRecord(webhook, await publicUrlOf(runtime)), '', agent);
}

export async function listWebhooks(
  runtime: Runtime,
  agent: string,
  filter: object = {},
): Promise<Page<WebhookRecord>> {
  await requireAgent(runtime.store, agent);
  const { kind, ...options } = validate(webhookFilterSchema, filter);
  const page = await runtime.store.webhooks.newest(agent, options, kind);
  const publicUrl = await publicUrlOf(runtime);
  return { ...page, items: page.items.map((webhook) => toRecord(webhook, publicUrl)) };
}

export async function rotateWebhook(
  runtime: Runtime,
  id: string,
  options: object = {},
): Promise<WebhookCredentials> {
  const { overlapMs = TIMINGS.ingest.overlapMs, token = newToken() } = validate(rotateOptionsSchema, options);
  const publicUrl = await publicUrlOf(runtime);
  const now = Date.now();
  const webhook = await runtime.store.webhooks.update(validate(idSchema, id, 'id'), (current) => {
    if (!current) return undefined;
    if (current.verifyBy)
      throw new InboxError(
        'invalid_input',
        `This webhook has no token; it is verified by ${current.verifyBy}`,
      );
    // Expired tokens are kept, so that the operator can be told that an agent still uses one.
    const older = current.tokens.map(({ hash, expiresAt = Infinity }) => ({
      hash,
      expiresAt: Math.min(expiresAt, now + overlapMs),
    }));
    return {
      next: { ...current, publicUrl, tokens: [{ hash: hashToken(token) }, ...older].slice(0, MAX_TOKENS) },
    };
  });
  if (!webhook) throw noSuchWebhook();
  return toCredentials(toRecord(webhook, publicUrl), token, await requireAgent(runtime.store, webhook.agent));
}

export async function deleteWebhook({ store, settings }: Runtime, id: string): Promise<void> {
  if (!(await store.webhooks.revoke(validate(idSchema, id, 'id'), settings.retentionMs)))
    throw noSuchWebhook();
}
