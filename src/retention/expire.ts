// Every write here fails if what it was decided from has changed. So workers need no lease, and may all run at once.
import type { Store } from '../redis/store.js';
import { belongingsOfRequest, belongingsOfTask, deleteBelongings } from '../redis/stores/belongings.js';
import { expireStored, finishExpiry } from '../redis/stores/subjects/removal.js';
import type { Runtime } from '../runtime.js';
import type { StoredRequest } from '../tasks/arrival.js';
import { retainedFrom } from '../tasks/head.js';
import { expireMessages } from './expire-messages.js';

const BATCH = 100;

/** False if the subject is still due: a subscriber is owed its events, or news of it has just come. */
async function expire(store: Store, subject: string, cutoff: number): Promise<boolean> {
  const stored = await store.subjects.read(subject);
  const { head } = stored;
  if (head && (retainedFrom(head) ?? Infinity) > cutoff) return false;
  if (head && !head.task && head.updatedAt > cutoff) return expireMessages(store, stored, cutoff);
  if (stored.erased) return finishExpiry(store.db, subject);

  const belongings = await belongingsOfTask(store, subject);
  // A reply to a lost task, or a send that has got this id anew, has news on its way.
  if (belongings.requests.some(({ record }) => Date.parse(record.createdAt) > cutoff)) return false;
  // The record goes first, so that a task which stays keeps its webhook and its requests.
  if (!(await expireStored(store.db, stored)))
    return head && !head.task ? expireMessages(store, stored, cutoff) : false;
  await store.health.forget(subject);
  return (await deleteBelongings(store, belongings)) && finishExpiry(store.db, subject);
}

/** A request that has been sent again, or has got a task, since it was listed stays. */
async function expireRequest(store: Store, stored: StoredRequest, cutoff: number): Promise<boolean> {
  const { taskId, updatedAt } = stored.record;
  if (taskId !== undefined || Date.parse(updatedAt) > cutoff) return false;
  return deleteBelongings(store, await belongingsOfRequest(store, stored));
}

export async function removeExpired(
  { store, settings, closing }: Runtime,
  onError: (error: unknown) => void,
): Promise<void> {
  const cutoff = store.db.now() - settings.retentionMs;
  for (const keys of store.db.partitions) {
    for (let kept = 0; !closing.aborted;) {
      const subjects = await store.schedule.retainedSince(keys, cutoff, kept, BATCH);
      // One damaged subject must not keep all the later ones.
      const removed = await Promise.all(
        subjects.map((subject) => expire(store, subject, cutoff).catch(onError)),
      );
      kept += removed.filter((gone) => !gone).length;
      if (subjects.length < BATCH) break;
    }
  }
  while (!closing.aborted) {
    const requests = await store.requests.getMany(await store.requests.retainedSince(cutoff, BATCH));
    const removed = await Promise.all(requests.map((request) => expireRequest(store, request, cutoff)));
    if (requests.length < BATCH || !removed.includes(true)) break;
  }
  await store.queues.dropFailed(settings.retentionMs);
}
