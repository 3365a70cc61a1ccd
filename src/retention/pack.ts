import { isPassing } from '../redis/connection/outage.js';
import type { Runtime } from '../runtime.js';
import { restingFrom } from '../tasks/head.js';

const BATCH = 100;
/** The least pause before another try at a task that is still owed to a subscriber, or is damaged. */
const RETRY_MS = 1000;

/** A read holds a whole pack in memory, and a late push must be able to unpack it in the room that intake leaves. */
async function maxPackBytes({ store }: Runtime): Promise<number> {
  const shares = (await store.deployment.memory()).map(({ maxBytes = Infinity }) => maxBytes / 20);
  return Math.max(Math.min(32 << 20, ...shares), 1 << 20);
}

/** False if it must be tried again later. */
async function packTask(
  { store: { subjects, packs } }: Runtime,
  subject: string,
  maxBytes: number,
  isHurried: boolean,
): Promise<boolean> {
  const stored = await subjects.read(subject);
  // Its parked arrivals are about to be applied.
  if (stored.parked && stored.place === 'live') return false;
  const isResting = stored.head && stored.place === 'live' && restingFrom(stored.head) !== undefined;
  return (await (isResting ? packs.pack(stored, maxBytes, isHurried) : packs.leave(stored))) === 'done';
}

/**
 * Packs the tasks that have been at rest for `packAfterMs`, one at a time so that its memory is bounded.
 * Workers need no lease for this: of two that pack one task, the second fails the version check and changes nothing.
 */
export async function packResting(runtime: Runtime, onError: (error: unknown) => void): Promise<void> {
  const { store, settings, closing } = runtime;
  const { packs } = store;
  const cutoff = store.db.now() - settings.packAfterMs;
  for (const keys of store.db.partitions) {
    for (let due; (due = await packs.due(keys, cutoff, BATCH)).length > 0;) {
      const maxBytes = await maxPackBytes(runtime);
      for (const subject of due) {
        if (closing.aborted) return;
        // One damaged task must not keep all the later ones.
        const isDone = await packTask(runtime, subject, maxBytes, due.length === BATCH).catch(
          (error: unknown) => (isPassing(error) ? Promise.reject(error) : onError(error)),
        );
        if (!isDone) await packs.postpone(subject, store.db.now() + RETRY_MS);
      }
    }
  }
}
