import { InboxError } from '../errors.js';
import type { Store } from '../redis/store.js';
import type { Runtime } from '../runtime.js';
import { taskSubject } from '../tasks/arrival.js';
import type { TaskRef } from '../tasks/records.js';
import { removeRequest } from './requests.js';
import { readTaskRef } from './schemas.js';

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

export async function eraseTask({ store, settings, log }: Runtime, ref: TaskRef): Promise<void> {
  const { agent, taskId } = readTaskRef(ref);
  const subject = taskSubject(agent, taskId);
  let stored = await store.subjects.read(subject).catch(async (error: InboxError) => {
    if (error.code !== 'internal') throw error;
    await store.subjects.dropDamagedHead(subject);
    return store.subjects.read(subject);
  });
  if (stored.version === '' || stored.erased)
    throw new InboxError('not_found', `The inbox has no such task of the agent "${agent}"`);
  const contextId = stored.head?.about.contextId;

  await unlinkTask(store, subject);
  while (!(await store.subjects.remove(stored, 'erase', Math.max(settings.retentionMs, MIN_TOMBSTONE_MS)))) {
    stored = await store.subjects.read(subject);
  }
  log.info({ agent, taskId, contextId }, 'Erased a task');
}
