import type { Store } from '../redis/store.js';
import type { StoredSubscriber } from '../redis/stores/deliveries/subscribers.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { compact } from '../support/objects.js';
import { pageInMemory, type Page, type PageOptions } from '../support/paging.js';
import { isoTime } from '../support/text.js';
import { msOf, nameSchema, validate } from '../support/validate.js';
import { isMatch } from '../tasks/events.js';
import type { SubscribeOptions, SubscriberRecord } from './types.js';

type Definition = Pick<StoredSubscriber, 'events' | 'agents' | 'labels' | 'retry' | 'callback'>;

const readName = (name: string): string => validate(nameSchema, name, 'subscriber');

export const noSuchSubscriber = (name: string): InboxError =>
  new InboxError('not_found', `There is no subscriber "${name}"`);

export async function requireSubscriber(store: Store, name: string): Promise<StoredSubscriber> {
  const subscriber = await store.subscribers.get(readName(name));
  if (!subscriber) throw noSuchSubscriber(name);
  return subscriber;
}

export async function describeSubscriber(
  store: Store,
  subscriber: StoredSubscriber,
): Promise<SubscriberRecord> {
  const { name, events, agents, labels, retry, paused, callback, startingFrom, createdAt } = subscriber;
  const [owed, deadLetters, replays, stored, processes, patterns] = await Promise.all([
    store.deliveries.backlog(name),
    store.deadLetters.count(name),
    store.replays.count(name),
    store.health.get(name),
    store.processes.running(),
    store.subscribers.patternsOf(subscriber),
  ]);
  const { failing, lastError, breaker } = stored ?? {};
  const isPresent = processes.some(({ roles }) => roles.includes(callback ? 'worker' : `subscriber:${name}`));
  const dueAt = failing && isPresent && !paused ? await store.deliveries.nextDue(name) : undefined;
  const overlapUntil = callback?.earlier?.[0]?.expiresAt ?? 0;
  return compact({
    name,
    kind: callback ? 'http' : 'handlers',
    url: callback?.url,
    events,
    agents,
    labels,
    headerNames: callback?.headers?.names,
    retry,
    paused,
    health: isPresent ? (failing ? 'failing' : 'ok') : 'absent',
    lastError: lastError && { message: lastError.message, at: isoTime(lastError.at) },
    nextTryAt: dueAt === undefined ? undefined : isoTime(Math.max(dueAt, breaker?.probeAt ?? 0)),
    queue: breaker && { waitingFor: breaker.cause, since: isoTime(breaker.since), message: breaker.message },
    overlapUntil: overlapUntil > Date.now() ? isoTime(overlapUntil) : undefined,
    backlog: owed.reduce((sum, [type, count]) => sum + (isMatch(patterns, type) ? count : 0), 0),
    replays: Math.max(replays, Number(startingFrom !== undefined)),
    deadLetters,
    createdAt: isoTime(createdAt),
  });
}

/** Creates or redefines a subscriber, keeping its position. Once this resolves, every new event is owed to it. */
export async function registerSubscriber(
  store: Store,
  name: string,
  define: (current: StoredSubscriber | undefined) => Definition,
  from: SubscribeOptions['from'] = 'now',
): Promise<StoredSubscriber> {
  const startingFrom = from === 'now' ? undefined : from === 'start' ? 0 : msOf(from);
  if ((startingFrom ?? 0) > store.db.now())
    throw new InboxError('invalid_input', 'from: must not be in the future');
  const subscriber = (await store.subscribers.update(readName(name), (current) => {
    const next = {
      ...(current ?? { name, paused: false, createdAt: store.db.now(), startingFrom }),
      ...define(current),
    };
    if (current && Boolean(current.callback) !== Boolean(next.callback)) {
      const kind = current.callback ? 'an HTTP subscriber' : 'a subscriber with handlers';
      throw new InboxError(
        'subscriber_conflict',
        `"${name}" is ${kind}; delete it first, or choose another name`,
      );
    }
    return JSON.stringify(next) === JSON.stringify(current)
      ? undefined
      : { next: { ...next, definedAt: store.db.now() } };
  })) as StoredSubscriber;
  await store.subscribers.enlist(subscriber);
  return subscriber;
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

export async function closeBreaker(store: Store, name: string): Promise<void> {
  await store.health.update(name, (health) => health?.breaker && { next: { ...health, breaker: undefined } });
}

/** Has all that is waiting for another attempt, or for a probe, tried now. */
export async function retrySubscriber({ store }: Runtime, name: string): Promise<SubscriberRecord> {
  const subscriber = await requireSubscriber(store, name);
  await closeBreaker(store, name);
  await store.deliveries.retryNow(name);
  return describeSubscriber(store, subscriber);
}

export async function setPaused(runtime: Runtime, name: string, paused: boolean): Promise<SubscriberRecord> {
  const { store } = runtime;
  const subscriber = await store.subscribers.update(
    readName(name),
    (current) => current && { next: { ...current, paused } },
  );
  if (!subscriber) throw noSuchSubscriber(name);
  await store.subscribers.enlist(subscriber);
  return paused ? describeSubscriber(store, subscriber) : retrySubscriber(runtime, name);
}

/** Removes what is left of a subscriber that the registry no longer has. */
export async function forgetDebts(store: Store, name: string): Promise<void> {
  await store.deadLetters.resolveAll('discard', name);
  await store.health.delete(name);
  // Last, since a partition that still lists the subscriber is how a worker finds a deletion that was cut short.
  await store.subscribers.delist(name);
  // A handler that was running may have failed for good meanwhile.
  await store.deadLetters.resolveAll('discard', name);
  const successor = await store.subscribers.get(name);
  if (successor) await store.subscribers.enlist(successor);
}

export async function deleteSubscriber({ store }: Runtime, name: string): Promise<void> {
  if (!(await store.subscribers.delete(readName(name)))) throw noSuchSubscriber(name);
  await forgetDebts(store, name);
}
