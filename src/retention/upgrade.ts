import { isPassing } from '../redis/connection/outage.js';
import { Store } from '../redis/store.js';
import { idInEntry } from '../redis/stores/indexes.js';
import type { Runtime } from '../runtime.js';

const BATCH = 200;

async function reindexTask(store: Store, subject: string): Promise<void> {
  for (;;) if (await store.taskIndex.reindex(await store.subjects.read(subject))) return;
}

/** Puts what format 1 stored into the indexes that format 2 adds. It goes on where the last try stopped. */
export async function finishUpgrade(
  { store, closing, log }: Runtime,
  onError: (error: unknown) => void,
): Promise<void> {
  for (let cursor; !closing.aborted && (cursor = await store.deployment.upgradeCursor());) {
    const { entries, next } = await store.taskIndex.find({}, BATCH, cursor === 'start' ? undefined : cursor);
    // One damaged task must not keep the rest from their indexes.
    const reindex = (entry: string): Promise<void> =>
      reindexTask(store, idInEntry(entry)).catch((error: unknown) =>
        isPassing(error) ? Promise.reject(error) : onError(error),
      );
    await Promise.all(entries.map(reindex));
    if (next === undefined) {
      // Writing a request again writes all that points at it.
      for await (const key of store.requests.ids())
        await store.requests.update(key, (stored) => stored && { next: stored });
      log.info({}, 'The upgrade of the data in Redis is complete');
    }
    await store.deployment.moveUpgrade(cursor, next);
  }
}
