// Takes up the arrivals that apply has parked. This may wait for the archive, so it runs apart from the queue.
import type { Runtime } from '../runtime.js';
import type { DueWork } from '../scheduling/due-work.js';
import { taskNotice } from '../tasks/arrival.js';
import { withKeys } from '../tasks/dedupe-keys.js';
import { readRequest } from './context.js';
import { takeLateNews } from './late-news.js';

async function takeParked(runtime: Runtime, subject: string): Promise<void> {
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

/** A subject that must wait for room is tried again when its lease has run out. */
export function lateNews(runtime: Runtime): DueWork {
  return {
    name: 'late-news',
    failure: 'Cannot use the archive; late news waits meanwhile',
    sets: runtime.store.db.partitions.map((slot) => ({ slot, key: slot.lateNews() })),
    // Each may hold a whole pack in memory.
    concurrency: 4,
    run: (subject) => takeParked(runtime, subject),
  };
}
