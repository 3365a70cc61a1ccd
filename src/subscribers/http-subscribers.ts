// Setting up HTTP subscribers, and how their secrets and headers are kept encrypted.
import { randomBytes } from 'node:crypto';
import { rotateOptionsSchema } from '../agents/webhooks.js';
import type { StoredCallback, StoredSubscriber } from '../redis/stores/deliveries/subscribers.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { canonicalJson } from '../support/ids.js';
import { caseless, patched } from '../support/objects.js';
import { validate } from '../support/validate.js';
import {
  closeBreaker,
  describeSubscriber,
  noSuchSubscriber,
  registerSubscriber,
  requireSubscriber,
  retrySubscriber,
} from './registry.js';
import { withRetryDefaults } from '../delivery/retry.js';
import { subscriberChangesSchema, subscriberConfigSchema } from './schemas.js';
import type { SubscriberChanges, SubscriberConfig, SubscriberRecord } from './types.js';

/** Each adds a signature to every callback. */
const MAX_EARLIER_SECRETS = 4;

export interface CallbackSecrets {
  secret: string;
  earlier: { secret: string; expiresAt: number }[];
  headers: Record<string, string>;
}

const ownerOf = (name: string): string => `subscriber ${name}`;
const newSigningSecret = (): string => `whsec_${randomBytes(32).toString('base64')}`;

/** Without the secrets whose overlap is over. */
export function openCallback({ secrets }: Runtime, name: string, callback: StoredCallback): CallbackSecrets {
  const open = (encrypted: string): string => secrets.decrypt(encrypted, ownerOf(name));
  return {
    secret: open(callback.encryptedSecret),
    earlier: (callback.earlier ?? [])
      .filter(({ expiresAt }) => expiresAt > Date.now())
      .map(({ encryptedSecret, expiresAt }) => ({ secret: open(encryptedSecret), expiresAt })),
    headers: callback.headers ? (JSON.parse(open(callback.headers.encrypted)) as Record<string, string>) : {},
  };
}

function sealCallback(
  { secrets }: Runtime,
  name: string,
  url: string,
  { secret, earlier, headers }: CallbackSecrets,
): StoredCallback {
  const seal = (text: string): string => secrets.encrypt(text, ownerOf(name));
  const names = Object.keys(headers);
  return {
    url,
    encryptedSecret: seal(secret),
    earlier: earlier.map((each) => ({ encryptedSecret: seal(each.secret), expiresAt: each.expiresAt })),
    headers: names.length > 0 ? { names, encrypted: seal(JSON.stringify(headers)) } : undefined,
  };
}

function requireCallback(
  name: string,
  subscriber: StoredSubscriber | undefined,
): StoredSubscriber & { callback: StoredCallback } {
  if (!subscriber) throw noSuchSubscriber(name);
  if (subscriber.callback) return { ...subscriber, callback: subscriber.callback };
  throw new InboxError(
    'subscriber_conflict',
    `"${name}" is a subscriber with handlers; it is defined by its code`,
  );
}

async function storeSubscriber(
  runtime: Runtime,
  name: string,
  configure: (current: StoredSubscriber | undefined) => unknown,
  from?: SubscriberConfig['from'],
): Promise<{ record: SubscriberRecord; secret: string }> {
  let [secret, hasMoved, hasChanged] = ['', false, false];
  const define: Parameters<typeof registerSubscriber>[2] = (current) => {
    const config = validate(subscriberConfigSchema, configure(current));
    const { url, events = ['*'], agents, labels, headers = {} } = config;
    const retry = withRetryDefaults(config.retry);
    const kept = current?.callback && openCallback(runtime, name, current.callback);
    secret = kept?.secret ?? newSigningSecret();
    hasMoved =
      kept !== undefined &&
      canonicalJson([current?.callback?.url, kept.headers]) !== canonicalJson([url, headers]);
    hasChanged =
      canonicalJson([current?.events, current?.agents, current?.labels, current?.retry]) !==
      canonicalJson([events, agents, labels, retry]);
    const callback = sealCallback(runtime, name, url, { secret, earlier: kept?.earlier ?? [], headers });
    return { events, agents, labels, retry, callback };
  };
  const subscriber = await registerSubscriber(runtime.store, name, define, from);
  if (hasChanged) await closeBreaker(runtime.store, name);
  // The change may be the one that its failing events are waiting for.
  return {
    record: await (hasMoved ? retrySubscriber(runtime, name) : describeSubscriber(runtime.store, subscriber)),
    secret,
  };
}

export async function setSubscriber(
  runtime: Runtime,
  name: string,
  given: SubscriberConfig,
): Promise<SubscriberRecord & { secret: string }> {
  const config = validate(subscriberConfigSchema, given);
  const { record, secret } = await storeSubscriber(runtime, name, () => config, config.from);
  return { ...record, secret };
}

export async function updateSubscriber(
  runtime: Runtime,
  name: string,
  given: SubscriberChanges,
): Promise<SubscriberRecord> {
  const { headers: headerChanges = {}, ...changes } = validate(subscriberChangesSchema, given);
  const { record } = await storeSubscriber(runtime, name, (current) => {
    const { events, agents, labels, retry, callback } = requireCallback(name, current);
    const headers = patched(openCallback(runtime, name, callback).headers, headerChanges, caseless);
    return patched(
      { url: callback.url, events, agents, labels, retry, headers: headers ?? undefined },
      changes,
    );
  });
  return record;
}

export async function getSigningSecret(runtime: Runtime, name: string): Promise<{ secret: string }> {
  const { callback } = requireCallback(name, await requireSubscriber(runtime.store, name));
  return { secret: openCallback(runtime, name, callback).secret };
}

function reseal(
  runtime: Runtime,
  name: string,
  change: (secrets: CallbackSecrets) => CallbackSecrets,
): Promise<unknown> {
  return runtime.store.subscribers.update(name, (current) => {
    if (!current?.callback) return undefined;
    const secrets = change(openCallback(runtime, name, current.callback));
    return { next: { ...current, callback: sealCallback(runtime, name, current.callback.url, secrets) } };
  });
}

export async function rotateSubscriber(
  runtime: Runtime,
  name: string,
  options: object = {},
): Promise<{ secret: string }> {
  const { overlapMs = TIMINGS.ingest.overlapMs } = validate(rotateOptionsSchema, options);
  requireCallback(name, await requireSubscriber(runtime.store, name));
  const [secret, end] = [newSigningSecret(), Date.now() + overlapMs];
  await reseal(runtime, name, (old) => ({
    headers: old.headers,
    secret,
    earlier: [{ secret: old.secret, expiresAt: end }, ...old.earlier]
      .map((each) => ({ ...each, expiresAt: Math.min(each.expiresAt, end) }))
      .slice(0, overlapMs > 0 ? MAX_EARLIER_SECRETS : 0),
  }));
  return { secret };
}

/** Puts every subscriber's secrets and headers under the current INBOX_SECRET. */
export async function reencryptSubscribers(runtime: Runtime): Promise<void> {
  for (const { name } of await runtime.store.subscribers.all())
    await reseal(runtime, name, (secrets) => secrets);
}
