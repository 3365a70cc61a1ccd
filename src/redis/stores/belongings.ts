// What the registry holds for a task or a request. It is deleted in one write, which fails if any of it has changed
// since it was read. So a crash leaves no half of it, and a slow worker deletes nothing that came later.
import { requestSubject, type StoredRequest } from '../../tasks/arrival.js';
import type { Database, Guard } from '../connection/database.js';
import type { Command } from '../connection/scripts.js';
import type { RequestStore } from './requests.js';
import { forgetQuarantined } from './subjects/quarantine.js';
import { HOLDER, type StoredWebhook, type WebhookStore } from './webhooks.js';

interface Stores {
  db: Database;
  requests: RequestStore;
  webhooks: WebhookStore;
}

export interface Belongings {
  requests: StoredRequest[];
  webhooks: StoredWebhook[];
  /** Credentials and links, as they were read. */
  fields: Guard[];
}

async function gather(
  { db, webhooks }: Stores,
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

/** A request with its webhook and credentials. */
export function belongingsOfRequest(stores: Stores, stored: StoredRequest): Promise<Belongings> {
  return gather(stores, [stored]);
}

/** A task's requests, webhook, credentials and links. */
export async function belongingsOfTask(stores: Stores, subject: string): Promise<Belongings> {
  const hash = stores.db.registry.links(subject);
  const links = await stores.db.use((redis) => redis.hgetall(hash));
  const linked = Object.entries(links).map(([field, value]): Guard => [hash, field, value]);
  const requests = linked.length > 0 ? await stores.requests.ofTask(subject) : [];
  const webhookIds = links[HOLDER] === undefined ? [] : [links[HOLDER]];
  const belongings = await gather(stores, requests, { subjects: [subject], webhookIds });
  return { ...belongings, fields: [...belongings.fields, ...linked] };
}

/**
 * False if anything has changed since it was read. With `tombstoneMs`, the ids of the webhooks and of the requests'
 * attempts count as erased for that long, so that what they still have on its way can be turned down.
 */
export async function deleteBelongings(
  stores: Stores,
  { requests, webhooks, fields }: Belongings,
  tombstoneMs?: number,
): Promise<boolean> {
  const { db } = stores;
  const writes = [
    ...requests.map((stored) => stores.requests.deleting(stored)),
    ...webhooks.map((webhook) => stores.webhooks.deleting(webhook)),
    { guards: fields, commands: fields.map(([hash, field]): Command => ['HDEL', hash, field]) },
  ];
  const commands = writes.flatMap((write) => write.commands);
  if (commands.length === 0) return true;
  if (tombstoneMs !== undefined) {
    const ids = [...webhooks.map(({ id }) => id), ...requests.flatMap(({ rpcIds }) => rpcIds)];
    commands.push(...ids.map((id) => ['SET', db.registry.erased(id), '', 'PX', Math.ceil(tombstoneMs)]));
  }

  const forgetBodies = (): Promise<unknown> =>
    Promise.all(webhooks.map(({ id }) => forgetQuarantined(db, id)));
  // First, since after the write a second try would not find the webhooks.
  await forgetBodies();
  const guards = writes.flatMap((write) => write.guards);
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
