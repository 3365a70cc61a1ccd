import { unlinkTask } from '../src/agents/removal.js';
import { removeRequest } from '../src/agents/requests.js';
import { faultReporter } from '../src/config/logger.js';
import type { Reader } from '../src/redis/deliveries.js';
import type { Store } from '../src/redis/store.js';
import type { Runtime } from '../src/runtime.js';
import { Loop, type Running } from '../src/support/loop.js';
import { retainedFrom } from '../src/tasks/head.js';

const BATCH = 100;

/** False if the subject must stay: a subscriber is owed its events, or news of it has just come. */
async function expire(store: Store, subject: string, cutoff: number, readers: Reader[]): Promise<boolean> {
  const stored = await store.subjects.read(subject);
  if (stored.head && (retainedFrom(stored.head) ?? Infinity) > cutoff) return false;
  if (!(await store.subjects.remove(stored, 'check', { readers }))) return false;
  await unlinkTask(store, subject);
  return store.subjects.remove(stored, 'expire', { readers });
}

async function removeExpired(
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

export function startRetention(runtime: Runtime): Running {
  const intervalMs = Math.min(Math.max(runtime.settings.retentionMs / 2, 100), 60_000);
  const onError = faultReporter(runtime.log, 'Cannot remove expired tasks; trying again');
  return new Loop(intervalMs, () => removeExpired(runtime, onError), onError);
}
