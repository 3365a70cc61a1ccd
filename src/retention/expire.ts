import type { Store } from '../redis/store.js';
import type { Reader } from '../redis/stores/deliveries/deliveries.js';
import { removeRequest } from '../requests/ledger.js';
import type { Runtime } from '../runtime.js';
import { retainedFrom } from '../tasks/head.js';
import { unlinkTask } from './erase.js';

const BATCH = 100;

/** False if the subject must stay: a subscriber is owed its events, or news of it has just come. */
async function expire(store: Store, subject: string, cutoff: number, readers: Reader[]): Promise<boolean> {
  const stored = await store.subjects.read(subject);
  if (stored.head && (retainedFrom(stored.head) ?? Infinity) > cutoff) return false;
  if (!(await store.subjects.remove(stored, 'check', { readers }))) return false;
  await unlinkTask(store, subject);
  return store.subjects.remove(stored, 'expire', { readers });
}

export async function removeExpired(
  { store, settings, closing }: Runtime,
  onError: (error: unknown) => void,
): Promise<void> {
  const cutoff = store.db.now() - settings.retentionMs;
  for (const keys of store.db.partitions) {
    for (let kept = 0; !closing.aborted;) {
      const subjects = await store.schedule.retainedSince(keys, cutoff, kept, BATCH);
      const readers = subjects.length > 0 ? await store.subscribers.all() : [];
      // One damaged subject must not keep all the later ones.
      const removed = await Promise.all(
        subjects.map((subject) => expire(store, subject, cutoff, readers).catch(onError)),
      );
      kept += removed.filter((gone) => !gone).length;
      if (subjects.length < BATCH) break;
    }
  }
  while (!closing.aborted) {
    const requests = await store.requests.getMany(await store.requests.retainedSince(cutoff, BATCH));
    await Promise.all(requests.map((request) => removeRequest(store, request)));
    if (requests.length < BATCH) break;
  }
  await store.queues.dropFailed(settings.retentionMs);
}
