import { noSuchTask, readTaskRef } from '../agents/task-refs.js';
import type { Store } from '../redis/store.js';
import { removeRequest } from '../requests/ledger.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { requestSubject } from '../tasks/arrival.js';
import type { TaskRef } from '../tasks/records.js';

const MIN_TOMBSTONE_MS = 86_400_000;

/** Removes a task's webhook and requests. They go before the record, since a second try needs the record to find them. */
export async function unlinkTask(store: Store, subject: string): Promise<void> {
  const [holder, requests] = await Promise.all([
    store.webhooks.holderOf(subject),
    store.requests.ofTask(subject),
  ]);
  await Promise.all([store.access.delete(subject), store.health.forget(subject)]);
  if (holder === undefined && requests.length === 0) return;
  if (holder !== undefined) await store.webhooks.delete(holder);
  for (const request of requests) await removeRequest(store, request);
  await store.requests.unlink(subject);
}

export async function eraseSubject(
  { store, settings, log }: Runtime,
  subject: string,
  tombstoneMs = Math.max(settings.retentionMs, MIN_TOMBSTONE_MS),
): Promise<void> {
  for (;;) {
    const stored = await store.subjects.read(subject);
    if (stored.version === '') return;
    const objects = await store.archived.objectsOf(subject);
    if (!(await store.subjects.remove(stored, 'erase', { tombstoneMs }))) continue;
    // A handler's error may quote the content.
    await store.health.forget(subject);
    const keys = store.db.partitionFor(subject);
    await Promise.all(objects.map((object) => store.archived.delete(keys, object))).catch((error: unknown) =>
      log.warn(
        { objects, error: messageOf(error) },
        "An erased task's object is left for a worker to delete",
      ),
    );
    return;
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
