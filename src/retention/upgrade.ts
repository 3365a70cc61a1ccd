import { isPassing } from '../redis/connection/outage.js';
import type { Store } from '../redis/store.js';
import { idInEntry } from '../redis/stores/indexes.js';
import { upgradeSubject } from '../redis/stores/subjects/upgrade.js';
import type { Runtime } from '../runtime.js';
import { mapLimited } from '../support/async.js';

const BATCH = 200;
/** Each may hold a piece of its events in memory. */
const AT_ONCE = 10;

/** Some subjects, and the cursor after them. */
interface Step {
  subjects: string[];
  next: string | undefined;
}

/** The cursor is `start`, then an entry of the index of tasks, then `<partition> <scan>`, and last `requests`. */
async function stepFrom(store: Store, cursor: string): Promise<Step> {
  const [, partition, scan] = /^(\d+) (\d+)$/.exec(cursor) ?? [];
  if (scan === undefined) {
    const { entries, next = '0 0' } = await store.taskIndex.find(
      {},
      BATCH,
      cursor === 'start' ? undefined : cursor,
    );
    return { subjects: entries.map(idInEntry), next };
  }
  // Format 1 listed the subjects that have no task only for retention.
  const keys = store.db.partitions[Number(partition)];
  if (!keys) return { subjects: [], next: 'requests' };
  const { subjects, next } = await store.schedule.scanRetained(keys, scan, BATCH);
  const heads = await Promise.allSettled(subjects.map((subject) => store.subjects.head(subject)));
  return {
    subjects: subjects.filter(
      (_, index) => heads[index]?.status !== 'fulfilled' || !heads[index].value?.task,
    ),
    next: next === '0' ? `${Number(partition) + 1} 0` : `${partition} ${next}`,
  };
}

/** Brings what format 1 stored into the form of format 2. It goes on where the last try stopped. */
export async function finishUpgrade(
  { store, closing, log }: Runtime,
  onError: (error: unknown) => void,
): Promise<void> {
  const upgrade = async (subject: string): Promise<void> => {
    try {
      for (;;) if (await upgradeSubject(store.db, await store.subjects.read(subject))) return;
    } catch (error) {
      if (isPassing(error)) throw error;
      // One damaged task must not hold up the rest.
      onError(error);
    }
  };

  for (let cursor; !closing.aborted && (cursor = await store.deployment.upgradeCursor());) {
    if (cursor === 'requests') {
      // Writing a request or a webhook again writes all that points at it.
      for await (const id of store.webhooks.ids())
        await store.webhooks.update(id, (stored) => stored && { next: stored });
      for await (const key of store.requests.ids())
        await store.requests.update(key, (stored) => stored && { next: stored });
      await store.deployment.moveUpgrade(cursor, undefined);
      return log.info({}, 'The upgrade of the data in Redis is complete');
    }
    const { subjects, next } = await stepFrom(store, cursor);
    await mapLimited(subjects, AT_ONCE, upgrade);
    await store.deployment.moveUpgrade(cursor, next);
  }
}
