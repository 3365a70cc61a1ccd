// What the registry holds for a task or a request. It is deleted in one write, which fails if any of it has changed
// since it was read. So a crash leaves no half of it, and a slow worker deletes nothing that came later.
import { requestSubject, type StoredRequest } from '../../tasks/arrival.js';
import { together, type Database, type Guard } from '../connection/database.js';
import type { Command } from '../connection/scripts.js';
import type { Store } from '../store.js';
import { keyOf } from './requests.js';
import { forgetQuarantined } from './subjects/quarantine.js';
import { HOLDER, type StoredWebhook } from './webhooks.js';

export interface Belongings {
  requests: StoredRequest[];
  webhooks: StoredWebhook[];
  /** Credentials and links, as they were read. */
  fields: Guard[];
}

/** Requests with their webhooks and credentials, and those of `more`. */
export async function belongingsOf(
  { db, webhooks }: Store,
  requests: StoredRequest[],
  more: { subjects: string[]; webhookIds: string[] } = { subjects: [], webhookIds: [] },
): Promise<Belongings> {
  const webhookIds = new Set([...more.webhookIds, ...requests.flatMap(({ webhookId }) => webhookId ?? [])]);
  const subjects = [
    ...more.subjects,
    ...requests.map(({ record }) => requestSubject(record.agent, record.messageId)),
  ];
  const [found, credentials] = await Promise.all([
    webhooks.getMany([...webhookIds]),
    db.use((redis) => redis.hmget(db.registry.access(), ...subjects)),
  ]);
  const fields = subjects.flatMap((subject, index): Guard[] =>
    credentials[index] ? [[db.registry.access(), subject, credentials[index]]] : [],
  );
  return { requests, webhooks: found, fields };
}

/** A task's requests, webhook, credentials and links. */
export async function belongingsOfTask(store: Store, subject: string): Promise<Belongings> {
  const hash = store.db.registry.links(subject);
  const links = await store.db.use((redis) => redis.hgetall(hash));
  const linked = Object.entries(links).map(([field, value]): Guard => [hash, field, value]);
  const requests = linked.length > 0 ? await store.requests.ofTask(subject) : [];
  const webhookIds = links[HOLDER] === undefined ? [] : [links[HOLDER]];
  const belongings = await belongingsOf(store, requests, { subjects: [subject], webhookIds });
  return { ...belongings, fields: [...belongings.fields, ...linked] };
}

/**
 * False if anything has changed since it was read. With `tombstoneMs`, the ids of the webhooks and of the requests'
 * attempts count as erased for that long, so that what they still have on its way can be turned down.
 */
export async function deleteBelongings(
  store: Store,
  { requests, webhooks, fields }: Belongings,
  tombstoneMs?: number,
): Promise<boolean> {
  const { db } = store;
  const writes = [
    ...requests.map((stored) => store.requests.deleting(keyOf(stored.record), stored)),
    ...webhooks.map((webhook) => store.webhooks.deleting(webhook.id, webhook)),
    { guards: fields, commands: fields.map(([hash, field]): Command => ['HDEL', hash, field]) },
  ];
  const { commands, guards } = together(writes);
  if (commands.length === 0) return true;
  if (tombstoneMs !== undefined) {
    const ids = [...webhooks.map(({ id }) => id), ...requests.flatMap(({ rpcIds }) => rpcIds)];
    commands.push(...ids.map((id) => ['SET', db.registry.erased(id), '', 'PX', Math.ceil(tombstoneMs)]));
  }

  const forgetBodies = (): Promise<unknown> =>
    Promise.all(webhooks.map(({ id }) => forgetQuarantined(db, id)));
  // First, since after the write a second try would not find the webhooks.
  await forgetBodies();
  if (!(await db.write(db.registry, commands, guards))) return false;
  for (const { id } of webhooks) db.signals.emit(db.registry.webhooks(), id);
  // Then again, for a push that was applied before the tombstone was there.
  if (tombstoneMs !== undefined) await forgetBodies();
  return true;
}

/** Those of some webhook ids and RPC ids that have been erased. */
export async function erasedAmong(db: Database, ids: string[]): Promise<Set<string>> {
  if (ids.length === 0) return new Set();
  const distinct = [...new Set(ids)];
  const tombstones = await db.use((redis) => redis.mget(distinct.map(db.registry.erased)));
  return new Set(distinct.filter((_, index) => tombstones[index] !== null));
}
