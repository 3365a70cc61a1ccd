import type { InboxError } from '../support/errors.js';
import { noSuchTask, readTaskRef } from '../agents/task-refs.js';
import type { Store } from '../redis/store.js';
import type { Runtime } from '../runtime.js';
import { requestSubject } from '../tasks/arrival.js';
import type { TaskRef } from '../tasks/records.js';
import { removeRequest } from '../requests/ledger.js';

const MIN_TOMBSTONE_MS = 86_400_000;

/** Removes a task's webhook and requests. It comes before the record, which is how a second try finds them. */
export async function unlinkTask(store: Store, subject: string): Promise<void> {
  const [holder, requests] = await Promise.all([
    store.webhooks.holderOf(subject),
    store.requests.ofTask(subject),
  ]);
  if (holder === undefined && requests.length === 0) return;
  if (holder !== undefined) await store.webhooks.delete(holder);
  for (const request of requests) await removeRequest(store, request);
  await store.requests.unlink(subject);
}

async function eraseSubject({ store, settings }: Runtime, subject: string): Promise<void> {
  const tombstoneMs = Math.max(settings.retentionMs, MIN_TOMBSTONE_MS);
  for (;;) {
    const stored = await store.subjects.read(subject);
    if (stored.version === '' || (await store.subjects.remove(stored, 'erase', { tombstoneMs }))) return;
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
