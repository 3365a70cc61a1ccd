import { randomBytes } from 'node:crypto';
import type { Store } from '../redis/store.js';
import type { StoredSubscriber } from '../redis/stores/deliveries/subscribers.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { compact } from '../support/objects.js';
import { pageInMemory, type Page, type PageOptions } from '../support/paging.js';
import { isoTime } from '../support/text.js';
import { nameSchema, validate } from '../support/validate.js';
import { patternsFor } from '../tasks/events.js';
import { withRetryDefaults } from './retry.js';
import { subscriberConfigSchema } from './schemas.js';
import type { SubscriberConfig, SubscriberRecord } from './types.js';

type Definition = Pick<StoredSubscriber, 'events' | 'retry' | 'callback'>;

const ownerOf = (name: string): string => `subscriber ${name}`;
const readName = (name: string): string => validate(nameSchema, name, 'subscriber');
const noSuchSubscriber = (name: string): InboxError =>
  new InboxError('not_found', `There is no subscriber "${name}"`);

export async function describeSubscriber(
  store: Store,
  subscriber: StoredSubscriber,
): Promise<SubscriberRecord> {
  const { name, events, retry, paused, callback, createdAt } = subscriber;
  const [owed, deadLetters] = await Promise.all([
    store.deliveries.backlog(name),
    store.deadLetters.count(name),
  ]);
  const wanted = owed.filter(([type]) => patternsFor(type).some((pattern) => events.includes(pattern)));
  return compact({
    name,
    kind: callback ? 'http' : 'handlers',
    url: callback?.url,
    events,
    retry,
    paused,
    backlog: wanted.reduce((sum, [, count]) => sum + count, 0),
    deadLetters,
    createdAt: isoTime(createdAt),
  });
}

/** Creates or redefines a subscriber, keeping its position. Once this resolves, every new event is owed to it. */
export async function registerSubscriber(
  store: Store,
  name: string,
  define: (current: StoredSubscriber | undefined) => Definition,
  since?: number,
): Promise<StoredSubscriber> {
  const subscriber = (await store.subscribers.update(readName(name), (current) => {
    const next = { name, paused: false, createdAt: since ?? store.db.now(), ...current, ...define(current) };
    if (current && Boolean(current.callback) !== Boolean(next.callback)) {
      const kind = current.callback ? 'an HTTP subscriber' : 'a subscriber with handlers';
      throw new InboxError(
        'subscriber_conflict',
        `"${name}" is ${kind}; delete it first, or choose another name`,
      );
    }
    return JSON.stringify(next) === JSON.stringify(current) ? undefined : { next };
  })) as StoredSubscriber;
  await store.subscribers.enlist(subscriber, since);
  return subscriber;
}

export function secretOf({ secrets }: Runtime, name: string, callback: { encryptedSecret: string }): string {
  return secrets.decrypt(callback.encryptedSecret, ownerOf(name));
}

export async function setSubscriber(
  runtime: Runtime,
  name: string,
  config: SubscriberConfig,
): Promise<SubscriberRecord & { secret: string }> {
  const { url, events = ['*'], retry } = validate(subscriberConfigSchema, config);
  let secret = '';
  const subscriber = await registerSubscriber(runtime.store, name, (current) => {
    secret = current?.callback
      ? secretOf(runtime, name, current.callback)
      : `whsec_${randomBytes(32).toString('base64')}`;
    const callback = { url, encryptedSecret: runtime.secrets.encrypt(secret, ownerOf(name)) };
    return { events, retry: withRetryDefaults(retry), callback };
  });
  return { ...(await describeSubscriber(runtime.store, subscriber)), secret };
}

export async function getSubscriber({ store }: Runtime, name: string): Promise<SubscriberRecord | undefined> {
  const subscriber = await store.subscribers.get(readName(name));
  return subscriber && describeSubscriber(store, subscriber);
}

export async function listSubscribers(
  { store }: Runtime,
  options: PageOptions = {},
): Promise<Page<SubscriberRecord>> {
  const page = pageInMemory(await store.subscribers.all(), ({ name }) => name, options);
  return { ...page, items: await Promise.all(page.items.map((each) => describeSubscriber(store, each))) };
}

export async function setPaused(
  { store }: Runtime,
  name: string,
  paused: boolean,
): Promise<SubscriberRecord> {
  const subscriber = await store.subscribers.update(
    readName(name),
    (current) => current && { next: { ...current, paused } },
  );
  if (!subscriber) throw noSuchSubscriber(name);
  await store.subscribers.enlist(subscriber);
  return describeSubscriber(store, subscriber);
}

export async function deleteSubscriber({ store }: Runtime, name: string): Promise<void> {
  if (!(await store.subscribers.get(readName(name)))) throw noSuchSubscriber(name);
  await store.subscribers.delist(name);
  await store.deadLetters.resolveAll('discard', name);
  await store.subscribers.delete(name);
  // Again, for a registration that came in between.
  await store.subscribers.delist(name);
}

/** Puts every signing secret under the current INBOX_SECRET. */
export async function reencryptSubscribers(runtime: Runtime): Promise<void> {
  for (const { name } of await runtime.store.subscribers.all()) {
    await runtime.store.subscribers.update(name, (current) => {
      if (!current?.callback) return undefined;
      const encryptedSecret = runtime.secrets.encrypt(
        secretOf(runtime, name, current.callback),
        ownerOf(name),
      );
      return { next: { ...current, callback: { ...current.callback, encryptedSecret } } };
    });
  }
}
