import { noSuchTask, readTaskRef } from '../agents/task-refs.js';
import type { Store } from '../redis/store.js';
import { removeLeftovers, removeRequest, withdraw } from '../requests/ledger.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { idSchema, nameSchema, validate } from '../support/validate.js';
import { requestSubject } from '../tasks/arrival.js';
import type { TaskRef } from '../tasks/records.js';

const MIN_TOMBSTONE_MS = 86_400_000;

/** Removes a task's webhook and requests. They go before the record, since a second try needs the record to find them. */
export async function unlinkTask(store: Store, subject: string): Promise<void> {
  const [holder, requests] = await Promise.all([
    store.webhooks.holderOf(subject),
    store.requests.ofTask(subject),
  ]);
  await store.access.delete(subject);
  if (holder === undefined && requests.length === 0) return;
  if (holder !== undefined) await store.webhooks.delete(holder);
  for (const request of requests) await removeRequest(store, request);
  await store.requests.unlink(subject);
}

async function eraseSubject(
  { store, settings, log }: Runtime,
  subject: string,
  tombstoneMs = Math.max(settings.retentionMs, MIN_TOMBSTONE_MS),
): Promise<void> {
  for (;;) {
    const stored = await store.subjects.read(subject);
    if (stored.version === '') return;
    const object = stored.place === 'archived' ? await store.archived.objectOf(subject) : undefined;
    if (!(await store.subjects.remove(stored, 'erase', { tombstoneMs }))) continue;
    if (object === undefined) return;
    return store.archived
      .delete(store.db.partitionFor(subject), object)
      .catch((error: unknown) =>
        log.warn(
          { object, error: messageOf(error) },
          "An erased task's object is left for a worker to delete",
        ),
      );
  }
}

export async function eraseTask(runtime: Runtime, ref: TaskRef): Promise<void> {
  const { store, log } = runtime;
  const { agent, taskId, subject } = readTaskRef(ref);
  const stored = await store.subjects.read(subject).catch(async (error: InboxError) => {
    if (error.code !== 'internal') throw error;
    await store.subjects.dropDamagedHead(subject);
    return store.subjects.read(subject);
  });
  if (stored.version === '' || stored.erased) throw noSuchTask(agent);

  // A request that failed before it had this task has events of its own.
  for (const { record } of await store.requests.ofTask(subject))
    await eraseSubject(runtime, requestSubject(agent, record.messageId));
  await unlinkTask(store, subject);
  await eraseSubject(runtime, subject);
  log.info({ agent, taskId, contextId: stored.head?.about.contextId }, 'Erased a task');
}

/** Withdraws a queued request, or erases one that has no task. */
export async function eraseRequest(runtime: Runtime, agent: string, id: string): Promise<void> {
  const { store } = runtime;
  const stored = await store.requests.find(
    validate(nameSchema, agent, 'agent'),
    validate(idSchema, id, 'id'),
  );
  if (!stored) throw new InboxError('not_found', `The inbox has no such request to the agent "${agent}"`);
  await withdraw(runtime, stored.record);
  await removeLeftovers(store, stored);
  // No lasting tombstone, since the messageId may be used again.
  await eraseSubject(runtime, requestSubject(agent, stored.record.messageId), 1);
}
