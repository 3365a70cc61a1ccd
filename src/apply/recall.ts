// Takes up the arrivals that apply has parked. This may wait for the archive, so it runs apart from the queue.
import { isPassing } from '../redis/connection/outage.js';
import type { Runtime } from '../runtime.js';
import { taskNotice } from '../tasks/arrival.js';
import { withKeys } from '../tasks/dedupe-keys.js';
import { readRequest } from './context.js';
import { takeLateNews } from './late-news.js';

/** Each may hold a whole pack in memory. */
const AT_ONCE = 4;

async function recall(runtime: Runtime, subject: string): Promise<void> {
  const { store, intake, closing } = runtime;
  while (!closing.aborted) {
    const before = await store.subjects.read(subject);
    if (before.place === 'live') {
      // Any arrival has apply take up the parked ones.
      if (before.parked) await intake.submit(taskNotice(subject, 'tick'));
      return;
    }
    // The slow step comes first, and is cached, so that few arrivals can be parked between the read and the drop.
    await store.packs.open(before);
    const parked = await store.archived.parked(subject);
    const arrivals = parked.arrivals.map(withKeys);
    const stored = await store.subjects.read(subject, readRequest(subject, arrivals));
    if (stored.place === 'live') continue;
    const outcome = await takeLateNews(runtime, stored, arrivals);
    if (outcome === 'waits') return;
    if (outcome === 'done' && (await store.archived.dropParked(subject, parked))) return;
  }
}

/** Works until nothing is due. A subject that fails or must wait comes due again when its lease ends. */
export async function recallParked(runtime: Runtime, onError: (error: unknown) => void): Promise<void> {
  const { store, closing } = runtime;
  for (let count = 1; count > 0 && !closing.aborted;) {
    count = 0;
    for (const keys of store.db.partitions) {
      const subjects = await store.archived.takeRecalls(keys, AT_ONCE);
      count += subjects.length;
      await Promise.all(
        subjects.map((subject) =>
          recall(runtime, subject).catch((error: unknown) =>
            isPassing(error) ? Promise.reject(error) : onError(error),
          ),
        ),
      );
    }
  }
}
